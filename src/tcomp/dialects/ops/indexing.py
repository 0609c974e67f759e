"""Ops that read or write at indices given in a tensor. An index out of range is an error."""

import math
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, TensorSpec, format_shape
from tcomp.dialects.ops.attributes import SCATTERING, Combiner, ReduceTypeAttr
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.attributes import IntList, i32, i32_list, plain
from tcomp.ir.types import spec_of


class Embedding(TensorOp):
    """The rows of `weight` that `input` indexes."""

    PRECISION: ClassVar = Precision.COPIES
    SELECTOR: ClassVar = 0

    input = operand_def(TensorType)
    weight = operand_def(TensorType)

    def __init__(self, indices: SSAValue, weight: SSAValue) -> None:
        super().__init__(indices, weight)

    def infer_shape(self) -> Shape:
        table = shape_of(self.weight)
        if len(table) < 2 or math.prod(table[:-2]) != 1:
            raise self.error(f"the weight must be one matrix, got {format_shape(table)}")
        return (*shape_of(self.input), table[-1])


class EmbeddingOp(Embedding):
    name = "ttir.embedding"

    def verify_(self) -> None:
        self.require_rank("indices", self.input, 0, 2)
        super().verify_()

    class TTNN(Embedding):
        name = "ttnn.embedding"


class AlongAxis(TensorOp):
    """The second operand's elements stand in for the position along `dim` in the first."""

    SELECTOR: ClassVar = 1

    dim = prop_def(IntegerAttr)

    def along(self) -> int:
        return self.axis(plain(self.dim), len(shape_of(self.operands[0])))

    def index_shape(self) -> Shape:
        shape, index = shape_of(self.operands[0]), self.operands[1]
        self.require_integers("index", index)
        sizes, along = self.of_rank("index, like the input,", index, len(shape)), self.along()
        if any(sizes[axis] > size for axis, size in enumerate(shape) if axis != along):
            raise self.error(
                f"the index may be larger than the input in dimension {along} only, "
                f"got {format_shape(sizes)} for {format_shape(shape)}"
            )
        return sizes


class Gather(AlongAxis, Movement):
    """As `torch.gather`: with `dim` 1, `result[i, j] = input[i, index[i, j]]`."""

    input = operand_def(TensorType)
    index = operand_def(TensorType)

    def __init__(self, input: SSAValue, index: SSAValue, dim: int) -> None:
        super().__init__(input, index, dim=i32(dim))

    def infer_shape(self) -> Shape:
        return self.index_shape()


class GatherOp(Gather):
    name = "ttir.gather"

    class TTNN(Gather):
        name = "ttnn.gather"


class Scatter(AlongAxis):
    """With `dim` 1, `source[i, j]` is combined into `input[i, index[i, j]]`, in row-major order."""

    input = operand_def(TensorType)
    index = operand_def(TensorType)
    source = operand_def(TensorType)
    scatter_reduce_type = prop_def(ReduceTypeAttr)

    def __init__(
        self,
        input: SSAValue,
        index: SSAValue,
        source: SSAValue,
        dim: int,
        combiner: Combiner = Combiner.REPLACE,
    ) -> None:
        reduce_type = ReduceTypeAttr(combiner)
        super().__init__(input, index, source, dim=i32(dim), scatter_reduce_type=reduce_type)

    def infer_shape(self) -> Shape:
        if (combiner := self.scatter_reduce_type.data) not in SCATTERING:
            raise self.error(
                f"combines by sum, prod, min, max or invalid (replace), not {combiner}"
            )
        if (index := self.index_shape()) != (source := shape_of(self.source)):
            raise self.error(
                "the index and the source must have one shape, "
                f"got {format_shape(index)} and {format_shape(source)}"
            )
        return shape_of(self.input)


class ScatterOp(Scatter):
    name = "ttir.scatter"

    class TTNN(Scatter):
        name = "ttnn.scatter"


class SliceDynamic(Movement):
    """`input[begins:ends:step]`. The result's type fixes the sizes, so `ends` is never read."""

    input = operand_def(TensorType)
    begins = operand_def(TensorType)
    ends = operand_def(TensorType)
    step = opt_prop_def(IntList)

    def __init__(
        self,
        input: SSAValue,
        begins: SSAValue,
        ends: SSAValue,
        shape: Shape,
        step: Sequence[int] | None = None,
    ) -> None:
        declared = TensorSpec(tuple(shape), spec_of(input).dtype)
        super().__init__(
            input, begins, ends, declared=declared, step=i32_list(step) if step else None
        )

    def is_data(self, position: int) -> bool:
        return position == 0

    def steps(self) -> Shape:
        return (1,) * self.spec.rank if self.step is None else self.per_axis("step", self.step)

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 1)
        shape = shape_of(self.input)
        for name, bounds in (("begins", self.begins), ("ends", self.ends)):
            if shape_of(bounds) != (len(shape),):
                raise self.error(
                    f"{name} must be a vector with an entry for each of the input's "
                    f"{len(shape)} dimensions, got {spec_of(bounds)}"
                )
        sizes, steps = (
            self.of_rank("result, like the input,", self.result, len(shape)),
            self.steps(),
        )
        if 0 in steps:
            raise self.error(f"the step cannot be 0, got {list(steps)}")
        if any(
            (n - 1) * abs(step) >= size for n, step, size in zip(sizes, steps, shape, strict=True)
        ):
            raise self.error(
                f"{format_shape(sizes)} in steps of {list(steps)} "
                f"does not fit in {format_shape(shape)}"
            )
        return sizes


class SliceDynamicOp(SliceDynamic):
    name = "ttir.slice_dynamic"

    class TTNN(SliceDynamic):
        name = "ttnn.slice_dynamic"
