"""What all ops on tensors share."""

from abc import abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar, TypeVar

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    TensorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    result_def,
)

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape, promote
from tcomp.core.errors import Error, plural
from tcomp.dialects.base import PureOp
from tcomp.ir.attributes import i32_array
from tcomp.ir.definition import initialize
from tcomp.ir.forms import Memo
from tcomp.ir.rewrite import retype
from tcomp.ir.types import is_tensor, spec_of, tensor_type

_UNKNOWN = TensorSpec((), DType.BOOL)
"""The type of a result until it is inferred, which takes an op to ask."""

_INFERRED = Memo[Sequence[Attribute]]()
"""The results' types of the ops made so far, since a model's layers ask for the same again."""


class Precision(Enum):
    COPIES = auto()
    """Every element of the result is an element of an operand."""
    EXACT = auto()
    """All correct implementations give the same bits."""
    ROUNDS = auto()
    """Floats round, so correct implementations may differ in the last places."""


class Signature(PureOp):
    """A pure op on tensors."""

    TWIN: ClassVar[type["Signature"] | None] = None
    """The TTIR op that this op of a lower dialect computes the same as."""
    PRECISION: ClassVar[Precision] = Precision.ROUNDS
    SELECTOR: ClassVar[int | None] = None
    """The position of an operand that only chooses among the data: indices, or a condition."""

    def __init__(
        self,
        *operands: SSAValue | Sequence[SSAValue] | None,
        declared: TensorSpec | None = None,
        **properties: Attribute | None,
    ) -> None:
        """`declared` is the result's type, for ops whose operands do not determine it."""
        given = {name: value for name, value in properties.items() if value is not None}
        groups = [() if x is None else (x,) if isinstance(x, SSAValue) else x for x in operands]
        definition, values = self.get_irdl_definition(), [x for group in groups for x in group]
        if AttrSizedOperandSegments.attribute_name in definition.properties:
            given[AttrSizedOperandSegments.attribute_name] = i32_array(map(len, groups))

        form = (type(self), declared, *map(len, groups), *given)
        read = (*[value.type for value in values], *given.values())
        if types := _INFERRED.get(form, read):
            initialize(self, values, types, given)
            return

        types = [tensor_type(declared or _UNKNOWN)] * len(definition.results)
        initialize(self, values, types, given)
        specs = [inferred] if isinstance(inferred := self.infer(), TensorSpec) else inferred
        for result, spec in zip(self.results, specs, strict=True):
            retype(result, tensor_type(spec))
        if values:  # Or it might keep a constant alive.
            _INFERRED.put(form, read, self.result_types)

    @abstractmethod
    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        """The results' types. Raises `Error` if the operands and attributes break a rule."""

    def __init_subclass__(cls) -> None:
        """A class `TTNN` inside a TTIR op is its twin."""
        if twin := vars(cls).get("TTNN"):
            twin.TWIN = cls
            # xDSL takes no other constant on an op.
            cls.__annotations__["TTNN"] = twin.__annotations__["TWIN"] = ClassVar
        super().__init_subclass__()

    @property
    def meaning(self) -> type["Signature"]:
        """The class under which this op's semantics are written down."""
        return self.TWIN or type(self)

    def verify_(self) -> None:
        # To MLIR, `true` is an integer of one bit, so it meets a constraint that asks for any.
        for name, written in self.properties.items():
            for item in written if isinstance(written, ArrayAttr) else (written,):
                if isinstance(item, IntegerAttr) and item.type == i1 and name != "fill_value":
                    allowed = self.get_irdl_definition().properties[name].constr
                    if item is not written or allowed.verifies(IntegerAttr(0, i32)):
                        raise self.error(f"{name} takes numbers, got {written}")

    def depends_on_width(self) -> bool:
        """Whether the op looks at bits, so that no other type can stand in for its operands'."""
        return False

    def tensor_operands(self) -> list[SSAValue]:
        return [operand for operand in self.operands if is_tensor(operand)]

    def slots(self) -> list[SSAValue | None]:
        """The tensor operands as a function would take them, with None for each that is absent."""
        slots: list[SSAValue | None] = []
        for name, _ in self.get_irdl_definition().operands:
            bound = getattr(self, name)
            if name != "device":
                slots.extend([bound] if bound is None or isinstance(bound, SSAValue) else bound)
        return slots

    def is_data(self, position: int) -> bool:
        return position != self.SELECTOR and is_tensor(self.operands[position])

    def operand_dtype(self) -> DType:
        operands = enumerate(self.operands)
        return promote(*[spec_of(value).dtype for i, value in operands if self.is_data(i)])

    def require_countable(self, indices: SSAValue, count: int) -> None:
        dtype = spec_of(indices).dtype
        if count > (2 / dtype.epsilon if dtype.is_float else 2 ** (dtype.bits - dtype.is_signed)):
            raise self.error(f"indices of type {dtype} cannot count {count:,} places")

    def axis(self, dimension: int, rank: int) -> int:
        """`dimension` counted from the front."""
        if not -rank <= dimension < rank:
            raise self.error(f"dimension {dimension} is out of range for a tensor of rank {rank}")
        return dimension % rank

    def broadcast(self, *shapes: Shape, what: str = "operand shapes") -> Shape:
        if len(set(shapes)) == 1:
            return shapes[0]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise self.error(
                f"{what} {' and '.join(map(format_shape, shapes))} do not broadcast: "
                "aligned at the end, sizes must be equal or 1"
            ) from None

    def of_rank(self, what: str, value: SSAValue, rank: int) -> Shape:
        """The shape of `value`, which must have so many axes."""
        if len(shape := shape_of(value)) != rank:
            raise self.error(
                f"the {what} must have {plural(rank, 'dimension')}, got {format_shape(shape)}"
            )
        return shape

    def require_rank(
        self, what: str, value: SSAValue, fewest: int, most: int | None = None
    ) -> None:
        shape = shape_of(value)
        if len(shape) < fewest or (most is not None and len(shape) > most):
            bound = f"at least {fewest}" if most is None else f"{fewest} to {most}"
            noun = "dimension" if (most or fewest) == 1 else "dimensions"
            raise self.error(f"the {what} must have {bound} {noun}, got {format_shape(shape)}")

    def require_integers(self, what: str, value: SSAValue) -> None:
        if (spec := spec_of(value)).dtype.is_float:
            raise self.error(f"the {what} must hold integers, got {spec}")

    def require_one_integer(self, what: str, value: SSAValue) -> None:
        if (spec := spec_of(value)).size != 1 or spec.dtype.is_float or spec.dtype is DType.BOOL:
            raise self.error(f"the {what} must be one integer, got {spec}")

    def require_shape(self, what: str, result: SSAValue, shape: Shape) -> None:
        if shape != (declared := shape_of(result)):
            raise self.error(
                f"the {what} must have shape {format_shape(shape)}{self._for_operands()}, "
                f"but is declared {format_shape(declared)}"
            )

    def _for_operands(self) -> str:
        shapes = [format_shape(shape_of(operand)) for operand in self.tensor_operands()]
        return f" for {' and '.join(shapes)}" if 0 < len(shapes) < 6 else ""


