"""`check` on a mesh. tests/slow/test_mesh_faults.py plants every fault in every place."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from xdsl.rewriter import InsertPoint, Rewriter

import tcomp
from tcomp.dialects import ttir
from tcomp.ir.functions import programs, return_of
from tests.checker import faults
from tests.checker.faults import CUT, FAULTS, line_with, model, parting
from tests.checker.meshes import SUM, axis, boundary, counting, module, one_op
from tests.checker.test_mesh_reference import TURNS, branching, looping
from tests.harness import assert_checks, break_kernel, cli, graph_of, refusal, verdict_of


def test_padding_raises_no_alarm():
    report = tcomp.check(model("bf16"), **CUT, strict=True, each_pass=True)
    assert report.ok and re.search(r"ttir-partition +ok", str(report))


def test_a_pass_is_named_with_the_op_and_the_chips():
    fault = faults.leave_padding_unmasked
    report, (name, words, chips) = faults.by_a_pass(fault, "bf16"), FAULTS[fault]
    assert parting(report) == (name, line_with(words), chips)
    assert "the first pass to change the result is spoil" in str(report)


def test_a_term_of_a_sum_is_known_by_its_values():
    report = faults.by_hand(faults.reduce_on_the_wrong_axis, "f32", "ttir")
    assert parting(report)[0] == "all_reduce"
    assert f":{line_with('mixed =')}:1 once it is summed over mesh axis 1" in str(report)


def lose_a_copy(module):
    done = return_of(programs(module)[0])
    lost = ttir.CollectivePermuteOp(done.operands[0], ((0, 0), (1, 1), (2, 2)))
    Rewriter.insert_op(lost, InsertPoint.before(done))
    done.operands = lost.results


def test_every_copy_of_a_result_counts():
    source = graph_of(lambda x: x.exp(), (2, 3))
    report = tcomp.check(source, mesh="2x2", passes={"ttir-partition": faults.Spoil(lose_a_copy)})
    assert "FAILED: the first chip's copy is right, but not that on chip 3" in str(report)


def test_a_source_may_drop_copies_that_differ():
    body = f"""
    func.func @main(%x: T {{cut}}) -> W {{
      %0 = "ttir.mesh_shard"(%x) <{{{boundary("shard_to_full", [-1, 0], [2])}}}> : (T) -> W
      return %0 : W
    }}"""
    assert_checks(source := module("2x2", body, T="3xf32", W="6xf32"))
    assert tcomp.check(source, atol=1e-6)


def test_a_kernel_that_is_wrong_on_one_chip_has_a_reproducer(monkeypatch, tmp_path):
    break_kernel(monkeypatch, "ttnn.tanh", lambda right, x: np.where(x == 2, 0, right))
    source = one_op("tanh", "", "1xf32", "1xf32", mesh="2x2")
    report = tcomp.check(source, counting(2, 2, 1), reproducer=tmp_path)
    assert parting(report)[::2] == ("tanh", "2")
    status, out, _ = cli(*shlex.split(re.search(r"to reproduce it: tcomp (.*)", str(report))[1]))
    assert (status, parting(out)[::2]) == (1, ("tanh", "2"))


def reproduced(report):
    words = shlex.split(re.search(r"to reproduce it: tcomp (.*)", str(report))[1])
    return words[1], cli(*words)


@pytest.mark.parametrize("bounds", [{}, {"atol": 1e-3}])
def test_a_reduced_case_is_cut_as_the_whole_is(bounds, monkeypatch, tmp_path):
    """Neither operand of the product has a mark, and only chip 1 has the part that goes wrong."""
    break_kernel(monkeypatch, "ttnn.matmul", lambda right, *_: np.where(right == 52, 0, right))
    g = tcomp.Graph()
    x, w = g.input((1, 4), name="x"), g.input((4, 1))
    g.output((x.abs() @ w.abs()).sqrt())
    arrays = counting(1, 4) + 1, np.array([[4], [0], [4], [10]], np.float32)
    assert tcomp.check(g, *arrays, **bounds)
    report = tcomp.check(g, *arrays, mesh="1x2", shard={"x": 1}, reproducer=tmp_path, **bounds)
    path, (status, out, _) = reproduced(report)
    assert status == 1 and Path(path).read_text().count('"ttir.') == 1
    for text in (str(report), out):
        assert re.search(r"in ttnn.matmul at .*, on chip 1\n", text)
        assert re.search(r"running it: .*ttnn.all_reduce", text)


def test_a_reduced_case_keeps_an_interleaved_cut(monkeypatch, tmp_path):
    break_kernel(monkeypatch, "ttnn.tanh", lambda right, x: np.where(x == 6, 0, right))
    g = tcomp.Graph()
    g.output(g.input((2, 4), name="x").reshape((8,)).tanh())
    report = tcomp.check(g, counting(2, 4), mesh="1x2", shard={"x": 1}, reproducer=tmp_path)
    assert parting(report)[::2] == parting(reproduced(report)[1].out)[::2] == ("tanh", "1")


def test_a_tolerance_that_rounding_cannot_meet_blames_no_kernel():
    report = str(tcomp.check(model(), **CUT, atol=1e-12, rtol=1e-12))
    assert "so the tolerance is finer than that" in report and "other shards" not in report


@pytest.mark.parametrize("against", [False, True])
def test_every_copy_is_held_to_a_tolerance(against):
    g = tcomp.Graph()
    g.output(g.input((2, 3), name="x").sigmoid())
    how = {"mesh": "2x2", "shard": {"x": 1}, "against": g if against else None}
    assert tcomp.check(g, atol=1e-3, **how)
    how["passes"] = {"ttir-partition": faults.Spoil(lose_a_copy)}
    assert tcomp.check(g, atol=1.0, **how)
    report = tcomp.check(g, atol=1e-3, **how)
    assert "FAILED: the first chip's copy is right, but not that on chip 3" in str(report)


def test_a_sum_over_chips_is_measured_against_its_terms():
    terms = np.array([[[1e4], [0.1], [-1e4]]], np.float32)
    source = one_op("all_reduce", f"{axis(1)}, {SUM}", "1xf32", "1xf32", mesh="1x3")
    assert tcomp.compile(source).run(terms)[0][0, 0] != terms[0, 1]
    assert_checks(source, terms)


@pytest.mark.parametrize("source", [lambda: looping(1), branching])
def test_chips_that_go_their_own_ways(source, monkeypatch):
    assert_checks(source(), TURNS, counting(2, 2, 1))
    for name in ("ttnn.neg", "ttnn.subtract"):
        break_kernel(monkeypatch, name, lambda right, *_: right - 1)
    assert verdict_of(source(), TURNS, counting(2, 2, 1)) == "FAILED"


def test_the_source_says_how_a_presharded_port_was_cut():
    def whole(marks="", size=4):
        body = f"""
        func.func @main(%x: W {marks}) -> (W {marks}) {{
          %0 = "ttir.exp"(%x) : (W) -> W
          return %0 : W
        }}"""
        return module("2x2", body, W=f"{size}xf32")

    compiled = one_op("exp", "", "2xf32", "2xf32", mesh="2x2")
    wanted = "{tcomp.wanted = #ttir.sharding<2x2, 4, [0:2], [2:4], [0:2], [2:4]>}"
    for source in (whole(wanted), whole(size=2), whole(size=8)):
        assert_checks(compiled, against=source)
    message = refusal(tcomp.check, compiled, against=whole())  # Either axis might cut it.
    assert "argument 0 is 2x2x2xf32 here, and 4xf32 there" in message
