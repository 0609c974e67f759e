"""What StableHLO's ops share: a type rule that the declared results are checked against."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import result_def

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.dialects.stablehlo.syntax import CustomSyntax
from tcomp.ir.attributes import IntList, plain
from tcomp.ir.dense import DenseAttr, Elided
from tcomp.ir.types import spec_of

Ints: TypeAlias = IntList | DenseAttr
"""Until 2024, lists were written `dense<[0, 1]> : tensor<2xi64>`."""

BOOLEANS = (DType.BOOL,)
FLOATS = tuple(dtype for dtype in DType if dtype.is_float)
INTEGERS = tuple(dtype for dtype in DType if dtype not in BOOLEANS + FLOATS)
SIGNED = tuple(dtype for dtype in DType if dtype.is_signed)
PREDICATE = TensorSpec((), DType.BOOL)


def listed(specs: Sequence[TensorSpec]) -> str:
    return str(specs[0]) if len(specs) == 1 else f"({', '.join(map(str, specs))})"


def specs_of(values: Iterable[SSAValue | Attribute]) -> list[TensorSpec]:
    return list(map(spec_of, values))


class Signature(NamedTuple):
    """The type of a region, a function or a formula."""

    takes: list[TensorSpec]
    gives: list[TensorSpec]

    @staticmethod
    def on_scalars(takes: Iterable[DType], gives: Iterable[DType]) -> "Signature":
        return Signature(*([TensorSpec((), dtype) for dtype in side] for side in (takes, gives)))

    def __str__(self) -> str:
        return f"{listed(self.takes)} -> {listed(self.gives)}"


class Op(CustomSyntax, ABC):
    @abstractmethod
    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        """The results' types. Raises `Error` if the operands and attributes break a rule."""

    def verify_(self) -> None:
        inferred, declared = self.infer(), specs_of(self.results)
        wanted = [inferred] if isinstance(inferred, TensorSpec) else list(inferred)
        if wanted != declared:
            raise self.error(
                f"the result must be {listed(wanted)}, but is declared {listed(declared)}"
            )

    def ints(self, name: str, count: int | None = None, default: int | None = None) -> Shape:
        """The list called `name`, which must have `count` entries. Each is `default` if absent."""
        if (attribute := self.properties.get(name)) is None and default is not None:
            return (default,) * (count or 0)
        if isinstance(attribute, DenseAttr) and isinstance(attribute.data, Elided):
            raise self.error(f"{name} was elided; export the file with a higher limit on elements")
        if isinstance(attribute, DenseAttr) and attribute.data.spec.dtype.is_float:
            raise self.error(f"{name} must hold integers, got {attribute.data.spec}")
        written = attribute.plain().flat if isinstance(attribute, DenseAttr) else plain(attribute)
        values = tuple(map(int, written))
        if count is not None and len(values) != count:
            raise self.error(f"{name} needs {count} entries, got {list(values)}")
        return values

    def positive(self, name: str, count: int) -> Shape:
        """Sizes, strides or dilations."""
        if min(values := self.ints(name, count, default=1), default=1) < 1:
            raise self.error(f"{name} must be positive, got {list(values)}")
        return values

    def require_axes(self, name: str, axes: Sequence[int], rank: int) -> None:
        if len(set(axes)) != len(axes) or not set(axes) <= set(range(rank)):
            raise self.error(f"{name} must be distinct axes below {rank}, got {list(axes)}")

    def axis(self, name: str, rank: int) -> int:
        if not 0 <= (axis := int(plain(self.properties[name]))) < rank:
            raise self.error(f"{name} {axis} is out of range for a tensor of rank {rank}")
        return axis

    def require(self, role: str, value: SSAValue, wanted: TensorSpec) -> None:
        if spec_of(value) != wanted:
            raise self.error(f"{role} must be {wanted}, got {spec_of(value)}")

    def require_dtype(self, role: str, value: SSAValue, allowed: Sequence[DType]) -> None:
        if spec_of(value).dtype not in allowed:
            raise self.error(f"{role} may hold {', '.join(allowed)}, got {spec_of(value)}")

    def common_dtype(self, *values: SSAValue) -> DType:
        first, *others = map(spec_of, values)
        for other in others:
            if other.dtype is not first.dtype:
                raise self.error(f"operands must have one element type, got {first} and {other}")
        return first.dtype

    def common_shape(self, *values: SSAValue) -> Shape:
        if not values:
            raise self.error("takes at least 1 input, got 0")
        first, *others = (spec_of(value).shape for value in values)
        for other in others:
            if other != first:
                raise self.error(
                    "operands must have one shape, "
                    f"got {format_shape(first)} and {format_shape(other)}"
                )
        return first

    def region_type(self, role: str, region: Region) -> Signature:
        last = region.block.last_op if len(region.blocks) == 1 else None
        if last is None or last.name != "stablehlo.return":
            raise self.error(f"{role} must be one block that ends in stablehlo.return")
        return Signature(specs_of(region.block.args), specs_of(last.operands))

    def require_signature(self, role: str, found: Signature, wanted: Signature) -> None:
        if found != wanted:
            raise self.error(f"{role} must be {wanted}, got {found}")

    def require_region(self, role: str, region: Region, wanted: Signature) -> None:
        self.require_signature(role, self.region_type(role, region), wanted)


class OneResult(Op, ABC):
    result = result_def(TensorType)

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.result)
