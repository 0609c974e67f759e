"""A core that repeats another's program. It is no part of the dialect: only binaries say this."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, SymbolRefAttr
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def, result_def, var_operand_def

from tcomp.dialects.aie.device import CoreOp
from tcomp.dialects.aie.fifos import symbol
from tcomp.dialects.base import DialectOp
from tcomp.ir.definition import initialize


class SameCoreOp(DialectOp):
    """Runs the program of `model`, with its own buffers and FIFOs, in the order of first use."""

    name = "aie.core"

    tile = operand_def()
    model = operand_def()
    buffers = var_operand_def()
    fifos = prop_def(ArrayAttr[SymbolRefAttr])
    result = result_def()

    def __init__(
        self, tile: SSAValue, model: CoreOp, buffers: Sequence[SSAValue], fifos: Sequence[str]
    ) -> None:
        names = ArrayAttr(map(symbol, fifos))
        initialize(self, [tile, model.result, *buffers], [tile.type], {"fifos": names})
