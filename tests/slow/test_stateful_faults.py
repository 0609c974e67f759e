"""More of `check` on programs with state: faults that are shrunk, lower precision, and fuzzing."""

import re

import numpy as np
import pytest
from xdsl.rewriter import InsertPoint

import tcomp
from tcomp.dialects import ttir
from tcomp.ir.rewrite import Emitter
from tcomp.runtime import execute
from tests.checker.test_stateful import CONTEXT, MARKED, InDecode, both, checked, failure
from tests.fuzz import sessions
from tests.harness import cli, normal


def test_state_that_the_options_narrow_is_held_to_the_sources():
    report = checked(both(), function="decode", dtype="bf16")
    assert report.ok and "state 'cache' (1x1x40x4xbf16) ok" in str(report), report

    g = tcomp.Graph()
    count = g.state(np.int64([2**40]), name="count")
    g.assign(count, count + g.input((1,), "i64"))
    assert "state 'count' (1xi32) degraded" in str(checked(g, narrow=True))


@pytest.mark.parametrize("offset", [1, CONTEXT])
def test_a_position_that_is_off_fails(offset, tmp_path):
    def shift(function):
        for op in [op for op in function.walk() if isinstance(op, ttir.UpdateCacheOp)]:
            emit = Emitter(InsertPoint.before(op), op.location)
            step = emit(ttir.ConstantOp(np.int32([offset])))
            op.operands[2] = emit(ttir.AddOp(op.update_index, step))

    options = {"passes": [InDecode(shift)], "function": "decode", "reproducer": tmp_path}
    assert "state 'cache' (1x1x40x4xf32) FAILED" in failure(both(), **options)
    if offset == 1:
        source, arrays = (tmp_path / f"decode.0.{suffix}" for suffix in ("mlir", "npz"))
        assert "update_cache" in source.read_text()
        assert cli("check", source, "--input", arrays, "--target=cpu").status == 0


def test_a_fault_at_the_end_of_the_cache_fails():
    def clamp(function):
        for op in [op for op in function.walk() if isinstance(op, ttir.UpdateCacheOp)]:
            emit = Emitter(InsertPoint.before(op), op.location)
            last = emit(ttir.ConstantOp(np.int32([CONTEXT - 2])))
            op.operands[2] = emit(ttir.MinimumOp(op.update_index, last))

    assert "this state was drawn" in failure(both(), function="decode", passes=[InDecode(clamp)])


def test_against_a_source_that_does_not_mark_its_cache():
    marked = tcomp.parse(MARKED)
    plain = MARKED.replace("{ttcore.argument_type = #ttcore.argument_type<kv_cache>}", "")
    assert checked(marked, against=tcomp.parse(plain)).ok
    assert checked(tcomp.parse(plain), against=marked).ok
    dropped = re.sub(r'(?s)"ttir.update_cache".*?-> \(\)', "", plain)
    failure(marked, against=tcomp.parse(dropped))


def test_the_weights_of_many_layers_are_ranked_together():
    g = tcomp.Graph()
    x = total = g.state(normal(1, 16), name="x")
    for i in range(17):
        for part, scale in (("loud", 0.2), ("quiet", 0.002)):
            x = x + x.tanh() @ g.constant(normal(16, 16, seed=i) * scale, name=f"layers.{i}.{part}")
    g.assign(total, x)
    assert list(checked(g, init="ones", weight_dtype="bfp8").weights) == [
        "layers.*.loud",
        "layers.*.quiet",
    ]


@pytest.mark.parametrize("number", range(8, 32))
def test_random_sessions(number):
    sessions.trial(number, *sessions.SETTINGS[number % len(sessions.SETTINGS)])


def test_the_sessions_find_results_that_share_memory(monkeypatch):
    monkeypatch.setattr(execute, "_distinct", list)
    with pytest.raises(AssertionError, match="on cpu and numpy, step"):
        for number in range(200):
            sessions.trial(number, "cpu", "numpy", False)
