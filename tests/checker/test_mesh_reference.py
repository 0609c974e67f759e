"""The reference on a mesh, against what numpy gives for the whole stack at once."""

import numpy as np
import pytest

import tcomp
from tcomp.checker.reference import RULES
from tcomp.dialects import ttir
from tests.checker.meshes import MAX, SUM, axis, boundary, counting, module, one_op, table
from tests.harness import normal, refusal

X = counting(2, 3, 2, 6)
FLAT = X.reshape(6, 2, 6)
GROUPS = table("replica_groups", [[4, 0, 2], [1, 3, 5]])


def exchanged():
    result = np.empty((6, 6, 2), np.float32)
    for group in ([4, 0, 2], [1, 3, 5]):
        result[group] = FLAT[group].reshape(3, 2, 3, 2).transpose(2, 0, 1, 3).reshape(3, 6, 2)
    return result


@pytest.mark.parametrize(
    ("name", "properties", "expected"),
    [
        ("all_reduce", f"{axis(0)}, {SUM}", X.sum(0, keepdims=True)),
        ("all_reduce_async", f"{axis(1)}, {SUM}", X.sum(1, keepdims=True)),
        ("all_reduce_extremum", f"{axis(1)}, {MAX}", X[:, 2:]),
        ("all_gather", f"{axis(1)}, all_gather_dim = -2 : si32", X.reshape(2, 1, 6, 6)),
        (
            "reduce_scatter",
            f"{axis(1)}, {SUM}, scatter_dim = 1 : si32",
            X.sum(1).reshape(2, 2, 3, 2).swapaxes(1, 2),
        ),
        ("mesh_partition", f"{axis(0)}, dim = 0 : si32", np.stack([X[0, :, :1], X[1, :, 1:]])),
        ("mesh_partition", "dim = 1 : si32", np.einsum("iji->ij", FLAT).reshape(2, 3, 2, 1)),
        ("collective_broadcast", GROUPS, FLAT[[4, 1] * 3].reshape(X.shape)),
        (
            "collective_permute",
            table("source_target_pairs", [[0, 5], [2, 0]]),
            np.concatenate([FLAT[2:3], 0 * FLAT[:4], FLAT[:1]]).reshape(X.shape),
        ),
        (
            "all_to_all",
            f"{GROUPS}, split_dim = 1 : si32, concat_dim = 0 : si32, split_count = 3 : si32",
            exchanged().reshape(2, 3, 6, 2),
        ),
    ],
    ids=lambda each: each if isinstance(each, str) and " " not in each else "",
)
def test_a_collective(name, properties, expected):
    rows, columns = expected.shape[2:]
    (got,) = tcomp.interpret(one_op(name, properties, "2x6xf32", f"{rows}x{columns}xf32"), X)
    assert np.array_equal(got, np.broadcast_to(expected, (2, 3, rows, columns)))


@pytest.mark.parametrize("kind", ["rms", "layer"])
def test_a_distributed_norm_is_the_norm_of_the_whole_row(kind):
    count = 3 if kind == "rms" else 4
    x, weight, *bias, residual = arrays = [normal(2, 3, 4, seed=i) + 1 for i in range(count)]
    sizes = f"{axis(1)}, operandSegmentSizes = array<i32: {', '.join('1' * count)}>"
    source = one_op(f"distributed_{kind}_norm", sizes, "4xf32", "4xf32", operands=count)
    total = x + residual - (x + residual).mean((1, 2), keepdims=True) * (kind == "layer")
    expected = total / np.sqrt((total**2).mean((1, 2), keepdims=True) + 1e-5) * weight + sum(bias)
    np.testing.assert_allclose(tcomp.interpret(source, *arrays)[0], expected, atol=1e-5)


def test_shards_are_cut_by_shard_dims_and_joined_from_the_first_copy():
    body = f"""
    func.func @main(%x: W) -> (S {{cut}}, H) {{
      %0 = "ttir.mesh_shard"(%x) <{{{boundary("full_to_shard", [1, 0], [3, 2])}}}> : (W) -> S
      %1 = "ttir.mesh_shard"(%0) <{{{boundary("shard_to_full", [-1, 0], [3, 1])}}}> : (S) -> H
      return %0, %1 : S, H
    }}"""
    x = counting(6, 4)
    shards, half = tcomp.interpret(module("2x3", body, W="6x4xf32", S="2x2xf32", H="6x2xf32"), x)
    assert np.array_equal(shards, x.reshape(3, 2, 2, 2).transpose(2, 0, 1, 3))
    assert np.array_equal(half, x[:, :2])


