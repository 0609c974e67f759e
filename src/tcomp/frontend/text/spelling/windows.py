"""The attributes of TTNN's convolutions that our ops hold in another form than its text does."""

import re

from xdsl.ir import Operation

from tcomp.dialects import ttnn
from tcomp.dialects.ttnn.convolution import Conv3dOp
from tcomp.frontend.text.spelling.edits import integers, respell, written_on
from tcomp.ir.attributes import i32, i32_array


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
