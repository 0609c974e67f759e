"""Chains of reshapes and permutes, with as few permutes as can be. On TTIR or TTNN.

permute(reshape(permute(%x : 1x7x7x64, [0, 3, 1, 2]), 1x64x49), [0, 2, 1])  ->  reshape(%x)
"""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ops.movement import Permute, Reshape, Slice
from tcomp.ir.attributes import plain
from tcomp.ir.dense import Elided
from tcomp.ir.mesh import WANTED
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import permuted, reshaped, sliced, splat
from tcomp.transforms.common.rule_tables import Rules, together
from tcomp.transforms.ttir import canonicalize
from tcomp.transforms.ttir.axes import inverse, picked
from tcomp.transforms.ttir.evaluation import constant

Digit = tuple[int, int]
"""A size, and a stride in the tensor that the chain starts from."""


def moves_nothing(shape: Shape, order: Sequence[int]) -> bool:
    """
    >>> moves_nothing((1, 64, 1, 1), (0, 2, 3, 1)), moves_nothing((1, 64, 2, 1), (0, 2, 3, 1))
    (True, False)
    """
    long = [axis for axis in order if shape[axis] != 1]
    return long == sorted(long)


def _cut(digits: Sequence[Digit], shape: Shape) -> list[list[Digit]] | None:
    """The digits that fall to each axis of `shape`. None if they cannot be so divided.

    >>> _cut([(6, 1)], (2, 3)), _cut([(3, 1), (2, 3)], (2, 3))
    ([[(2, 3)], [(3, 1)]], None)
    """
    left, axes = list(reversed(digits)), []
    for size in shape:
        axis: list[Digit] = []
        while size > 1:
            step, stride = left.pop()
            if max(size, step) % (taken := min(size, step)):
                return None
            axis.append((taken, stride * step // taken))
            left += [(step // taken, stride)] * (step > taken)
            size //= taken
        axes.append(axis)
    return axes


def _walk(shape: Shape, order: Sequence[int], digits: Sequence[Digit] = ()) -> list[Digit] | None:
    """How a permute walks through the tensor that `digits` walk through, or through its own.

    >>> _walk((2, 3, 4), (1, 2, 0))
    [(12, 1), (2, 12)]
    """
    if (axes := _cut(digits or [(math.prod(shape), 1)], shape)) is None:
        return None
    joined: list[Digit] = []
    for size, stride in (digit for axis in order for digit in axes[axis]):
        follows = joined and joined[-1][1] == size * stride
        joined.append((joined.pop()[0] * size if follows else size, stride))
    return joined


def _order_giving(digits: Sequence[Digit] | None, shape: Shape) -> Shape | None:
    """The permute that makes this walk and gives `shape` itself. Axes of size 1 stay put."""
    if (axes := _cut(digits, shape) if digits else None) is None or max(map(len, axes)) > 1:
        return None
    places = [i for i, axis in enumerate(axes) if axis]
    came_from = dict(zip(sorted(places, key=lambda i: -axes[i][0][1]), places, strict=True))
    return tuple(came_from.get(i, i) for i in range(len(shape)))


def _as_reshape(op: Permute, emit: Emitter) -> SSAValue | None:
    if not moves_nothing(shape_of(op.input), plain(op.permutation)):
        return None
    return reshaped(emit, op.input, op.spec.shape)


def _chain(op: Permute) -> tuple[Permute, list[Digit]] | None:
    """For a permute of a reshape of a permute: the first, and the walk that all three make."""
    middle = op.input.owner
    if not isinstance(middle, Reshape) or not isinstance(first := middle.input.owner, Permute):
        return None
    digits = _walk(shape_of(first.input), plain(first.permutation))
    digits = digits and _walk(middle.spec.shape, plain(op.permutation), digits)
    return (first, digits) if digits else None


def _cancelled(op: Permute, emit: Emitter) -> SSAValue | None:
    if (chain := _chain(op)) is None or len(chain[1]) > 1:
        return None
    return reshaped(emit, chain[0].input, op.spec.shape)


def _across_reshape(op: Permute, emit: Emitter) -> SSAValue | None:
    if (chain := _chain(op)) is None:
        return None
    first, digits = chain
    if not op.input.has_one_use() or not first.result.has_one_use():
        return None
    stored = sorted(digits, key=lambda digit: -digit[1])
    split = reshaped(emit, first.input, [size for size, _ in stored])
    return reshaped(emit, permuted(emit, split, list(map(stored.index, digits))), op.spec.shape)


def _on_the_outer_shape(op: Reshape, emit: Emitter) -> SSAValue | None:
    """Let a permute between reshapes work on the shape before or after, and drop one of them."""
    if not isinstance(permute := op.input.owner, Permute) or not op.input.has_one_use():
        return None
    source, order, shape = permute.input, plain(permute.permutation), op.spec.shape
    if isinstance(source.owner, Reshape) and source.has_one_use():
        source = source.owner.input
    elif len(shape) >= len(order):
        return None
    if direct := _order_giving(_walk(shape_of(permute.input), order), shape):
        return permuted(emit, reshaped(emit, source, picked(shape, inverse(direct))), direct)
    back = _order_giving(_walk(permute.spec.shape, inverse(order)), shape_of(source))
    if back and source is not permute.input:
        return reshaped(emit, permuted(emit, source, inverse(back)), shape)
    return None


def _across_columns(op: Reshape, emit: Emitter) -> SSAValue | None:
    """A slice of the last axis does not mind how the others are grouped."""
    if not isinstance(part := op.input.owner, Slice) or not op.input.has_one_use():
        return None
    if not isinstance(first := part.input.owner, Reshape) or not first.spec.rank:
        return None
    (*rows, columns), (*leading, width) = part.ranges(), first.spec.shape
    if shape_of(first.input)[-1:] != (width,) or rows != list(map(range, leading)):
        return None
    taken = sliced(emit, first.input, len(shape_of(first.input)) - 1, columns)
    return reshaped(emit, taken, op.spec.shape)


def _of_constant(op: Reshape | Permute, emit: Emitter) -> SSAValue | None:
    source = op.input.owner
    if isinstance(source, ttnn.FullOp):
        return splat(emit, source.element(), op.spec.shape)
    if not isinstance(source, Constant) or isinstance(op, Permute) or not op.input.has_one_use():
        return None
    elements, spec = source.value.data, source.spec._replace(shape=op.spec.shape)
    if WANTED in source.attributes:  # The mark is for the shape that it has.
        return None
    if not (elements.array.flags.c_contiguous or isinstance(elements, Elided)):
        return None
    return constant(emit, elements.mapped(lambda array: array.reshape(spec.shape), spec))


ONE_AT_A_TIME: Rules = together(
    {kind: [rule] for kind, rule in canonicalize.RULES.items()},
    {ttir.ReshapeOp: [_of_constant], ttir.PermuteOp: [_of_constant, _as_reshape, _cancelled]},
)
"""Those that make no shape which the chain did not have, so that they add no padding."""
RULES: Rules = together(ONE_AT_A_TIME, {ttir.PermuteOp: [_across_reshape]})
LAST: Rules = together(RULES, {ttir.ReshapeOp: [_on_the_outer_shape, _across_columns]})
"""For when permutes have been moved: these may part one from the op that it could move through."""
