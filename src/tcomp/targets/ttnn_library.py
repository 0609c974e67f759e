"""What the ops of Tenstorrent's `ttnn` library demand of their operands.

The compiler meets these demands and the runtime enforces them. Rows marked "observed" come from
calling ttnn 0.81.1; the rest follow tt-mlir's lib/Dialect/TTNN/IR/TTNNWorkaroundsPass.cpp.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tcomp.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.targets.tenstorrent import STORABLE, Layout

ShapeRule = Callable[[Sequence[Shape], Mapping[str, Any]], str | None]
"""From an op's operand shapes and attributes, the reason that the library refuses it, if any."""

BROADCAST_AXES = 6
"""Elementwise ops broadcast along this many trailing axes, and no further."""

NO_EMPTY_TENSORS = "the device takes no empty tensors"


@dataclass(frozen=True)
class Needs:
    dtypes: tuple[DType, ...]
    """What the operands may hold, most preferred first. They must all hold the same."""
    layout: Layout | None = Layout.TILE
    """None if either will do."""
    indices: int | None = None
    """The position of an operand that holds indices instead: ui32, in row major."""
    weights_on_host: bool = False
    """Whether operands after the first are handed over in host memory."""
    result_layout: Layout | None = None
    """None if the result takes the operands' layout."""
    result_dtype: DType | None = None
    """None if the result takes the operands' type, as even a comparison's does."""
    shape_rule: ShapeRule | None = None

    def shape_refusal(self, shapes: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
        if any(0 in shape for shape in shapes):
            return NO_EMPTY_TENSORS
        return self.shape_rule(shapes, attributes) if self.shape_rule else None

    def refusal(self, operands: Sequence[TensorSpec], attributes: Mapping[str, Any]) -> str | None:
        """Why the library would refuse these operands wherever they are stored, if it would."""
        if reason := self.shape_refusal([operand.shape for operand in operands], attributes):
            return reason
        dtypes = [operand.dtype for i, operand in enumerate(operands) if i != self.indices]
        for dtype in reversed(dtypes):  # So as to blame the data of a `where`, not its condition.
            if dtype not in self.dtypes:
                return f"the device takes {' or '.join(self.dtypes)} here, not {dtype}"
        if len(set(dtypes)) > 1:
            return f"the device takes operands of one type, not {' with '.join(dtypes)}"
        if self.indices is not None and (dtype := operands[self.indices].dtype) is not DType.U32:
            return f"the device takes ui32 indices, not {dtype}"
        return None


def broadcasts_implicitly(shapes: Sequence[Shape]) -> bool:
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


def _elementwise(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    if broadcasts_implicitly(shapes):
        return None
    listed = " with ".join(map(format_shape, shapes))
    return f"the device broadcasts along the last {BROADCAST_AXES} axes only, not {listed}"


def _matmul(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    a, b = shapes[:2]
    if min(len(a), len(b)) >= 2 and batches_broadcast(a[:-2], b[:-2]):
        return None
    return f"the device multiplies like batches, not {format_shape(a)} by {format_shape(b)}"


def _slice(_: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
    backward = any(step < 0 for step in attributes["step"])
    return "the device takes no negative step" if backward else None


def _embedding(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    # The library does not refuse these: it returns the wrong shape.
    rank = len(shapes[0])
    return f"the device takes indices of rank 1 or 2, not {rank}" if rank not in (1, 2) else None


_FLOATS = (DType.BF16, DType.F32)
_WORDS = (*_FLOATS, DType.I32, DType.U32)

_FLOAT_MATH = Needs(_FLOATS)
_SIGNED_MATH = Needs((*_FLOATS, DType.I32))
_MOVEMENT = Needs(_WORDS, layout=None)  # Observed.
_PAIRWISE = Needs(_WORDS, shape_rule=_elementwise)
_POOLING = Needs((DType.BF16,), Layout.ROW_MAJOR)

_ROWS = {
    "add subtract multiply": Needs(
        (*_WORDS, DType.U16), None, shape_rule=_elementwise
    ),  # Observed.
    "maximum minimum": replace(_PAIRWISE, layout=None),  # Observed.
    "divide pow_tensor": replace(_PAIRWISE, dtypes=_FLOATS),
    "eq ne lt le gt ge logical_and logical_or logical_xor where": _PAIRWISE,
    "abs neg sign relu logical_not": _SIGNED_MATH,
    "exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan tanh erf": _FLOAT_MATH,
    "sigmoid silu gelu floor ceil isfinite": _FLOAT_MATH,
    "typecast": Needs(STORABLE),
    "sum": Needs(_WORDS, layout=None),  # Observed.
    "mean max min softmax layer_norm rms_norm batch_norm_inference": _FLOAT_MATH,
    "argmax": Needs((*_FLOATS, DType.I32), Layout.ROW_MAJOR, result_dtype=DType.U32),
    "matmul linear": Needs(_FLOATS, shape_rule=_matmul),  # Observed.
    "conv2d": Needs(_FLOATS, Layout.ROW_MAJOR, weights_on_host=True, result_layout=Layout.TILE),
    "max_pool2d avg_pool2d": _POOLING,
    "reshape repeat concat": _MOVEMENT,
    "permute assign": replace(_MOVEMENT, dtypes=STORABLE),
    "slice_static": replace(_MOVEMENT, shape_rule=_slice),
    "pad": Needs(_WORDS, Layout.ROW_MAJOR),  # Tiles cannot be padded at the front.
    "embedding": Needs(  # Observed.
        (DType.BF16,), Layout.ROW_MAJOR, 0, result_layout=Layout.TILE, shape_rule=_embedding
    ),
    "update_cache": Needs(_FLOATS, indices=2),
}
NEEDS = {f"ttnn.{name}": needs for names, needs in _ROWS.items() for name in names.split()}
"""By op name. Ops that only create a tensor or change its placement have no row."""
