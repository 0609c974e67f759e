"""`check --against`: another compiler's output, beside the source that it was made from."""

import re

import numpy as np
import pytest

import tcomp
from tests.harness import SAMPLES, cli, function, graph_of, normal, refusal, verdict_of


def first_op(report):
    return re.search(r"the first op to [a-z ]+ is (\S+) at \S+?:(\d+)", str(report)).groups()


def text(signature, *lines, **types):
    """Each capital letter in `types` stands for a tensor."""
    spelt = [
        re.sub(r"\b[A-Z]\b", lambda letter: f"tensor<{types[letter[0]]}>", line)
        for line in (signature, *lines)
    ]
    return tcomp.parse(function(*spelt))


def deep(x, w, spoil=lambda depth, h: h):
    for depth in range(6):
        x = x + spoil(depth, (x.layer_norm() @ w).tanh())
    return x


def network(**keywords):
    return graph_of(lambda x, w: deep(x, w, **keywords), (8, 32), (32, 32), dtype="bf16")


@pytest.fixture
def mlp(tmp_path):
    path = tmp_path / "mlp.ttnn.mlir"
    assert not cli("compile", SAMPLES / "mlp.mlir", "--emit=ttnn", "-O0", "-o", path).status
    return path


def test_the_command_names_both_oracles(mlp):
    status, out, _ = cli("check", mlp, "--against", SAMPLES / "mlp.mlir")
    assert status == 0
    assert "mlp.mlir:2" in out.partition("oracles: the float64 reference and ")[2]


@pytest.mark.parametrize("changed", ["ttnn.abs", "ttnn.relu6", "ttnn.gelu"])
def test_a_changed_op_is_named_on_both_sides(mlp, changed):
    right = mlp.read_text()
    mlp.write_text(right.replace('"ttnn.relu"', f'"{changed}"'))
    assert cli("check", mlp).status == 0
    status, out, _ = cli("check", mlp, "--against", SAMPLES / "mlp.mlir")
    line = right[: right.index('"ttnn.relu"')].count("\n") + 1
    assert (status, first_op(out)) == (1, (changed, str(line)))
    assert re.search(r"the source goes on with ttir.relu at \S+mlp.mlir:7", out)


def test_a_small_fault_deep_in_bf16_is_found():
    assert verdict_of(network(), against=network()) == "ok"
    wrong = network(spoil=lambda depth, h: h * 1.01 if depth == 4 else h)
    report = tcomp.check(wrong, against=network())
    assert "FAILED" in str(report)
    assert first_op(report)[0] == "ttir.multiply"


def test_values_that_only_one_side_has_are_not_blamed():
    def theirs(x, y):
        return ((x - y) * y).tanh().exp()

    def ours(x, y):
        return (x * y + -(y * y)).tanh().expm1()

    compiled, source = (graph_of(build, (8, 8), (8, 8)) for build in (ours, theirs))
    assert first_op(tcomp.check(compiled, against=source))[0] == "ttir.expm1"


def test_the_right_numbers_in_the_wrong_order_are_blamed_on_what_moved_them():
    def heads(order):
        return graph_of(lambda x, w: (x.exp().permute(order) @ w).tanh(), (4, 4, 4), (4, 4))

    report = tcomp.check(heads((2, 1, 0)), against=heads((1, 0, 2)))
    assert first_op(report)[0] == "ttir.permute"


def test_a_case_that_the_compiler_lost_is_drawn():
    compiled, source = graph_of(lambda x: x.relu(), (16,)), graph_of(lambda x: x.relu6(), (16,))
    assert verdict_of(compiled, against=source) == "FAILED"


def test_indices_from_the_end_are_drawn():
    def lookup(length):
        g = tcomp.Graph()
        table, ids = g.input((20, 4), "f32"), g.input((32,), "i32")
        g.output((ids < 0).where(ids + length, ids).clamp(0, 19).embedding(table))
        return g

    assert verdict_of(lookup(20), against=lookup(20)) == "ok"
    assert verdict_of(lookup(19), against=lookup(20)) == "FAILED"


