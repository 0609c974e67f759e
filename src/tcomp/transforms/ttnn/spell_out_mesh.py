"""Spell a program on a mesh with the ops that tt-mlir's runtime has.

Needs: `ttir-spell-out-mesh`, then layouts; merge no equal ops afterwards. Guarantees: whole tensors
are reshaped, cut and joined on the host, chips that are named exchange by `point_to_point`, and
each collective has a rank that the library takes. It is for text: a binary keeps its own ops.

    func @f(%x : 4x8 {tcomp.sharding})  ->  func @f(%x : 8x8 on the host) { distribute_tensor(%x)
    collective_broadcast(%x) {[0, 1]}   ->  point_to_point(%x, assign(%x)) {0, 0 -> 0, 1}
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops import collectives
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.collectives import Collective, Resizing
from tcomp.dialects.ttcore.placed import placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.dialects.ttnn.mesh import AggregateTensorOp, DistributeTensorOp, PointToPointOp
from tcomp.ir.attributes import f32, i32, plain, si32
from tcomp.ir.dense import DenseAttr
from tcomp.ir.mesh import mesh_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, retype, rewrite
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Mesh
from tcomp.layout.placement import ON_HOST, Placement
from tcomp.targets.ttnn.needs import WORDS
from tcomp.transforms.sharding.spell_out_ports import Boundaries, Cut, side_by_side
from tcomp.transforms.ttnn.placing import converted, default_placement, form_of, needs_of, placed


class SpellOutMeshInTTNN(Pass):
    name = "ttnn-spell-out-mesh"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _spelt_out)
        _OnHost().insert(module)


def _spelt_out(op: Operation, emit: Emitter) -> SSAValue | None:
    if isinstance(op, ttnn.ShardedConstantOp):
        return _constant(op, emit)
    if not (isinstance(op, Collective) and needs_of(op)):
        return None
    match op:
        case collectives.AllReduce() | collectives.ReduceScatter() if op.spec.rank < 4:
            result = _in_rank(op, emit, 4)
        case collectives.AllGather() if op.spec.rank < 2:
            result = _in_rank(op, emit, 2)
        case collectives.CollectivePermute():
            result = _permute(op, emit)
        case collectives.CollectiveBroadcast():
            result = _broadcast(op, emit)
        case collectives.AllToAll():
            result = _all_to_all(op, emit)
        case _:
            return None
    return converted(emit, result, form_of(op.result))


def _stored(emit: Emitter, op: TensorOp, placement: Placement) -> SSAValue:
    retype(result := emit(op), placed_type(op.spec, placement))
    return result


def _reshaped(emit: Emitter, x: SSAValue, shape: Shape) -> SSAValue:
    return x if shape_of(x) == shape else _stored(emit, ttnn.ReshapeOp(x, shape), placement_of(x))


def _plain_input(op: Collective, emit: Emitter) -> SSAValue:
    """Interleaved, and of a type that can be reshaped, sliced and joined."""
    spec = spec_of(op.input)
    dtype = spec.dtype if spec.dtype in WORDS else DType.I32
    return converted(emit, op.input, (dtype, default_placement(spec)))


def _in_rank(op: Collective, emit: Emitter, rank: int) -> SSAValue:
    x, ones = _plain_input(op, emit), (1,) * (rank - op.spec.rank)
    x = _reshaped(emit, x, (*ones, *shape_of(x)))
    spec = TensorSpec((*ones, *op.spec.shape), spec_of(x).dtype)
    raised = rebuilt(op, [x], placed_type(spec, placement_of(x)))
    if isinstance(op, Resizing):
        raised.properties[op.DIMENSION] = si32(len(ones) + op.dimension())
    return _reshaped(emit, emit(raised), op.spec.shape)


def _copy(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit(ttnn.AssignOp.create(operands=[x], result_types=[x.type]))


def _sent(
    emit: Emitter, mesh: Mesh, x: SSAValue, pairs: Iterable[Sequence[int]], into: SSAValue
) -> SSAValue:
    """`into`, with each sender's `x` on its receiver. The fabric turns no corner."""
    for pair in pairs:
        source, (start, end) = x, (divmod(chip, mesh.columns) for chip in pair)
        if (corner := (start[0], end[1])) not in (start, end):
            source, start = placed(emit, PointToPointOp(x, None, start, corner)), corner
        into = placed(emit, PointToPointOp(source, into, start, end))
    return into


