"""A matmul for each of the weights that a model keeps side by side, such as query, key and value.

A chip holds one range of a dimension, but needs its own heads of all three. So they are parted, and
each takes the cut that its users want.

    %y = %x @ %w;  %y[:, :64], %y[:, 64:]       ->      %x @ %w[:, :64], %x @ %w[:, 64:]
"""

from itertools import accumulate, pairwise
from typing import cast

from xdsl.ir import Operation, SSAValue

from tcomp.core.blockfloat import GROUP
from tcomp.dialects import bfp, ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.mesh import WANTED, sharding_in
from tcomp.ir.rewrite import Emitter, replace_op, users
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import MeshSharding
from tcomp.transforms.common.reshaping import sliced
from tcomp.transforms.sharding.blocks import keeps_blocks, recut
from tcomp.transforms.sharding.cuts import cuts_of, sharding_of
from tcomp.transforms.ttir.axes import in_shape
from tcomp.transforms.ttir.evaluation import constant

Spares = dict[Operation, MeshSharding]
"""For each part of a marked constant, its share of the mark, in case no user wants it cut."""


def unmerge(ops: list[Operation]) -> Spares:
    spares: Spares = {}
    for op in ops:
        if isinstance(op, ttir.MatmulOp | ttir.LinearOp) and op.parent and _is_merged(op):
            for user in users(op.result):
                assert isinstance(user, ttir.SliceStaticOp)
                replace_op(user, _columns(Emitter.before(op), op, user.ranges()[-1], spares))
    return spares


def _is_merged(op: ttir.MatmulOp | ttir.LinearOp) -> bool:
    if spec_of(op.b).rank != 2 or op.contracted_shape() != op.spec.shape:
        return False
    rows = list(map(range, op.spec.shape[:-1]))
    taken = [user.ranges() for user in users(op.result) if isinstance(user, ttir.SliceStaticOp)]
    parts = sorted((ranges[-1] for ranges in taken if ranges[:-1] == rows), key=lambda r: r.start)
    return (
        len(parts) == len(users(op.result)) > 1
        and all(part and part.step == 1 for part in parts)
        and all(left.stop <= right.start for left, right in pairwise(parts))
        and all(_comes_apart(op.b, _outputs(op), part) for part in parts)
    )


def _outputs(op: ttir.Contraction) -> int:
    """Which dimension of the weight they are."""
    return int(not op.transposes()[1])


def _comes_apart(weight: SSAValue, dim: int, part: range) -> bool:
    match op := weight.owner:
        case bfp.RoundOp() if dim == 1 and (part.start % GROUP or part.stop % GROUP):
            return False
        case bfp.RoundOp() | ttir.TypecastOp():
            return _comes_apart(op.input, dim, part)
        case ttir.ConcatOp():
            return plain(op.dim) % 2 == dim and part in _spans(op)
        case ttir.ConstantOp() if mark := sharding_in(op.attributes, WANTED):
            return [cut.is_whole for cut in cuts_of(mark)] == [dim != 0, dim != 1]
    return False


def _spans(op: ttir.ConcatOp) -> list[range]:
    edges = accumulate((shape_of(x)[plain(op.dim)] for x in op.operands), initial=0)
    return [range(*pair) for pair in pairwise(edges)]


def _columns(emit: Emitter, op: ttir.Contraction, part: range, spares: Spares) -> SSAValue:
    a, weight, *biases = op.operands
    operands = [a, _part(emit, weight, _outputs(op), part, spares)]
    for bias in biases:
        is_row = shape_of(bias)[-1] > 1
        operands.append(_part(emit, bias, spec_of(bias).rank - 1, part, spares) if is_row else bias)
    return emit(in_shape(op, operands, (*op.spec.shape[:-1], len(part))))


def _part(emit: Emitter, x: SSAValue, dim: int, part: range, spares: Spares) -> SSAValue:
    shape, rank = resized(shape_of(x), dim, len(part)), spec_of(x).rank
    match op := x.owner:
        case bfp.RoundOp() | ttir.TypecastOp():
            emit = Emitter.before(op)
            return emit(in_shape(op, [_part(emit, op.input, dim, part, spares)], shape))
        case ttir.ConcatOp() if plain(op.dim) % rank == dim and part in _spans(op):
            return op.operands[_spans(op).index(part)]
        case ttir.ConstantOp():
            index = (*[slice(None)] * dim, slice(part.start, part.stop))
            spec = op.spec._replace(shape=shape)
            made = constant(
                Emitter.before(op), op.value.data.mapped(lambda x: x[index], spec, (dim, part))
            )
            if mark := sharding_in(op.attributes, WANTED):
                spares[cast(Operation, made.owner)] = _narrowed(mark, dim, len(part))
            return made
    return sliced(emit, x, dim, part)


def _narrowed(mark: MeshSharding, dim: int, size: int) -> MeshSharding:
    """For a dimension of another size. If the mark keeps blocks whole, so does this."""
    cuts = list(cuts_of(mark))
    cuts[dim] = recut(cuts[dim], size, GROUP if keeps_blocks((cuts[dim],)) else 1)
    return sharding_of(tuple(cuts), mark.mesh)