SignatureT = TypeVar("SignatureT", bound=Signature)


class TensorOp(Signature):
    """An op with one result.

    As in tt-mlir, operands and result may differ in element type. Such an op means: convert the
    data operands to `compute_dtype()`, apply the op, and convert to the result's type.
    """

    FLOAT_ONLY: ClassVar[bool] = False
    """Whether integer operands are taken as floats."""
    ADDS_TERMS: ClassVar[bool] = False
    """Whether the result is a sum, whose error follows the size of the terms and not its own."""

    result = result_def(TensorType)

    @abstractmethod
    def infer_shape(self) -> Shape:
        """The result's shape. Raises `Error` if the operands and attributes break a rule."""

    def infer_dtype(self) -> DType:
        dtype = self.operand_dtype()
        return promote(dtype, DType.F32) if self.FLOAT_ONLY and not dtype.is_float else dtype

    def infer(self) -> TensorSpec:
        return TensorSpec(self.infer_shape(), self.infer_dtype())

    def verify_(self) -> None:
        super().verify_()
        self.require_shape("result", self.result, self.infer_shape())

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.results[0])

    def compute_dtype(self) -> DType:
        dtype, result = self.operand_dtype(), self.spec.dtype
        if self.PRECISION is Precision.COPIES:
            return dtype
        if self.PRECISION is Precision.ROUNDS and (result.is_float or not dtype.is_float):
            dtype = promote(dtype, result)
        if self.FLOAT_ONLY and not dtype.is_float:
            return promote(dtype, DType.F32)
        return DType.I32 if dtype is DType.BOOL else dtype


class InOperandType(TensorOp):
    """An exact op that computes in its operands' type, whatever its result's."""

    PRECISION: ClassVar = Precision.EXACT

    def compute_dtype(self) -> DType:
        return self.operand_dtype()


class MultiResultOp(Signature):
    """An op with more than one result. Those that hold data have the type of the operands."""

    PRECISION: ClassVar = Precision.COPIES

    @abstractmethod
    def infer(self) -> Sequence[TensorSpec]: ...

    def data_results(self) -> Sequence[SSAValue]:
        return self.results

    def verify_(self) -> None:
        super().verify_()
        names = (name for name, _ in self.get_irdl_definition().results)
        for name, result, spec in zip(names, self.results, self.infer(), strict=True):
            self.require_shape(f"result '{name}'", result, spec.shape)
        data = (value for position, value in enumerate(self.operands) if self.is_data(position))
        dtypes = {spec_of(value).dtype for value in (*data, *self.data_results())}
        if len(dtypes) > 1:
            raise self.error(f"the element type cannot change, got {' and '.join(sorted(dtypes))}")


def signed(value: int, bits: int) -> Attribute:
    return IntegerAttr(value, IntegerType(bits, Signedness.SIGNED))


def unsigned(value: int) -> Attribute:
    """A count, spelt `ui32`."""
    if not 0 <= value < 2**32:
        raise Error(f"expected a count that fits 32 bits, got {value:,}")
    return IntegerAttr(value, IntegerType(32, Signedness.UNSIGNED))


def shape_of(value: SSAValue) -> Shape:
    return spec_of(value).shape


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
