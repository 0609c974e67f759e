"""Checking a module, with one located message for the first fault.

xDSL's own `verify` names no line, attaches the whole module to its error, accepts a use before
its definition, and takes quadratic time over calls.
"""

from collections.abc import Callable, Hashable, Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef
from xdsl.traits import OpTrait, SymbolTable
from xdsl.utils.exceptions import VerifyException

from tcomp.core.errors import Error, located, plural
from tcomp.ir.forms import form_of
from tcomp.ir.functions import is_hoisted
from tcomp.ir.locations import location_of
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.types import is_index, is_memref, is_tensor
from tcomp.ir.walk import ops_in


class VerifiesItsBody(OpTrait):
    """For an op outside any function whose regions follow rules of their own: a device's design."""


def error_at(op: Operation, message: str) -> Error:
    return Error(f"{op.name}: {message}", location_of(op))


def verify(module: ModuleOp) -> None:
    _verify_symbols(module.body.block)


def operand_range(op: IRDLOperation) -> tuple[int, int | None]:
    """The fewest and the most operands that an op takes."""
    definitions = [definition for _, definition in op.get_irdl_definition().operands]
    variadic = [definition for definition in definitions if isinstance(definition, VariadicDef)]
    bounded = all(isinstance(definition, OptionalDef) for definition in variadic)
    return len(definitions) - len(variadic), len(definitions) if bounded else None


def _verify_symbols(block: Block) -> None:
    callees: dict[str, FuncOp] = {}
    for op in block.ops:
        # xDSL's check of a symbol table would refuse two dumps of one module in a file.
        if not op.has_trait(SymbolTable) or op.has_trait(VerifiesItsBody):
            verify_op(op)
        if op.operands or op.results:
            raise error_at(op, "must be inside a function")
        if isinstance(op, FuncOp) and callees.setdefault(op.sym_name.data, op) is not op:
            raise error_at(op, f"@{op.sym_name.data} is defined twice in one module")
    for op in block.ops:
        if op.has_trait(VerifiesItsBody):
            continue
        if not isinstance(op, FuncOp):
            for inner in (inner for region in op.regions for inner in region.blocks):
                _verify_symbols(inner)
        elif not op.is_declaration:
            _verify_function(op, callees)


def _verify_function(function: FuncOp, callees: Mapping[str, FuncOp]) -> None:
    if function.get_return_op() is None:
        raise error_at(function, "the body must be one block that ends in a return")
    for argument in function.args:
        if argument.uses and all(isinstance(use.operation, OpaqueOp) for use in argument.uses):
            continue
        if not (is_tensor(argument) or is_memref(argument) or is_index(argument)):
            raise error_at(function, f"argument {argument.index} is {argument.type}, not a tensor")
    verify_block(function.body.block, set(), callees)


def verify_block(
    block: Block, outer: set[SSAValue], callees: Mapping[str, FuncOp], is_repeat: bool = False
) -> None:
    """`is_repeat` if a block like it has been verified, so that only its uses can be wrong."""
    defined, verified = outer | set(block.args), set[Hashable]()
    for op in ops_in(block):
        if not defined.issuperset(op.operands):
            raise error_at(op, "uses a value that is not defined above it in this function")
        if (kind := type(op)) in (FuncOp, ModuleOp) or (kind is ReturnOp and op.next_op):
            raise error_at(op, "cannot stand in the middle of a function")
        is_known = is_repeat or (form := _form(op)) in verified
        if type(op) is CallOp:
            _verify_call(op, callees)
        elif not is_known:
            verify_op(op)
            verified.add(form)
        for region in op.regions:
            for inner in region.blocks:
                verify_block(inner, defined, callees, is_known)
        defined.update(op.results)


def _form(op: Operation) -> Hashable:
    """All that the verifier of an op on tensors looks at. A repeated layer shares these."""
    on_tensors = (values := op.results or op.operands) and all(map(is_tensor, values))
    return form_of(op) if on_tensors and op.next_op else op


def verify_op(op: Operation) -> None:
    _verify_by(op, op.verify_)


def verify_definition(op: Operation) -> None:
    """Its numbers of operands and results, and its properties, but not its rule for shapes."""
    if isinstance(op, IRDLOperation):
        _verify_by(op, lambda: op.get_irdl_definition().verify(op))


def _verify_by(op: Operation, verifier: Callable[[], None]) -> None:
    if isinstance(op, IRDLOperation):
        fewest, most = operand_range(op)
        if len(op.operands) < fewest or (most is not None and len(op.operands) > most):
            lower = "" if fewest == most else "at least " if most is None else f"{fewest} to "
            wanted = plural(fewest if most is None else most, "operand")
            raise error_at(op, f"takes {lower}{wanted}, got {len(op.operands)}")
    try:
        with located(location_of(op)):
            verifier()
    except VerifyException as error:
        raise error_at(op, " ".join(str(error).split())[:400]) from None


def _verify_call(call: CallOp, callees: Mapping[str, FuncOp]) -> None:
    name = call.callee.string_value() if "callee" in call.properties else ""
    if name not in callees or (callees[name].is_declaration and not is_hoisted(call)):
        raise error_at(call, f"@{name} is not defined in this module")
    wanted = callees[name].function_type
    given: tuple[tuple[Attribute, ...], ...] = (tuple(call.operand_types), tuple(call.result_types))
    if given != (wanted.inputs.data, wanted.outputs.data):
        got = type(wanted).from_lists(*given)
        raise error_at(call, f"@{name} has type {wanted}, but is called as {got}")
