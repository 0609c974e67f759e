"""The methods of `Tensor` for matmuls and attention."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.dialects import ttir
from tcomp.frontend.graph.builder import Operand
from tcomp.frontend.graph.tensor.movement import Movements


class Contractions(Movements):
    def matmul(
        self, other: Operand, *, transpose_a: bool = False, transpose_b: bool = False
    ) -> Self:
        if self.ndim == 1 and (other := self._tensor(other)).ndim == 1:
            return self.unsqueeze(0).matmul(other).reshape(())
        return self._apply_with(ttir.MatmulOp, [other], transpose_a, transpose_b)

    __matmul__ = matmul

    def __rmatmul__(self, other: ArrayLike) -> Self:
        return self._graph.constant(other) @ self

    def linear(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> Self:
        """`self @ weight + bias`. PyTorch stores its weights so as to need `transpose_b`."""
        weight = self._tensor(weight)
        if self.ndim == weight.ndim == 1:
            return self.matmul(weight) if bias is None else self.matmul(weight) + bias
        return self._apply_with(ttir.LinearOp, [weight, bias], transpose_a, transpose_b)

    def dot_general(
        self,
        other: Operand,
        contract: tuple[Sequence[int], Sequence[int]],
        batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
    ) -> Self:
        return self._apply_with(ttir.DotGeneralOp, [other], contract, batch)

    def scaled_dot_product_attention(
        self,
        key: Operand,
        value: Operand,
        mask: Operand | None = None,
        *,
        is_causal: bool = False,
        scale: float | None = None,
        sliding_window: int | None = None,
        sink: Operand | None = None,
    ) -> Self:
        """With this tensor as the queries, all of Batch x Heads x Length x Width.

        There may be fewer heads of keys. The mask is added to the scores, or if it is i1, says
        which keys are seen. `sink` is 1 x Heads x 1 x 1.
        """
        operands = [key, value, self._additive(mask), sink]
        return self._apply_with(
            ttir.ScaledDotProductAttentionOp, operands, is_causal, scale, sliding_window
        )

    def scaled_dot_product_attention_decode(
        self,
        key: Operand,
        value: Operand,
        positions: Operand,
        mask: Operand | None = None,
        *,
        scale: float | None = None,
        sliding_window: int | None = None,
        sink: Operand | None = None,
    ) -> Self:
        """For queries of 1 x Users x Heads x Width. Each sees the keys up to its position.

        A mask of Users x 1 x Heads x Length takes the place of the positions.
        """
        operands = [key, value, self._additive(mask), self._tensor(positions, "i32"), sink]
        decode = ttir.ScaledDotProductAttentionDecodeOp
        return self._apply_with(decode, operands, scale, sliding_window)

    def prefill_attention(
        self,
        key: Operand,
        value: Operand,
        start: Operand,
        *,
        scale: float | None = None,
        sliding_window: int | None = None,
    ) -> Self:
        """For queries of Batch x Heads x Queries x Width, and whole caches of keys and values.

        Query i sees the keys up to position `start + i`.
        """
        operands = [key, value, self._tensor(start, "i32")]
        return self._apply_with(ttir.PrefillAttentionOp, operands, scale, sliding_window)

    def _additive(self, mask: Operand | None) -> Self | None:
        if mask is None:
            return None
        mask = self._tensor(mask)
        if mask._spec.dtype is DType.BOOL:
            mask = mask.where(self._graph.constant(0, self.dtype), -np.inf)
        elif not mask._spec.dtype.is_float:
            raise Error(f"a mask is i1, or floats that are added to the scores, got {mask._spec}")
        return mask if mask.ndim >= 4 else mask.reshape((1,) * (4 - mask.ndim) + mask.shape)

    def concatenate_heads(self) -> Self:
        """Batch x Heads x Length x Width becomes Batch x Length x Heads*Width."""
        return self._apply(ttir.ConcatenateHeadsOp)

    def split_query_key_value_and_split_heads(
        self,
        heads: int,
        key_value: Operand | None = None,
        *,
        kv_heads: int | None = None,
        transpose_key: bool = False,
    ) -> tuple[Self, ...]:
        """From Batch x Length x Hidden, the three operands of attention."""
        split = ttir.SplitQueryKeyValueAndSplitHeadsOp
        return self._apply_multi_result(split, [key_value], heads, kv_heads, transpose_key)
