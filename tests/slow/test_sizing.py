"""Sizing a language model from its config alone, against arithmetic done by hand."""

import pytest
import transformers

import tcomp
from tcomp.runtime.sizing import in_words
from tests.harness import SAMPLES, refusal

VOCABULARY, WIDTH, INNER, HEAD = 128256, 4096, 14336, 128


def one_layer(folder, kv_heads, **keywords):
    transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_hidden_layers=1,
        num_attention_heads=WIDTH // HEAD,
        num_key_value_heads=kv_heads,
        max_position_embeddings=2**20,
        dtype="bfloat16",
    ).save_pretrained(folder)
    return tcomp.pretrained(folder, weights=False, **keywords)


def test_llama_8b_fits_an_n150_only_with_block_floats():
    source = tcomp.pretrained(SAMPLES / "llama-8b", weights=False)
    wide, packed = (tcomp.inspect(source, target="n150", weight_dtype=t) for t in (None, "bfp8"))
    table = VOCABULARY * WIDTH
    products = table + 32 * WIDTH * (2 * WIDTH + 2 * 8 * HEAD + 3 * INNER)
    assert (wide["fits"], wide["longest_context"], packed["fits"]) == (False, 0, True)
    # The rest is the norms' gains, each in a row of tiles, and whole pages in each bank.
    assert wide["weight_bytes"] == pytest.approx(2 * (table + products), rel=0.002)
    assert packed["weight_bytes"] == pytest.approx(2 * table + products * 17 / 16, rel=0.003)
    assert packed["state_bytes"] == pytest.approx(32 * 2 * 8 * 2048 * HEAD * 2, rel=0.003)


@pytest.mark.parametrize("context", [1024, 2**17])
def test_the_longest_context_fits_and_a_little_more_does_not(context, tmp_path):
    def summary(context):
        return tcomp.inspect(one_layer(tmp_path, 32, batch=8, context=context), target="n150")

    longest = (first := summary(context))["longest_context"]
    assert first["fits"] == (context < longest)
    assert summary(longest)["fits"]
    assert not summary(longest + 1024)["fits"]


def test_a_binary_without_weights_is_small_and_refuses_to_run(tmp_path):
    binary = tcomp.compile(one_layer(tmp_path, 8), target="n150", weight_dtype="bfp8")
    binary.save(file := tmp_path / "sized.tcb")
    assert file.stat().st_size < 1 << 20
    assert tcomp.inspect(file) == binary.summary()
    for each in (binary, tcomp.load(file)):
        assert "without weights" in refusal(each.run, [[1]])
        assert "without weights" in refusal(tcomp.generate, each, [1])


def test_a_cache_that_stays_on_the_host_still_bounds_the_context(tmp_path):
    summary = tcomp.inspect(one_layer(tmp_path, 32, batch=8, dtype="f32"), target="n150")
    each_token = summary["state_on_host_bytes"] // summary["context"]
    assert 0 < each_token * summary["longest_context"] < summary["capacity_bytes"]["dram"]
    assert "of cache, which stays in the host's memory" in in_words(summary)
