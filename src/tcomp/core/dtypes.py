"""Element types, tensor types, and what it means to convert between them."""

import math
from enum import StrEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tcomp.core.errors import Error

Array = NDArray[Any]
Shape = tuple[int, ...]

TILE = 32
"""The height and the width of Tenstorrent's tiles, in elements."""

_FLOAT_FIELDS = {"bf16": (8, 8), "f16": (5, 11), "f32": (8, 24), "f64": (11, 53)}
"""Exponent bits, and significand bits with the hidden one."""


class DType(StrEnum):
    """An element type, spelt as MLIR spells it. Listed from narrow to wide within each kind."""

    BOOL = "i1"
    U8 = "ui8"
    I8 = "i8"
    U16 = "ui16"
    I16 = "i16"
    U32 = "ui32"
    I32 = "i32"
    U64 = "ui64"
    I64 = "i64"
    BF16 = "bf16"
    F16 = "f16"
    F32 = "f32"
    F64 = "f64"

    @staticmethod
    def of(dtype: DTypeLike) -> "DType":
        """The type that MLIR, numpy or the ttnn library calls `dtype`.

        >>> print(DType.of("si32"), DType.of(np.float16), DType.of("u8"), DType.of("bfloat16"))
        i32 f16 ui8 bf16
        """
        try:
            return _BY_NAME[dtype if isinstance(dtype, str) else np.dtype(dtype).name]
        except (KeyError, TypeError):
            raise Error(
                f"element type {dtype} is not supported; the types are {', '.join(DType)}"
            ) from None

    @cached_property
    def bits(self) -> int:
        return int(self.value.lstrip("bfui"))

    @cached_property
    def itemsize(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_float(self) -> bool:
        return self in _FLOAT_FIELDS

    @property
    def is_signed(self) -> bool:
        return self is not DType.BOOL and not self.value.startswith("u")

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next float; 0 for integers."""
        return 2.0 ** (1 - _FLOAT_FIELDS[self][1]) if self.is_float else 0.0

    @property
    def largest(self) -> float:
        """The greatest finite float."""
        return float((2 - self.epsilon) * 2.0 ** (2 ** (_FLOAT_FIELDS[self][0] - 1) - 1))

    @property
    def numpy_name(self) -> str:
        if self is DType.BOOL:
            return "bool"
        kind = {"b": "bfloat", "f": "float", "i": "int", "u": "uint"}[self.value[0]]
        return f"{kind}{self.bits}"

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BF16:
            import ml_dtypes  # Slow to import, and most programs never need it.

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return np.dtype(self.numpy_name)

    def has_digits_for(self, number: float) -> bool:
        """Whether its significand holds `number`, whatever the exponent.

        >>> DType.BF16.has_digits_for(256), DType.BF16.has_digits_for(257)
        (True, False)
        """
        return (2 * math.frexp(number)[0] / self.epsilon).is_integer()

    def holds(self, other: "DType") -> bool:
        """Whether every value of `other` is a value of this type.

        >>> DType.BF16.holds(DType.I8), DType.BF16.holds(DType.F16), DType.F32.holds(DType.I32)
        (True, False, False)
        """
        if other.is_float:
            return self.is_float and all(
                mine >= theirs
                for mine, theirs in zip(_FLOAT_FIELDS[self], _FLOAT_FIELDS[other], strict=True)
            )
        digits = _FLOAT_FIELDS[self][1] if self.is_float else self.bits - self.is_signed
        return self.is_signed >= other.is_signed and digits >= other.bits - other.is_signed


_BY_NAME = {
    name: dtype
    for dtype in DType
    for name in (dtype.value, dtype.numpy_name, dtype.value.replace("ui", "u"))
} | {f"s{dtype}": dtype for dtype in (DType.I8, DType.I16, DType.I32, DType.I64)}


@cache
def promote(*dtypes: DType) -> DType:
    """The narrowest type that holds all of `dtypes`, or f64 if none does.

    >>> print(promote(DType.BF16, DType.F16), promote(DType.U8, DType.I8))
    f32 i16
    """
    return next((wide for wide in DType if all(map(wide.holds, dtypes))), DType.F64)


def convert(values: ArrayLike, dtype: DType) -> Array:
    """`values` as `dtype`, with no copy if they have it already.

    Floats round to nearest even and integers wrap. A float becomes an integer as in XLA: toward
    zero, saturating, with NaN as 0 (numpy leaves the last two to the processor).

    >>> convert([-1.9, 300.0, np.nan], DType.I8)
    array([ -1, 127,   0], dtype=int8)
    """
    array = np.asarray(values)
    if array.dtype == dtype.numpy:
        return array
    with np.errstate(all="ignore"):
        if dtype.is_float or dtype is DType.BOOL or array.dtype.kind in "biu":
            return array.astype(dtype.numpy, copy=False)
        wide, limits = array.astype(np.float64), np.iinfo(dtype.numpy)
        result = np.array(np.nan_to_num(wide), dtype=dtype.numpy)
    result[wide >= limits.max] = limits.max
    result[wide <= limits.min] = limits.min
    return result


def saturated(values: ArrayLike, dtype: DType) -> Array:
    """As `convert`, but a finite value past the end of the range becomes that end.

    Models use the ends of their types as sentinels, which must not wrap, or become infinite.

    >>> saturated([-(2**63), 5], DType.I8).tolist(), saturated([-1e9, np.inf], DType.F16).tolist()
    ([-128, 5], [-65504.0, inf])
    """
    array = np.asarray(values)
    if not dtype.is_float:
        return convert(convert(array, DType.F64), dtype)
    result = convert(array, dtype)
    with np.errstate(all="ignore"):
        if (overflowed := np.isinf(result) & np.isfinite(array)).any():
            ends = convert(np.sign(array) * np.float64(dtype.largest), dtype)
            return np.where(overflowed, ends, result)
    return result


def unbroadcast(array: Array) -> Array:
    """
    >>> unbroadcast(np.broadcast_to([1, 2], (3, 2)))
    array([[1, 2]])
    """
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


class TensorSpec(NamedTuple):
    """A tensor's logical type: what it holds, whatever its layout."""

    shape: Shape
    dtype: DType

    @staticmethod
    def of(array: Array) -> "TensorSpec":
        return TensorSpec(array.shape, DType.of(array.dtype))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return "x".join((*map(str, self.shape), self.dtype))
