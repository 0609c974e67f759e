"""A quick slice of each fuzzer."""

import contextlib
import re
from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.checker.compare.arrays import Verdict
from tcomp.runtime.kernels import KERNELS
from tests.fuzz import differential, mutation, sessions


def assert_no_alarm(number, quick):
    for name, report in differential.trial(number, quick):
        assert report.verdict is not Verdict.FAIL, f"{name}: {report}"


@pytest.mark.parametrize("number", range(32))
def test_random_graphs(number):
    assert_no_alarm(number, quick=True)


def test_the_graphs_find_a_planted_fault(monkeypatch):
    kernel = KERNELS["ttnn.permute"]
    faulty = replace(kernel, function=lambda x, **how: np.flip(kernel.function(x, **how)))
    monkeypatch.setitem(KERNELS, "ttnn.permute", faulty)
    runs = (run for number in range(100) for _, run in differential.trial(number, True))
    assert any(run.verdict is Verdict.FAIL for run in runs)


@pytest.mark.parametrize("number", range(len(sessions.SETTINGS)))
def test_random_sessions(number):
    sessions.trial(number, *sessions.SETTINGS[number])


def outcomes(trial, count, argument):
    ran = 0
    for number in range(count):
        with contextlib.suppress(tcomp.Error):
            trial(number, argument)
            ran += 1
    return ran


def test_damaged_input_gives_a_result_or_an_error(tmp_path):
    assert 0 < outcomes(mutation.text_trial, 300, mutation.texts()) < 300
    assert 0 < outcomes(mutation.binary_trial, 200, tmp_path) < 200


def test_a_second_block_is_refused_in_any_region():
    ends = [(text, end) for text in mutation.texts() for end in re.finditer(r"(?m)^ *}", text)]
    assert len(ends) > 50
    for text, end in ends:
        with pytest.raises(tcomp.Error, match=r"a region must be one block, got [23]"):
            tcomp.parse(f"{text[: end.start()]}^a: ^b: {text[end.start() :]}")
