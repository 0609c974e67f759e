"""tt-xla's custom calls that describe an argument become that argument's attributes.

func.func @main(%w: T)                      func.func @main(%w: T {ttir.name = "gain", ...})
  %0 = reshape %w                     ->
  %1 = custom_call @tt.mark_argument(%0) {mhlo.frontend_attributes = {ttir.name = "gain", ...}}
"""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.dialects import stablehlo
from tcomp.dialects.ttcore import WEIGHT_DTYPE, ArgumentTypeAttr, Role
from tcomp.ir.functions import NAME
from tcomp.ir.walk import ops_in


def mark_arguments(function: FuncOp) -> None:
    """The calls themselves stay, and convert to nothing."""
    marks = [
        op
        for op in ops_in(function.body.block)
        if isinstance(op, stablehlo.CustomCallOp) and op.target in stablehlo.MARKS and op.operands
    ]
    if not marks:
        return
    given = function.arg_attrs or [DictionaryAttr({})] * len(function.args)
    entries = [dict(entry.data) for entry in given]
    for mark in marks:
        if (argument := _argument_behind(mark.operands[0])) is not None:
            entries[argument.index] |= _attributes(mark)
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))


def _argument_behind(value: SSAValue) -> BlockArgument | None:
    """torch-xla reshapes, and may convert, an argument before it marks it."""
    while isinstance(op := value.owner, Operation):
        if len(op.operands) != 1:
            return None
        value = op.operands[0]
    return value if isinstance(value, BlockArgument) else None


def _attributes(mark: stablehlo.CustomCallOp) -> dict[str, Attribute]:
    said = mark.frontend_attributes()
    found: dict[str, Attribute] = {
        key: StringAttr(said[key]) for key in (NAME, WEIGHT_DTYPE) if key in said
    }
    for key in (ArgumentTypeAttr.name, "tt.argument_type", "argument_type"):
        if key in said:
            if said[key] not in tuple(Role):
                raise mark.error(f"a role is one of {', '.join(Role)}, got {said[key]!r}")
            found[ArgumentTypeAttr.name] = ArgumentTypeAttr(Role(said[key]))
    return found
