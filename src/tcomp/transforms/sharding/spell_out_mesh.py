"""Spell out what only we can say of a program on a mesh.

Needs: partitioned TTIR. Guarantees: each collective is one that tt-mlir can run. State is
presharded, and with a warning so is a port whose cut tt-mlir cannot say. Any other port that is
cut, and each sharded constant, has a `mesh_shard`, or if it is `for_ttnn` is fit for
`ttnn-spell-out-mesh` to give it a boundary.

    func @f(%x : 4x8 {tcomp.sharding})  ->  func @f(%x : 8x8) { mesh_shard(%x) : 4x8
    all_reduce_extremum(%x) {max}       ->  maximum(all_gather(%x)[0], all_gather(%x)[1])
"""

import warnings
from functools import reduce

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import byte_size, plural
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.collectives import Combining
from tcomp.dialects.ops.sharding import Direction, DirectionAttr, ShardType, ShardTypeAttr
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.functions import programs
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, retype, rewrite
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.walk import walk
from tcomp.transforms.common.reshaping import reshaped, sliced
from tcomp.transforms.sharding.spell_out_ports import (
    Boundaries,
    Cut,
    keep_state_cut,
    preshard_odd_ports,
    side_by_side,
)


class SpellOutMesh(Pass):
    name = "ttir-spell-out-mesh"

    for_ttnn: bool = False

    def run(self, module: ModuleOp) -> None:
        for program in programs(module):
            keep_state_cut(program)
            # tt-mlir would put a reshape of TTIR on the chips, each of which would hold it whole.
            preshard_odd_ports(program, may_reshape=self.for_ttnn)
        _warn_of_gathers(module)
        rewrite(module, _COLLECTIVES)
        if not self.for_ttnn:
            rewrite(module, {ttir.ShardedConstantOp: _constant})
            _MeshShards().insert(module)


def _warn_of_gathers(module: ModuleOp) -> None:
    extrema = (
        op
        for op in walk(module)
        if isinstance(op, ttir.AllReduceExtremumOp | ttir.ReduceScatterOp)
        and op.reduce_type.data is not Combiner.SUM
    )
    traffic = {op: _received(op) for op in extrema}
    if dearer := {op: sizes for op, sizes in traffic.items() if sizes[0] > sizes[1]}:
        gathered, reduced = map(sum, zip(*dearer.values(), strict=True))
        warnings.warn(
            f"{location_of(next(iter(dearer)))}: tt-mlir has no maximum or minimum across chips, "
            f"so this text gathers: each chip receives {byte_size(gathered)} for "
            f"{plural(len(dearer), 'op')}, where the binary's receives {byte_size(reduced)}",
            stacklevel=1,
        )


def _received(op: Combining) -> tuple[int, int]:
    """A chip's bytes in an all-gather, and in `op`, which passes pieces round once or twice."""
    count = mesh_of(op)[plain(op.cluster_axis)]
    gathered = spec_of(op.input).nbytes * (count - 1)
    return gathered, gathered * (1 if isinstance(op, ttir.ReduceScatterOp) else 2) // count


def _extremum(op: Combining, emit: Emitter) -> SSAValue:
    """By pairs, since the library reduces integers only by their sum."""
    axis, shape = plain(op.cluster_axis), shape_of(op.input)
    if (count := mesh_of(op)[axis]) == 1:
        return op.input
    every = emit(ttir.AllGatherOp(reshaped(emit, op.input, (1, *(shape or (1,)))), 0, axis, count))
    most, least = (ttir.MaximumOp, ttir.MinimumOp)
    if op.spec.dtype is DType.BOOL:
        most, least = ttir.LogicalOrOp, ttir.LogicalAndOp  # type: ignore[assignment]
    choose = most if op.reduce_type.data is Combiner.MAX else least
    entries = (sliced(emit, every, 0, range(i, i + 1)) for i in range(count))
    return reshaped(emit, reduce(lambda a, b: emit(choose(a, b)), entries), shape)


def _reduce_scatter(op: ttir.ReduceScatterOp, emit: Emitter) -> SSAValue | None:
    """TTIR has a maximum and a minimum here, but TTNN has not."""
    if op.reduce_type.data is Combiner.SUM:
        return None
    axis = plain(op.cluster_axis)
    return emit(ttir.MeshPartitionOp(_extremum(op, emit), op.dimension(), axis, mesh_of(op)[axis]))


def _partition(op: ttir.MeshPartitionOp, emit: Emitter) -> SSAValue | None:
    """tt-mlir lowers it only with an axis."""
    if op.cluster_axis is not None:
        return None
    x: SSAValue = op.input
    for axis, count in enumerate(mesh_of(op)):
        x = emit(ttir.MeshPartitionOp(x, op.dimension(), axis, count)) if count > 1 else x
    return x


_COLLECTIVES: dict[type, Rule] = {
    ttir.AllReduceExtremumOp: _extremum,
    ttir.ReduceScatterOp: _reduce_scatter,
    ttir.MeshPartitionOp: _partition,
}


def _constant(op: ttir.ShardedConstantOp, emit: Emitter) -> SSAValue:
    values, cut = side_by_side(op.value.data, mesh_of(op))
    constant = ttir.ConstantOp.create(
        result_types=[tensor_type(values.spec)], properties={"value": DenseAttr(values)}
    )
    whole = emit(constant)
    return reshaped(emit, mesh_shard(emit, whole, cut, Direction.TO_SHARDS), op.spec.shape)


def mesh_shard(emit: Emitter, x: SSAValue, cut: Cut, direction: Direction) -> SSAValue:
    counts = dict(zip(cut.dims, cut.mesh, strict=True))
    kind, dims, pieces = ShardType.REPLICATE, [-1], [1]
    if cut.dims != (None, None):
        kind, dims = ShardType.DEVICES, [-1 if dim is None else dim for dim in cut.dims]
        pieces = [counts.get(dim, 1) for dim in range(len(cut.whole))]
    shape = cut.local if direction is Direction.TO_SHARDS else cut.whole
    return emit(
        ttir.MeshShardOp(
            x,
            declared=spec_of(x)._replace(shape=shape),
            shard_type=ShardTypeAttr(kind),
            shard_direction=DirectionAttr(direction),
            shard_shape=i64_array(pieces),
            shard_dims=i64_array(dims),
        )
    )


class _MeshShards(Boundaries):
    def whole_argument(
        self, emit: Emitter, argument: BlockArgument, whole: Shape, cut: Cut
    ) -> SSAValue:
        retype(argument, tensor_type(spec_of(argument)._replace(shape=whole)))
        return mesh_shard(emit, argument, cut, Direction.TO_SHARDS)

    def whole_result(self, emit: Emitter, x: SSAValue, whole: Shape, cut: Cut) -> SSAValue:
        return mesh_shard(emit, x, cut, Direction.TO_WHOLE)
