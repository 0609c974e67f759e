"""Our IR as tt-mlir spells it."""

from xdsl.dialects.builtin import (
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Operation

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attention
from tcomp.frontend.text.spelling.edits import become
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.walk import walk

BY_TANH: dict[type[Operation], type[Operation]] = {
    ttir.GeluOp: ttir.GeluTanhOp,
    ttnn.GeluOp: ttnn.GeluTanhOp,
}
BLIND_IS_NAN = "tcomp.blind_is_nan"


def downgrade(module: ModuleOp) -> ModuleOp:
    """For printing, in place: what tt-mlir has no word for, as attributes that it lets pass."""
    exact = {by_tanh: gelu for gelu, by_tanh in BY_TANH.items()}
    for op in walk(module):
        if type(op) in exact:
            op.attributes["approximate"] = StringAttr("tanh")
            become(op, exact[type(op)])
        elif isinstance(op, Attention) and op.blind_is_nan is not None:
            op.attributes[BLIND_IS_NAN] = op.properties.pop("blind_is_nan")
        elif isinstance(op, OpaqueOp):
            op.drop_captures()
    return module
