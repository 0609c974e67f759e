"""What transformers' own model makes of a text, with its own cache and masks."""

import copy
from collections.abc import Iterator
from typing import Any

import torch

from tcomp.core.dtypes import Array
from tcomp.frontend.hf.chatter import quietly

_AT_ONCE = 64
"""Tokens. The logits of a whole context can take gigabytes."""


def logits_after(model: Any, ids: Array) -> Iterator[Array]:
    """A row for each token, in f32."""
    cache = None
    for piece in torch.tensor(ids)[None].split(_AT_ONCE, 1):
        with quietly(), torch.no_grad():
            output = model(piece, cache=cache, use_cache=True)
        cache = output.cache
        yield from output.logits[0].float().numpy()


def in_f32(model: Any) -> Any:
    """With the same weights. It is `model` itself if that is so wide already."""
    return model if model.dtype.itemsize >= 4 else copy.deepcopy(model).float()
