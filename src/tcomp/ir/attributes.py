"""Between Python values and MLIR's attributes. Each builder is named for the spelling it gives."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from functools import lru_cache
from typing import Any, TypeAlias

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Operation

from tcomp.core.errors import Error

IntList: TypeAlias = ArrayAttr[IntegerAttr] | DenseArrayBase[IntegerType]
"""`[1 : i32, 2 : i32]` or `array<i64: 1, 2>`: tt-mlir has changed its mind for several ops."""
IntOrList: TypeAlias = IntegerAttr | IntList
Number: TypeAlias = IntegerAttr | FloatAttr

_SI32 = IntegerType(32, Signedness.SIGNED)


class PlainAttribute(ABC):
    """An attribute of ours that a kernel can take as a Python value."""

    @abstractmethod
    def plain(self) -> Any: ...


def whole(value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise Error(f"expected an integer, got {value!r}")
    return operator.index(value)


def _fitting(value: int, bits: int) -> int:
    value = whole(value)
    # xDSL would wrap 2**31 around to a negative number.
    if not -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
        raise Error(f"{value:,} does not fit the {bits} bits of its attribute")
    return value


@lru_cache(maxsize=4096)
def boolean(value: bool) -> Attribute:
    return IntegerAttr(int(bool(value)), builtin.i1)


@lru_cache(maxsize=4096)
def i32(value: int) -> Attribute:
    return IntegerAttr(_fitting(value, 32), builtin.i32)


@lru_cache(maxsize=4096)
def si32(value: int) -> Attribute:
    return IntegerAttr(_fitting(value, 32), _SI32)


@lru_cache(maxsize=4096)
def i64(value: int) -> Attribute:
    return IntegerAttr(_fitting(value, 64), builtin.i64)


def f32(value: float) -> Attribute:
    return FloatAttr(float(value), builtin.f32)


def i32_list(values: Iterable[int]) -> Attribute:
    return _i32_list(tuple(values))


@lru_cache(maxsize=4096)
def _i32_list(values: tuple[int, ...]) -> Attribute:
    return ArrayAttr(map(i32, values))


def i32_array(values: Iterable[int]) -> Attribute:
    return _array(tuple(values), 32)


def i64_array(values: Iterable[int]) -> Attribute:
    return _array(tuple(values), 64)


@lru_cache(maxsize=4096)
def _array(values: tuple[int, ...], bits: int) -> Attribute:
    return DenseArrayBase.from_list(IntegerType(bits), [_fitting(value, bits) for value in values])


def verbatim(name: str, body: str, is_opaque: bool = False) -> Attribute:
    """One of tt-mlir's that we only print: `#NAME<BODY>`, or if opaque `#DIALECT<REST BODY>`."""
    kind = UnregisteredAttr.with_name_and_type(name, False)
    return kind(name, False, is_opaque, f" {body}" if is_opaque else body)


def plain(attribute: Attribute | None) -> Any:
    """A bool, number, string, or tuple or dict of them; None for an attribute that is absent."""
    if attribute is None:
        return None
    kept = attribute.__dict__  # An attribute never changes, and passes ask again and again.
    if "_plain" not in kept:
        kept["_plain"] = _plain(attribute)
    return copy(value) if type(value := kept["_plain"]) is dict else value


def _plain(attribute: Attribute) -> Any:
    match attribute:
        case IntegerAttr():
            return (
                bool(attribute.value.data) if attribute.type == builtin.i1 else attribute.value.data
            )
        case FloatAttr():
            return attribute.value.data
        case StringAttr():
            return attribute.data
        case ArrayAttr():
            return tuple(map(plain, attribute.data))
        case DictionaryAttr():
            return {key: plain(value) for key, value in attribute.data.items()}
        case DenseArrayBase():
            return attribute.get_values()
        case PlainAttribute():
            return attribute.plain()
    raise Error(f"attribute {attribute} is not supported here")


def plain_properties(op: Operation) -> dict[str, Any]:
    return {name: plain(attribute) for name, attribute in op.properties.items()}
