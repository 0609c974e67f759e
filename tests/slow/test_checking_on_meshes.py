"""`check` follows a small Llama through a session on eight chips."""

import pytest
from xdsl.rewriter import InsertPoint, Rewriter

import tcomp
from tcomp.dialects import ttir
from tcomp.ir.functions import programs, return_of
from tcomp.ir.state import states
from tests.checker.faults import Spoil
from tests.slow.language_models import saved


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Four chips share each KV head, and one of them has no query head."""
    sizes = {"vocab_size": 99, "hidden_size": 96, "num_attention_heads": 6}
    folder, _ = saved("llama", tmp_path_factory.mktemp("llama"), **sizes)
    return tcomp.pretrained(folder, context=32, dtype="f32")


def test_it_agrees_with_the_unsharded_model(source):
    report = tcomp.check(source, function="decode", target="t3000")
    assert report.ok, str(report)
    assert "PyTorch" in str(report) and "followed a session for 6 steps" in str(report)


def test_one_chips_copy_of_a_cache_counts(source):
    def lose_a_copy(module):
        decode = programs(module)[1]
        (state,) = (each for each in states(decode) if each.name == "cache.0.key")
        done, kept = return_of(decode), tuple((chip, chip) for chip in range(8) if chip != 6)
        lost = ttir.CollectivePermuteOp(done.operands[state.result], kept)
        Rewriter.insert_op(lost, InsertPoint.before(done))
        done.operands[state.result] = lost.result

    passes = {"ttir-partition": Spoil(lose_a_copy)}
    text = str(tcomp.check(source, function="decode", target="t3000", passes=passes))
    assert "'cache.0.key' (1x2x32x16xf32) FAILED: the first chip's copy is right" in text
    assert "but not that on chip 6" in text
