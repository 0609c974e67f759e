"""A wrong result is FAILED in every precision, and what rounding explains is not."""

import dataclasses

import numpy as np
import pytest
from xdsl.dialects.builtin import FloatAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

import tcomp
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.checker.trial import Trial
from tcomp.core.dtypes import DType, convert
from tcomp.core.options import Options
from tcomp.dialects import ttir
from tcomp.ir.rewrite import Emitter
from tcomp.runtime import execute
from tcomp.runtime.kernels import host
from tcomp.transforms.common.reshaping import cast
from tests.checker.diagnose.test_faults import loop  # noqa: F401
from tests.harness import break_kernel, graph_of, normal, verdict_of

X = normal(8, 32)
PRECISIONS = [
    ("f32", {}),
    ("bf16", {}),
    ("f32", {"dtype": "bf16"}),
    ("f32", {"dtype": "bf16", "weight_dtype": "bfp8"}),
]
each_precision = pytest.mark.parametrize(("dtype", "options"), PRECISIONS)


@dataclasses.dataclass(frozen=True)
class After(ModulePass):
    """Puts `change(emit, result)` in place of the result of the nth op of a name."""

    name = "my-pass"
    op: str
    change: object
    nth: int = 0

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if op.name == self.op][self.nth :][:1]:
            uses = list(op.results[0].uses)
            new = self.change(Emitter(InsertPoint.after(op), op.location), op.results[0])
            for use in uses:
                use.operation.operands[use.index] = new


def times(factor):
    def change(emit, value):
        dtype = value.owner.spec.dtype
        return emit(ttir.MultiplyOp(value, emit(ttir.ConstantOp(convert(factor, dtype)))))

    return change


def epsilon(emit, value):
    value.owner.properties["epsilon"] = FloatAttr(1e-3, 32)
    return value


def six_layers(dtype):
    """GELU and the mean are spelt out, with literals that bf16 rounds."""

    def build(x):
        def weight(seed, *shape):
            return x._graph.constant(normal(*shape, seed=seed) / shape[0] ** 0.5, dtype)

        for layer in range(6):
            h = x.layer_norm() @ weight(layer, 32, 48)
            h = h * 0.5 * ((h * 0.5**0.5).erf() + 1)
            x = x + (h - h.sum(-1, True) * (1 / 48)).linear(weight(9 + layer, 48, 32))
        return x

    return graph_of(build, X.shape, dtype=dtype), convert(X, DType(dtype))


def first_verdict(graph, *arrays, **options):
    """Without the search for the fault."""
    return Trial(Compilation(graph, Options(**options), Tolerance()), 0, arrays).run(False).verdict


@each_precision
def test_a_kernel_that_is_a_little_off(dtype, options, monkeypatch):
    break_kernel(monkeypatch, "ttnn.layer_norm", lambda y, *_: y * 1.001)
    assert first_verdict(*six_layers(dtype), **options) == "FAILED"


def test_a_kernel_that_truncates_where_it_should_round(monkeypatch):
    graph, x = graph_of(lambda x: x * x, X.shape, dtype="bf16"), convert(X, DType.BF16)
    break_kernel(monkeypatch, "ttnn.multiply", lambda y, *_: (y.view("u4") >> 16 << 16).view("f4"))
    assert verdict_of(graph, x) == "FAILED"


@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
def test_scores_beside_pixels(target):
    scale = np.float32([640, 640, 640, 640, 1])
    graph = graph_of(lambda x: x.sigmoid() * scale, (20, 5))

    def flipped(emit, value):
        sign, shift = (
            emit(ttir.ConstantOp(convert([[fill] * 4 + [last]], DType.BF16)))
            for fill, last in ((1, -1), (0, 1))
        )
        return emit(ttir.AddOp(emit(ttir.MultiplyOp(value, sign)), shift))

    how = {"dtype": "bf16", "target": target}
    assert verdict_of(graph, **how) == "ok"
    passes = {"canonicalize": After("ttir.multiply", flipped)}
    assert verdict_of(graph, passes=passes, **how) == "FAILED"


@pytest.mark.parametrize("beside_bf16", [False, True])
def test_a_pass_may_not_round_more_coarsely(beside_bf16):
    def build(x):
        precise = x.exp()
        rough = x.astype("bf16").tanh() if beside_bf16 else x
        return precise, rough

    def rounded(emit, value):
        return cast(emit, cast(emit, value, DType.BF16), DType.F32)

    assert verdict_of(graph_of(build, X.shape), X, passes=[After("ttir.exp", rounded)]) == "FAILED"


def test_a_pass_may_not_drop_a_cast_that_is_there_for_its_own_sake():
    graph = graph_of(lambda x: x.astype("bf16").astype("f32") * 3, X.shape)
    skip = After("ttir.typecast", lambda _, value: value.owner.input.owner.input, 1)
    assert verdict_of(graph, X, passes=[skip]) == "FAILED"


