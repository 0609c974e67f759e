"""tt-xla's custom calls that describe an argument become that argument's attributes.

func.func @main(%w: T)                      func.func @main(%w: T {ttir.name = "gain", ...})
  %0 = reshape %w                     ->
  %1 = custom_call @tt.mark_argument(%0) {mhlo.frontend_attributes = {ttir.name = "gain", ...}}
"""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.dialects import stablehlo
from tcomp.dialects.ttcore import WEIGHT_DTYPE, ArgumentTypeAttr, Role
from tcomp.ir.functions import NAME
from tcomp.ir.rewrite import Emitter
from tcomp.ir.walk import ops_in, walk

_ROLE_KEYS = (ArgumentTypeAttr.name, "tt.argument_type", "tt.input_role", "argument_type")
_ROLES = {role.value: role for role in Role} | {"weight": Role.PARAMETER}


def respell_marking_calls(module: ModuleOp) -> None:
    """For JAX, a mark is a call of an empty function, and says its role. Inlining would lose it."""
    for op in walk(module):
        if isinstance(op, CallOp) and op.callee.string_value().startswith("tt.mark"):
            said = DictionaryAttr(dict(op.attributes))
            mark = stablehlo.CustomCallOp.create(
                operands=op.operands,
                result_types=op.operand_types,
                properties={"call_target_name": StringAttr(stablehlo.MARKS[0])},
                attributes={"mhlo.frontend_attributes": said},
            )
            Emitter.before(op).insert(mark)
            op.operands = mark.results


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
    for key in _ROLE_KEYS:
        if key in said:
            if said[key] not in _ROLES:
                raise mark.error(f"a role is one of {', '.join(Role)}, got {said[key]!r}")
            found[ArgumentTypeAttr.name] = ArgumentTypeAttr(_ROLES[said[key]])
    return found
