"""A factor that the matrices of a batch share is read once, and never repeated.

The axes that share it become more rows of the other factor. If it is on the left it changes sides,
since `w @ x` is `(x.T @ w.T).T`.

    matmul(%x, repeat(%w) : 32x64x64)             ->      matmul(%x, %w)
    matmul(%x : 32x8x1x64, repeat(%w : 8x64x64))  ->      matmul(%x as 8x32x64, %w)
    matmul(repeat(%w), %x : 32x64x1)              ->      matmul(%x as 32x64, %w) {transpose_b}
"""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import bfp, ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.movement import Permute, Repeat, Reshape
from tcomp.ir.attributes import boolean, plain
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import cast, permuted, reshaped
from tcomp.transforms.common.rule_tables import Rules
from tcomp.transforms.ttir import views
from tcomp.transforms.ttir.axes import in_shape, inverse, of_rank, picked
from tcomp.transforms.ttir.broadcasts import broadcast_of, shape_under
from tcomp.transforms.ttir.fusion.matmul import swapped
from tcomp.transforms.ttir.narrow_types import crosses_64_bits
from tcomp.transforms.ttnn.prices import CALL, permute_price, reshape_price, tiles


def _distinct(value: SSAValue) -> Shape:
    """Its shape, with 1 for each axis along which it is only repeated."""
    op, shape = value.owner, shape_of(value)
    if isinstance(op, Repeat) and op.is_broadcast:
        return of_rank(_distinct(op.input), len(shape))
    if isinstance(op, Permute):
        return picked(_distinct(op.input), plain(op.permutation))
    if isinstance(op, Reshape):
        return shape_under(broadcast_of(_distinct(op.input), shape_of(op.input)), shape) or shape
    if isinstance(op, TensorOp) and op.meaning is ttir.TypecastOp:
        return _distinct(op.operands[0])
    return shape


def _unrepeated(emit: Emitter, value: SSAValue) -> SSAValue:
    """Its distinct elements, in order. No reshape comes last, as it would unpack block floats."""
    op, shape = value.owner, _distinct(value)
    if isinstance(op, Reshape) and shape == shape_of(value):
        return _unrepeated(emit, op.input) if _keeps_matrices(op) else value
    if isinstance(op, bfp.RoundOp) and value.has_one_use():
        view = op.input.owner
        if isinstance(view, Reshape) and _keeps_matrices(view):
            return emit(in_shape(op, [view.input], shape_of(view.input)))
    if shape == shape_of(value):
        return value
    assert isinstance(op, TensorOp)
    inner = _unrepeated(emit, source := op.operands[0])
    if isinstance(op, Permute):
        return permuted(emit, reshaped(emit, inner, _distinct(source)), plain(op.permutation))
    inner = cast(emit, inner, op.spec.dtype)
    return inner if shape_of(inner)[-2:] == shape[-2:] else reshaped(emit, inner, shape)


def _keeps_matrices(op: Reshape) -> bool:
    source = shape_of(op.input)
    return source[-2:] == op.spec.shape[-2:] and _distinct(op.input) == source


def multiplied(
    emit: Emitter, op: Contraction, rows: SSAValue, weights: SSAValue, transposed: bool
) -> SSAValue:
    """`op` on other factors, with its bias and activation. The weights' shape is left alone."""
    rank = max(len(shape_of(rows)), len(shape_of(weights)))
    rows = reshaped(emit, rows, of_rank(shape_of(rows), rank))
    shape = *shape_of(rows)[:-1], shape_of(weights)[-2 if transposed else -1]
    product = in_shape(op, [rows, weights, *op.operands[2:]], shape)
    flags = {"transpose_a": boolean(False), "transpose_b": boolean(transposed)}
    product.properties = {**op.properties, **flags}
    return emit(product)


