"""The base class of our ops."""

import threading
from abc import ABCMeta
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, OpDef, VarIRConstruct, irdl_op_definition
from xdsl.irdl.operations import BeforeVariadicSingleAccessor, VariadicAttrAccessor

from tcomp.ir.attributes import plain

_DEFINING = threading.RLock()
_HELD_IN = {VarIRConstruct.OPERAND: "_operands", VarIRConstruct.RESULT: "results"}


class _ByInheritance(ABCMeta):
    """Passes ask `isinstance` of every op, and an ABC's also looks for registered subclasses."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class BaseOp(IRDLOperation, metaclass=_ByInheritance):
    """A subclass with a `name` is an op, and needs no decorator.

    xDSL's `irdl_op_definition` is put off until the op is first used: a model needs one in ten.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        assert not any("name" in vars(base) for base in cls.__bases__), "an op has no subclasses"
        if "name" in vars(cls) and cls.assembly_format is not None:
            _define(cls)  # The parser wants `parse` before there is an op.

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        """Making an op asks for this, so every instance has its accessors."""
        with _DEFINING:
            if "get_irdl_definition" not in vars(cls):
                _define(cls)
        return cls.get_irdl_definition()


def _define(op_class: type[IRDLOperation]) -> None:
    for name, accessor in list(vars(irdl_op_definition(op_class)).items()):
        if type(accessor) is BeforeVariadicSingleAccessor and accessor.construct in _HELD_IN:
            setattr(op_class, name, _item(_HELD_IN[accessor.construct], accessor.idx))
        elif type(accessor) is VariadicAttrAccessor and accessor.construct in _HELD_IN:
            setattr(op_class, name, _segment(_HELD_IN[accessor.construct], accessor))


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
