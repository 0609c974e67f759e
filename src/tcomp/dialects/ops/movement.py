"""Ops that rearrange elements and change none."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, prop_def, var_operand_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import Precision, TensorOp, resized, shape_of, unsigned
from tcomp.ir.attributes import IntList, f32, i32, i32_array, i32_list, i64_array, plain, si32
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


class Repeat(Movement):
    """Whole copies of the input side by side, as `numpy.tile` lays them."""

    input = operand_def(TensorType)

    @property
    @abstractmethod
    def repeats(self) -> tuple[int, ...]: ...

    @property
    def is_broadcast(self) -> bool:
        pairs = zip(shape_of(self.input), self.repeats, strict=True)
        return all(1 in pair for pair in pairs)

    def infer_shape(self) -> Shape:
        if min(self.repeats, default=0) < 0:
            raise self.error(f"repeat counts cannot be negative, got {list(self.repeats)}")
        return tuple(size * n for size, n in zip(shape_of(self.input), self.repeats, strict=True))


class Concat(Movement):
    inputs = var_operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, inputs: Sequence[SSAValue], dim: int) -> None:
        super().__init__(inputs, dim=si32(dim))

    def infer_shape(self) -> Shape:
        if not self.inputs:
            raise self.error("takes at least 1 operand, got 0")
        first, *others = shapes = [shape_of(part) for part in self.inputs]
        axis = self.axis(plain(self.dim), len(first))
        before, after = first[:axis], first[axis + 1 :]
        for shape in others:
            if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after):
                raise self.error(
                    f"operands may differ only in dimension {axis}, "
                    f"got {format_shape(first)} and {format_shape(shape)}"
                )
        return (*before, sum(shape[axis] for shape in shapes), *after)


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


class CacheWrite(Movement):
    """A cache of Users x Heads x Length x Width, with a part of it replaced.

    tt-mlir's op has no result and changes `cache` itself. Here the new cache is a value, so that
    no pass need know about side effects; `frontend.in_place` converts when text is read or printed.
    """

    batch_offset = prop_def(IntegerAttr)

    @property
    def written(self) -> SSAValue:
        return self.operands[0]

    def fit_users(self, users: int) -> Shape:
        cache, offset = shape_of(self.written), plain(self.batch_offset)
        if not 0 <= offset <= cache[0] - users:
            raise self.error(
                f"{users} users from offset {offset} do not fit the cache's {cache[0]}"
            )
        return cache


class FillCache(CacheWrite):
    """`input[b]` is written at the start of `cache[batch_offset + b]`."""

    cache = operand_def(TensorType)
    input = operand_def(TensorType)

    def __init__(self, cache: SSAValue, input: SSAValue, batch_offset: int) -> None:
        super().__init__(cache, input, batch_offset=i32(batch_offset))

    def infer_shape(self) -> Shape:
        cache, fill = self.of_rank("cache", self.cache, 4), self.of_rank("input", self.input, 4)
        if fill[1::2] != cache[1::2] or fill[2] > cache[2]:
            raise self.error(
                "the input must have the cache's heads and width, and at most its length, "
                f"got {format_shape(fill)} for {format_shape(cache)}"
            )
        return self.fit_users(fill[0])


class UpdateCache(CacheWrite):
    """`input[0, h, b]` is written at `cache[batch_offset + b, h, update_index[b]]`.

    One position may stand for all.
    """

    SELECTOR: ClassVar = 2

    cache = operand_def(TensorType)
    input = operand_def(TensorType)
    update_index = operand_def(TensorType)

    def __init__(
        self, cache: SSAValue, input: SSAValue, update_index: SSAValue, batch_offset: int
    ) -> None:
        super().__init__(cache, input, update_index, batch_offset=i32(batch_offset))

    def infer_shape(self) -> Shape:
        cache, update = shape_of(self.cache), shape_of(self.input)
        if len(cache) != 4 or len(update) != 4 or (update[0], *update[1::2]) != (1, *cache[1::2]):
            raise self.error(
                "a cache of Users x Heads x Length x Width takes an input of 1 x Heads x Users x "
                f"Width, got {format_shape(cache)} and {format_shape(update)}"
            )
        if (index := spec_of(self.update_index)).size not in (1, update[2]):
            raise self.error(
                f"the index must hold one position, or one for each of {update[2]} users, "
                f"got {index}"
            )
        return self.fit_users(update[2])
