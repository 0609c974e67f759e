"""Partitioned models, as text for tt-mlir and as scripts."""

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.frontend.text import to_text
from tcomp.ir.rewrite import clone
from tcomp.pipelines import tt_mlir
from tcomp.pipelines.driver import load_ttir, lower
from tests.backend.python import meshes
from tests.backend.python.running import forward_of
from tests.pipelines.test_tt_mlir_mesh import OURS, as_passed, session_of
from tests.slow.language_models import saved

CONTEXT, VOCABULARY = 32, 99


def logits(run):
    """Of a prompt, and of two tokens after it. In text they are presharded, and padded."""
    prompt = np.resize(np.arange(5, 9, dtype="i4"), (1, CONTEXT))
    steps = [run(prompt, np.array([0], "i4"), np.array([4], "i4"), function="prefill")]
    steps += [run(np.array([[token]], "i4"), function="decode") for token in (9, 10)]
    return np.concatenate([step[0].astype("f").ravel()[:VOCABULARY] for step in steps])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Its heads and its vocabulary do not divide by eight chips."""
    folder, _ = saved("llama", tmp_path_factory.mktemp("llama"), head_dim=32, vocab_size=VOCABULARY)
    source = tcomp.pretrained(folder, context=CONTEXT, dtype="f32")
    return load_ttir(source), logits(tcomp.compile(source).to("numpy").session().run)


@pytest.mark.parametrize("stage", ["ttir", "ttnn", "python"])
def test_on_eight_chips_it_gives_what_it_does_on_one(llama, stage, tmp_path):
    module, expected = clone(llama[0]), llama[1]
    narrow = stage == "ttnn"  # Or attention would be on the host.
    if stage == "python":
        run = forward_of(tmp_path, lower(module, Options("t3000")))
    else:
        with pytest.warns(UserWarning, match="result out0 of @(prefill|decode) is presharded"):
            tt_mlir.export(stage, module, Options("t3000", narrow=narrow))
        text = to_text(module)
        assert f"{stage}.all_reduce" in text
        assert not OURS.search(text)
        run = session_of(text).run
    share = 2**-5 if narrow else 1e-5
    np.testing.assert_allclose(logits(run), expected, rtol=0, atol=share * abs(expected).max())


def test_block_floats_are_packed_after_the_cut(tmp_path):
    text, arrays = meshes.mlp()
    options, module = Options(dtype="bf16", weight_dtype="bfp8"), load_ttir(tcomp.parse(text))
    package = lower(clone(module), options)
    with pytest.warns(UserWarning, match="is presharded"):
        tt_mlir.export("ttnn", module, options)
    expected = tcomp.Binary(package).to("numpy").run(*arrays)
    for run in (as_passed(text, to_text(module)), forward_of(tmp_path, package)):
        for result, wanted in zip(run(*arrays), expected, strict=True):
            np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("dtype", ["ui8", "ui16"])
def test_a_script_exchanges_narrow_integers(tmp_path, dtype):
    """The library gathers no ui8, and reshapes neither."""
    text, x = meshes.exchanges(dtype)
    results = forward_of(tmp_path, lower(load_ttir(tcomp.parse(text)), Options()))(x)
    for result, wanted in zip(results, tcomp.interpret(tcomp.parse(text), x), strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
