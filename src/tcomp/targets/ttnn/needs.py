"""What the ops of Tenstorrent's `ttnn` library demand of their operands.

The compiler meets these demands and the runtime enforces them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tcomp.core.dtypes import TILE, DType, Shape, TensorSpec
from tcomp.layout.placement import Layout

Shapes = Sequence[Shape]
Attributes = Mapping[str, Any]
ShapeRule = Callable[[Shapes, Attributes], str | None]
"""From an op's operand shapes and attributes, the reason that the library refuses it, if any."""

FLOATS = (DType.BF16, DType.F32)
SIGNED = (*FLOATS, DType.I32)
WORDS = (*SIGNED, DType.U32)

BROADCAST_AXES = 6
"""Elementwise ops broadcast along this many trailing axes, and no further."""

NO_EMPTY_TENSORS = "the device takes no empty tensors"


class Needs(NamedTuple):
    dtypes: tuple[DType, ...]
    """What the operands may hold, most preferred first. They must all hold the same."""
    layout: Layout | None = Layout.TILE
    """None if either will do."""
    indices: int | None = None
    """The position of an operand that holds indices instead. Operands that are absent count."""
    index_operands: int = 1
    """How many such operands stand there in a row."""
    index_dtype: DType = DType.U32
    index_layout: Layout = Layout.ROW_MAJOR
    weights_on_host: bool = False
    """Whether operands after the first are handed over in host memory."""
    result_layout: Layout | None = None
    """None if the result takes the operands' layout."""
    result_dtype: DType | None = None
    """None if the result takes the operands' type, as even a comparison's does."""
    converts: bool = False
    """Whether the result may have any of `dtypes` instead."""
    shape_rule: ShapeRule | None = None

    def holds_indices(self, position: int) -> bool:
        return self.indices is not None and 0 <= position - self.indices < self.index_operands

    def shape_refusal(self, shapes: Shapes, attributes: Attributes) -> str | None:
        if any(0 in shape for shape in shapes):
            return NO_EMPTY_TENSORS
        return self.shape_rule(shapes, attributes) if self.shape_rule else None

    def refusal(self, operands: Mapping[int, TensorSpec], attributes: Attributes) -> str | None:
        """Why the library would refuse these operands wherever they are stored, if it would."""
        if reason := self.shape_refusal(
            [operand.shape for operand in operands.values()], attributes
        ):
            return reason
        dtypes = [operand.dtype for i, operand in operands.items() if not self.holds_indices(i)]
        for dtype in reversed(dtypes):  # So as to blame the data of a `where`, not its condition.
            if dtype not in self.dtypes:
                return f"the device takes {' or '.join(self.dtypes)} here, not {dtype}"
        if len(set(dtypes)) > 1:
            return f"the device takes operands of one type, not {' with '.join(dtypes)}"
        for i, (_, dtype) in operands.items():
            if self.holds_indices(i) and dtype is not self.index_dtype:
                return f"the device takes {self.index_dtype} indices, not {dtype}"
        return None


def chosen_index_dtype(count: int) -> DType:
    """The type in which sorting and pooling say which of `count` places they chose."""
    return DType.U16 if count <= 2**15 else DType.U32


def can_tilize(spec: TensorSpec) -> bool:
    """On the device. Observed: the kernel that pads takes every stored type but ui8.

    >>> can_tilize(TensorSpec((32, 64), DType.U8)), can_tilize(TensorSpec((64,), DType.U8))
    (True, False)
    """
    return spec.dtype is not DType.U8 or not any(size % TILE for size in (1, 1, *spec.shape)[-2:])


def broadcasts_implicitly(shapes: Shapes) -> bool:
    """
    >>> broadcasts_implicitly([(1, 8), (4, 1)]), broadcasts_implicitly([(2,) * 7, (2,) * 6])
    (True, False)
    """
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return len({shape[:-BROADCAST_AXES] for shape in padded}) == 1


def batches_broadcast(a: Shape, b: Shape) -> bool:
    """Whether matmul takes these batch shapes: equal, or one side a lone matrix.

    >>> batches_broadcast((4,), ()), batches_broadcast((), (4,)), batches_broadcast((2, 1), (2, 3))
    (True, False, False)
    """
    return a == b or (len(a) >= len(b) and math.prod(b) == 1) or (len(a) == len(b) == a[0] == 1)
