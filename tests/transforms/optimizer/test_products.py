"""Linear layers, attention and convolutions."""

import math

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks
from tests.transforms.optimizer.graphs import graph, left_of, normal, work


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "tanh", "sigmoid"])
def test_a_product_takes_its_transpose_bias_and_activation(activation):
    def layer(x, w, b):
        return getattr(b + (x.reshape(12, 8) @ w.T).reshape(2, 6, 16), activation)()

    assert left_of(layer, (2, 6, 8), (16, 8), (16,)) == {"reshape": 2, "linear": 1}


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a.transpose() @ b,
        lambda a, b: a.transpose() @ b.transpose(),
        lambda a, b: (a @ b.transpose()).transpose(),
        lambda a, b: a.matmul(b.transpose(), transpose_b=True),
    ],
)
def test_transposes_go_into_a_product(formula):
    assert left_of(formula, (3, 8, 8), (3, 8, 8)) == {"matmul": 1}


@pytest.mark.parametrize(
    ("formula", "bias", "op"),
    [
        (lambda x, w, b: x @ w + b, (8, 1), "add"),
        (lambda x, w, b: (x @ w).reshape(16, 4) + b, (4,), "add"),
        (lambda x, w, b: (x @ w + b, x @ w), (8,), "add"),
        (lambda x, w, b: ((x @ w).relu(), x @ w), (8,), "relu"),
    ],
)
def test_a_product_is_not_repeated_or_given_a_wrong_bias(formula, bias, op):
    left = left_of(formula, (8, 8), (8, 8), bias)
    assert left[op] == left["matmul"] == 1


HEADS, MASK = (2, 4, 6, 32), (2, 1, 6, 6)


def attention(q, k, v, mask=0, axis=-1):
    scores = (q @ k.transpose() * 0.3 + mask).typecast("f32")
    return scores.softmax(axis).typecast(v.dtype) @ v


def guarded(q, k, v, mask):
    q, k, v, mask = (x.typecast("f32") for x in (q, k, v, mask))
    scores = (q * 0.6) @ (k.transpose() * 0.6) + mask
    seen = scores.typecast("f64").eq(-math.inf).logical_not().reduce_or(-1, keepdims=True)
    return (seen.logical_not().where(0, scores.softmax()) @ v).typecast("bf16")


def as_jax(q, k, v, mask):
    scores = q.dot_general(k, ([3], [3]), ([0, 1], [0, 1])) / 32**0.5 + mask
    return v.dot_general(scores.softmax(), ([2], [3]), ([0, 1], [0, 1])).transpose()


def in_three_dimensions(q, k, v, mask):
    q, k, v = (x.reshape(8, 6, 32) for x in (q, k, v))
    weights = ((q @ k.transpose()).reshape(2, 4, 6, 6) + mask).softmax()
    return (weights.reshape(8, 6, 6) @ v).reshape(HEADS)


@pytest.mark.parametrize("formula", [attention, guarded, as_jax, in_three_dimensions])
def test_attention_is_one_op_that_treats_a_hidden_row_as_the_formula_does(formula):
    shapes = (HEADS, HEADS, HEADS, MASK)
    assert left_of(formula, *shapes, dtype="bf16") == {"scaled_dot_product_attention": 1}
    g, arrays = graph(formula, *shapes, dtype="bf16"), [normal(*shape) for shape in shapes]
    arrays[3][0, 0, 2] = arrays[3][1, 0, :, 4:] = -np.inf
    assert_checks(g, *(arrays := [convert(array, DType.BF16) for array in arrays]))
    row = tcomp.compile(g).run(*arrays)[0][0, :, 2].astype(float)
    assert (row == 0).all() if formula is guarded else np.isnan(row).all()


def test_keys_that_heads_share_are_not_repeated():
    def shared(x):
        return x.reshape(2, 2, 1, 6, 32).broadcast_to(2, 2, 2, 6, 32).reshape(HEADS)

    def tiled(x):
        return x.reshape(2, 1, 2, 6, 32).broadcast_to(2, 2, 2, 6, 32).reshape(HEADS)

    def left(repeat):
        shapes = (HEADS, (2, 2, 6, 32), (2, 2, 6, 32), MASK)
        return left_of(
            lambda q, k, v, m: attention(q, repeat(k), repeat(v), m), *shapes, dtype="bf16"
        )

    assert left(shared) == {"scaled_dot_product_attention": 1}
    assert left(tiled)["repeat"] == 2


def with_weights(q, k, v, mask):
    weights = (q @ k.transpose() + mask).softmax()
    return weights @ v, weights


