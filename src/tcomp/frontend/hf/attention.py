"""Attention over caches of a fixed length, given to a model through transformers' own hooks.

A model asks its cache where the queries are, asks `_mask` what they see, writes its keys and
values with `update`, and calls `_attend`. Each is in the form that becomes a device's cache op.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, Cache

IMPLEMENTATION = "tcomp"
"""The name by which a model's config chooses this attention."""

Write = Callable[[Tensor, Tensor], Tensor]
"""Puts new keys or values into their cache, in place, and returns the cache."""


class FixedCache(Cache):  # type: ignore[misc]
    """Each layer's keys and values, Batch x Heads x Context x Width, during one run."""

    def __init__(
        self, tensors: Sequence[tuple[Tensor, Tensor]], positions: Tensor, write: Write
    ) -> None:
        """`positions` is Batch x Queries, or 1 x Queries."""
        super().__init__(layers=[])
        self._tensors, self._positions, self._write = tensors, positions, write

    def update(
        self, key: Tensor, value: Tensor, layer: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = self._tensors[layer]
        return self._write(keys, key), self._write(values, value)

    def get_query_offset(self, layer_idx: int = 0) -> Tensor:
        """Only `_mask` reads it, so it can be every query's position."""
        return self._positions

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        keys, _ = self._tensors[layer_idx]
        return keys.shape[2], 0


def _mask(
    *, q_offset: Tensor, kv_length: int, config: Any, local_size: int | None = None, **_: Any
) -> Tensor:
    """A query sees the keys up to its own: in a window, only the last `local_size` of them."""
    if getattr(config, "attn_logit_softcapping", None):
        # No cache op takes this mask's place, and in 64 bits it would be made on the host.
        q_offset = q_offset.int()
    queries = q_offset[:, None, :, None]
    keys = torch.arange(kv_length, dtype=q_offset.dtype, device=q_offset.device)
    if local_size is None or local_size >= kv_length:
        return keys <= queries
    return (keys <= queries) & (keys > queries - local_size)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if softcap is None:
        result = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attention_mask, scale=scale, enable_gqa=True
        )
    else:
        result = _soft_capped(query, key, value, attention_mask, scale, softcap)
    return result.transpose(1, 2).contiguous(), None


def _soft_capped(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, cap: float
) -> Tensor:
    """The heads that share a key are stacked as its rows, so that no cache is repeated."""
    batch, heads, queries, _ = query.shape
    stacked, apart = (batch, key.shape[1], -1), (batch, heads, queries, -1)
    scores = (query.reshape(*stacked, key.shape[3]) @ key.mT).reshape(apart) * scale
    scores = torch.where(mask, torch.tanh(scores / cap) * cap, -torch.inf)
    weights = scores.softmax(-1, dtype=torch.float32).to(query.dtype)
    return (weights.reshape(*stacked, key.shape[2]) @ value).reshape(apart)


AttentionInterface.register(IMPLEMENTATION, _attend)
AttentionMaskInterface.register(IMPLEMENTATION, _mask)
