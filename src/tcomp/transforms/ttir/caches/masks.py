"""What is known of a mask: one number where some comparisons of integers all hold, else another.

    where(not(%keys > %at), 0, -inf)    is    0 where %at - %keys >= 0, and -inf elsewhere

An elementwise op is tried on each pair of numbers, so a mask may be spelt in any way.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, Shape, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.types import spec_of
from tcomp.transforms.ttir.caches.indices import (
    DEPTH,
    MOVES,
    POINTWISE,
    Index,
    Indices,
    aligned,
    counting,
    moved,
    pointwise,
)

_HIDES = -(2.0**99)
"""A score that has this or less added has no weight. Models add -1e30, a type's lowest or -inf."""


class Mask(NamedTuple):
    """`inside` where every one of the `margins` is at least 0, and `outside` elsewhere."""

    margins: tuple[Index, ...]
    inside: Array
    outside: Array

    def readings(self) -> Iterator["Mask"]:
        """One comparison can also be turned round."""
        yield self
        if len(self.margins) == 1:
            yield Mask((self.margins[0] * -1 + -1,), self.outside, self.inside)

    def mapped(self, move: Callable[[Array], Array]) -> "Mask":
        return self._replace(margins=tuple(margin.mapped(move) for margin in self.margins))


class Band(NamedTuple):
    """Each query sees the keys up to its position, or only the last `window` of those."""

    positions: Index
    window: int | None
    hidden: float
    """What is added to the scores of the others."""


class Masks(Indices):
    def __init__(self) -> None:
        super().__init__()
        self.mask = cache(self._mask)
        self.band = cache(self._band)

    def _mask(self, value: SSAValue, depth: int = DEPTH) -> Mask | None:
        op, (shape, dtype) = value.owner, spec_of(value)
        if (known := self.constant(value)) is not None:
            return _of_constant(known)
        if margin := self.margin(value):
            return Mask((margin,), convert(1, dtype), convert(0, dtype))
        if not depth or not isinstance(op, (*MOVES, *POINTWISE, ttir.GatherOp)):
            return None
        if isinstance(op, ttir.GatherOp):
            return self._of_rows(op)
        operands = []
        for operand in op.operands:
            if (mask := self.mask(operand, depth - 1)) is None:
                return None
            operands.append(mask)
        if isinstance(op, MOVES):
            return operands[0].mapped(lambda array: moved(op, array))
        mask = _combined(op, operands)
        return mask and mask.mapped(lambda array: aligned(array, len(shape)))

    def _of_rows(self, op: ttir.GatherOp) -> Mask | None:
        """The rows of a constant causal mask, looked up by position."""
        shape, axis = shape_of(op.input), op.spec.rank - 2
        if op.along() != axis or self.constant(op.input) is None:
            return None
        table, rows = self.mask(op.input), self.index(op.index)
        if table is None or rows is None:
            return None
        for reading in table.readings():
            if (found := _band_of(reading.margins, shape)) is None:
                continue
            positions, window = found
            if positions.equals(Index.known(counting(axis, shape))):
                behind = rows + -counting(axis + 1, op.spec.shape)
                older = [behind * -1 + (window - 1)] if window else []
                return reading._replace(margins=(behind, *older))
        return None

    def _band(self, value: SSAValue, shape: Shape) -> Band | None:
        """For a mask that is added to scores of `shape`."""
        mask = self.mask(value)
        for margins, inside, outside in mask.readings() if mask else ():
            if inside == 0 and float(outside) <= _HIDES and (found := _band_of(margins, shape)):
                return Band(*found, float(outside))
        return None


def _of_constant(elements: Array) -> Mask | None:
    first = elements.flat[0]
    others = elements[differs := elements != first]
    if not others.size:
        return Mask((), np.array(first), np.array(first))
    if (others != others[0]).any():
        return None
    return Mask((Index.known(np.where(differs, -1, 0)),), np.array(first), np.array(others[0]))


def _combined(op: TensorOp, operands: Sequence[Mask]) -> Mask | None:
    """If the op gives one number unless all of its operands are inside, read in some way."""
    for masks in product(*(mask.readings() for mask in operands)):
        choices = [(m.inside, m.outside) if m.margins else (m.inside,) for m in masks]
        inside, *others = (pointwise(op, *numbers) for numbers in product(*choices))
        if all(other == others[0] for other in others):
            margins = tuple(margin for mask in masks for margin in mask.margins)
            return Mask(margins, inside, others[0] if others else inside)
    return None


def _band_of(margins: Sequence[Index], shape: Shape) -> tuple[Index, int | None] | None:
    """The positions and the window, if `position - window < key <= position` is all they say."""
    keys = counting(len(shape) - 1, shape)
    fixed = [margin.offsets >= 0 for margin in margins if margin.base is None]
    if len(fixed) == len(margins):
        return _constant_band(np.logical_and.reduce(np.broadcast_arrays(keys >= 0, *fixed)))
    if not all(holds.all() for holds in fixed):
        return None
    moving = [margin for margin in margins if margin.base]
    for upper, *lower in (moving, moving[::-1]):
        if len(lower) > 1 or (positions := upper + keys).shape[-1] > 1:
            continue
        if not lower:
            return positions, None
        if (both := upper.plus(lower[0])) and both.number is not None and both.number >= 0:
            return positions, both.number + 1
    return None


def _constant_band(seen: Array) -> tuple[Index, int | None] | None:
    """
    >>> positions, window = _constant_band(np.array([[1, 1, 0, 0], [0, 1, 1, 0]]) > 0)
    >>> positions.offsets.tolist(), window
    ([[1], [2]], 2)
    """
    keys = np.arange(seen.shape[-1])
    positions = keys[-1] - seen[..., ::-1].argmax(-1, keepdims=True)
    window = int(seen.sum(-1).max())
    if not window or (seen != ((keys <= positions) & (keys > positions - window))).any():
        return None
    return Index.known(positions), None if seen[..., 0].all() else window
