"""Ops that choose elements by their size, and also say where they found them."""

from abc import abstractmethod
from collections.abc import Sequence

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, IntegerType, Signedness, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def, result_def

from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.dialects.ops.base import MultiResultOp, resized, shape_of
from tcomp.ir.attributes import boolean, i32, plain, si32


class Choice(MultiResultOp):
    """NaN is larger than any number, and of equal elements the first comes first."""

    input = operand_def(TensorType)
    values = result_def(TensorType)
    indices = result_def(TensorType)

    @abstractmethod
    def infer_shape(self) -> Shape: ...

    @abstractmethod
    def count(self) -> int:
        """How many places an index can name."""

    def infer(self) -> Sequence[TensorSpec]:
        shape = self.infer_shape()
        return TensorSpec(shape, self.operand_dtype()), TensorSpec(shape, DType.I32)

    def data_results(self) -> Sequence[SSAValue]:
        return [self.values]

    def verify_(self) -> None:
        super().verify_()
        self.require_countable(self.indices, self.count())


class Ranking(Choice):
    """The first elements along an axis, once they are in order."""

    dim = prop_def(IntegerAttr, default_value=IntegerAttr(-1, IntegerType(32, Signedness.SIGNED)))

    @abstractmethod
    def is_descending(self) -> bool: ...

    def along(self) -> int:
        return self.axis(plain(self.dim), len(shape_of(self.input)))

    def count(self) -> int:
        return shape_of(self.input)[self.along()]

    def kept(self) -> int:
        return self.count()

    def infer_shape(self) -> Shape:
        return resized(shape_of(self.input), self.along(), self.kept())


class Sort(Ranking):
    """Always stable: `stable` only chooses the device's method."""

    descending = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    stable = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def __init__(self, input: SSAValue, dim: int, descending: bool) -> None:
        super().__init__(input, dim=si32(dim), descending=boolean(descending), stable=boolean(True))

    def is_descending(self) -> bool:
        return bool(plain(self.descending))


class SortOp(Sort):
    name = "ttir.sort"

    class TTNN(Sort):
        name = "ttnn.sort"


class TopK(Ranking):
    """Always in order, which is one of the orders that `sorted = false` allows."""

    k = prop_def(IntegerAttr)
    largest = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    sorted = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def __init__(self, input: SSAValue, k: int, dim: int, largest: bool) -> None:
        super().__init__(
            input, k=i32(k), dim=i32(dim), largest=boolean(largest), sorted=boolean(True)
        )

    def is_descending(self) -> bool:
        return bool(plain(self.largest))

    def kept(self) -> int:
        if not 1 <= (k := int(plain(self.k))) <= self.count():
            raise self.error(
                f"k must be from 1 to {self.count()}, the size of dimension {self.along()}, got {k}"
            )
        return k


class TopKOp(TopK):
    name = "ttir.topk"

    class TTNN(TopK):
        name = "ttnn.topk"
