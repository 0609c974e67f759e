"""A quick slice of each fuzzer."""

import contextlib

import pytest

import tcomp
from tcomp.golden.compare import Verdict
from tests.fuzz import differential, mutation


@pytest.mark.parametrize("number", range(40))
def test_random_graphs(number):
    for name, comparison in differential.trial(number):
        assert comparison.verdict is not Verdict.FAIL, f"{name}: {comparison}"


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
