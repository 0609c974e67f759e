"""A small Llama generates the same tokens on a mesh as on one chip."""

import subprocess
import sys

import numpy as np
import pytest

import tcomp
from tcomp.runtime.mesh.stacking import _Rewrite
from tests.slow.language_models import TWO, saved

PROMPTS = [list(range(5, 25)), list(range(90, 79, -1))]
IMPORTS_BF16 = """
import sys, tcomp
tcomp.generate(tcomp.load(sys.argv[1]), [5, 6], 2)
print("ml_dtypes" in sys.modules)
"""
"""That takes longer than all of a small model's tokens."""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Neither its heads nor its vocabulary divide among eight chips."""
    sizes = {"vocab_size": 99, "hidden_size": 96, "num_attention_heads": 6, **TWO}
    folder, _ = saved("llama", tmp_path_factory.mktemp("llama"), **sizes)
    return tcomp.pretrained(folder, batch=len(PROMPTS), context=48, dtype="f32")


@pytest.fixture(scope="module")
def expected(source):
    tokens = tcomp.generate(tcomp.compile(source, target="wormhole"), PROMPTS, 12)
    assert len(np.unique(tokens)) > 8
    return tokens


@pytest.mark.parametrize(("system", "device"), [("n300", "numpy"), ("t3000", "native")])
def test_the_tokens_are_equal(source, expected, system, device, monkeypatch, tmp_path):
    """Nor does any op need a call for each chip."""
    monkeypatch.delattr(_Rewrite, "_for_each_chip")
    binary = tcomp.compile(source, target=system).to(device)
    assert binary.summary()["programs"][1]["ops"]["ttnn.all_reduce"] >= 4
    np.testing.assert_array_equal(tcomp.generate(binary, PROMPTS, 12), expected)
    binary.save(path := tmp_path / "llama.tcb")
    assert subprocess.check_output([sys.executable, "-c", IMPORTS_BF16, path]).strip() == b"False"
