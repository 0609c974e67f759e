"""Fused activations, from where tt-mlir writes them to where our ops hold them, and back.

conv2d_config = #ttnn.conv2d_config<activation = "relu">      ->    activation = "relu"
ttnn.subtract {activations = [<op_type = exp>]}               ->    ttnn.binary_ng
"""

import re

from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnregisteredAttr
from xdsl.ir import Attribute, Operation

from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.contraction import Activating
from tcomp.dialects.ops.convolution import LibraryConvolution
from tcomp.dialects.ops.elementwise import Binary
from tcomp.dialects.ttnn.activations import ACTIVATION_LISTS, FusedBinaryOp
from tcomp.frontend.text.spelling.edits import become, respell, written_on
from tcomp.targets.ttnn.l1 import CONFIG

_CONFIGS = ("conv2d_config", "matmul_program_config")
_NAMED = re.compile(r'\b(?:fused_)?activation = (?:"(\w*)"|[#\w.]*<\s*op_type = (\w+)|([^,>]*))')
"""A string until September 2025, and since then a `unary_with_param`."""


def lift_activation(op: Signature) -> None:
    """As in tt-mlir's runtime, one in a config is applied in place of the op's own."""
    if not isinstance(op, Activating):
        return
    written = written_on(op)
    if "ttnn.fused_swiglu" in written:
        raise op.error("a fused SwiGLU is not supported")
    name = written.get("activation")
    for key in written.keys() & _CONFIGS:
        if (found := _NAMED.search(str(written[key]))) and found[found.lastindex or 0]:
            name = StringAttr(found[found.lastindex or 0])
            respell(op, [key], {})
    if isinstance(name, StringAttr):
        exact = name.data.removesuffix("_approx")  # It only chooses the device's method.
        respell(op, ["activation"], {"activation": StringAttr(exact)} if exact else {})


def fuse_binary(op: Signature) -> None:
    if not isinstance(op, Binary) or isinstance(op, FusedBinaryOp):
        return
    written, empty = written_on(op), ArrayAttr[Attribute]([])
    lists = {key: written.get(key, empty) for key in ACTIVATION_LISTS}
    respell(op, ACTIVATION_LISTS, {})
    if any(each != empty for each in lists.values()):
        op.properties.update(lists, function=StringAttr(op.name.removeprefix("ttnn.")))
        become(op, FusedBinaryOp)


def restore_activations(op: Operation) -> None:
    """For printing. An activation is all that is printed of the configs that an op had."""
    op.attributes.pop(CONFIG, None)
    if isinstance(op, FusedBinaryOp):
        name = f"ttnn.{op.function.data}"
        del op.properties["function"]
        become(op, next(kind for kind in ttnn.TTNN.operations if kind.name == name))
    elif isinstance(op, LibraryConvolution) and op.activation is not None:
        name, body = "ttnn.conv2d_config", f"activation = <op_type = {op.activation.data}>"
        config = UnregisteredAttr.with_name_and_type(name, False)(name, False, False, body)
        respell(op, ["activation"], {"conv2d_config": config})
