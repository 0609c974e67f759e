"""The methods of `Tensor` that rearrange and index."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, convert, format_shape
from tcomp.core.errors import Error
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.frontend.graph.builder import Handle, Operand, integers
from tcomp.frontend.graph.indexing import index_ranges
from tcomp.frontend.graph.tensor.elementwise import Elementwise


class Movements(Elementwise):
    def reshape(self, *shape: int | Sequence[int]) -> Self:
        return self._apply(ttir.ReshapeOp, integers(shape))

    def squeeze(self, axis: int) -> Self:
        if self.shape == (1,) and axis in (0, -1):
            return self.reshape(())
        return self._apply(ttir.SqueezeOp, axis)

    def unsqueeze(self, axis: int) -> Self:
        return self._apply(ttir.UnsqueezeOp, axis)

    def permute(self, *axes: int | Sequence[int]) -> Self:
        return self._apply(ttir.PermuteOp, list(map(self._axis, integers(axes))))

    def transpose(self, axis0: int = -2, axis1: int = -1) -> Self:
        if self.ndim == 1 and {axis0, axis1} <= {0, -1}:
            return self._tensor(self)
        return self._apply(ttir.TransposeOp, axis0, axis1)

    @property
    def T(self) -> Self:
        return self.permute(range(self.ndim)[::-1])

    def broadcast_to(self, *shape: int | Sequence[int]) -> Self:
        target = tuple(integers(shape))
        aligned = (1,) * (len(target) - self.ndim) + self.shape

        def broadcast(value: SSAValue) -> Operation:
            pairs = list(zip(aligned, target, strict=False))
            if len(aligned) != len(target) or any(
                size not in (1, wanted) for size, wanted in pairs
            ):
                raise Error(
                    f"{format_shape(self.shape)} does not broadcast to {format_shape(target)}"
                )
            return ttir.BroadcastOp(value, [wanted if size == 1 else 1 for size, wanted in pairs])

        return (self if aligned == self.shape else self.reshape(aligned))._apply(broadcast)

    def repeat(self, *repeats: int | Sequence[int]) -> Self:
        """Whole copies along each axis, as `numpy.tile`."""
        if 0 in (counts := integers(repeats)) and self.ndim == len(counts):
            whole = self.repeat([count or 1 for count in counts])
            return whole[tuple(slice(None if count else 0) for count in counts)]
        return self._apply(ttir.RepeatOp, counts)

    def repeat_interleave(self, repeats: int, axis: int) -> Self:
        """Each element so many times in a row, as `numpy.repeat`."""
        return self._apply(ttir.RepeatInterleaveOp, repeats, axis)

    def reverse(self, *axes: int | Sequence[int]) -> Self:
        return self._apply(ttir.ReverseOp, list(map(self._axis, integers(axes))))

    def rearrange(self, pattern: str) -> Self:
        """Permutes and merges axes, as einops does: `b h w -> w (b h)`."""
        return self._apply(ttir.RearrangeOp, pattern)

    def pad(self, widths: Sequence[tuple[int, int]], value: float = 0.0) -> Self:
        """`widths` has a (before, after) for each axis."""
        sides = [width for before, after in widths for width in (before, after)]
        padded, dtype = self._apply(ttir.PadOp, sides, value), self._spec.dtype
        wanted, held = convert(value, dtype), convert(convert(value, DType.F32), dtype)
        if wanted == held or wanted != wanted:
            return padded
        # The op's attribute is an f32, which does not hold this value.
        inside = self._graph.constant(1, DType.BOOL).broadcast_to(self.shape)
        return inside._apply(ttir.PadOp, sides, 0).where(padded, wanted)

    def __getitem__(self, key: Any) -> Self:
        """numpy's basic indexing: integers, slices with positive steps, `...` and None."""

        def sliced(value: SSAValue) -> Operation:
            ranges = index_ranges(key, self.shape)[0]
            return ttir.SliceStaticOp(
                value, [r.start for r in ranges], [r.stop for r in ranges], [r.step for r in ranges]
            )

        if not self.ndim:
            return self._apply(lambda value: ttir.ReshapeOp(value, index_ranges(key, ())[1]))
        result, shape = self._apply(sliced), index_ranges(key, self.shape)[1]
        return result if shape == result.shape else result.reshape(shape)

    __iter__ = None

    def slice_dynamic(self, begins: Operand, shape: Sequence[int]) -> Self:
        """The block of `shape` that starts at `begins`, a vector. It must lie inside the tensor."""
        begins = self._tensor(begins, "i32")
        ends = begins + self._graph.constant(shape, begins.dtype)
        return self._apply_with(ttir.SliceDynamicOp, [begins, ends], tuple(shape))

    def gather(self, index: Operand, axis: int) -> Self:
        """As `torch.gather`: along axis 1, `result[i, j] = self[i, index[i, j]]`."""
        return self._apply_with(ttir.GatherOp, [index], axis)

    def scatter(
        self, index: Operand, source: Operand, axis: int, *, reduce: str | None = None
    ) -> Self:
        """A copy in which, along axis 1, `source[i, j]` is written at `[i, index[i, j]]`.

        With `reduce` it is combined with what is there instead: `sum`, `prod`, `min` or `max`.
        """

        def scatter(*operands: SSAValue) -> Operation:
            if reduce not in (None, "sum", "prod", "min", "max"):
                raise Error(f"reduce must be 'sum', 'prod', 'min', 'max' or None, got {reduce!r}")
            combiner = Combiner(reduce) if reduce else Combiner.REPLACE
            return ttir.ScatterOp(operands[0], operands[1], operands[2], axis, combiner)

        return self._apply_with(scatter, [index, source])

    def embedding(self, weight: Operand) -> Self:
        """The rows of `weight`, with this tensor as the indices."""
        if self.ndim > 2:
            rows = self.reshape(1, self._spec.size).embedding(weight)
            return rows.reshape(*self.shape, rows.shape[-1])
        return self._apply_with(ttir.EmbeddingOp, [weight])

    def update_cache(self, update: Operand, index: Operand, *, batch_offset: int = 0) -> Self:
        """A new cache, with `update[0, head, user]` at `[batch_offset + user, head, index]`."""
        if not isinstance(index, Handle):
            index = self._graph.constant(np.reshape(index, -1), "i32")
        return self._apply_with(ttir.UpdateCacheOp, [update, index], batch_offset)

    def fill_cache(
        self, entries: Operand, start: Operand | None = None, *, batch_offset: int = 0
    ) -> Self:
        """A new cache, with `entries[user]` in `[batch_offset + user]` from `start`, or from 0."""

        def fill(cache: SSAValue, input: SSAValue, first: SSAValue | None) -> Operation:
            return ttir.FillCacheOp(cache, input, batch_offset, first)

        return self._apply_with(
            fill, [entries, None if start is None else self._tensor(start, "i32")]
        )
