"""Constant tensors, held as numpy arrays, and their `dense<...>` text.

This replaces xDSL's dense attribute, which reads a hexadecimal float as an integer, expands
splats, takes 0.0 and -0.0 for a splat, and has two encodings of true.
"""

import re
import zlib
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from xdsl.ir import BuiltinAttribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.ir.attributes import PlainAttribute
from tcomp.ir.types import tensor_type

_LISTED = 100
"""Longer constants print as one hexadecimal string."""

_SAMPLED = 1024
"""About so many elements of a constant go into its hash."""

_OVERLAPPED = 2**16
"""Along a longer axis, a stand-in repeats one value."""

_FLOAT = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"-?(0x[0-9a-fA-F]+|[0-9]{1,30})|true|false")

Mapper: TypeAlias = Callable[[Array], Array]


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


class Elements:
    """An array that compares by its bits, and stores a splat as one element."""

    def __init__(self, array: Array) -> None:
        """Takes `array` without a copy: it must not change afterwards."""
        self.spec = TensorSpec.of(array)
        bits = _bits(array)
        self.is_splat = array.size > 0 and (
            not any(array.strides) or (bits.flat[0] == bits.flat[-1] and bits.min() == bits.max())
        )
        self.stored = np.array(array[(0,) * array.ndim]) if self.is_splat else array
        self.array = np.broadcast_to(self.stored, array.shape)

    def mapped(self, function: Mapper, spec: TensorSpec, how: Hashable = None) -> "Elements":
        """What `function` makes of them, which is of type `spec`. For a pass that folds weights.

        `how` names a function that does more than view them. Programs that share a weight then
        share its result too, and it is computed once.
        """
        if how is None:
            return Elements(function(self.array))
        if (made := self._made.get((spec, how))) is None:
            made = self._made[spec, how] = Elements(function(self.array))
        return made

    @cached_property
    def _made(self) -> WeakValueDictionary[Hashable, "Elements"]:
        return WeakValueDictionary()

    @cached_property
    def _checksum(self) -> int:
        """Of a sample, so that no weight is read whole. An even step would skip columns."""
        return zlib.crc32(_bits(self.stored).flat[:: self.stored.size // _SAMPLED | 1].data)

    def __hash__(self) -> int:
        return hash((self.spec, self._checksum))

    def __eq__(self, other: object) -> bool:
        if type(other) is not Elements or self.spec != other.spec:
            return False
        is_tied = self.stored.__array_interface__ == other.stored.__array_interface__
        return is_tied or np.array_equal(_bits(self.stored), _bits(other.stored))


class Elided(Elements):
    """A stand-in for a constant that the source left out. Those with one `key` are equal.

    Its values are invented: they serve to size a program, and must never be run or saved. They look
    like a weight's, but its axes overlap in memory, so that it takes next to none. `stored` is only
    the first row, so that a pass which looks over a constant's values does not expand them.
    """

    def __init__(self, spec: TensorSpec, key: Hashable) -> None:
        self.spec, self.key, self.is_splat = spec, key, False

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        shape, dtype = self.spec
        steps = [size <= _OVERLAPPED for size in shape]
        count = 1 + sum(size * step for size, step in zip(shape, steps, strict=True))
        drawn = np.random.default_rng(zlib.crc32(repr(self.key).encode())).uniform(
            0.25, 0.75, count
        )
        line = convert(drawn if dtype.is_float else drawn.round(), dtype)
        return np.ndarray(shape, line.dtype, line, strides=[step * line.itemsize for step in steps])

    @cached_property
    def stored(self) -> Array:  # type: ignore[override]
        return self.array[(slice(1),) * (self.spec.rank - 1)] if self.spec.rank else self.array

    def mapped(self, function: Mapper, spec: TensorSpec, how: Hashable = None) -> "Elements":
        return Elided(spec, (self.key, self.spec, how))

    def __hash__(self) -> int:
        return hash((self.spec, self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Elided) and (self.spec, self.key) == (other.spec, other.key)


@irdl_attr_definition
class DenseAttr(Data[Elements], BuiltinAttribute, PlainAttribute):
    name = "tcomp.dense"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Elements:
        parser.raise_error("a constant is written dense<...> : tensor<...>")

    def print_parameter(self, printer: Printer) -> None:
        text = "__elided__" if isinstance(self.data, Elided) else encode(self.data)
        printer.print_string(f"<{text}>")

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string("dense_resource" if isinstance(self.data, Elided) else "dense")
        self.print_parameter(printer)
        printer.print_string(" : ")
        printer.print_attribute(tensor_type(self.data.spec))

    def plain(self) -> Array:
        return self.data.array


def decode(text: str, spec: TensorSpec) -> Elements:
    """The constant that `dense<text>` stands for.

    >>> decode("[0xFF800000, 1.5]", TensorSpec((2,), DType.F32)).array
    array([-inf,  1.5], dtype=float32)
    """
    text = text.strip()
    if text.startswith('"'):
        return from_bytes(from_hex(text.strip('"')), spec)
    literals = re.findall(r"[^\s\[\],]+", text)
    is_splat = len(literals) == 1 and "[" not in text
    if not is_splat and (len(literals) != spec.size or not _nests_as(text, spec)):
        raise Error(f"a constant of {len(literals):,} values is not laid out as {spec}")
    values = (
        _floats(literals, spec.dtype) if spec.dtype.is_float else _integers(literals, spec.dtype)
    )
    return Elements(
        np.broadcast_to(values[0], spec.shape) if is_splat else values.reshape(spec.shape)
    )


def from_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text.removeprefix("0x"))
    except ValueError as error:
        raise Error(f"a constant's string must be hexadecimal bytes: {error}") from None


def from_bytes(data: bytes | memoryview, spec: TensorSpec) -> Elements:
    """A constant from its little-endian bytes, or from those of one element that repeats."""
    values = np.frombuffer(data, np.uint8)
    if spec.dtype is DType.BOOL:
        if spec.size > 1 and len(data) == -(-spec.size // 8):
            values = np.unpackbits(values, count=spec.size, bitorder="little")
        values = values != 0
    if values.size == spec.nbytes:
        return Elements(values.view(spec.dtype.numpy).reshape(spec.shape))
    if values.size == spec.dtype.itemsize:
        return Elements(np.broadcast_to(values.view(spec.dtype.numpy)[0], spec.shape))
    raise Error(f"a constant of type {spec} takes {spec.nbytes:,} bytes, got {len(data):,}")


def _nests_as(text: str, spec: TensorSpec) -> bool:
    return spec.size == 0 or re.sub(r"[^\[\],]+", "", text) == _nest(
        [""] * spec.size, spec.shape, ","
    )


def _nest(items: list[str], shape: Shape, separator: str) -> str:
    """
    >>> _nest(list("abcd"), (2, 2), ", ")
    '[[a, b], [c, d]]'
    """
    for size in reversed(shape):
        items = [f"[{separator.join(items[i : i + size])}]" for i in range(0, len(items), size)]
    return items[0]


def _floats(literals: list[str], dtype: DType) -> Array:
    patterns = {i: text for i, text in enumerate(literals) if not _FLOAT.fullmatch(text)}
    decimals = ["0" if i in patterns else text for i, text in enumerate(literals)]
    values = convert(np.array(decimals, np.float64), dtype)
    if not (finite := np.isfinite(values)).all():
        raise Error(f"{literals[finite.argmin()]} is out of range for {dtype}")
    for i, text in patterns.items():
        if not re.fullmatch("0x[0-9a-fA-F]+", text) or int(text, 16) >> dtype.bits:
            raise Error(f"{text[:40]} is neither a number nor the {dtype.bits} bits of an {dtype}")
        _bits(values)[i] = int(text, 16)
    return values


def _integers(literals: list[str], dtype: DType) -> Array:
    # MLIR's signless integers may be written signed or unsigned: 255 is a valid i8.
    low, high = -(2 ** (dtype.bits - 1)) if dtype.is_signed else 0, 2**dtype.bits
    values = []
    for text in literals:
        if not _INTEGER.fullmatch(text):
            raise Error(f"{text[:40]} is not an integer, as {dtype} requires")
        value = text == "true" if text.isalpha() else int(text, 16 if "x" in text else 10)
        if not low <= value < high:
            raise Error(f"{text[:40]} is out of range for {dtype}")
        values.append(value % high)
    return np.array(values, f"u{dtype.itemsize}").view(dtype.numpy)


def encode(elements: Elements) -> str:
    """Text that `decode` turns back into the same bits."""
    stored, dtype = elements.stored, elements.spec.dtype
    if stored.size == 0:
        return ""
    if stored.size > _LISTED and dtype is not DType.BOOL:  # Releases of MLIR pack i1 differently.
        return f'"0x{stored.tobytes().hex().upper()}"'
    flat = stored.reshape(-1)
    if dtype.is_float:
        literals = [_float_literal(flat[i : i + 1], dtype) for i in range(flat.size)]
    else:
        literals = [str(value).lower() for value in flat.tolist()]
    return _nest(literals, stored.shape, ", ")


def _float_literal(value: Array, dtype: DType) -> str:
    if np.isfinite(value[0]):
        for digits in (6, 8, 16):
            text = f"{float(value[0]):.{digits}e}"
            if convert(float(text), dtype) == value[0]:
                return text
    return f"0x{int(_bits(value)[0]):0{dtype.bits // 4}X}"
