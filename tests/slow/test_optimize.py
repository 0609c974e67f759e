"""The optimizer on what frameworks really write."""

import jax
import jax.numpy as jnp
import pytest

from tests.harness import assert_checks
from tests.transforms.optimizer.graphs import work


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(jnp.var(x, -1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (layer_norm, "layer_norm"),
        (jax.nn.standardize, "layer_norm"),
        (jax.nn.softmax, "softmax"),
        (jax.nn.silu, "silu"),
        (jax.nn.gelu, "gelu_tanh"),
        (lambda x: jax.nn.gelu(x, approximate=False), "gelu"),
    ],
)
def test_a_function_of_jax_is_one_op(function, op, dtype):
    lowered = jax.jit(function).lower(jax.ShapeDtypeStruct((2, 8, 48), dtype))
    assert work(lowered) == {op: 1}
    assert_checks(lowered)


def test_the_attention_of_jax_is_one_op_between_permutes():
    heads = jax.ShapeDtypeStruct((2, 32, 4, 64), jnp.bfloat16)
    lowered = jax.jit(jax.nn.dot_product_attention).lower(heads, heads, heads)
    assert work(lowered) == {"permute": 4, "scaled_dot_product_attention": 1}
    assert_checks(lowered)


def test_an_encoder_layer_leaves_at_most_25_ops():
    def norm(x, gain):
        return layer_norm(x) * gain + gain

    def layer(x, gain, qkv, out, up, down):
        q, k, v = (part.reshape(1, 32, 2, 32) for part in jnp.split(norm(x, gain) @ qkv, 3, -1))
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8)
        x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ out
        return x + jax.nn.gelu(norm(x, gain) @ up) @ down

    def encoder(x, *weights):
        for _ in range(4):
            x = layer(x, *weights)
        return x

    shapes = [(1, 32, 64), (64,), (64, 192), (64, 64), (64, 256), (256, 64)]
    lowered = jax.jit(encoder).lower(*(jax.ShapeDtypeStruct(s, jnp.float32) for s in shapes))
    assert sum(work(lowered).values()) <= 4 * 25
    assert_checks(lowered)


@pytest.mark.parametrize(
    ("model", "kept", "gone"),
    [
        ("resnet50_xla", {"permute": 1, "conv2d": 53}, ["batch_norm_inference", "maximum"]),
        (
            "llama_3_2_1b_decoder",
            {"rms_norm": 2, "scaled_dot_product_attention_decode": 1, "update_cache": 2},
            ["exp", "rsqrt", "sigmoid", "silu"],
        ),
        (
            "single_blocks_and_layers/bert_encoder_layer",
            {"linear": 7, "scaled_dot_product_attention": 1},
            ["matmul", "exp", "gelu"],
        ),
    ],
)
def test_a_model_of_the_corpus_is_fused(corpus, model, kept, gone):
    left = work(corpus / "ttir" / "models" / f"{model}.mlir")
    assert {op: left.get(op) for op in kept} == kept
    assert not left.keys() & gone
