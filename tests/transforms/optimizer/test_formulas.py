"""Each formula in several spellings, and near misses of it."""

import math

import pytest

from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks
from tests.transforms.optimizer.graphs import graph, left_of, normal, work

ROWS = (2, 5, 24)
C = math.sqrt(2 / math.pi)


def kept(x, axis=-1):
    """As torch-xla spreads a reduction back: by a reshape and a broadcast."""
    return lambda reduced: reduced.unsqueeze(axis).broadcast_to(x.shape)


def mean(x, n=24, axis=-1):
    return x.sum(axis, keepdims=True) / n


def softmax(x, top=-1, total=-1):
    e = (x - kept(x, top)(x.max(top))).exp()
    return e / kept(x, total)(e.sum(total))


def jax_softmax(x):
    e = (x - x.max(-1).maximum(-math.inf).reshape(2, 5, 1)).exp().reshape(10, 24)
    return (e.sum(1, keepdims=True).reciprocal() * e).reshape(ROWS)


def layer_norm(x, n=24, axis=-1):
    return (x - mean(x)) * (mean((x - mean(x)) ** 2, n, axis) + 1e-5).rsqrt()


def flax_layer_norm(x, w, b):
    variance = (mean(x * x) - mean(x) * mean(x)).maximum(0)
    return (x - mean(x)) * ((variance + 1e-6).rsqrt() * w) + b


def two_means(x):
    """The sum is shared by two means that are not the same op."""
    centered = x - x.sum(-1).unsqueeze(-1) * (1 / 24)
    again = x - (x.sum(-1) / 24).unsqueeze(-1)
    return centered / ((again * again).mean(-1, keepdims=True) + 1e-5).sqrt()


def rms_norm(x, n=24):
    return x * kept(x)(((x**2).sum(-1) * (1 / n) + 1e-6).rsqrt())


def gelu_tanh(x, cubic=0.044715):
    return 0.5 * x * (1 + (C * (x + cubic * x**3)).tanh())


def in_f32(formula):
    return lambda x: formula(x.typecast("f32")).typecast("bf16")


FUSED = {
    "mean": ("mean", mean),
    "mean by a factor": ("mean", lambda x: 0.1 * x.sum([0, 1])),
    "softmax": ("softmax", softmax),
    "softmax down a middle axis": ("softmax", lambda x: softmax(x, 1, 1)),
    "softmax across reshapes": ("softmax", jax_softmax),
    "layer norm": ("layer_norm", layer_norm),
    "layer norm with two means": ("layer_norm", two_means),
    "rms norm": ("rms_norm", rms_norm),
    "rms norm by division": ("rms_norm", lambda x: x / (1e-6 + mean(x * x)) ** 0.5),
    "gelu": ("gelu", lambda x: x * 0.5 * (1 + (x / 2**0.5).erf())),
    "gelu regrouped": ("gelu", lambda x: (0.5 * (0.5**0.5 * x).erf() + 0.5) * x),
    "gelu halved last": ("gelu", lambda x: x * ((x * 0.5**0.5).erf() + 1) / 2),
    "gelu by erfc": ("gelu", lambda x: 0.5 * x * (-x * 0.5**0.5).erfc()),
    "gelu by tanh": ("gelu_tanh", gelu_tanh),
    "gelu by tanh, as JAX": (
        "gelu_tanh",
        lambda x: x * (0.5 * (1 + (C * (x + 0.044715 * (x * x * x))).tanh())),
    ),
    "gelu by tanh, as BLOOM": (
        "gelu_tanh",
        lambda x: x * 0.5 * (1 + (C * x * (1 + 0.044715 * x * x)).tanh()),
    ),
    "silu": ("silu", lambda x: x.reshape(10, 24).sigmoid().reshape(ROWS) * x),
    "silu spelt out": ("silu", lambda x: x * (1 / (1 + (-x).exp()))),
    "silu by division": ("silu", lambda x: x / ((x * -1).exp() + 1)),
    "sigmoid": ("sigmoid", lambda x: ((-x).exp() + 1).reciprocal()),
    "relu": ("relu", lambda x: (x * 1 - 0).maximum(0)),
}


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("name", FUSED)
def test_a_formula_becomes_one_op(name, dtype):
    op, formula = FUSED[name]
    left = left_of(formula, ROWS, dtype=dtype)
    left.pop("reshape", None)
    assert left == {op: 1}


@pytest.mark.parametrize("name", ["mean", "softmax", "layer norm", "rms norm", "gelu by tanh"])
def test_casts_round_a_formula_go_with_it(name):
    op, formula = FUSED[name]
    assert left_of(in_f32(formula), ROWS, dtype="bf16") == {op: 1}


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("layer_norm", lambda x, w, b: b + w * layer_norm(x)),
        ("layer_norm", flax_layer_norm),
        ("rms_norm", lambda x, w, b: rms_norm(x) * w.reshape(1, 1, 24).broadcast_to(ROWS) + b),
    ],
)
def test_a_norm_takes_its_weight_and_bias(op, formula):
    assert left_of(formula, ROWS, (24,), (24,)) == {op: 1}


