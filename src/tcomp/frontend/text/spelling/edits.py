"""Small changes to an op that has been parsed and is not yet verified."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
)
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from tcomp.ir.attributes import plain

SEGMENTS = "operandSegmentSizes"


def become(op: Operation, kind: type[Operation]) -> None:
    new = kind.create(
        operands=op.operands,
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
    )
    new.location = op.location
    Rewriter.replace_op(op, new)


def integers(attribute: Attribute | None) -> tuple[int, ...]:
    values: Any = plain(attribute) if isinstance(attribute, ArrayAttr | DenseArrayBase) else ()
    return values if all(isinstance(value, int) for value in values) else ()


def respell(op: Operation, old: Sequence[str], new: Mapping[str, Attribute]) -> None:
    for key in old:
        op.attributes.pop(key, None)
        op.properties.pop(key, None)
    op.properties.update(new)


def written_on(op: Operation) -> dict[str, Attribute]:
    """Before MLIR had properties, everything was an attribute."""
    return {**op.attributes, **op.properties}
