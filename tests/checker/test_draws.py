"""Drawn arguments reach what an op's meaning turns on, or the verdict says that they did not."""

import numpy as np
import pytest

import tcomp
from tcomp.checker.inputs import generate
from tests.checker.diagnose.test_faults import Replace
from tests.harness import break_kernel, function, graph_of, normal, verdict_of

W = normal(16, 16) / 4

BLIND_SPOTS = {
    "eq is false": ("eq", lambda a, b: a.eq(b), lambda y, *_: y & False),
    "ne is true": ("ne", lambda a, b: a.ne(b), lambda y, *_: y | True),
    "ge is gt": ("ge", lambda a, b: a >= b, lambda _, a, b: a > b),
    "le is lt, at a number": ("le", lambda a, b: (a <= 0.3).where(a, b), lambda _, a, b: a < b),
    "ge is gt, after a matmul": ("ge", lambda a, b: a @ W >= 0, lambda _, a, b: a > b),
    "isfinite is true": ("isfinite", lambda a, b: (a + b).isfinite(), lambda y, _: y | True),
    "isfinite misses NaN": ("isfinite", lambda a, b: a.isfinite(), lambda _, x: ~np.isinf(x)),
    "relu6 is relu": ("relu6", lambda a, b: (a * 0.1).relu6(), lambda _, x: np.maximum(x, 0)),
    "clamp does nothing": ("clamp_scalar", lambda a, b: a.clamp(-1e3, 1e3), lambda _, x: x),
    "minimum does nothing": ("minimum", lambda a, b: a.minimum(50), lambda _, a, b: a),
    "the sign of 0 is 1": ("sign", lambda a, b: a.sign(), lambda y, _: y + (y == 0)),
    "not is false": ("logical_not", lambda a, b: a.logical_not(), lambda y, _: y & False),
    "argmax takes the last": (
        "argmax",
        lambda a, b: a.argmax(-1),
        lambda _, x: x.shape[-1] - 1 - x[..., ::-1].argmax(-1),
    ),
    "softmax overflows": (
        "softmax",
        lambda a, b: a.softmax(-1),
        lambda _, x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    ),
}


@pytest.mark.parametrize("dtype", [None, "bf16"])
@pytest.mark.parametrize(("name", "build", "spoil"), BLIND_SPOTS.values(), ids=BLIND_SPOTS)
def test_a_kernel_that_is_right_on_normal_values_alone(name, build, spoil, dtype, monkeypatch):
    graph = graph_of(build, (4, 16), (4, 16))
    assert verdict_of(graph, dtype=dtype) == "ok"
    break_kernel(monkeypatch, f"ttnn.{name}", spoil)
    assert verdict_of(graph, dtype=dtype) == "FAILED"


@pytest.mark.parametrize("shape", [(), (4, 16)])
@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
def test_a_pass_that_is_right_on_normal_values_alone(shape, target):
    graph = graph_of(lambda a, b: a * 2 >= b, shape, shape)
    text = str(tcomp.check(graph, target=target, passes=[Replace("ttir.ge", "ttir.gt")]))
    assert "FAILED" in text
    assert "these were drawn with" in text


def test_positions_are_long():
    graph = tcomp.Graph()
    graph.output((graph.input((64, 1), "i32").astype("f32") * normal(8)).cos())
    (positions,) = generate(tcomp.compile(graph)._package.programs[0])
    assert positions.min() >= 0
    assert positions.max() > 2000


def test_arguments_keep_a_deep_network_in_range():
    graph = tcomp.Graph()
    x = graph.input((64,), "i32").embedding(graph.input((7, 256)))
    for _ in range(30):
        x = x @ graph.input((256, 256))
    graph.output(x.batch_norm_inference(*(graph.input((256,)) for _ in range(4)), axis=1))
    report = tcomp.check(graph)
    assert report.ok
    low, high = map(float, str(report).splitlines()[1].partition("values from ")[2].split(" to "))
    assert -100 < low < -1 < 1 < high < 100


@pytest.mark.parametrize(
    "build",
    [
        lambda x: (-x.abs() - 1).sqrt(),
        lambda x: x.tanh() > 2,
        lambda x: (x.sin() - 5).relu(),
        lambda x: (x.tanh() + 1000).sigmoid(),
    ],
)
def test_a_result_that_no_draw_can_stir_is_inconclusive(build):
    assert verdict_of(graph_of(build, (8,))) == "inconclusive"


