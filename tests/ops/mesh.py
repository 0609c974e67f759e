"""The ops of a mesh. A row is a few ops in tt-mlir's spelling, and the same in numpy, on stacks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tcomp
from tcomp.core.dtypes import convert
from tests.ops.ttnn.program import laid_out, spec

MESH = (2, 3)
MODULE = 'module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x3>]>}'
PRESHARDED = "{ttcore.shard_status = #ttcore.shard_status<presharded>}"
SUM, MAX = (f"reduce_type = #ttcore.reduce_type<{kind}>" for kind in ("sum", "max"))
DOWN, ACROSS = (f"cluster_axis = {axis} : ui32" for axis in (0, 1))


class Row(NamedTuple):
    name: str
    arguments: tuple
    """Types such as `4x6`, which are presharded, or `whole 4x6`."""
    steps: tuple
    """Each is an op, its operands by the names `a`, `b`, ..., `0`, ..., its attributes and type."""
    oracle: Callable

    def arrays(self):
        random, arrays = np.random.default_rng(0), []
        for written in self.arguments:
            shape, dtype = spec(written.split()[-1])
            shape = shape if written.startswith("whole") else MESH + shape
            arrays.append(convert(random.normal(1, 1 if dtype.is_float else 1e8, shape), dtype))
        return arrays

    def type_of(self, written):
        written = written.removeprefix("whole ")
        if self.steps[0][0].startswith("ttir"):
            return f"tensor<{spec(written)}>"
        on_host = laid_out(f"rows {written.split()[-1]}").replace("dram", "system_memory")
        return on_host.replace(", <interleaved>", "") if "host" in written else laid_out(written)

    def text(self):
        """The first step is on line 4."""
        types = dict(zip("abcd", map(self.type_of, self.arguments), strict=False))
        marks = ("" if each.startswith("whole") else PRESHARDED for each in self.arguments)
        signature = ", ".join(f"%{x}: {types[x]} {m}" for x, m in zip(types, marks, strict=True))
        is_ttnn, types["device"] = self.steps[0][0].startswith("ttnn"), "!ttnn.device"
        lines = ['%device = "ttnn.get_device"() : () -> !ttnn.device' * is_ttnn]
        for i, (op, operands, attributes, result) in enumerate(self.steps):
            values = ", ".join(f"%{name}" for name in operands.split())
            taken = ", ".join(types[name] for name in operands.split())
            types[str(i)] = last = result if result.startswith("!") else self.type_of(result)
            lines.append(f'%{i} = "{op}"({values}) <{{{attributes}}}> : ({taken}) -> {last}')
        freed = (n for n in map(str, range(i)) if is_ttnn and types[n].startswith("tensor"))
        lines += [f'"ttnn.deallocate"(%{n}) : ({types[n]}) -> ()' for n in freed]
        body = "\n".join([*lines, f"return %{i} : {last}"])
        return f"{MODULE} {{\nfunc.func @main({signature}) -> {last} {{\n{body}\n}}}}"

    def source(self):
        return tcomp.parse(self.text())


def one(op, attributes, result, oracle, *arguments, name=None, device=False):
    operands = " ".join([*"abcd"[: len(arguments)], *["device"] * device])
    return Row(name or op, arguments, ((op, operands, attributes, result),), oracle)


def _to_all(x):
    return np.broadcast_to(x, MESH + x.shape[2:])


def _joined(x, axis, dim):
    return _to_all(np.concatenate(np.split(x, MESH[axis], axis), 2 + dim))


def _own_piece(x, axis, dim):
    pieces = np.split(_to_all(x), MESH[axis], 2 + dim)
    return np.stack([piece.take(i, axis) for i, piece in enumerate(pieces)], axis)


def _from_chips(x, sources):
    """A source of -1 gives zeros."""
    chips = np.concatenate([x.reshape(6, *x.shape[2:]), np.zeros_like(x[0, :1])])
    return chips[sources].reshape(x.shape)


def _exchanged(x):
    """Along the mesh's rows, from 6x2 to 2x6."""
    return x.reshape(2, 3, 3, 2, 2).transpose(0, 2, 3, 1, 4).reshape(2, 3, 2, 6)


def _norm(x, weight=None, bias=None, *, centred, epsilon=1e-5):
    """Over the last axis, and the mesh's columns."""
    x = x - centred * x.mean((1, -1), keepdims=True)
    x = x / np.sqrt((x * x).mean((1, -1), keepdims=True) + epsilon)
    along = (*MESH, *[1] * (x.ndim - 3), -1)
    x = x if weight is None else x * weight.reshape(along)
    return x if bias is None else x + bias.reshape(along)


