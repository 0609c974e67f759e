"""Each mistake of a partitioner fails the check, wherever it is made, in f32 and in bf16."""

import pytest

from tests.checker import faults
from tests.checker.faults import FAULTS, line_with, parting

pytestmark = [
    pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__),
    pytest.mark.parametrize("dtype", ["f32", "bf16"]),
]


def test_in_a_pass(fault, dtype):
    name, words, chips = FAULTS[fault]
    assert parting(faults.by_a_pass(fault, dtype)) == (name, line_with(words), chips)


@pytest.mark.parametrize("stage", ["ttir", "ttnn"])
def test_in_a_text(fault, dtype, stage):
    """Values cannot tell which of two equal shards is the wrong one, nor which term of a sum."""
    wider = {faults.give_the_wrong_shard: "1, 2, 5 and 6", faults.leave_padding_unmasked: "0 to 7"}
    name, _, chips = parting(faults.by_hand(fault, dtype, stage))
    assert (name, chips) == (FAULTS[fault][0], wider.get(fault, FAULTS[fault][2]))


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
