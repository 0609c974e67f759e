"""The base class of our ops."""

import threading
from abc import ABCMeta
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Attribute, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, OpDef, OptionalDef, VarIRConstruct, irdl_op_definition
from xdsl.irdl.operations import BeforeVariadicSingleAccessor, VariadicAttrAccessor

from tcomp.ir.attributes import plain

OpT = TypeVar("OpT", bound=Operation)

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


def initialize(
    op: Operation,
    operands: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    properties: Mapping[str, Attribute] = {},
    regions: Sequence[Region] = (),
) -> None:
    """For the ops that are made by the thousand: IRDL's constructor takes several times as long.

    The operands come as one flat list, so an op with segments must give their sizes itself.
    """
    op._operands = SSAValues(operands)
    op._operand_uses = tuple([Use(op, index) for index in range(len(operands))])
    for operand, use in zip(operands, op._operand_uses, strict=True):
        operand.add_use(use)
    op.results = SSAValues([OpResult(each, op, index) for index, each in enumerate(result_types)])
    op.properties = {**_default_properties(type(op)), **properties}
    op.attributes, op.location = {}, UNKNOWN_LOC
    for region in regions:
        op.add_region(region)


@cache
def _default_properties(kind: type[Operation]) -> dict[str, Attribute]:
    assert issubclass(kind, IRDLOperation)
    required = (
        (name, each.default_value)
        for name, each in kind.get_irdl_definition().properties.items()
        if not isinstance(each, OptionalDef)
    )
    return {name: default for name, default in required if default is not None}


def copied(op: OpT, values: dict[SSAValue, SSAValue]) -> OpT:
    """As `op.clone(values)`, and much faster where it has no regions."""
    if op.regions or not issubclass(type(op), IRDLOperation):
        return op.clone(values)
    operands = [values.get(operand, operand) for operand in op._operands]
    initialize(copy := object.__new__(type(op)), operands, op.result_types, op.properties)
    copy.attributes, copy.location = dict(op.attributes), op.location
    values.update(zip(op.results, copy.results, strict=True))
    return copy