def test_a_port_may_be_cut_unevenly_and_in_any_order():
    cut = "{tcomp.sharding = #ttir.sharding<1x3, 3, [2:3], [3:3], [0:2]>}"
    body = f"""
    func.func @main(%x: T {cut}) -> (T {{cut}}, T {cut}) {{
      %c = "ttir.sharded_constant"() <{{value = dense<[[[1., 1.], [2., 2.], [3., 3.]]]> : C}}> : () -> T
      %0 = "ttir.multiply"(%x, %c) : (T, T) -> T
      return %x, %0 : T, T
    }}"""  # noqa: E501
    shards, whole = tcomp.interpret(module("1x3", body, T="2xf32", C="1x3x2xf32"), counting(3) + 1)
    assert (shards.tolist(), whole.tolist()) == ([[[3, 0], [0, 0], [1, 2]]], [3, 6, 3])


def test_what_chips_share_is_computed_once(monkeypatch):
    body = f"""
    func.func @main(%x: T {{cut}}) -> (T {{cut}}) {{
      %0 = "ttir.all_reduce"(%x) <{{{axis(1)}, {SUM}}}> : (T) -> T
      %1 = "ttir.exp"(%0) : (T) -> T
      return %1 : T
    }}"""
    calls = []
    monkeypatch.setitem(RULES, ttir.ExpOp, lambda op, x: calls.append(x) or x)
    tcomp.interpret(module("2x3", body, T="2x6xf32"), X)
    assert len(calls) == 2


def looping(cluster_axis):
    """Each chip sums `%x` over its group `%n` times."""
    body = f"""
    func.func private @more(%n: N, %x: T) -> B {{
      %zero = "ttir.constant"() <{{value = dense<0> : N}}> : () -> N
      %0 = "ttir.gt"(%n, %zero) : (N, N) -> B
      return %0 : B
    }}
    func.func private @step(%n: N, %x: T) -> (N, T) {{
      %one = "ttir.constant"() <{{value = dense<1> : N}}> : () -> N
      %0 = "ttir.subtract"(%n, %one) : (N, N) -> N
      %1 = "ttir.all_reduce"(%x) <{{{axis(cluster_axis)}, {SUM}}}> : (T) -> T
      return %0, %1 : N, T
    }}
    func.func @main(%n: N {{cut}}, %x: T {{cut}}) -> (T {{cut}}) {{
      %0:2 = "host.while"(%n, %x) <{{condition = @more, body = @step}}> : (N, T) -> (N, T)
      return %0#1 : T
    }}"""
    return module("2x2", body, N="i32", B="i1", T="1xf32")


TURNS = np.array([[1, 1], [3, 3]], np.int32)


def test_each_chip_leaves_a_loop_in_its_own_time():
    (got,) = tcomp.interpret(looping(1), TURNS, counting(2, 2, 1))
    assert got.ravel().tolist() == [1, 1, 20, 20]


def test_a_collective_cannot_wait_for_a_chip_that_has_left():
    message = refusal(tcomp.interpret, looping(0), TURNS, counting(2, 2, 1))
    assert "chip 2 would wait for ever for chip 0" in message


def branching():
    body = f"""
    func.func private @summed(%x: T) -> T {{
      %0 = "ttir.all_reduce"(%x) <{{{axis(1)}, {SUM}}}> : (T) -> T
      return %0 : T
    }}
    func.func private @negated(%x: T) -> T {{
      %0 = "ttir.neg"(%x) : (T) -> T
      return %0 : T
    }}
    func.func @main(%n: N {{cut}}, %x: T {{cut}}) -> (T {{cut}}) {{
      %0 = "host.case"(%n, %x) <{{branches = [@negated, @summed, @negated]}}> : (N, T) -> T
      return %0 : T
    }}"""
    return module("2x2", body, N="i32", T="1xf32")


def test_each_chip_takes_its_own_branch():
    (got,) = tcomp.interpret(branching(), TURNS, counting(2, 2, 1))
    assert got.ravel().tolist() == [1, 1, -2, -3]
