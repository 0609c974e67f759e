"""Collectives, loops and branches, against numpy on each chip's arrays."""

import numpy as np
import pytest

from tcomp.core.dtypes import DType, convert
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.runtime.engine import Engine
from tcomp.runtime.execute import KERNELS
from tcomp.runtime.frames import plain_frames
from tcomp.runtime.mesh.runner import in_lockstep, on_stacks
from tcomp.runtime.watcher import watched_by
from tests.harness import normal, refusal
from tests.runtime.mesh.on_chips import Writer, presharded

MESH, LOCAL = Mesh(2, 3), (6, 12)
PAIRS = np.array([[0, 4], [1, 3], [5, 2]])


def runner(program, way, mesh=MESH):
    program = presharded(program, mesh)
    if way == "lockstep":
        return in_lockstep(program, mesh, KERNELS, plain_frames)
    return on_stacks(program, mesh, KERNELS, Engine.of(way, "wormhole"))


def by_groups(groups, share):
    """`share` is from a group's arrays and a position, to that member's result."""

    def oracle(x):
        chips = x.reshape(-1, *LOCAL)
        found = {c: share(chips[[*group]], i) for group in groups for i, c in enumerate(group)}
        return np.stack([found[chip] for chip in range(MESH.size)])

    return oracle


def along(axis):
    def row(name, share, **attributes):
        return name, {"cluster_axis": axis, **attributes}, by_groups(MESH.groups(axis), share)

    def piece(x, i, dim):
        return np.split(x, MESH[axis], dim)[i]

    return [
        row("all_gather", lambda xs, i: np.concatenate(xs, 0), all_gather_dim=0),
        row("all_gather", lambda xs, i: np.concatenate(xs, 1), all_gather_dim=-1),
        row("all_reduce", lambda xs, i: sum(xs), reduce_type="sum"),
        row("all_reduce_extremum", lambda xs, i: xs.min(0), reduce_type="min"),
        row("reduce_scatter", lambda xs, i: piece(sum(xs), i, 1), reduce_type="sum", scatter_dim=1),
        row("mesh_partition", lambda xs, i: piece(xs[i], i, 0), dim=0),
    ]


COLLECTIVES = [
    *along(0),
    *along(1),
    ("mesh_partition", {"dim": 1}, by_groups([range(6)], lambda xs, i: xs[i, :, 2 * i :][:, :2])),
    ("collective_broadcast", {"replica_groups": PAIRS}, by_groups(PAIRS, lambda xs, i: xs[0])),
    (
        "collective_permute",
        {"source_target_pairs": PAIRS},
        by_groups(PAIRS, lambda xs, i: xs[0] if i else np.zeros_like(xs[0])),
    ),
    (
        "all_to_all",
        {"replica_groups": PAIRS, "split_dim": 1, "concat_dim": 0, "split_count": 2},
        by_groups(PAIRS, lambda xs, i: np.concatenate(xs[:, :, 6 * i : 6 * i + 6])),
    ),
]


@pytest.mark.parametrize("way", ["numpy", "native", "lockstep"])
@pytest.mark.parametrize(("name", "attributes", "oracle"), COLLECTIVES)
def test_a_collective_gives_the_very_bits(name, attributes, oracle, way):
    for chips in [MESH] if way == "native" else [MESH, (2, 1), (1, 3), (1, 1)]:
        x = np.broadcast_to(normal(*chips, *LOCAL), (*MESH, *LOCAL))
        expected, w = oracle(x), Writer()
        result = w.op(name, w.input(LOCAL), gives=(expected.shape[1:], "f32"), **attributes)
        (actual,) = runner(w.program(result), way)([x])
        np.testing.assert_array_equal(actual, expected.reshape(*MESH, *expected.shape[1:]))


@pytest.mark.parametrize("way", ["numpy", "native", "lockstep"])
def test_a_sum_in_bf16_rounds_once(way):
    w, x = Writer(), convert(np.array([[[256], *[[1]] * 10]]), DType.BF16)
    total = w.op("all_reduce", w.input((1,), "bf16"), cluster_axis=1, reduce_type="sum")
    (actual,) = runner(w.program(total), way, Mesh(1, 11))([x])
    assert actual.dtype == x.dtype
    assert set(actual.ravel().tolist()) == {266}


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
@pytest.mark.parametrize("centres", [False, True])
def test_a_distributed_norm_is_the_norm_of_the_whole(centres, way):
    x, residual, weight, bias = (normal(*MESH, 4, 8, seed=seed) for seed in range(4))
    arrays, w = [x, weight, *[bias] * centres, residual], Writer()
    name = "distributed_layer_norm" if centres else "distributed_rms_norm"
    y = w.op(name, *(w.input((4, 8)) for _ in arrays), cluster_axis=1, epsilon=0.5)
    total = x.astype(float) + residual
    total -= total.mean((1, 3), keepdims=True) * centres
    expected = total / np.sqrt((total**2).mean((1, 3), keepdims=True) + 0.5) * weight
    (actual,) = runner(w.program(y), way)(arrays)
    np.testing.assert_allclose(actual, expected + bias * centres, atol=1e-5)


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
@pytest.mark.parametrize("rows", [12, 7])
@pytest.mark.parametrize("dims", [(1, 0), (0, 0), (-1, 0), (1, -1), (-1, -1)])
def test_a_tensor_is_distributed_and_aggregated(dims, rows, way):
    whole, w = normal(rows, 4), Writer()
    cut = MeshSharding.along(MESH, whole.shape, [None if dim < 0 else dim for dim in dims])
    shard = w.op(
        "distribute_tensor", w.input(whole.shape), gives=(cut.local, "f32"), mapper_config=dims
    )
    again = w.op("aggregate_tensor", shard, gives=(whole.shape, "f32"), composer_config=dims)
    shards, wholes = runner(w.program(shard, again), way)([whole[None, None]])
    np.testing.assert_array_equal(shards, np.broadcast_to(cut.stack(whole), shards.shape))
    np.testing.assert_array_equal(wholes, np.broadcast_to(whole, wholes.shape))


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
def test_only_the_receiver_gets_what_is_sent(way):
    x, w = normal(*MESH, 4), Writer()
    given = w.input((4,))
    first = w.op("point_to_point", given, None, sender_coord=(0, 1), receiver_coord=(1, 2))
    second = w.op("point_to_point", given, first, sender_coord=(1, 0), receiver_coord=(0, 0))
    expected = np.zeros_like(x)
    expected[1, 2], expected[0, 0] = x[0, 1], x[1, 0]
    np.testing.assert_array_equal(runner(w.program(second), way)([x])[0], expected)