def _permute(op: collectives.CollectivePermute, emit: Emitter) -> SSAValue:
    """No chip sends to itself. So if one keeps its own, those that get none are sent zeros."""
    x, mesh, pairs = _plain_input(op, emit), mesh_of(op), op.table()
    moves = [(source, target) for source, target in pairs if source != target]
    idle = sorted(set(range(mesh.size)).difference(target for _, target in pairs))
    if not idle:
        return _sent(emit, mesh, x, moves, _copy(emit, x))
    zeros = placed(emit, ttnn.FullOp(spec_of(x), f32(0) if spec_of(x).dtype.is_float else i32(0)))
    if len(moves) == len(pairs):
        return _sent(emit, mesh, x, moves, _copy(emit, zeros))
    cleared = _sent(emit, mesh, zeros, [(abs(chip - 1), chip) for chip in idle], _copy(emit, x))
    return _sent(emit, mesh, x, moves, cleared)


def _broadcast(op: collectives.CollectiveBroadcast, emit: Emitter) -> SSAValue:
    x, pairs = _plain_input(op, emit), [(row[0], chip) for row in op.table() for chip in row[1:]]
    return _sent(emit, mesh_of(op), x, pairs, _copy(emit, x))


def _all_to_all(op: collectives.AllToAll, emit: Emitter) -> SSAValue:
    x, dim, count = _plain_input(op, emit), plain(op.split_dim), plain(op.split_count)
    shape = shape_of(x)

    def piece(i: int) -> SSAValue:
        begins = resized((0,) * len(shape), dim, i * shape[dim] // count)
        ends = resized(shape, dim, (i + 1) * shape[dim] // count)
        return placed(emit, ttir.SliceStaticOp.TTNN(x, begins, ends, (1,) * len(shape)))

    pieces = list(map(piece, range(count)))
    received = [_copy(emit, each) for each in pieces]
    for i, j in permutations(range(count), 2):
        pairs = [(group[i], group[j]) for group in op.table()]
        received[i] = _sent(emit, mesh_of(op), pieces[j], pairs, received[i])
    return placed(emit, ttir.ConcatOp.TTNN(received, plain(op.concat_dim)))


def _distributed(emit: Emitter, whole: SSAValue, cut: Cut, local: Shape) -> SSAValue:
    x = _reshaped(emit, whole, cut.whole)
    op = DistributeTensorOp.along(x, ttnn.device_for(emit), cut.mesh, cut.dims)
    return _reshaped(emit, _stored(emit, op, ON_HOST), local)


def _constant(op: ttnn.ShardedConstantOp, emit: Emitter) -> SSAValue:
    """Block floats are packed again after the cut, which gives the same values."""
    values, cut = side_by_side(op.value.data, mesh_of(op))
    whole = _stored(emit, ttnn.ConstantOp(DenseAttr(values)), ON_HOST)
    x = _distributed(emit, whole, cut, op.spec.shape)
    placement = placement_of(op.result)
    x = converted(emit, x, (op.spec.dtype, replace(placement, packing=None)))
    if placement.packing:
        return emit(ttnn.TypecastOp.create(operands=[x], result_types=op.result_types))
    return x


class _OnHost(Boundaries):
    def whole_argument(
        self, emit: Emitter, argument: BlockArgument, whole: Shape, cut: Cut
    ) -> SSAValue:
        form, local = form_of(argument), spec_of(argument)
        retype(argument, placed_type(local._replace(shape=whole), ON_HOST))
        return converted(emit, _distributed(emit, argument, cut, local.shape), form)

    def whole_result(self, emit: Emitter, x: SSAValue, whole: Shape, cut: Cut) -> SSAValue:
        shards = _reshaped(emit, converted(emit, x, (spec_of(x).dtype, ON_HOST)), cut.local)
        op = AggregateTensorOp.along(shards, ttnn.device_for(emit), cut.mesh, cut.dims)
        return _reshaped(emit, _stored(emit, op, ON_HOST), whole)
