"""TTNN's ops that are exactly another of its ops, read as that one.

    ttnn.zeros {shape = 2x3}      ->      ttnn.full {shape = 2x3, fill_value = 0}

The result keeps its declared type, and so its memory.
"""

from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttnn.creation import Uniform
from tcomp.frontend.text.spelling.edits import become, respell
from tcomp.ir.attributes import i32


def read_as_synonym(op: Signature) -> None:
    match op:
        case Uniform():
            respell(op, [], {"fill_value": i32(op.FILL)})
            become(op, ttnn.FullOp)