def _sharing_axes(op: Contraction, side: int) -> list[int]:
    """Those of the batch along which that factor is the same, if the other has all of them."""
    weights, data = op.factors[side], shape_of(op.factors[1 - side])
    if min(len(data), len(shape_of(weights))) < 2 or op.spec.rank < 3 or not op.depth():
        return []
    batch, distinct = op.spec.shape[:-2], of_rank(_distinct(weights), op.spec.rank)
    if math.prod(data[:-2]) != math.prod(batch) or distinct[-2:] != shape_of(weights)[-2:]:
        return []
    if crosses_64_bits(op) or any(len(shape_of(b)) > 1 or not side for b in op.operands[2:]):
        return []
    return [axis for axis, size in enumerate(batch) if distinct[axis] < size]


def _one_matrix(op: Contraction, emit: Emitter) -> SSAValue | None:
    """It costs nothing to drop these repeats. A region then decides whether to merge the batch."""
    data, weights = op.factors
    if not _sharing_axes(op, 1) or op.transposes()[0]:
        return None
    if not math.prod(_distinct(weights)[:-2]) == 1 < math.prod(shape_of(weights)[:-2]):
        return None
    product = multiplied(emit, op, data, _unrepeated(emit, weights), op.transposes()[1])
    return reshaped(emit, product, op.spec.shape)


def _is_reshape(shape: Shape, order: Sequence[int]) -> bool:
    """A row becomes a column faster by a transpose, which moves whole tiles."""
    return views.moves_nothing(shape, order) and shape[order[-1]] == shape[-1]


def _reordered(emit: Emitter, value: SSAValue, order: Sequence[int]) -> SSAValue:
    if _is_reshape(shape := shape_of(value), order):
        return reshaped(emit, value, picked(shape, order))
    return permuted(emit, value, order)


def _regrouping_price(shape: Shape, order: Sequence[int], merged: Shape) -> float:
    if _is_reshape(shape, order):
        return reshape_price(shape, merged)
    return permute_price(shape, order) + reshape_price(picked(shape, order), merged)


def _as_rows(op: Contraction, emit: Emitter, side: int) -> SSAValue | None:
    """For the factor on that side, if it saves more than it takes to regroup the other."""
    weights, data, shape = op.factors[side], op.factors[1 - side], op.spec.shape
    sharing, flips = _sharing_axes(op, side), op.transposes()
    if not sharing or (side and not flips[0] and math.prod(shape_of(weights)[:-2]) == 1):
        return None
    own = [axis for axis in range(len(shape) - 2) if axis not in sharing]
    order = [*own, *sharing, len(shape) - 2, len(shape) - 1]
    before = swapped(order) if flips[1 - side] == bool(side) else order
    after = order if side else swapped(order)
    given, groups = of_rank(shape_of(data), len(shape)), math.prod(picked(shape, own))
    height = math.prod(picked(shape, after)[len(own) : -1])
    depth, width = op.depth(), shape[after[-1]]

    saved = (math.prod(shape[:-2]) - groups) * (CALL + tiles((depth, width)))
    if _distinct(weights) != shape_of(weights):
        saved += CALL + tiles(shape_of(weights))
    price = _regrouping_price(given, before, (groups, height, depth))
    if price + _regrouping_price(shape, after, (groups, height, width)) >= saved:
        return None

    weights = _unrepeated(emit, weights)
    rows = _reordered(emit, reshaped(emit, data, given), before)
    rows = reshaped(emit, rows, (*shape_of(weights)[:-2], height, depth))
    product = multiplied(emit, op, rows, weights, flips[side] == bool(side))
    return _reordered(emit, reshaped(emit, product, picked(shape, after)), inverse(after))


def _shared(op: Contraction, emit: Emitter) -> SSAValue | None:
    return _one_matrix(op, emit) or _as_rows(op, emit, 1) or _as_rows(op, emit, 0)


RULES: Rules = {
    ttir.MatmulOp: [_shared],
    ttir.LinearOp: [_shared],
    ttir.ReshapeOp: views.RULES[ttir.ReshapeOp],
}
