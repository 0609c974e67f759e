"""TTIR's ops that take some of a tensor's elements by index."""

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.dialects.ops.indexing import Gather, Scatter, SliceDynamic
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.attributes import i32, plain, si32
from tcomp.ir.definition import op_definition


@op_definition
class GatherOp(Gather):
    name = "ttir.gather"


@op_definition
class ScatterOp(Scatter):
    name = "ttir.scatter"


@op_definition
class SliceDynamicOp(SliceDynamic):
    name = "ttir.slice_dynamic"


@op_definition
class IndexOp(Movement):
    """A slice along one axis."""

    name = "ttir.index"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)
    begin = prop_def(IntegerAttr)
    end = prop_def(IntegerAttr)
    step = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int, begin: int, end: int, step: int) -> None:
        super().__init__(input, dim=i32(dim), begin=i32(begin), end=i32(end), step=i32(step))

    def taken(self) -> range:
        self.require_rank("input", self.input, 1)
        shape, axis = shape_of(self.input), plain(self.dim)
        if not 0 <= axis < len(shape):
            raise self.error(f"dimension {axis} is out of range for a tensor of rank {len(shape)}")
        if not -shape[axis] <= (begin := plain(self.begin)) < shape[axis]:
            raise self.error(f"begin {begin} is outside dimension {axis}, of size {shape[axis]}")
        return self.range_of(axis, shape[axis], *map(plain, (self.begin, self.end, self.step)))

    def infer_shape(self) -> Shape:
        return resized(shape_of(self.input), plain(self.dim), len(self.taken()))


@op_definition
class IndexSelectOp(Movement):
    """Runs of `length` along `dim`: one from `begin`, and more every `stride` if not 0."""

    name = "ttir.index_select"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)
    begin = prop_def(IntegerAttr)
    length = prop_def(IntegerAttr)
    stride = opt_prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int, begin: int, length: int, stride: int) -> None:
        super().__init__(
            input, dim=si32(dim), begin=si32(begin), length=si32(length), stride=si32(stride)
        )

    def along(self) -> int:
        return self.axis(plain(self.dim), len(shape_of(self.input)))

    def runs(self) -> list[range]:
        size = shape_of(self.input)[self.along()]
        begin, length, stride = plain(self.begin), plain(self.length), plain(self.stride) or size
        if not 0 <= stride <= size:
            raise self.error(
                f"the stride must be from 0 to the dimension's size, {size}, got {stride}"
            )
        if not 0 <= begin < size:
            raise self.error(f"begin {begin} is outside the dimension's size, {size}")
        if not 1 <= length <= stride:
            raise self.error(f"the length must be from 1 to the stride, {stride}, got {length}")
        if begin + length > size:
            raise self.error(f"{length} elements from {begin} reach outside the size, {size}")
        return [range(at, min(at + length, size)) for at in range(begin, size, stride)]

    def infer_shape(self) -> Shape:
        return resized(shape_of(self.input), self.along(), sum(map(len, self.runs())))
