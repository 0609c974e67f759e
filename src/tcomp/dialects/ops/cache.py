"""Ops that write to a KV cache."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.attributes import i32, plain
from tcomp.ir.types import spec_of


class CacheWrite(Movement):
    """A cache of Users x Heads x Length x Width, with a part of it replaced.

    tt-mlir's op has no result and changes `cache` itself. Here the new cache is a value, so that
    no pass need know about side effects; `frontend.text.in_place` converts on reading and printing.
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
    """`input[b]` is written in `cache[batch_offset + b]` from position `start`, and must fit."""

    SELECTOR: ClassVar = 2

    cache = operand_def(TensorType)
    input = operand_def(TensorType)
    start = opt_operand_def(TensorType)
    """Ours: tt-mlir's op has none, and writes from position 0."""

    def __init__(
        self, cache: SSAValue, input: SSAValue, batch_offset: int, start: SSAValue | None = None
    ) -> None:
        super().__init__(cache, input, start, batch_offset=i32(batch_offset))

    def infer_shape(self) -> Shape:
        cache, fill = self.of_rank("cache", self.cache, 4), self.of_rank("input", self.input, 4)
        if fill[1::2] != cache[1::2] or fill[2] > cache[2]:
            raise self.error(
                "the input must have the cache's heads and width, and at most its length, "
                f"got {format_shape(fill)} for {format_shape(cache)}"
            )
        if self.start is not None:
            self.require_one_integer("start", self.start)
        return self.fit_users(fill[0])


class FillCacheOp(FillCache):
    name = "ttir.fill_cache"

    class TTNN(FillCache):
        name = "ttnn.fill_cache"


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


class UpdateCacheOp(UpdateCache):
    name = "ttir.update_cache"

    class TTNN(UpdateCache):
        """The result takes over the buffer of `cache`, which must not be used again."""

        name = "ttnn.update_cache"
