"""What the ops of Tenstorrent's `ttnn` library demand of their operands.

The compiler meets these demands and the runtime enforces them. Rows marked "observed" come from
calling ttnn 0.81.1; the rest follow tt-mlir's lib/Dialect/TTNN/IR/TTNNWorkaroundsPass.cpp.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.targets.tenstorrent import STORABLE, TILE, Layout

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

    def shape_refusal(self, shapes: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
        if any(0 in shape for shape in shapes):
            return NO_EMPTY_TENSORS
        return self.shape_rule(shapes, attributes) if self.shape_rule else None

    def refusal(
        self, operands: Mapping[int, TensorSpec], attributes: Mapping[str, Any]
    ) -> str | None:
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
    backward = any(step < 0 for step in attributes.get("step", ()))
    return "the device takes no negative step" if backward else None


def _undilated(_: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
    return "the device takes no dilation here" if max(attributes["dilation"]) > 1 else None


def _attention(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    length, width = shapes[0][2:]
    if width % TILE:
        return f"the device takes heads that are a multiple of {TILE} wide, not {width}"
    if any(mask[3] == shapes[1][2] > 1 and mask[2] != length for mask in shapes[3:4]):
        return f"the device takes a mask with a row for each of the {length} queries"
    return None


def _decode(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    if any(size % TILE for size in shapes[1][2:]):
        return (
            f"the device decodes from whole tiles of keys, not from {format_shape(shapes[1][2:])}"
        )
    return None


def _scatter(_: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
    combiner = attributes["scatter_reduce_type"]
    return f"the device does not combine by {combiner}" if combiner in ("min", "max") else None


def _one_position(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    return "the device writes all users at one position" if math.prod(shapes[2]) > 1 else None


def _whole_tiles(shapes: Sequence[Shape], _: Mapping[str, Any]) -> str | None:
    # The library does not refuse these: it overwrites the rest of the last tile.
    length = shapes[1][2]
    ragged = length % TILE and length != shapes[0][2]
    return f"the device fills whole tiles of {TILE} positions, not {length}" if ragged else None


def _cropping(_: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
    # The library does not refuse these: it returns wrong values.
    padding = attributes["padding"]
    sides = (padding[:2], padding[2:]) if len(padding) == 4 else (padding[:1], padding[1:])
    sizes = zip(sides, attributes["kernel_size"], attributes["dilation"], strict=True)
    if any(max(side) > dilation * (kernel - 1) for side, kernel, dilation in sizes):
        return f"the device takes padding that is less than the kernel's span, not {list(padding)}"
    return None


def _bilinear(shapes: Sequence[Shape], attributes: Mapping[str, Any]) -> str | None:
    if attributes["mode"] == "bilinear" and (channels := shapes[0][-1]) % TILE:
        return f"the device interpolates a multiple of {TILE} channels, not {channels}"
    return None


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
_BITS = Needs((DType.I32, DType.U32), shape_rule=_elementwise)
_BF16 = Needs((DType.BF16,))
_CONVOLUTION = Needs(_FLOATS, Layout.ROW_MAJOR, weights_on_host=True, result_layout=Layout.TILE)
_POOLING = replace(_BF16, layout=Layout.ROW_MAJOR)

_ROWS = {
    "add subtract multiply": Needs(
        (*_WORDS, DType.U16), None, shape_rule=_elementwise
    ),  # Observed.
    "maximum minimum": replace(_PAIRWISE, layout=None),  # Observed.
    "divide pow_tensor atan2": replace(_PAIRWISE, dtypes=_FLOATS),
    "eq ne lt le gt ge logical_and logical_or logical_xor where": _PAIRWISE,
    "remainder": _PAIRWISE,
    "clamp_tensor": replace(_PAIRWISE, dtypes=_SIGNED_MATH.dtypes),
    "bitwise_and bitwise_or bitwise_xor": replace(_BITS, dtypes=(*_BITS.dtypes, DType.U16)),
    "bitwise_not logical_left_shift logical_right_shift": _BITS,
    "bitcast_convert": Needs((*_WORDS, DType.U16), converts=True),
    "abs neg relu relu6 clamp_scalar logical_not cumsum": _SIGNED_MATH,
    "exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan tanh erf": _FLOAT_MATH,
    "sign sigmoid silu gelu gelu_tanh floor ceil isfinite": _FLOAT_MATH,
    "asin acos atan asinh cbrt erfc hardsigmoid mish leaky_relu cumprod": _FLOAT_MATH,
    "prod group_norm topk": _BF16,
    "scaled_dot_product_attention": replace(_BF16, shape_rule=_attention),  # Observed.
    "scaled_dot_product_attention_decode": replace(
        _BF16, indices=4, index_dtype=DType.I32, shape_rule=_decode
    ),
    "sort": Needs((DType.BF16, DType.U16)),
    "typecast": Needs(STORABLE),
    "sum": Needs(_SIGNED_MATH.dtypes, layout=None),  # Observed.
    "mean max min softmax layer_norm rms_norm batch_norm_inference": _FLOAT_MATH,
    "argmax": Needs((*_FLOATS, DType.I32), Layout.ROW_MAJOR, result_dtype=DType.U32),
    "matmul linear": Needs(_FLOATS, shape_rule=_matmul),  # Observed.
    "conv_transpose2d": replace(_CONVOLUTION, shape_rule=_cropping),
    "conv2d": _CONVOLUTION,
    "avg_pool2d": replace(_POOLING, shape_rule=_undilated),
    "max_pool2d max_pool2d_with_indices": _POOLING,
    "upsample": replace(_POOLING, shape_rule=_bilinear),
    "reshape repeat repeat_interleave concat": _MOVEMENT,
    "permute assign": replace(_MOVEMENT, dtypes=STORABLE),
    "slice_static": replace(_MOVEMENT, shape_rule=_slice),
    "pad": Needs(_WORDS, Layout.ROW_MAJOR),  # Tiles cannot be padded at the front.
    "embedding": Needs(  # Observed.
        (DType.BF16,), Layout.ROW_MAJOR, 0, result_layout=Layout.TILE, shape_rule=_embedding
    ),
    "update_cache": Needs(_FLOATS, indices=2, shape_rule=_one_position),
    "fill_cache": Needs(_FLOATS, shape_rule=_whole_tiles),
    "gather": Needs(_WORDS, indices=1, index_layout=Layout.TILE),
    "scatter": Needs(_SIGNED_MATH.dtypes, Layout.ROW_MAJOR, indices=1, shape_rule=_scatter),
    "slice_dynamic": Needs(
        _WORDS, Layout.ROW_MAJOR, indices=1, index_operands=2, shape_rule=_slice
    ),
}
NEEDS = {f"ttnn.{name}": needs for names, needs in _ROWS.items() for name in names.split()}
"""By op name. Ops that only create a tensor or change its placement have no row."""

IN_PLACE = ("ttnn.update_cache", "ttnn.fill_cache")
"""The ops whose result takes over the buffer of their first operand."""
