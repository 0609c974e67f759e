"""Telling cheaply that two ops are alike, so that work on one need not be done again.

A model repeats its layers. Types and attributes are compared by identity, since hashing them takes
longer than the work that this saves. So ops with one form are alike, but ops that are alike have
one form only if they share those objects. `Numbering` tells all that are equal, for a little more.
"""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.ir.walk import ops_in

AnswerT = TypeVar("AnswerT")

_REMEMBERED = 4096


def form_of(op: Operation) -> tuple[Hashable, ...]:
    """All of it and its regions, but for locations, and whose values it takes.

    It holds only as long as the op is alive and unchanged.
    """
    form: list[Hashable] = []
    _describe(op, form, {})
    return tuple(form)


def _describe(op: Operation, form: list[Hashable], numbers: dict[SSAValue, int]) -> None:
    operands, properties = op.operands, op.properties
    form += type(op), len(operands), len(op.results), len(properties), *properties, *op.attributes
    form += *map(id, properties.values()), *map(id, op.attributes.values())
    for value in (*operands, *op.results):
        form += numbers.setdefault(value, len(numbers)), id(value._type)
    for region in op.regions:
        for block in region.blocks:
            for value in block.args:
                form += numbers.setdefault(value, len(numbers)), id(value._type)
            for inner in ops_in(block):
                _describe(inner, form, numbers)
            form.append("end of block")
        form.append("end of region")


class Memo(Generic[AnswerT]):
    """Answers that depend on a key and on some types or attributes, which it keeps alive."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[AnswerT, Sequence[Attribute]]] = {}

    def get(self, key: Hashable, read: Sequence[Attribute]) -> AnswerT | None:
        known = self._known.get((key, *map(id, read)))
        return known and known[0]

    def put(self, key: Hashable, read: Sequence[Attribute], answer: AnswerT) -> None:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[key, *map(id, read)] = answer, read


class Numbering:
    """One number for all equal types or attributes. Each object is hashed only once."""

    def __init__(self) -> None:
        self._by_identity: dict[int, tuple[int, Attribute]] = {}
        self._by_value: dict[Hashable, int] = {}

    def __call__(self, attribute: Attribute) -> int:
        if (known := self._by_identity.get(id(attribute))) is None:
            # Floats by their text: xDSL takes -0.0 for 0.0.
            value = str(attribute) if type(attribute) is FloatAttr else attribute
            number = self._by_value.setdefault(value, len(self._by_value))
            known = self._by_identity[id(attribute)] = number, attribute
        return known[0]

    def key(self, op: Operation) -> Hashable:
        """Equal for ops of one result and no region that compute the same from the same values."""
        properties = frozenset(zip(op.properties, map(self, op.properties.values()), strict=True))
        return type(op), *op.operands, properties, self(op.results[0]._type)
