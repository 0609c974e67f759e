"""Layers that PyTorch runs as one op, and has no decomposition for."""

from typing import Any

import torch
from torch.nn import functional

_PADDING_MASK = 1
"""The `mask_type` of Batch x Keys. The others broadcast against the scores as they are."""


def encoder_layer(
    x: torch.Tensor,
    width: int,
    heads: int,
    qkv_weight: torch.Tensor,
    qkv_bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm1_weight: torch.Tensor,
    norm1_bias: torch.Tensor,
    norm2_weight: torch.Tensor,
    norm2_bias: torch.Tensor,
    up_weight: torch.Tensor,
    up_bias: torch.Tensor,
    down_weight: torch.Tensor,
    down_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    mask_type: int | None = None,
) -> torch.Tensor:
    """The fast path of `nn.TransformerEncoderLayer`, which `torch.compile` takes under `no_grad`.

    As in PyTorch's kernel, a float mask is not added: whatever is not zero hides its key.
    """
    seen = None if mask is None else mask == 0
    if seen is not None and mask_type == _PADDING_MASK:
        seen = seen[:, None, None]

    def attend(x: torch.Tensor) -> Any:
        qkv = functional.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, heads, width // heads))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, seen)
        return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)

    def feed_forward(x: torch.Tensor) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(x, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, weight, bias in (
        (attend, norm1_weight, norm1_bias),
        (feed_forward, norm2_weight, norm2_bias),
    ):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), weight, bias, eps)
    return x
