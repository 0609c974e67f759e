"""Between xDSL's tensor types and `TensorSpec`."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, TypeVar

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.core.errors import Error
from tcomp.core.limits import LOWERED_RANK, check_shape

TypeT = TypeVar("TypeT", bound=Attribute)

_FLOAT_TYPES: dict[DType, Attribute] = {
    DType.BF16: builtin.bf16,
    DType.F16: builtin.f16,
    DType.F32: builtin.f32,
    DType.F64: builtin.f64,
}


class Encoding(ABC):
    """A tensor encoding whose meaning we know. Any other might change what the tensor holds."""

    @abstractmethod
    def check(self, spec: TensorSpec) -> None:
        """Raise `Error` if this cannot describe a tensor of type `spec`."""

    def logical(self, written: TensorType) -> TensorType:
        """Some tensor types are written with the shape or the elements that they are stored in."""
        return written

    def written(self, logical: TensorType) -> TensorType:
        """Undoes `logical`."""
        return logical

    def passed_as(self, spec: TensorSpec) -> TensorSpec:
        """The array that stands for such a tensor in a program's arguments and results."""
        return spec


def element_type(dtype: DType) -> Attribute:
    if dtype.is_float:
        return _FLOAT_TYPES[dtype]
    unsigned = dtype is not DType.BOOL and not dtype.is_signed
    return IntegerType(dtype.bits, Signedness.UNSIGNED if unsigned else Signedness.SIGNLESS)


@lru_cache(maxsize=256)
def dtype_of(element: Attribute) -> DType:
    return DType.of(str(element))


@lru_cache(maxsize=4096)
def tensor_type(spec: TensorSpec) -> TensorType:
    check_shape(spec.shape, LOWERED_RANK)
    return TensorType(element_type(spec.dtype), spec.shape)


def spec_of(source: SSAValue | Attribute) -> TensorSpec:
    """The logical type of a tensor or a memref, or of the type of one. An index is one i64."""
    type_: Any = getattr(source, "_type", source)
    # Every pass asks this of every op, and a type never changes, so it keeps the answer.
    try:
        spec: TensorSpec = type_._spec
    except AttributeError:
        object.__setattr__(type_, "_spec", spec := _spec(type_))
    return spec


def _spec(type_: Attribute) -> TensorSpec:
    if isinstance(type_, builtin.IndexType):
        return TensorSpec((), DType.I64)
    if not isinstance(type_, TensorType | MemRefType):
        raise Error(f"expected a tensor of known rank, got {type_}")
    return TensorSpec(type_.get_shape(), dtype_of(type_.element_type))


def passed_spec(value: SSAValue) -> TensorSpec:
    encoding = value.type.encoding if isinstance(value.type, TensorType) else None
    return encoding.passed_as(spec_of(value)) if isinstance(encoding, Encoding) else spec_of(value)


def is_tensor(value: SSAValue) -> bool:
    return type(value._type) is TensorType


def is_plain(value: SSAValue) -> bool:
    """Whether it is a tensor whose type says nothing of its layout."""
    return type(value.type) is TensorType and isinstance(value.type.encoding, NoneAttr)


def is_memref(value: SSAValue) -> bool:
    return type(value.type) is MemRefType


def is_index(value: SSAValue) -> bool:
    return isinstance(value.type, builtin.IndexType)


def is_dynamic(type_: Attribute) -> bool:
    if isinstance(type_, builtin.TupleType):
        return any(map(is_dynamic, type_.types))
    return isinstance(type_, builtin.UnrankedTensorType | builtin.UnrankedMemRefType) or (
        isinstance(type_, TensorType | MemRefType) and DYNAMIC_INDEX in type_.get_shape()
    )


def check_type(type_: TypeT, *, dynamic: bool = False) -> TypeT | TensorType:
    """The type as tcomp holds it. Refuses a tensor or memref type that it cannot compile.

    With `dynamic`, a tensor of known rank may have sizes that are not known yet.
    """
    if is_dynamic(type_) and not (dynamic and isinstance(type_, TensorType | builtin.TupleType)):
        raise Error(
            f"{type_} has a dynamic shape; shapes must be static, so export at fixed sizes "
            "(--input-shape sets a ? only in a source that is all StableHLO)"
        )
    if isinstance(type_, IntegerType) and not 0 < type_.width.data <= 128:
        raise Error(f"integers may have from 1 to 128 bits, got {type_}")
    if isinstance(type_, TensorType | MemRefType):
        check_shape(tuple(max(size, 0) for size in type_.get_shape()))
    if not isinstance(type_, TensorType):
        return type_
    tensor = type_.encoding.logical(type_) if isinstance(type_.encoding, Encoding) else type_
    spec = spec_of(tensor)
    if isinstance(tensor.encoding, Encoding):
        tensor.encoding.check(spec)
    elif not isinstance(tensor.encoding, NoneAttr):
        raise Error(f"tensor encoding {tensor.encoding} is not supported")
    return tensor