def test_a_softmax_that_overflows_is_not_the_stable_one():
    naive = graph_of(lambda x: x.exp() / x.exp().sum(-1, keepdims=True), (4, 8))
    report = tcomp.check(naive, against=graph_of(lambda x: x.softmax(-1), (4, 8)))
    assert "FAILED" in str(report)
    assert first_op(report)[0] == "ttir.exp"


def test_the_librarys_unstable_softmax_fails_even_after_a_norm():
    def classifier(flag):
        graph = graph_of(lambda x, w: (x.layer_norm() @ w).softmax(-1), (4, 8), (8, 8))
        return tcomp.parse(str(graph).replace("numericStable = true", f"numericStable = {flag}"))

    report = tcomp.check(classifier("false"), against=classifier("true"))
    assert "FAILED" in str(report)
    assert first_op(report)[0] == "ttir.softmax"
    assert verdict_of(classifier("false"), against=classifier("false")) == "ok"


def test_a_lone_position_is_drawn_often_enough_to_wrap():
    def wrapped(length):
        return graph_of(lambda i: (i < 0).where(i + length, i).clamp(0, 15), (1,), dtype="i32")

    for seed in range(3):
        assert verdict_of(wrapped(-16), against=wrapped(16), seed=seed) == "FAILED"


def test_nothing_is_asked_of_a_division_by_zero():
    def quotient(of_divisor):
        def build(a, b):
            return (a.typecast("f32") / of_divisor(b).typecast("f32")).typecast("i32")

        return graph_of(build, (64,), (64,), dtype="i32")

    source = text("%a: T, %b: T", '%0 = "ttir.div"(%a, %b) : (T, T) -> T', T="64xi32")
    through_floats = quotient(lambda b: b)
    assert verdict_of(through_floats, against=source) == "ok"
    given = np.arange(64, dtype=np.int32)
    assert verdict_of(through_floats, given + 1, given, against=source) == "inconclusive"
    assert verdict_of(quotient(abs), against=source) == "FAILED"


def test_the_search_goes_on_inside_a_loop():
    def loop(step):
        return tcomp.parse(f"""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{
          %zero = stablehlo.constant dense<0> : tensor<i32>
          %n, %y = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<8xf32> cond {{
            %end = stablehlo.constant dense<3> : tensor<i32>
            %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          }} do {{
            %one = stablehlo.constant dense<1> : tensor<i32>
            %j = stablehlo.add %i, %one : tensor<i32>
            %a = stablehlo.sine %h : tensor<8xf32>
            %b = stablehlo.{step} %a : tensor<8xf32>
            %c = stablehlo.add %b, %h : tensor<8xf32>
            stablehlo.return %j, %c : tensor<i32>, tensor<8xf32>
          }}
          return %y : tensor<8xf32>
        }}""")

    report = tcomp.check(loop("logistic"), against=loop("tanh"))
    assert first_op(report) == ("ttir.sigmoid", "11")
    assert "inside host.while" in str(report)


def test_truth_values_are_taken_and_expected_for_bf16(tmp_path):
    (source := tmp_path / "a.mlir").write_text(str(graph_of(lambda x: x + x, (2,), dtype="bf16")))
    np.save(mask := tmp_path / "mask.npy", [True, False])
    assert "golden ok: exact" in cli("run", source, "--input", mask, "--golden", mask).out


@pytest.mark.parametrize(("factor", "verdict"), [(1 / 3, "ok"), (0.345, "FAILED")])
def test_a_folded_constant_may_be_rounded_and_no_more(factor, verdict):
    compiled = graph_of(lambda x: x * factor, (64,), dtype="bf16")
    assert verdict_of(compiled, against=graph_of(lambda x: x / 3, (64,), dtype="bf16")) == verdict


def test_a_constant_that_was_fused_away_may_have_been_rounded():
    source = graph_of(lambda x: (x + 3).relu6() * (1 / 6), (64,), dtype="bf16")
    compiled = graph_of(lambda x: x.hardsigmoid(), (64,), dtype="bf16")
    assert verdict_of(compiled, against=source) == "ok"


