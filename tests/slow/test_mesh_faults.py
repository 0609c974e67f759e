"""Each mistake of a partitioner fails the check, wherever it is made, in f32 and in bf16."""

import pytest

from tcomp.checker.compare.arrays import Verdict
from tests.checker import faults
from tests.checker.faults import FAULTS, line_with, parting
from tests.fuzz import differential

each_fault = pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
each_type = pytest.mark.parametrize("dtype", ["f32", "bf16"])


@pytest.mark.parametrize("number", range(4))
def test_random_graphs_with_random_cuts_raise_no_alarm(number):
    for name, report in differential.trial(number, mesh="2x3"):
        assert report.verdict is not Verdict.FAIL, f"{name}: {report}"


@each_fault
@each_type
def test_in_a_pass(fault, dtype):
    name, words, chips = FAULTS[fault]
    assert parting(faults.by_a_pass(fault, dtype)) == (name, line_with(words), chips)


@each_fault
@each_type
@pytest.mark.parametrize("stage", ["ttir", "ttnn"])
def test_in_a_text(fault, dtype, stage):
    """Values cannot tell which of two equal shards is the wrong one, nor which term of a sum."""
    wider = {faults.give_the_wrong_shard: "1, 2, 5 and 6", faults.leave_padding_unmasked: "0 to 7"}
    name, _, chips = parting(faults.by_hand(fault, dtype, stage))
    assert (name, chips) == (FAULTS[fault][0], wider.get(fault, FAULTS[fault][2]))


@each_fault
@each_type
def test_in_the_binary(fault, dtype, monkeypatch):
    expected = {
        faults.drop_all_reduce: ("all_reduce", "0 to 7"),
        faults.reduce_on_the_wrong_axis: ("all_reduce", "0 to 7"),
        faults.gather_in_the_wrong_order: ("all_gather", "0 to 7"),
        faults.give_the_wrong_shard: ("sharded_constant", "2 and 6"),
        faults.leave_padding_unmasked: ("sharded_constant", "3 and 7"),
    }
    name, _, chips = parting(faults.in_the_binary(fault, dtype, monkeypatch))
    assert (name, chips) == expected[fault]


def test_a_pass_that_is_written_for_the_whole_program_may_raise_on_a_part(tmp_path):
    report = faults.by_a_pass(faults.drop_all_reduce, "f32", reproducer=tmp_path)
    assert parting(report)[0] == "add" and "to reproduce it" in str(report)