@pytest.mark.parametrize("build", [lambda x: x.softmax(1), lambda x: x * 0, lambda x: x.argmax(1)])
def test_a_result_that_is_constant_by_nature_is_ok(build):
    assert verdict_of(graph_of(build, (8, 1))) == "ok"


def test_placeholders_show_nothing():
    graph = graph_of(lambda x: (x @ W).tanh(), (4, 16))
    assert verdict_of(graph, init="zeros") == "inconclusive"
    assert verdict_of(graph, np.zeros((4, 16), np.float32)) == "inconclusive"
    assert verdict_of(graph, np.full((4, 16), np.nan, np.float32)) == "inconclusive"
    assert verdict_of(graph, init="ones") == "ok"


def test_finite_arguments_that_give_nothing_but_nan_are_inconclusive():
    assert verdict_of(graph_of(lambda x: x.sqrt(), (3,)), -np.float32([1, 2, 3])) == "inconclusive"


@pytest.mark.parametrize(
    ("name", "x"), [("relu", np.float32([-1, -2, -3])), ("softmax", np.float32([1, np.nan, 3]))]
)
def test_a_blank_result_of_given_arguments_is_backed_by_drawn_ones(name, x, monkeypatch):
    graph = graph_of(lambda x: getattr(x, name)(), x.shape)
    assert "also checked on" in str(report := tcomp.check(graph, x))
    assert report.ok
    break_kernel(monkeypatch, f"ttnn.{name}", lambda y, _: y * 0)
    assert verdict_of(graph, x) == "FAILED"


@pytest.mark.parametrize("epsilon", [0, 1e-7])
def test_a_kernel_with_another_epsilon(epsilon, monkeypatch):
    def normed(_, x, *rest):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)

    break_kernel(monkeypatch, "ttnn.layer_norm", normed)
    assert verdict_of(graph_of(lambda x: x.layer_norm(epsilon=epsilon), (8, 32))) == "ok"
    assert verdict_of(graph_of(lambda x: x.layer_norm(epsilon=2e-7), (8, 32))) == "FAILED"


def test_a_pass_that_misplaces_an_epsilon():
    graph = graph_of(lambda x: x * ((x * x).mean(-1, keepdims=True) + 1e-8).rsqrt(), (8, 32))
    assert verdict_of(graph) == "ok"
    assert verdict_of(graph, passes=[Replace("ttir.add", "ttir.maximum")]) == "FAILED"


def switch(ops):
    branches = (
        f"{{ %y = stablehlo.{op} %x : tensor<8xf32>\n stablehlo.return %y : tensor<8xf32> }}"
        for op in ops
    )
    return tcomp.parse(f"""func.func @main(%i: tensor<i32>, %x: tensor<8xf32>) -> tensor<8xf32> {{
    %0 = "stablehlo.case"(%i) ({", ".join(branches)}) : (tensor<i32>) -> tensor<8xf32>
    return %0 : tensor<8xf32>
    }}""")


@pytest.mark.parametrize("at", range(7))
def test_every_branch_is_taken(at):
    source = switch(["sine" if i == at else "negate" for i in range(7)])
    assert verdict_of(source, passes=[Replace("ttir.sin", "ttir.cos")]) == "FAILED"


def test_weights_are_drawn_as_such_through_a_folded_norm():
    held = "{ttcore.argument_type = #ttcore.argument_type<parameter>}"
    x, w, v = "tensor<4x400xf32>", "tensor<400x64xf32>", "tensor<64xf32>"
    source = function(
        f"%x: {x}, %w: {w} {held}, %variance: {v} {held}",
        f'%0 = "ttir.constant"() <{{value = dense<1.0e-5> : {v}}}> : () -> {v}',
        f'%1 = "ttir.add"(%variance, %0) : ({v}, {v}) -> {v}',
        f'%2 = "ttir.rsqrt"(%1) : ({v}) -> {v}',
        f'%3 = "ttir.multiply"(%w, %2) : ({w}, {v}) -> {w}',
        f'%4 = "ttir.matmul"(%x, %3) : ({x}, {w}) -> tensor<4x64xf32>',
    )
    _, weight, variance = generate(tcomp.compile(tcomp.parse(source))._package.programs[0])
    assert 0.04 < weight.std() < 0.06
    assert variance.min() >= 0.5
