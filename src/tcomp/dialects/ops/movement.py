"""Ops that rearrange elements and change none."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, var_operand_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.base import DialectOp
from tcomp.dialects.ops.attributes import ShapeAttr
from tcomp.dialects.ops.base import Precision, TensorOp, resized, shape_of, unsigned
from tcomp.ir.attributes import IntList, f32, i32_array, i32_list, i64_array, plain, si32
from tcomp.ir.types import spec_of


class Movement(TensorOp):
    PRECISION: ClassVar = Precision.COPIES

    def verify_(self) -> None:
        super().verify_()
        for position, operand in enumerate(self.operands):
            if self.is_data(position) and (dtype := spec_of(operand).dtype) is not self.spec.dtype:
                raise self.error(
                    f"the element type cannot change, but operand {position} is {dtype} "
                    f"and the result {self.spec.dtype}"
                )

    def per_axis(self, name: str, attribute: Attribute, each: int = 1) -> tuple[int, ...]:
        """A list with `each` entries for every axis of the first operand."""
        values: tuple[int, ...] = plain(attribute)
        if len(values) != each * (rank := spec_of(self.operands[0]).rank):
            raise self.error(
                f"{name} needs {each * rank} entries for rank {rank}, got {list(values)}"
            )
        return values

    def range_of(self, axis: int, size: int, begin: int, end: int, step: int) -> range:
        start, stop = (index + size if index < 0 else index for index in (begin, end))
        written = f"{begin}:{end}:{step} on dimension {axis}"
        if step == 0:
            raise self.error(f"the step cannot be 0, got {written}")
        if start != stop and not (0 <= start < size and 0 <= stop <= size):
            raise self.error(f"{written} reaches outside its size, {size}")
        if (stop - start) * step < 0:
            raise self.error(f"{written} steps away from its end")
        return range(start, stop, step)


class Reshape(Movement):
    input = operand_def(TensorType)
    shape = prop_def(IntList)

    def __init__(self, input: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(input, shape=i32_list(shape))

    def infer_shape(self) -> Shape:
        written, source = plain(self.shape), spec_of(self.input)
        if written.count(-1) > 1 or min(written, default=0) < -1:
            raise self.error(f"shape {list(written)} may hold one -1 and no other negative size")
        known = math.prod(size for size in written if size != -1)
        shape = tuple(source.size // max(known, 1) if size == -1 else size for size in written)
        if math.prod(shape) != source.size:
            raise self.error(
                f"{format_shape(source.shape)} has {source.size:,} elements, "
                f"which do not fill shape {list(written)}"
            )
        return shape


class ReshapeOp(Reshape):
    name = "ttir.reshape"

    class TTNN(Reshape):
        name = "ttnn.reshape"


class SqueezeOp(Movement):
    name = "ttir.squeeze"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int) -> None:
        super().__init__(input, dim=si32(dim))

    def infer_shape(self) -> Shape:
        shape = shape_of(self.input)
        axis = self.axis(plain(self.dim), len(shape))
        if shape[axis] != 1:
            raise self.error(f"dimension {axis} of {format_shape(shape)} must have size 1")
        return (*shape[:axis], *shape[axis + 1 :])

    def verify_(self) -> None:
        self.require_rank("result", self.result, 1)
        super().verify_()


class UnsqueezeOp(Movement):
    name = "ttir.unsqueeze"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int) -> None:
        super().__init__(input, dim=si32(dim))

    def infer_shape(self) -> Shape:
        shape = shape_of(self.input)
        axis = self.axis(plain(self.dim), len(shape) + 1)
        return (*shape[:axis], 1, *shape[axis:])


class Permute(Movement):
    """Axis i of the result is axis `permutation[i]` of the input."""

    input = operand_def(TensorType)
    permutation = prop_def(IntList)

    def __init__(self, input: SSAValue, permutation: Sequence[int]) -> None:
        super().__init__(input, permutation=i64_array(permutation))

    def infer_shape(self) -> Shape:
        order, shape = plain(self.permutation), shape_of(self.input)
        if sorted(order) != list(range(len(shape))):
            raise self.error(f"{list(order)} is not a permutation of the input's {len(shape)} axes")
        return tuple(shape[axis] for axis in order)


class PermuteOp(Permute):
    name = "ttir.permute"

    class TTNN(Permute):
        name = "ttnn.permute"
        pad_value = opt_prop_def(FloatAttr)


class Transpose(Movement):
    input = operand_def(TensorType)
    dim0 = prop_def(IntegerAttr)
    dim1 = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim0: int, dim1: int) -> None:
        super().__init__(input, dim0=si32(dim0), dim1=si32(dim1))

    def permutation(self) -> list[int]:
        order = list(range(len(shape_of(self.input))))
        i, j = (self.axis(plain(dim), len(order)) for dim in (self.dim0, self.dim1))
        order[i], order[j] = j, i
        return order

    def infer_shape(self) -> Shape:
        return tuple(shape_of(self.input)[axis] for axis in self.permutation())

    def verify_(self) -> None:
        self.require_rank("input", self.input, 2)
        super().verify_()


class TransposeOp(Transpose):
    name = "ttir.transpose"


class RearrangeOp(Movement):
    """Permutes and merges axes by a pattern of einops: `b h w -> w (b h)`."""

    name = "ttir.rearrange"
    input = operand_def(TensorType)
    pattern = prop_def(StringAttr)

    def __init__(self, input: SSAValue, pattern: str) -> None:
        super().__init__(input, pattern=StringAttr(pattern))

    def groups(self) -> list[list[int]]:
        """For each axis of the result, those of the input that are merged into it."""
        pattern, rank = self.pattern.data, len(shape_of(self.input))
        if not re.fullmatch(r"[\w\s]*+->(?:[\w\s]|\([\w\s]*+\))*+", pattern):
            raise self.error(
                "the pattern must be names, one '->', and names or bracketed groups of them, "
                f"got {pattern!r}"
            )
        left, right = pattern.split("->")
        names = left.split()
        groups = [group.strip("()").split() for group in re.findall(r"\(.*?\)|\w+", right, re.S)]
        if len(names) != rank:
            raise self.error(f"{pattern!r} names {len(names)} axes, but the input has {rank}")
        if (
            sorted(name for group in groups for name in group) != sorted(set(names))
            or len(set(names)) != rank
        ):
            raise self.error(f"{pattern!r} must name each axis once on each side")
        return [list(map(names.index, group)) for group in groups]

    def infer_shape(self) -> Shape:
        shape = shape_of(self.input)
        return tuple(math.prod(shape[axis] for axis in group) for group in self.groups())


class ReverseOp(Movement):
    name = "ttir.reverse"
    input = operand_def(TensorType)
    dimensions = prop_def(IntList)

    def __init__(self, input: SSAValue, dimensions: Sequence[int]) -> None:
        super().__init__(input, dimensions=i64_array(dimensions))

    def infer_shape(self) -> Shape:
        shape, axes = shape_of(self.input), plain(self.dimensions)
        if len(set(axes)) != len(axes):
            raise self.error(f"dimensions {list(axes)} name an axis twice")
        if not set(axes) <= set(range(len(shape))):
            raise self.error(f"dimensions must be from 0 to {len(shape) - 1}, got {list(axes)}")
        return shape


class Repeat(Movement):
    """Whole copies of the input side by side, as `numpy.tile` lays them."""

    COUNTS: ClassVar[str]
    """The attribute that holds the count for each axis."""

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, repeats: Sequence[int]) -> None:
        super().__init__(input, declared=None, **{self.COUNTS: i64_array(repeats)})

    @property
    def repeats(self) -> tuple[int, ...]:
        return self.per_axis(self.COUNTS, self.properties[self.COUNTS])

    @property
    def is_broadcast(self) -> bool:
        pairs = zip(shape_of(self.input), self.repeats, strict=True)
        return all(1 in pair for pair in pairs)

    def infer_shape(self) -> Shape:
        if min(self.repeats, default=0) < 0:
            raise self.error(f"repeat counts cannot be negative, got {list(self.repeats)}")
        return tuple(size * n for size, n in zip(shape_of(self.input), self.repeats, strict=True))


class RepeatOp(Repeat):
    name = "ttir.repeat"
    COUNTS: ClassVar = "repeat_dimensions"

    repeat_dimensions = prop_def(IntList)

    def verify_(self) -> None:
        if min(self.repeats, default=1) < 1:
            raise self.error(f"repeat counts must be at least 1, got {list(self.repeats)}")
        super().verify_()

    class TTNN(Repeat):
        name = "ttnn.repeat"
        COUNTS: ClassVar = "repeat_dims"

        repeat_dims = prop_def(ShapeAttr)

        def __init__(self, input: SSAValue, repeats: Sequence[int]) -> None:
            Movement.__init__(self, input, repeat_dims=ShapeAttr(tuple(repeats)))


class BroadcastOp(Repeat):
    """A repeat of axes of size 1. `broadcast_dimensions` are multipliers, not axis numbers."""

    name = "ttir.broadcast"
    COUNTS: ClassVar = "broadcast_dimensions"

    broadcast_dimensions = prop_def(IntList)

    def infer_shape(self) -> Shape:
        if not self.is_broadcast:
            raise self.error(
                f"only dimensions of size 1 can be broadcast, got {list(self.repeats)} "
                f"times {format_shape(shape_of(self.input))}; ttir.repeat tiles the others"
            )
        return super().infer_shape()


class RepeatInterleave(Movement):
    """Each element `repeats` times in a row along `dim`, as `numpy.repeat` lays them."""

    input = operand_def(TensorType)
    repeats = prop_def(IntegerAttr)
    dim = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, repeats: int, dim: int) -> None:
        super().__init__(input, repeats=unsigned(repeats), dim=si32(dim))

    def infer_shape(self) -> Shape:
        shape, repeats = shape_of(self.input), plain(self.repeats)
        axis = self.axis(plain(self.dim), len(shape))
        if repeats < 1:
            raise self.error(f"repeats must be at least 1, got {repeats}")
        return resized(shape, axis, shape[axis] * repeats)


class RepeatInterleaveOp(RepeatInterleave):
    name = "ttir.repeat_interleave"

    class TTNN(RepeatInterleave):
        name = "ttnn.repeat_interleave"


class Concat(Movement):
    inputs = var_operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, inputs: Sequence[SSAValue], dim: int) -> None:
        super().__init__(inputs, dim=si32(dim))

    def infer_shape(self) -> Shape:
        if not self.inputs:
            raise self.error("takes at least 1 operand, got 0")
        return concatenated(self, self.axis(plain(self.dim), spec_of(self.inputs[0]).rank))


def concatenated(op: DialectOp, axis: int) -> Shape:
    """The shape of all of its operands, side by side."""
    first, *others = shapes = [shape_of(part) for part in op.operands]
    before, after = first[:axis], first[axis + 1 :]
    for shape in others:
        if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after):
            raise op.error(
                f"operands may differ only in dimension {axis}, "
                f"got {format_shape(first)} and {format_shape(shape)}"
            )
    return (*before, sum(shape[axis] for shape in shapes), *after)


class ConcatOp(Concat):
    name = "ttir.concat"

    class TTNN(Concat):
        name = "ttnn.concat"


class Slice(Movement):
    """`input[begins:ends:step]`, but a bound outside the tensor is an error, not clipped."""

    input = operand_def(TensorType)
    begins = prop_def(IntList)
    ends = prop_def(IntList)
    step = prop_def(IntList)

    def __init__(
        self, input: SSAValue, begins: Sequence[int], ends: Sequence[int], step: Sequence[int]
    ) -> None:
        super().__init__(input, begins=i32_list(begins), ends=i32_list(ends), step=i32_list(step))

    def ranges(self) -> list[range]:
        """The indices taken along each axis."""
        bounds = zip(
            shape_of(self.input),
            self.per_axis("begins", self.begins),
            self.per_axis("ends", self.ends),
            self.per_axis("step", self.step),
            strict=True,
        )
        return [self.range_of(axis, *bound) for axis, bound in enumerate(bounds)]

    def infer_shape(self) -> Shape:
        return tuple(map(len, self.ranges()))


class SliceStaticOp(Slice):
    name = "ttir.slice_static"

    def verify_(self) -> None:
        self.require_rank("input", self.input, 1)
        super().verify_()

    class TTNN(Slice):
        name = "ttnn.slice_static"


class IndexOp(Movement):
    """A slice along one axis."""

    name = "ttir.index"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)
    begin = prop_def(IntegerAttr)
    end = prop_def(IntegerAttr)
    step = prop_def(IntegerAttr)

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


class IndexSelectOp(Movement):
    """Runs of `length` along `dim`: one from `begin`, and more every `stride` if not 0."""

    name = "ttir.index_select"
    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)
    begin = prop_def(IntegerAttr)
    length = prop_def(IntegerAttr)
    stride = opt_prop_def(IntegerAttr)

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


class Pad(Movement):
    """`padding` holds, for each axis in turn, how many of `value` go before and after it."""

    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)
    padding = prop_def(IntList)
    value = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, padding: Sequence[int], value: float) -> None:
        super().__init__(input, padding=i32_array(padding), value=f32(value))

    def pairs(self) -> list[tuple[int, int]]:
        padding = self.per_axis("padding", self.padding, each=2)
        if min(padding, default=0) < 0:
            raise self.error(f"padding cannot be negative, got {list(padding)}; slice instead")
        return list(zip(padding[::2], padding[1::2], strict=True))

    def infer_shape(self) -> Shape:
        return tuple(
            n + sum(pair) for n, pair in zip(shape_of(self.input), self.pairs(), strict=True)
        )


class PadOp(Pad):
    name = "ttir.pad"

    class TTNN(Pad):
        name = "ttnn.pad"
        use_multicore = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
