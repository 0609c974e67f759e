"""xDSL's `irdl_op_definition`, put off until an op is first used: a model needs a tenth of them."""

import threading
from collections.abc import Sequence
from typing import Any, TypeVar

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, OpDef, VarIRConstruct, irdl_op_definition
from xdsl.irdl.operations import BeforeVariadicSingleAccessor, VariadicAttrAccessor

from tcomp.ir.attributes import plain

OpT = TypeVar("OpT", bound=IRDLOperation)

_DEFINING = threading.RLock()
_HELD_IN = {VarIRConstruct.OPERAND: "_operands", VarIRConstruct.RESULT: "results"}


def op_definition(op_class: type[OpT]) -> type[OpT]:
    """Making an op asks for its definition, so every instance has its accessors."""
    if op_class.assembly_format is not None:  # The parser wants `parse` before there is one.
        return irdl_op_definition(op_class)
    defined: list[OpDef] = []

    def definition() -> OpDef:
        with _DEFINING:
            if not defined:
                defined.append(_define(op_class))
        return defined[0]

    setattr(op_class, "get_irdl_definition", staticmethod(definition))  # noqa: B010
    return op_class


def _define(op_class: type[IRDLOperation]) -> OpDef:
    for name, accessor in list(vars(irdl_op_definition(op_class)).items()):
        if type(accessor) is BeforeVariadicSingleAccessor and accessor.construct in _HELD_IN:
            setattr(op_class, name, _item(_HELD_IN[accessor.construct], accessor.idx))
        elif type(accessor) is VariadicAttrAccessor and accessor.construct in _HELD_IN:
            setattr(op_class, name, _segment(_HELD_IN[accessor.construct], accessor))
    return op_class.get_irdl_definition()


def _item(values: str, index: int) -> property:
    """In one call, where xDSL's accessor makes seven."""

    def get(op: IRDLOperation) -> Any:
        return tuple.__getitem__(getattr(op, values), index)

    return property(get)


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """For reading only, where it is hot: `op.operands` makes a new writable view each time."""
    return op._operands


def _segment(values: str, accessor: VariadicAttrAccessor) -> property:
    """xDSL's accessor unpacks the sizes from their bytes each time."""

    def get(op: IRDLOperation) -> Any:
        sizes = plain(accessor.option.container(op)[accessor.option.attribute_name])
        return accessor.index(sizes, getattr(op, values))

    return property(get)