def test_types_that_the_device_lacks_are_paired():
    def compared(name, integers, truths):
        line = f'%0 = "ttir.{name}"(%a, %b) : (I, I) -> B'
        return text("%a: I, %b: I", line, I=f"64x{integers}", B=f"64x{truths}")

    source = compared("gt", "i64", "i1")
    assert verdict_of(compared("gt", "i32", "bf16"), against=source) == "ok"
    assert verdict_of(compared("ge", "i32", "bf16"), against=source) == "FAILED"


@pytest.mark.parametrize("flags", [["--dtype=bf16"], ["--weight-dtype=bfp8"]])
def test_weights_may_be_stored_rounded(tmp_path, flags):
    def layer(weight):
        g = tcomp.Graph()
        g.output((g.input((4, 32), "f32") @ g.constant(weight)).tanh())
        return g

    (source := tmp_path / "a.mlir").write_text(str(layer(weight := normal(32, 32) / 6)))
    compiled = tcomp.parse(cli("compile", source, "--emit=ttnn", *flags).out)
    assert verdict_of(compiled, against=source) == "ok"
    weight[3, 5] += 0.05
    assert verdict_of(compiled, against=layer(weight)) == "FAILED"


def test_arguments_are_drawn_within_the_sources_types():
    def scaled(dtype):
        return graph_of(lambda x: x.typecast("f32").clamp(-1e4, 1e4), (64,), dtype=dtype)

    assert verdict_of(scaled("i32"), against=scaled("i8")) == "ok"


def test_any_number_but_zero_is_true():
    g = tcomp.Graph()
    g.output((g.input((64, 3), "f32") > 0).reduce_or(1))
    counts = graph_of(lambda x: (x > 0).typecast("bf16").sum(1), (64, 3))
    assert verdict_of(counts, against=g) == "ok"


def test_an_integer_that_overflows_the_narrower_type_fails():
    def squared(dtype):
        return text("%a: T", '%0 = "ttir.multiply"(%a, %a) : (T, T) -> T', T=f"2x{dtype}")

    for values, verdict in (([3, 40_000], "ok"), ([3, 70_000], "FAILED")):
        assert verdict_of(squared("i32"), np.int32(values), against=squared("i64")) == verdict


def test_too_narrow_a_type_is_degraded():
    def angle(x, dtype):
        return ((x + 2000).typecast(dtype).cos()).typecast("f32")

    compiled, source = (graph_of(lambda x, t=t: angle(x, t), (64,)) for t in ("bf16", "f32"))
    report = tcomp.check(compiled, against=source)
    assert "degraded" in str(report)
    assert first_op(report)[0] == "ttir.cos"


def test_arguments_are_paired_by_name():
    def difference(*names):
        g = tcomp.Graph()
        given = {name: g.input((8,), "f32", name=name) for name in names}
        g.output(given["a"] - given["b"])
        return g

    assert verdict_of(difference("b", "a"), against=difference("a", "b")) == "ok"


def test_your_own_bounds_are_held_against_the_source():
    compiled, source = graph_of(lambda x: x * 1.01, (8,)), graph_of(lambda x: x * 1, (8,))
    assert verdict_of(compiled, against=source, rtol=0.02) == "ok"
    assert verdict_of(compiled, against=source, rtol=0.001) == "FAILED"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (graph_of(lambda x, y: x + y, (8,), (8,)), "it has 1 argument here, and 2 there"),
        (graph_of(lambda x: -x, (9,)), "argument 0 is 8xf32 here, and 9xf32 there"),
        (graph_of(lambda x: x[:4], (8,)), "result 0 is 8xf32 here, and 4xf32 there"),
    ],
)
def test_another_program_is_refused(other, message):
    assert message in refusal(tcomp.check, graph_of(lambda x: -x, (8,)), against=other)


def test_no_output_replaces_the_source(mlp, tmp_path):
    (source := tmp_path / "source.html").write_text(kept := (SAMPLES / "mlp.mlir").read_text())
    assert cli("check", mlp, "--against", source, "--html", source).status == 2
    assert source.read_text() == kept