def wrongly_guarded(q, k, v, mask):
    scores = q @ k.transpose() + mask
    return scores.eq(-math.inf).reduce_or(-1, keepdims=True).where(0, scores.softmax()) @ v


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        (attention, "f32"),
        (lambda *operands: attention(*operands, axis=2), "bf16"),
        (with_weights, "bf16"),
        (wrongly_guarded, "bf16"),
        (lambda q, k, v, m: (m > 0).where(q @ k.transpose(), -1e4).softmax() @ v, "bf16"),
        (lambda q, k, v, m: attention(q, k, v[..., :4], m), "bf16"),
        (lambda q, k, v, m: guarded(q.typecast("f32").exp(), k, v, m), "bf16"),
    ],
    ids=["f32", "axis", "weights", "guard", "where", "narrow values", "f32 queries"],
)
def test_what_is_not_quite_attention_is_left_alone(formula, dtype):
    left = left_of(formula, HEADS, HEADS, HEADS, MASK, dtype=dtype)
    assert "scaled_dot_product_attention" not in left and left["matmul"] == 2


IMAGE = (2, 4, 4, 4)


def weight(x, *shape, seed=0):
    return x._graph.constant(normal(*shape, seed=seed) / 4, x.dtype)


def conv(x, seed=0, **options):
    return x.conv2d(weight(x, 4, 4, 3, 3, seed=seed), padding=1, layout="NCHW", **options)


def batch_norm(x, axis=1):
    gain, offset, mean, root = (weight(x, 4, seed=seed) for seed in range(4))
    return x.batch_norm_inference(gain, offset, mean, root * root + 0.1, axis=axis)


def channels(x, seed=0):
    return weight(x, 4, 1, 1, seed=seed)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x: batch_norm(conv(x)),
        lambda x: batch_norm(conv(x, bias=weight(x, 4))),
        lambda x: channels(x) + (conv(x) - channels(x, 1)) / channels(x, 2).exp() * channels(x, 3),
        lambda x: batch_norm(x.conv_transpose2d(weight(x, 4, 2, 2, 2), groups=2, layout="NCHW")),
    ],
    ids=["batch norm", "after a bias", "spelt out", "transposed"],
)
def test_a_convolution_takes_what_follows_it_at_load(formula, dtype):
    left = left_of(formula, IMAGE, dtype=dtype)
    assert left.keys() - {"conv2d", "conv_transpose2d"} == {"permute", "reshape"}


@pytest.mark.parametrize(
    ("formula", "op"),
    [
        (lambda x, s: batch_norm(conv(x), axis=2), "batch_norm_inference"),
        (lambda x, s: (batch_norm(conv(x)), conv(x)), "batch_norm_inference"),
        (lambda x, s: conv(x) * normal(4), "multiply"),
        (lambda x, s: conv(x) * s, "multiply"),
        (lambda x, s: conv(x) * np.float32([1, np.inf, 2, 3]).reshape(4, 1, 1), "multiply"),
        (lambda x, s: conv(x) / np.float32([1, 0, 2, 3]).reshape(4, 1, 1), "divide"),
        (lambda x, s: channels(x) - conv(x), "subtract"),
    ],
    ids=["rows", "returned", "columns", "an input", "infinite", "zero", "negated"],
)
def test_a_convolution_leaves_the_rest(formula, op):
    left = left_of(formula, IMAGE, (4, 1, 1))
    assert left[op] == left["conv2d"] == 1


def test_a_resnet_keeps_one_permute_at_each_end():
    def resnet(x):
        x = batch_norm(conv(x)).relu()
        for block in range(3):
            inner = batch_norm(conv(x, 2 * block + 1)).maximum(0)
            x = (batch_norm(conv(inner, 2 * block + 2)) + x).relu()
        return x

    assert_checks(g := graph(resnet, (2, 4, 16, 16)))
    assert work(g) == {"permute": 2, "reshape": 2, "conv2d": 7, "relu": 7, "add": 3}


@pytest.mark.parametrize(
    "scaled",
    [lambda y, c: y * c.reciprocal(), lambda y, c: y / c.sqrt(), lambda y, c: y * c.log()],
)
def test_a_convolution_takes_no_scale_that_works_out_to_an_infinity(scaled):
    def layer(x):
        return scaled(x.conv2d(normal(3, 2, 3, 3)), x._graph.constant([1.0, 0.0, 2.0], "f32"))

    assert left_of(layer, (1, 5, 5, 2)).keys() & {"multiply", "divide"}