def _cut(x):
    """The mesh's rows cut its columns, and the mesh's columns its rows."""
    return np.stack([np.split(half, 3) for half in np.split(x, 2, 1)])


def _sent(x):
    x = x.copy()
    x[1, 0] = x[1, 2]
    return x


def mesh_shard(direction, dims, shape, kind="devices"):
    return (
        f"shard_dims = array<i64: {dims}>, shard_shape = array<i64: {shape}>, shard_direction = "
        f"#ttcore.shard_direction<{direction}>, shard_type = #ttcore.shard_type<{kind}>"
    )


def _segments(sizes):
    return f"operandSegmentSizes = array<i32: {sizes}>"


def _table(name, rows):
    return f"{name} = dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


_SEMAPHORE = "core_range_set = #ttnn.core_range_set<[#ttnn.core_range<(0,0), (7,7)>]>"
_BOXES = "boxes = #ttir.sharding<2x3, 5, [0:2], [2:4], [4:5], [4:5], [2:4], [0:2]>"
_ROWS = _table("replica_groups", [[0, 1, 2], [3, 4, 5]])
_HINTS = "num_links = 2 : ui32, topology = #ttcore.topology<ring>"

# fmt: off
ROWS = (
    one("ttir.all_gather", f"all_gather_dim = -1 : si32, {ACROSS}", "4x15",
        lambda x: _joined(x, 1, 1), "4x5"),
    one("ttir.all_reduce", f"{SUM}, {DOWN}", "7", lambda x: _to_all(x.sum(0, keepdims=True)), "7"),
    one("ttir.all_reduce", f"{SUM}, {ACROSS}", "7xi32",
        lambda x: _to_all(x.sum(1, keepdims=True)), "7xi32", name="all_reduce-integers"),
    one("ttir.all_reduce_async", f"{SUM}, {ACROSS}", "2x3",
        lambda x: _to_all(x.sum(1, keepdims=True)), "2x3"),
    one("ttir.all_reduce_extremum", f"{MAX}, {ACROSS}", "5xi32",
        lambda x: _to_all(x.max(1, keepdims=True)), "5xi32"),
    one("ttir.reduce_scatter", f"{MAX}, scatter_dim = 0 : si32, {ACROSS}", "2x5",
        lambda x: _own_piece(x.max(1, keepdims=True), 1, 0), "6x5"),
    one("ttir.reduce_scatter", f"{SUM}, scatter_dim = 1 : si32, {DOWN}", "3x2xi32",
        lambda x: _own_piece(x.sum(0, keepdims=True), 0, 1), "3x4xi32", name="scatter-integers"),
    one("ttir.mesh_partition", f"dim = 1 : si32, {DOWN}", "3x2",
        lambda x: _own_piece(x, 0, 1), "3x4"),
    one("ttir.mesh_partition", "dim = 0 : si32", "2", lambda x: x.reshape(2, 3, 2), "whole 12",
        name="mesh_partition-all"),
    one("ttir.all_to_all",
        f"{_ROWS}, split_dim = 0 : si32, concat_dim = 1 : si32, split_count = 3 : si32", "2x6",
        _exchanged, "6x2"),
    one("ttir.collective_broadcast", _table("replica_groups", [[4, 0], [1, 3], [2, 5]]), "4",
        lambda x: _from_chips(x, [4, 1, 2, 1, 4, 2]), "4"),
    one("ttir.collective_permute", _table("source_target_pairs", [[0, 4], [4, 1], [2, 2]]), "4",
        lambda x: _from_chips(x, [-1, 4, 2, -1, 0, -1]), "4"),
    one("ttir.distributed_rms_norm", f"{ACROSS}, {_segments('1, 1, 1')}", "3x8",
        lambda x, w, r: _norm(x + r, w, centred=False), "3x8", "8", "3x8"),
    one("ttir.distributed_layer_norm", f"{ACROSS}, {_segments('1, 1, 1, 0')}", "3x8",
        lambda x, w, b: _norm(x, w, b, centred=True), "3x8", "8", "8"),
    one("ttir.mesh_shard", mesh_shard("full_to_shard", "1, 0", "3, 2"), "2x2", _cut, "whole 6x4"),
    one("ttir.sharded_constant", "value = dense<[[[1.0], [2.0], [3.0]]]> : tensor<1x3x1xf32>", "1",
        lambda: _to_all(np.array([[[1], [2], [3]]]))),
    Row("boxes", ("whole 5",), (
        ("ttir.sharding_constraint", "a", _BOXES, "5"),
        ("ttir.shard", "0", _BOXES, "2"),
        ("ttir.neg", "1", "", "2"),
        ("ttir.unshard", "2", _BOXES, "5"),
    ), np.negative),

    one("ttnn.all_gather", f"all_gather_dim = 0 : si32, {DOWN}, {_HINTS}", "8x5",
        lambda x: _joined(x, 0, 0), "4x5"),
    one("ttnn.all_gather", "dim = 1 : si32, num_links = 1 : si32", "4x15",
        lambda x: _joined(x, 1, 1), "4x5", name="all_gather-older", device=True),
    one("ttnn.distribute_tensor",
        "mapper_config = #ttnn.mesh_mapper_config<placements = [<shard, 1 : i32>, "
        "<shard, 0 : i32>], mesh_shape_override = [2 : ui32, 3 : ui32]>, cq_id = 0 : ui32",
        "host 2x2", _cut, "whole host 6x4", device=True),
    one("ttnn.aggregate_tensor",
        "composer_config = #ttnn.mesh_composer_config<dims = [1 : i32, 0 : i32], "
        "mesh_shape_override = [1 : ui32, 3 : ui32]>",
        "host 6x2", lambda x: x[0].reshape(6, 2), "host 2x2", device=True),
    one("ttnn.mesh_shard", mesh_shard("shard_to_full", "1, -1", "1, 2"), "host 2x4",
        lambda x: np.hstack(x[:, 0]), "host 2x2", device=True),
    Row("identity", ("whole host 6x4",), (
        ("ttnn.to_device", "a device", "", "rows 6x4"),
        ("ttnn.mesh_shard", "0 device", mesh_shard("full_to_shard", "-1, 0", "3, 1", "identity"),
         "rows 2x4"),
        ("ttnn.to_layout", "1", "", "2x4"),
        ("ttnn.cumsum", "2", "dim = 0 : si32", "2x4"),
        ("ttnn.mesh_shard", "3 device", mesh_shard("shard_to_full", "-1, 0", "3, 1", "identity"),
         "6x4"),
    ), lambda x: x.reshape(3, 2, 4).cumsum(1).reshape(6, 4)),
    Row("point_to_point", ("3x4",), (
        ("ttnn.assign", "a", "", "3x4"),
        ("ttnn.point_to_point", "a 0",
         "send_coord = array<i64: 1, 2>, receive_coord = array<i64: 1, 0>", "3x4"),
    ), _sent),
    Row("fused-norm", ("1x1x32x64", "rows 2x32"), (
        ("ttnn.empty", "device", "shape = #ttnn.shape<1x1x32x32>", "1x1x32x32"),
        ("ttnn.create_global_semaphore", "device", _SEMAPHORE, "!ttnn.global_semaphore"),
        ("ttnn.distributed_rms_norm", "a b 0 1 device",
         f"{ACROSS}, {_HINTS}, {_segments('1, 1, 0, 1, 1, 1')}", "1x1x32x64"),
    ), lambda x, w: _norm(x, w, centred=False, epsilon=1e-12)),
    one("ttnn.distributed_layer_norm", f"{ACROSS}, {_segments('1, 0, 0, 1, 1')}", "3x8",
        lambda x, r: _norm(x + r, centred=True), "3x8", "3x8", device=True),
    Row("split-norm", ("3x8", "8", "8"), (
        ("ttnn.layer_norm_pre_all_gather", "a", _segments("1, 0, 0"), "3x64"),
        ("ttnn.all_gather", "0", f"all_gather_dim = 1 : si32, {ACROSS}", "3x192"),
        ("ttnn.layer_norm_post_all_gather", "a 1 b c", _segments("1, 1, 1, 1"), "3x8"),
    ), lambda x, w, b: _norm(x, w, b, centred=True, epsilon=1e-12)),
    one("ttnn.rms_norm_pre_all_gather", "use_2d_core_grid = false", "3x32",
        lambda x, r: ((x + r) ** 2).sum(-1, keepdims=True) * np.eye(32)[0], "3x8", "3x8"),
)
# fmt: on