def test_a_buffer_that_is_overwritten_too_soon(monkeypatch):
    plan = execute.plan

    def eager(*arguments):
        steps = plan(*arguments)
        return [s._replace(reusable=s.op.operands) if s.op.name == "ttnn.neg" else s for s in steps]

    monkeypatch.setattr(execute, "plan", eager)
    assert verdict_of(graph_of(lambda x: (y := x.exp()).neg() * y, X.shape), X) == "FAILED"


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("turns", [6, 7, 8])
def test_a_loop_that_takes_a_turn_too_few_or_too_many(loop, turns, strict, monkeypatch):  # noqa: F811
    kernel = host.KERNELS["host.while"]

    def counted(*carried, condition, body, limit, results):
        for turn in range(turns):
            carried = body(*carried) if condition(*carried)[0] or turn else carried
        condition(*carried)
        return carried

    monkeypatch.setitem(host.KERNELS, "host.while", dataclasses.replace(kernel, function=counted))
    assert verdict_of(loop, X[0, :4], strict=strict) == ("ok" if turns == 7 else "FAILED")


def test_a_design_is_held_to_the_ops_that_it_stands_for(monkeypatch):
    from tcomp.transforms.aie import convert_from_linalg

    monkeypatch.setattr(convert_from_linalg, "_fingerprint", lambda body: 0)
    graph = graph_of(lambda x: (x + 1, x * 3), X.shape)
    assert verdict_of(graph, X, target="npu1") == "FAILED"


def test_data_movement_is_exact(monkeypatch):
    break_kernel(monkeypatch, "ttnn.permute", lambda y, _: np.nextafter(y, np.float32(9)))
    assert verdict_of(graph_of(lambda x: x.T, X.shape), X) == "FAILED"


@pytest.mark.parametrize("indices", [[2, 0, 1], [2, 2, 0], [1, 2, 0]])
def test_an_index_must_be_that_of_the_kernels_own_operand(indices, monkeypatch):
    x, kernel = np.float32([0.5, 1, 1.000001]), execute.KERNELS["ttnn.topk"]
    graph = graph_of(lambda x: x.exp().topk(3)[1], x.shape)
    assert verdict_of(graph, x) == "ok"

    def faulty(x, **attributes):
        return x[indices], np.array(indices)

    monkeypatch.setitem(
        execute.kernels.KERNELS, "ttnn.topk", dataclasses.replace(kernel, function=faulty)
    )
    assert verdict_of(graph, x) == "FAILED"


@pytest.mark.parametrize(
    ("name", "build", "verdict"),
    [("relu", lambda x: x.relu(), "ok"), ("multiply", lambda x: x * 2, "FAILED")],
)
def test_the_sign_of_a_chosen_zero_is_free_and_that_of_a_product_is_not(
    name, build, verdict, monkeypatch
):
    break_kernel(monkeypatch, f"ttnn.{name}", lambda y, *_: np.where(y == 0, -y, y))
    assert verdict_of(graph_of(build, (2,)), np.float32([-0.0, 4])) == verdict


@pytest.mark.parametrize("target", ["wormhole", "gfx942"])
def test_a_norm_may_round_its_mean(target):
    rows = 1 + normal(500, 1) / 9 + np.float32([0.02, -0.02])
    assert tcomp.check(graph_of(lambda x: x.layer_norm(), rows.shape), rows, target=target)


def test_batch_norm_with_an_infinite_scale():
    graph = graph_of(
        lambda x: x.batch_norm_inference(*np.float32([[np.inf], [0], [1], [1]]), axis=1), (2, 1)
    )
    assert tcomp.compile(graph).run(np.float32([[3], [-3]]))[0].tolist() == [[np.inf], [-np.inf]]


@pytest.mark.parametrize("dtype", [None, "bf16"])
def test_batch_norm_whose_statistics_are_all_alike(dtype):
    def build(x):
        statistics = (np.full(4, value, np.float32) for value in (0.9, 0.3, 0.7, 1.3))
        return x.conv2d(normal(4, 3, 1, 1)).batch_norm_inference(*statistics, axis=3)

    assert verdict_of(graph_of(build, (1, 5, 5, 3)), dtype=dtype) == "ok"


def test_a_result_that_f32_overflows_on_the_way_to_is_not_ok():
    x = normal(2, 8) * np.float32(1e25)
    graph = graph_of(lambda x: x.rms_norm() + 3, x.shape)
    assert (tcomp.compile(graph).run(x)[0] == 3).all()
    assert verdict_of(graph, x) == "inconclusive"


def test_your_own_bounds_replace_the_questions(monkeypatch):
    graph = graph_of(lambda x: x.exp(), X.shape)
    break_kernel(monkeypatch, "ttnn.exp", lambda y, _: y * 1.001)
    verdicts = [verdict_of(graph, X, **bounds) for bounds in ({}, {"rtol": 1e-2}, {"rtol": 1e-4})]
    assert verdicts == ["FAILED", "ok", "FAILED"]


@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
def test_the_sign_of_a_computed_nan_is_no_fault(target):
    graph = graph_of(lambda x: x.log().signbit(), ())
    assert verdict_of(graph, np.float32(-2), target=target) == "inconclusive"
    assert verdict_of(graph, np.float32(0.5), target=target) == "ok"
