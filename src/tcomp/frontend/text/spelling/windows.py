"""The attributes of convolutions and pools that our ops hold in another form than the text does."""

import re

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttnn.convolution import Conv3dOp
from tcomp.frontend.text.spelling.edits import integers, respell, written_on
from tcomp.ir.attributes import i32, i32_array, plain

_AXES, _EDGES = ("height", "width"), ("top", "left", "bottom", "right")
_ONE_FOR_EACH_SIDE = (
    ("kernel", "kernel", _AXES),
    ("kernel_size", "kernel", _AXES),
    ("stride", "stride", _AXES),
    ("dilation", "dilation", _AXES),
    ("padding", "padding", _AXES),
    ("padding", "padding", _EDGES),
)


def join_sides(op: Signature) -> None:
    """`stride_height` and `stride_width` are now one `stride`."""
    written, own = written_on(op), op.get_irdl_definition().properties
    for name, stem, sides in _ONE_FOR_EACH_SIDE:
        keys = [f"{stem}_{side}" for side in sides]
        if name in own and all(isinstance(written.get(key), IntegerAttr) for key in keys):
            respell(op, keys, {name: i32_array(plain(written[key]) for key in keys)})


def read_window(op: Operation) -> None:
    config = str(written_on(op).get("conv3d_config")) if isinstance(op, Conv3dOp) else ""
    if block := re.search(r"\bc_in_block = (\d+)", config):
        respell(op, [], {"c_in_block": i32(int(block[1]))})
    _swap_sides(op)


def print_window(op: Operation) -> None:
    if isinstance(op, Conv3dOp) and "conv3d_config" in op.attributes:
        respell(op, ["c_in_block"], {})
    _swap_sides(op)
    if isinstance(op, ttnn.ConvTranspose2dOp) and len(sides := integers(op.padding)) == 2:
        respell(op, [], {"padding": i32_array(sides * 2)})  # tt-mlir's verifier takes no fewer.


def _swap_sides(op: Operation) -> None:
    """In text, `conv_transpose2d` has top, left, bottom, right.

    Our op has the library's order, as `conv2d` has in text as well: top, bottom, left, right.
    """
    is_transposed = isinstance(op, ttnn.ConvTranspose2dOp)
    if is_transposed and len(sides := integers(op.properties.get("padding"))) == 4:
        respell(op, [], {"padding": i32_array((*sides[::2], *sides[1::2]))})
