"""TTIR's ops that rearrange elements."""

import math
import re
from collections.abc import Sequence

from xdsl.dialects.builtin import (
    IntegerAttr,
    StringAttr,
    TensorType,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
)

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.movement import (
    Concat,
    Embedding,
    FillCache,
    Movement,
    Pad,
    Permute,
    Repeat,
    RepeatInterleave,
    Reshape,
    Slice,
    UpdateCache,
)
from tcomp.ir.attributes import (
    IntList,
    i64_array,
    plain,
    si32,
)
from tcomp.ir.definition import op_definition


@op_definition
class ReshapeOp(Reshape):
    name = "ttir.reshape"


@op_definition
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


@op_definition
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


@op_definition
class PermuteOp(Permute):
    name = "ttir.permute"


@op_definition
class TransposeOp(Movement):
    name = "ttir.transpose"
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


@op_definition
class RepeatOp(Repeat):
    name = "ttir.repeat"
    repeat_dimensions = prop_def(IntList)

    def __init__(self, input: SSAValue, repeats: Sequence[int]) -> None:
        super().__init__(input, repeat_dimensions=i64_array(repeats))

    @property
    def repeats(self) -> tuple[int, ...]:
        return self.per_axis("repeat_dimensions", self.repeat_dimensions)

    def verify_(self) -> None:
        if min(self.repeats, default=1) < 1:
            raise self.error(f"repeat counts must be at least 1, got {list(self.repeats)}")
        super().verify_()


@op_definition
class BroadcastOp(Repeat):
    """A repeat of axes of size 1. `broadcast_dimensions` are multipliers, not axis numbers."""

    name = "ttir.broadcast"
    broadcast_dimensions = prop_def(IntList)

    def __init__(self, input: SSAValue, repeats: Sequence[int]) -> None:
        super().__init__(input, broadcast_dimensions=i64_array(repeats))

    @property
    def repeats(self) -> tuple[int, ...]:
        return self.per_axis("broadcast_dimensions", self.broadcast_dimensions)

    def infer_shape(self) -> Shape:
        if not self.is_broadcast:
            raise self.error(
                f"only dimensions of size 1 can be broadcast, got {list(self.repeats)} "
                f"times {format_shape(shape_of(self.input))}; ttir.repeat tiles the others"
            )
        return super().infer_shape()


@op_definition
class ConcatOp(Concat):
    name = "ttir.concat"


@op_definition
class SliceStaticOp(Slice):
    name = "ttir.slice_static"

    def verify_(self) -> None:
        self.require_rank("input", self.input, 1)
        super().verify_()


@op_definition
class PadOp(Pad):
    name = "ttir.pad"


@op_definition
class EmbeddingOp(Embedding):
    name = "ttir.embedding"

    def verify_(self) -> None:
        self.require_rank("indices", self.input, 0, 2)
        super().verify_()


@op_definition
class UpdateCacheOp(UpdateCache):
    name = "ttir.update_cache"


@op_definition
class FillCacheOp(FillCache):
    name = "ttir.fill_cache"


@op_definition
class RepeatInterleaveOp(RepeatInterleave):
    name = "ttir.repeat_interleave"


@op_definition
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


@op_definition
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
