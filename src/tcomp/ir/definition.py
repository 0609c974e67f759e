"""The base class of our ops.

Passes spend much of their time reading operands and results, and looking values up in dicts. xDSL
answers each in Python. The subclasses here mean the same, and leave the answer to C.
"""

import threading
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, OpDef, OptionalDef, VarIRConstruct, irdl_op_definition
from xdsl.irdl.operations import BaseAccessor, BaseAttrAccessor, BeforeVariadicSingleAccessor

from tcomp.ir.attributes import plain
from tcomp.ir.walk import link, ops_in

OpT = TypeVar("OpT", bound=Operation)

_DEFINING = threading.RLock()
_HELD_IN = {VarIRConstruct.OPERAND: "_operands", VarIRConstruct.RESULT: "results"}


class _ByInheritance(ABCMeta):
    """Passes ask `isinstance` of every op, and an ABC's also looks for registered subclasses."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class _Result(OpResult):
    __hash__, __eq__ = object.__hash__, object.__eq__
    type = property(attrgetter("_type"))
    owner: Operation = None  # type: ignore[assignment]

    def __init__(self, type_: Attribute, op: Operation, index: int) -> None:
        self._type, self.index, self.first_use, self._name = type_, index, None, None
        self.op = self.owner = op


class _Values(SSAValues[Any]):
    """A slice is a plain tuple, which xDSL's accessors cannot give. So only our ops hold these."""

    __getitem__ = tuple.__getitem__  # type: ignore[assignment]


class _Operands(_Values):
    """As they were when they were read. To assign to one changes the op."""

    op: Operation

    def __setitem__(self, index: int, value: SSAValue) -> None:
        op, operands = self.op, list(self.op._operands)
        operands[index].remove_use(use := op._operand_uses[index])
        value.add_use(use)
        operands[index] = value
        op._operands = held = _Operands(operands)
        held.op = op


def disown(op: Operation) -> None:
    """For an erased op, whose operands and whose results' owner nothing may then read.

    With no cycle through it, it is freed at once, and not by the collector.
    """
    op._operands = SSAValues()
    for result in op.results:
        if type(result) is _Result:
            del result.op, result.owner


def _set_operands(op: Operation, operands: Sequence[SSAValue]) -> None:
    for operand, use in zip(op._operands, op._operand_uses, strict=False):
        operand.remove_use(use)
    op._operands = held = _Operands(operands)
    held.op = op
    uses: list[Use] = []
    for operand in held:
        uses.append(use := Use(op, len(uses)))
        operand.add_use(use)
    op._operand_uses = tuple(uses)


class BaseOp(IRDLOperation, metaclass=_ByInheritance):
    """A subclass with a `name` is an op, and needs no decorator.

    xDSL's `irdl_op_definition` is put off until the op is first used: a model needs one in ten.
    """

    __hash__, __eq__ = object.__hash__, object.__eq__
    if not TYPE_CHECKING:  # To its users it is xDSL's.
        operands = property(attrgetter("_operands"), _set_operands)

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

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        initialize(op := object.__new__(cls), operands, result_types, properties, regions)
        op.attributes.update(attributes)
        op.location = location or op.location
        if successors:
            op.successors = successors
        return op


def _define(op_class: type[IRDLOperation]) -> None:
    for name, accessor in list(vars(irdl_op_definition(op_class)).items()):
        if isinstance(accessor, BaseAccessor | BaseAttrAccessor) and accessor.construct in _HELD_IN:
            setattr(op_class, name, property(_getter(accessor)))


def _getter(accessor: BaseAccessor | BaseAttrAccessor) -> Callable[[IRDLOperation], Any]:
    """In fewer calls than xDSL's seven, and with the sizes of segments unpacked only once."""
    values, index = attrgetter(_HELD_IN[accessor.construct]), accessor.idx
    if isinstance(accessor, BeforeVariadicSingleAccessor):
        is_result = accessor.construct is VarIRConstruct.RESULT
        return (lambda op: op.results[index]) if is_result else (lambda op: op._operands[index])
    if isinstance(accessor, BaseAccessor):
        return lambda op: accessor.index(SSAValues(values(op)))
    container, name = accessor.option.container, accessor.option.attribute_name
    return lambda op: accessor.index(plain(container(op)[name]), SSAValues(values(op)))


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
    op.operands, values = operands, _Values if isinstance(op, BaseOp) else SSAValues
    op.results = values([_Result(each, op, index) for index, each in enumerate(result_types)])
    op.properties = {**_default_properties(type(op)), **properties}
    op.attributes, op.location = {}, UNKNOWN_LOC
    op.parent = op._next_op = op._prev_op = None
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
    """As `op.clone(values)`, and much faster."""
    if not issubclass(type(op), IRDLOperation):
        return op.clone(values)
    operands = [values.get(operand, operand) for operand in op._operands]
    regions = [Region([_copied_block(b, values) for b in each.blocks]) for each in op.regions]
    types = [result._type for result in op.results]
    initialize(copy := object.__new__(type(op)), operands, types, op.properties, regions)
    copy.attributes, copy.location = dict(op.attributes), op.location
    values.update(zip(op.results, copy.results, strict=True))
    return copy


def _copied_block(block: Block, values: dict[SSAValue, SSAValue]) -> Block:
    copy = Block(arg_types=block.arg_types)
    values.update(zip(block.args, copy.args, strict=True))
    for op in ops_in(block):
        link(copied(op, values), copy)
    return copy