def test_the_check_allows_for_a_cast_that_a_fusion_took_away():
    def formula(x, bias):
        return layer_norm(x.typecast("f32")).typecast("bf16") + bias

    assert left_of(formula, (2000, 24), (24,), dtype="bf16") == {"layer_norm": 1}


def test_the_check_allows_for_rounding_in_one_row_of_a_cache():
    def formula(x, gain, weight, cache):
        return x._graph.concat([cache, (rms_norm(x) * gain) @ weight])

    shapes = [(64, 24), (24,), (24, 64), (32_000, 64)]
    *arrays, cache = (normal(*shape, seed=i) for i, shape in enumerate(shapes))
    arrays = [convert(array, DType.BF16) for array in (*arrays, cache / 4)]
    assert_checks(graph(formula, *shapes, dtype="bf16"), *arrays)


def test_the_rms_norm_that_other_tools_missed():
    def formula(x):
        return x * (((x * x).sum(-1) * (1 / 4096)).reshape(1, -1, 1) + 1e-5).rsqrt()

    assert work(graph(formula, (1, 2048, 4096))) == {"rms_norm": 1}
    assert left_of(formula, (1, 8, 4096)) == {"rms_norm": 1}


def exposed_softmax(x):
    e = (x - x.max(-1, keepdims=True)).exp()
    return e / e.sum(-1, keepdims=True), e


def exposed_rms_norm(x):
    scale = (mean(x * x) + 1e-6).rsqrt()
    return x * scale, scale


def rounded_softmax(x):
    e = (x - x.max(-1, keepdims=True)).typecast("bf16").typecast("f32").exp()
    return e / e.sum(-1, keepdims=True)


SQUARE = (4, 24, 24)
MISSED = {
    "the wrong count": ("mean", lambda x: mean(x, 23)),
    "a sum that is returned": ("mean", lambda x: (x.sum(-1) / 24, x.sum(-1))),
    "a maximum on another axis": ("softmax", lambda x: softmax(x, top=1)),
    "a sum spread the wrong way": (
        "softmax",
        lambda x: (e := (x - x.max(-1, keepdims=True)).exp()) / e.sum(-1).unsqueeze(1),
    ),
    "no maximum": ("softmax", lambda x: x.exp() / x.exp().sum(-1, keepdims=True)),
    "powers that are returned": ("softmax", exposed_softmax),
    "a coarser step inside": ("softmax", rounded_softmax),
    "Bessel's correction": ("layer_norm", lambda x: layer_norm(x, 23)),
    "a variance on another axis": ("layer_norm", lambda x: layer_norm(x, axis=1)),
    "the wrong length": ("rms_norm", lambda x: rms_norm(x, 25)),
    "a norm of columns": ("rms_norm", lambda x: x * (mean(x * x, axis=1) + 1e-6).rsqrt()),
    "the norm of another tensor": ("rms_norm", lambda x: x.tanh() * (mean(x * x) + 1e-6).rsqrt()),
    "a scale that is returned": ("rms_norm", exposed_rms_norm),
    "the wrong slope": ("gelu", lambda x: x * 0.5 * (1 + (x * 0.7071).erf())),
    "the wrong sign": ("gelu", lambda x: x * 0.5 * (x * 0.5**0.5).erfc()),
    "no half": ("gelu", lambda x: x * (1 + (x * 0.5**0.5).erf())),
    "the wrong cubic": ("gelu_tanh", lambda x: gelu_tanh(x, 0.0447)),
    "infinities that cancel": ("silu", lambda x: x * (2 * x - x).sigmoid()),
    "a steeper gate": ("silu", lambda x: x * (1.702 * x).sigmoid()),
    "a transposed gate": ("silu", lambda x: x * x.transpose().sigmoid()),
    "a gate that is returned": ("silu", lambda x: (x * x.sigmoid(), x.sigmoid())),
}


@pytest.mark.parametrize("name", MISSED)
def test_a_near_miss_is_left_alone(name):
    op, formula = MISSED[name]
    assert op not in left_of(formula, SQUARE)


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        (lambda x, w: layer_norm(x) * w, (24, 1)),
        (lambda x, w: (layer_norm(x) + w) * w, (24,)),
        (lambda x, w: (layer_norm(x) * w, layer_norm(x)), (24,)),
    ],
    ids=["one for each row", "after the bias", "a norm that is returned"],
)
def test_a_factor_that_is_no_weight_stays_outside(formula, shape):
    left = left_of(formula, SQUARE, shape)
    assert (left["layer_norm"], left["multiply"]) == (1, 1)


def test_integers_are_not_averaged():
    assert_checks(g := graph(lambda x: x.sum(-1).div(24).typecast("f32"), ROWS, dtype="i32"))
    assert "mean" not in work(g)


def test_nothing_fuses_without_optimization():
    assert "softmax" not in work(graph(softmax, ROWS), optimize=False)
