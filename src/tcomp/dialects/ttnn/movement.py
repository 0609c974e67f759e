"""TTNN's ops that rearrange elements."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def, prop_def

from tcomp.dialects import ttir
from tcomp.dialects.ops.movement import (
    Concat,
    Embedding,
    FillCache,
    Pad,
    Permute,
    Repeat,
    RepeatInterleave,
    Reshape,
    Slice,
    UpdateCache,
)
from tcomp.dialects.ttnn.attributes import ShapeAttr
from tcomp.ir.definition import op_definition


@op_definition
class ReshapeOp(Reshape):
    name = "ttnn.reshape"
    TWIN: ClassVar = ttir.ReshapeOp


@op_definition
class PermuteOp(Permute):
    name = "ttnn.permute"
    TWIN: ClassVar = ttir.PermuteOp
    pad_value = opt_prop_def(FloatAttr)


@op_definition
class RepeatOp(Repeat):
    name = "ttnn.repeat"
    TWIN: ClassVar = ttir.RepeatOp
    repeat_dims = prop_def(ShapeAttr)

    def __init__(self, input: SSAValue, repeats: Sequence[int]) -> None:
        super().__init__(input, repeat_dims=ShapeAttr(tuple(repeats)))

    @property
    def repeats(self) -> tuple[int, ...]:
        return self.per_axis("repeat_dims", self.repeat_dims)


@op_definition
class ConcatOp(Concat):
    name = "ttnn.concat"
    TWIN: ClassVar = ttir.ConcatOp


@op_definition
class SliceStaticOp(Slice):
    name = "ttnn.slice_static"
    TWIN: ClassVar = ttir.SliceStaticOp


@op_definition
class PadOp(Pad):
    name = "ttnn.pad"
    TWIN: ClassVar = ttir.PadOp
    use_multicore = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))


@op_definition
class EmbeddingOp(Embedding):
    name = "ttnn.embedding"
    TWIN: ClassVar = ttir.EmbeddingOp


@op_definition
class UpdateCacheOp(UpdateCache):
    """The result takes over the buffer of `cache`, which must not be used again."""

    name = "ttnn.update_cache"
    TWIN: ClassVar = ttir.UpdateCacheOp


@op_definition
class FillCacheOp(FillCache):
    name = "ttnn.fill_cache"
    TWIN: ClassVar = ttir.FillCacheOp


@op_definition
class RepeatInterleaveOp(RepeatInterleave):
    name = "ttnn.repeat_interleave"
    TWIN: ClassVar = ttir.RepeatInterleaveOp