def stepped(w, x, axis):
    """Summed along that axis of the mesh, or else doubled."""
    if axis is None:
        return w.op("add", x, x)
    return w.op("all_reduce", x, cluster_axis=axis, reduce_type="sum")


def loop(axis):
    """`x` is stepped `n` times."""
    condition, body, w = Writer("condition"), Writer("body"), Writer()
    n, _ = condition.input(()), condition.input((2,))
    more = condition.op("gt", n, condition.full(0), gives=((), "i1"))
    n, x = body.input(()), body.input((2,))
    step = body.program(body.op("subtract", n, body.full(1)), stepped(body, x, axis))
    carried = w.input(()), w.input((2,))
    how = {"condition": condition.program(more), "body": step, "limit": 5}
    return w.program(w.control("while", carried, carried, **how)[1])


def branch(axis):
    """`x` is stepped unless `n` is 0."""
    still, moving, w = Writer("still"), Writer("moving"), Writer()
    branches = (
        still.program(still.input((2,))),
        moving.program(stepped(moving, moving.input((2,)), axis)),
    )
    n, x = w.input(()), w.input((2,))
    index = w.op("typecast", n, gives=((), "i32"))
    return w.program(*w.control("case", (index, x), [x], branches=branches))


def counts(rows):
    return np.broadcast_to(np.array(rows, np.float32), MESH)


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
@pytest.mark.parametrize("control", [loop, branch])
@pytest.mark.parametrize("x", [normal(*MESH, 2), np.broadcast_to(normal(2), (*MESH, 2))])
@pytest.mark.parametrize(
    ("axis", "n"),
    [(None, [[0, 1, 2], [3, 1, 0]]), (1, [[2]]), (1, [[3], [0]]), (0, [[1, 0, 4]])],
)
def test_each_chip_follows_its_own_condition(axis, n, x, control, way):
    expected, steps = x, counts(n) if control is loop else np.minimum(counts(n), 1)
    for step in range(5):
        moved = 2 * expected if axis is None else expected.sum(axis, keepdims=True)
        expected = np.where(steps[..., None] > step, moved, expected)
    (actual,) = runner(control(axis), way)([counts(n), x])
    np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
@pytest.mark.parametrize("control", [loop, branch])
def test_a_group_must_agree_around_a_collective(control, way):
    message = refusal(runner(control(1), way), [counts([[1, 1, 1], [1, 0, 1]]), normal(*MESH, 2)])
    assert "mesh.mlir:1" in message
    assert "would wait for ever in ttnn.all_reduce" in message
    assert "chip 4" in message


@pytest.mark.parametrize("way", ["numpy", "lockstep"])
def test_the_limit_counts_the_steps_before_the_chips_part(way):
    run, x = runner(loop(None), way), normal(*MESH, 2)
    np.testing.assert_array_equal(run([counts([[3], [5]]), x])[0][1], x[1] * 32)
    assert "after 5 steps" in refusal(run, [counts([[3], [6]]), x])


class Diary(list):
    def __bool__(self):
        return True

    def entered(self, program):
        self.append(program.name)

    def computed(self, program, op, results):
        assert any(op is each for each in program.ops)
        self.append(
            (op.name, [np.broadcast_to(x, (*MESH, *x.shape[2:])).tolist() for x in results])
        )

    def left(self, program, results):
        self.append([x.shape[2:] for x in results])


def test_a_watcher_hears_the_same_whichever_way_it_runs():
    diaries = {}
    for way in ("numpy", "native", "lockstep"):
        with watched_by(diaries.setdefault(way, Diary())):
            runner(loop(1), way)([counts([[1], [3]]), normal(*MESH, 2)])
    names = [entry for entry in diaries["numpy"] if isinstance(entry, str)]
    assert names == ["main", "condition", "body", "condition"]
    assert diaries["numpy"] == diaries["lockstep"]
    assert sorted(map(str, diaries["native"])) == sorted(map(str, diaries["numpy"]))
