"""`check` on a mesh. tests/slow/test_mesh_faults.py plants every fault in every place."""

import re
import shlex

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


def test_every_copy_of_a_result_counts():
    def lose_a_copy(module):
        done = return_of(programs(module)[0])
        lost = ttir.CollectivePermuteOp(done.operands[0], ((0, 0), (1, 1), (2, 2)))
        Rewriter.insert_op(lost, InsertPoint.before(done))
        done.operands = lost.results

    source = graph_of(lambda x: x.exp(), (2, 3))
    report = tcomp.check(source, mesh="2x2", passes={"ttir-partition": faults.Spoil(lose_a_copy)})
    assert "FAILED: the first chip's copy is right, but not that on chip 3" in str(report)


def test_a_source_may_drop_copies_that_differ():
    body = f"""
    func.func @main(%x: T {{cut}}) -> W {{
      %0 = "ttir.mesh_shard"(%x) <{{{boundary("shard_to_full", [-1, 0], [2])}}}> : (T) -> W
      return %0 : W
    }}"""
    assert_checks(module("2x2", body, T="3xf32", W="6xf32"))


def test_a_kernel_that_is_wrong_on_one_chip_has_a_reproducer(monkeypatch, tmp_path):
    break_kernel(monkeypatch, "ttnn.tanh", lambda right, x: np.where(x == 2, 0, right))
    source = one_op("tanh", "", "1xf32", "1xf32", mesh="2x2")
    report = tcomp.check(source, counting(2, 2, 1), reproducer=tmp_path)
    assert parting(report)[::2] == ("tanh", "2")
    status, out, _ = cli(*shlex.split(re.search(r"to reproduce it: tcomp (.*)", str(report))[1]))
    assert (status, parting(out)[::2]) == (1, ("tanh", "2"))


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
