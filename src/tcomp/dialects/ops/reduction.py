"""Ops that combine the elements along some axes."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import DType, Shape
from tcomp.dialects.ops.attributes import ReduceTypeAttr
from tcomp.dialects.ops.base import InOperandType, Precision, TensorOp, shape_of
from tcomp.ir.attributes import IntList, boolean, i32_list, i64, plain, si32
from tcomp.ir.types import spec_of


class Reducing(TensorOp):
    input = operand_def(TensorType)
    keep_dim = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    @abstractmethod
    def dimensions(self) -> Sequence[int] | None:
        """As written. None means all of them, and an empty list none."""

    def axes(self) -> tuple[int, ...]:
        rank, written = spec_of(self.input).rank, self.dimensions()
        if written is None:
            return tuple(range(rank))
        axes = sorted({self.axis(dimension, rank) for dimension in written})
        if len(axes) != len(written):
            raise self.error(f"dimensions {list(written)} name an axis twice")
        return tuple(axes)

    def count(self) -> int:
        """How many elements go into each one of the result."""
        return math.prod(shape_of(self.input)[axis] for axis in self.axes())

    def infer_shape(self) -> Shape:
        axes, sizes = self.axes(), enumerate(shape_of(self.input))
        if plain(self.keep_dim):
            return tuple(1 if axis in axes else size for axis, size in sizes)
        return tuple(size for axis, size in sizes if axis not in axes)


class Reduction(Reducing):
    ADDS_TERMS: ClassVar = True

    dim_arg = opt_prop_def(IntList)

    def __init__(self, input: SSAValue, dims: Sequence[int] | None, keep_dim: bool) -> None:
        dim_arg = None if dims is None else i32_list(dims)
        super().__init__(input, dim_arg=dim_arg, keep_dim=boolean(keep_dim))

    def dimensions(self) -> Sequence[int] | None:
        dimensions: Sequence[int] | None = plain(self.dim_arg)
        return dimensions


class SumOp(Reduction):
    name = "ttir.sum"

    class TTNN(Reduction):
        name = "ttnn.sum"


class ProdOp(Reduction):
    name = "ttir.prod"

    class TTNN(Reducing):
        name = "ttnn.prod"
        dim_arg = opt_prop_def(IntegerAttr)

        def dimensions(self) -> Sequence[int] | None:
            return None if self.dim_arg is None else [plain(self.dim_arg)]


class Mean(Reduction):
    FLOAT_ONLY: ClassVar = True


class MeanOp(Mean):
    name = "ttir.mean"

    class TTNN(Mean):
        name = "ttnn.mean"


class ExtremeReduction(Reduction):
    """NaN wins. Over no elements, the result is the end of the type's range that always loses."""

    PRECISION: ClassVar = Precision.COPIES


class MaxOp(ExtremeReduction):
    name = "ttir.max"

    class TTNN(ExtremeReduction):
        name = "ttnn.max"


class MinOp(ExtremeReduction):
    name = "ttir.min"

    class TTNN(ExtremeReduction):
        name = "ttnn.min"


class LogicalReduction(Reduction):
    PRECISION: ClassVar = Precision.EXACT

    def infer_dtype(self) -> DType:
        return DType.BOOL

    def compute_dtype(self) -> DType:
        return DType.BOOL


class ReduceOrOp(LogicalReduction):
    name = "ttir.reduce_or"


class ReduceAndOp(LogicalReduction):
    name = "ttir.reduce_and"


class BitwiseReduction(Reduction, InOperandType):
    def verify_(self) -> None:
        self.require_integers("input", self.input)
        super().verify_()


class ReduceBitwiseAndOp(BitwiseReduction):
    name = "ttir.reduce_bitwise_and"


class ReduceBitwiseOrOp(BitwiseReduction):
    name = "ttir.reduce_bitwise_or"


class ReduceBitwiseXorOp(BitwiseReduction):
    name = "ttir.reduce_bitwise_xor"


class ArgMax(Reducing, InOperandType):
    """Where the first largest element is, counted in row-major order over the reduced axes."""

    def infer_shape(self) -> Shape:
        if self.count() == 0:
            raise self.error(f"{spec_of(self.input)} has no element to choose")
        return super().infer_shape()

    def infer_dtype(self) -> DType:
        return DType.I32

    def verify_(self) -> None:
        super().verify_()
        self.require_countable(self.result, self.count())


class ArgMaxOp(ArgMax, Reduction):
    name = "ttir.argmax"

    class TTNN(ArgMax):
        name = "ttnn.argmax"
        dim = opt_prop_def(IntegerAttr)

        def __init__(self, input: SSAValue, dim: int, keep_dim: bool) -> None:
            super().__init__(input, dim=si32(dim), keep_dim=boolean(keep_dim))

        def dimensions(self) -> Sequence[int] | None:
            return None if self.dim is None else [plain(self.dim)]


class Scan(TensorOp):
    """Each element combined with all before it along `dim`."""

    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int) -> None:
        super().__init__(input, dim=i64(dim))

    def infer_shape(self) -> Shape:
        self.axis(plain(self.dim), spec_of(self.input).rank)
        return shape_of(self.input)


class CumSumOp(Scan):
    name = "ttir.cumsum"

    class TTNN(Scan):
        name = "ttnn.cumsum"


class CumProdOp(Scan):
    name = "ttir.cumprod"

    class TTNN(Scan):
        name = "ttnn.cumprod"


class Cumulative(Scan):
    """With `reverse`, each is combined with all after it. NaN wins."""

    reduction = prop_def(ReduceTypeAttr)
    reverse = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def verify_(self) -> None:
        super().verify_()
        if (combiner := self.reduction.data) not in ("max", "min", "logsumexp"):
            raise self.error(f"combines by max, min or logsumexp, not {combiner}")
        if combiner == "logsumexp" and not self.operand_dtype().is_float:
            raise self.error(f"logsumexp takes floats, got {spec_of(self.input)}")


class CumulativeOp(Cumulative):
    name = "ttir.cumulative"
