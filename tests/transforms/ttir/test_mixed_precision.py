"""`--dtype bf16` narrows what bf16 can carry, and nothing else."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks, cli, graph_of, normal, refusal

W, LOWEST = normal(32, 32) / 6, np.finfo(np.float32).min
FREQUENCIES = np.float32([1, 0.3, 0.01])
POSITIONS = np.int32([[257], [1001], [2001], [50257]])


def graph_on(build, *arrays):
    graph = tcomp.Graph()
    graph.output(build(*(graph.input(x.shape, x.dtype) for x in arrays)))
    return graph


def types_of(source, name, **options):
    """Those in which the binary's ops of that name work, in loops too."""
    found, pending = set(), [*tcomp.compile(source, dtype="bf16", **options)._package.programs]
    for program in pending:
        pending += [body for op in program.ops for body in op.programs]
        named = (op for op in program.ops if op.name == f"ttnn.{name}")
        found |= {str(program.tensors[op.operands[0]].spec.dtype) for op in named}
    return found


def logit(x):
    clamped = x.clamp(1e-4, 1 - 1e-4)
    return (clamped / (1 - clamped)).log()


EXACT_AS_F32 = {
    "an angle": (lambda p: (p.astype("f32") * FREQUENCIES).cos(), POSITIONS),
    "an angle from floats": (lambda p: (p * FREQUENCIES).sin(), POSITIONS.astype(np.float32)),
    "an outer product": (lambda p: (p.astype("f32") @ FREQUENCIES[None]).cos(), POSITIONS),
    "two axes": (lambda p: (p.astype("f32").reshape(2, 2) @ W[:2]).cos(), POSITIONS[:, 0] // 25),
    "there and back": (lambda p: p.astype("f32").astype("i32"), POSITIONS),
    "from integers": (lambda p: p.astype("f32") / 7 + 1, POSITIONS),
    "to integers": (lambda x: (x * 3).astype("i32"), POSITIONS.astype(np.float32)),
    "a table of counts": (lambda x: x + np.float32([257, 1001, 5]), np.float32([1, 1, 1])),
    "a running sum": (lambda x: x.cumsum(0).astype("i32"), np.ones(1003, np.float32)),
    "its differences": (lambda x: (s := x.cumsum(0))[1:] - s[:-1], normal(1003) + 3),
    "a remainder": (lambda x: x.remainder(7), POSITIONS.astype(np.float32)),
    "an order": (lambda x: x.sort(0)[1], np.float32([1.002, 1.001, 1.003])),
    "a comparison": (lambda x: x > 1, np.float32([1.001, 0.9999])),
    "a float index": (
        lambda i: i.embedding(i._graph.constant(np.arange(300) % 2, "f32").reshape(300, 1)),
        np.float32([257, 298]),
    ),
    "nearly one": (logit, np.float32([0.3, 1])),
    "a decay": (lambda x: 1 - x * 0.999, np.float32([1, 0.5])),
    "the lowest": (lambda x: (x > 0).where(x, float(LOWEST)), np.float32([1, -1])),
}


@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
@pytest.mark.parametrize(("build", "x"), EXACT_AS_F32.values(), ids=EXACT_AS_F32)
def test_what_bf16_cannot_carry_stays_in_f32(build, x, target):
    graph = graph_on(build, x)
    (result,) = tcomp.compile(graph, dtype="bf16", target=target).run(x)
    np.testing.assert_allclose(result, tcomp.interpret(graph, x)[0], rtol=1e-5, atol=3e-4)
    assert_checks(graph, x, dtype="bf16", target=target)


def test_the_figures_themselves():
    def run(name):
        build, x = EXACT_AS_F32[name]
        return tcomp.compile(graph_on(build, x), dtype="bf16").run(x)[0]

    assert run("an angle")[2, 0] == pytest.approx(-0.981, abs=1e-3)
    assert run("there and back").ravel().tolist() == [257, 1001, 2001, 50257]
    assert run("a running sum").tolist() == list(range(1, 1004))
    assert run("nearly one")[1] == pytest.approx(9.21, abs=1e-2)


@pytest.mark.parametrize(
    "attend",
    [
        lambda q, m: q.scaled_dot_product_attention(q, q, m, is_causal=False),
        lambda q, m: (q @ q.transpose() * 0.2 + m).softmax(-1) @ q,
        lambda q, m: (
            (q @ q.transpose() + (m < 0).astype("i32").astype("f32") * float(LOWEST)).softmax(-1)
            @ q
        ),
    ],
    ids=["one op", "spelt out", "made from integers"],
)
def test_a_row_that_is_wholly_masked_gives_the_mean_of_the_values(attend):
    q, mask = normal(1, 1, 4, 32), np.zeros((1, 1, 4, 4), np.float32)
    mask[..., 3, :], mask[..., 0, 1] = LOWEST, -np.inf
    graph = graph_on(attend, q, mask)
    (result,) = tcomp.compile(graph, dtype="bf16", fallback=False).run(q, mask)
    np.testing.assert_allclose(result[0, 0, 3], q[0, 0].mean(0), atol=0.02)
    assert types_of(graph, "scaled_dot_product_attention") == {"bf16"}
    assert_checks(graph, q, mask, dtype="bf16")


def test_matmuls_and_activations_beside_them_are_narrow():
    def build(p, x):
        rotated = (x @ W) * (p.astype("f32") * W[0]).cos()
        return (rotated.tanh() @ W).astype("i32")

    graph = graph_on(build, POSITIONS, normal(4, 32))
    kinds = {name: types_of(graph, name) for name in ("matmul", "tanh", "cos")}
    assert kinds == {"matmul": {"bf16"}, "tanh": {"bf16"}, "cos": {"f32"}}


LOOP = """func.func @main(%x: T, %w: tensor<32x32xf32>, %pick: N) -> (T, T) {
%zero = stablehlo.constant dense<0> : N
%r:3 = stablehlo.while(%i = %zero, %h = %x, %total = %x) : N, T, T cond {
  %n = stablehlo.constant dense<600> : N
  %c = stablehlo.compare LT, %i, %n : (N, N) -> tensor<i1>
  stablehlo.return %c : tensor<i1>
} do {
  %one = stablehlo.constant dense<1> : N
  %j = stablehlo.add %i, %one : N
  %step = stablehlo.constant dense<1.0> : T
  %more = stablehlo.add %total, %step : T
  stablehlo.return %j, %h, %more : N, T, T
}
%y = "stablehlo.case"(%pick) ({
  %s:2 = stablehlo.while(%i = %zero, %h = %x) : N, T cond {
    %n = stablehlo.constant dense<3> : N
    %c = stablehlo.compare LT, %i, %n : (N, N) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : N
    %j = stablehlo.add %i, %one : N
    %d = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0] : (T, tensor<32x32xf32>) -> T
    %t = stablehlo.tanh %d : T
    stablehlo.return %j, %t : N, T
  }
  stablehlo.return %s#1 : T
}) : (N) -> T
return %r#2, %y : T, T
}"""


def test_loops_and_branches_are_mixed_too():
    source = tcomp.parse(
        re.sub(r"\bN\b", "tensor<i32>", re.sub(r"\bT\b", "tensor<2x32xf32>", LOOP))
    )
    arrays = normal(2, 32), W, np.int32(0)
    assert types_of(source, "matmul") == types_of(source, "tanh", optimize=False) == {"bf16"}
    total, _ = tcomp.compile(source, dtype="bf16").run(*arrays)
    np.testing.assert_allclose(total, arrays[0] + 600, rtol=1e-6)
    report = tcomp.check(source, *arrays, dtype="bf16")
    assert report.ok
    assert str(report).count("ttir.tanh") == 1
    assert types_of(source, "matmul", keep_f32="dot_general") == {"f32"}


NAMED = """func.func @main(%x: T, %w: T) -> T {
%0 = "ttir.permute"(%w) <{permutation = array<i64: 1, 0>}> : (T) -> T
%1 = "ttir.matmul"(%x, %0) : (T, T) -> T loc("model.layers.0.proj"("src/net.py":7:1))
%2 = "ttir.tanh"(%1) : (T) -> T loc("model.layers.10.act"("src/net.py":8:1))
return %2 : T
}""".replace("T", "tensor<32x32xf32>")


@pytest.mark.parametrize(
    "pattern",
    ["model.layers.0", "layers.0.proj", "*.proj", "matmul", "ttir.mat*", "a.mlir:3", "net.py:7"],
)
def test_keep_f32_by_path_name_or_line(pattern):
    source, x = tcomp.parse(NAMED, name="models/a.mlir"), normal(32, 32)
    (result,) = tcomp.compile(source, dtype="bf16", keep_f32=[pattern]).run(x, W)
    hidden = convert(x @ W.T, DType.BF16).astype(np.float32)
    assert np.mean(result == convert(np.tanh(hidden), DType.BF16)) > 0.99
    assert types_of(source, "tanh", keep_f32=pattern) == {"bf16"}


def test_keeping_everything_is_f32():
    graph, x = graph_of(lambda x: (x @ W).max_pool2d(1), (1, 2, 2, 32)), normal(1, 2, 2, 32)
    kept = tcomp.compile(graph, dtype="bf16", keep_f32="*")
    np.testing.assert_array_equal(kept.run(x)[0], tcomp.compile(graph).run(x)[0])


def test_keep_f32_refusals(tmp_path):
    (tmp_path / "a.mlir").write_text(NAMED)
    status, _, err = cli("check", tmp_path / "a.mlir", "--dtype=bf16", "--keep-f32=layer.0")
    assert status == 2
    assert "no op matches 'layer.0'; the nearest names are layers.0" in err
    assert "--dtype bf16" in refusal(tcomp.compile, tcomp.parse(NAMED), keep_f32="tanh")
    assert "a pattern or" in refusal(tcomp.compile, tcomp.parse(NAMED), dtype="bf16", keep_f32=3)


@pytest.mark.parametrize("written", ["", ", numericStable = false"])
def test_emitted_softmax_is_stable(written, tmp_path):
    tensor = "tensor<4x4xf32>"
    (tmp_path / "a.mlir").write_text(
        f'func.func @main(%a: {tensor}) -> {tensor} {{\n%0 = "ttir.softmax"(%a) '
        f"<{{dimension = -1 : si32{written}}}> : ({tensor}) -> {tensor}\nreturn %0 : {tensor}\n}}"
    )
    assert "numericStable = true" in cli("compile", tmp_path / "a.mlir", "--emit=ttnn").out


@pytest.mark.parametrize("options", [{"narrow": True}, {"dtype": "bf16"}])
@pytest.mark.parametrize("dtype", ["ui8", "ui16", "ui32"])
def test_an_unsigned_negation_wraps(dtype, options):
    x = np.arange(8, dtype=dtype.replace("i", "int"))
    (result,) = tcomp.compile(graph_of(lambda x: x.neg(), x.shape, dtype=dtype), **options).run(x)
    np.testing.assert_array_equal(result, -x)
