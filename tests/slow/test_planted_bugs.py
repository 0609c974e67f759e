"""A slice of the benchmarks that measure the check, and mixed precision on a real model."""

import runpy
from functools import cache

import pytest

from tcomp.checker.compare.arrays import Verdict
from tcomp.pipelines.driver import load_ttir
from tests.harness import ROOT

pytest.importorskip("torch")
pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        script = runpy.run_path(str(ROOT / "benchmarks/check.py"))

    @cache
    def imported(name):
        source, inputs = script["MODELS"][name]()
        return load_ttir(source), inputs

    return script, imported


@pytest.mark.parametrize(
    ("model", "precision", "first", "bugs"),
    [
        ("transformer", "f32", 100, 4),
        ("transformer", "bf16", 110, 8),
        ("transformer", "bfp8", 120, 4),
        ("cnn", "f32", 100, 4),
        ("cnn", "bf16", 110, 8),
        ("cnn", "bfp8", 120, 4),
        ("distilgpt2", "bf16", 100, 2),
    ],
)
def test_planted_bugs_fail_and_none_passes(benchmark, model, precision, first, bugs):
    script, imported = benchmark
    subject = script["Subject"](*imported(model), precision)
    assert subject.verdict() is Verdict.PASS
    outcomes = list(script["planted"](subject, bugs, first))
    assert {outcome.place == "a kernel" for outcome in outcomes} == {True, False}
    assert [outcome for outcome in outcomes if outcome.verdict is not Verdict.FAIL] == []


def test_perplexity_in_bf16_does_not_depend_on_the_position():
    rows = list(runpy.run_path(str(ROOT / "benchmarks/perplexity.py"))["rows"]())
    assert [start for start, *_ in rows] == [0, 1000, 4000]
    for _, ours, eager, _ in rows:
        assert ours == pytest.approx(eager, rel=0.02)
