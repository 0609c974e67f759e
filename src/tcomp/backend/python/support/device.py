"""The ops that take more than one call into the library."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, download

if TYPE_CHECKING:
    import ttnn  # type: ignore[import-not-found]

    from tcomp.runtime.kernels.indexing import checked_indices


def typecast_each(tensors: Sequence[Any], *dtypes: Any) -> list[Any]:
    """The library chooses a type for indices by itself."""
    pairs = zip(tensors, dtypes, strict=True)
    return [each if each.dtype == dtype else ttnn.typecast(each, dtype) for each, dtype in pairs]


def slice_bounds(begins: Array, shape: Ints, steps: Ints, within: Ints) -> list[range]:
    """What a slice of `shape` takes along each axis."""
    bounds = zip(map(int, begins), shape, steps, strict=True)
    ranges = [range(begin, begin + size * step, step) for begin, size, step in bounds]
    for taken, size in zip(ranges, within, strict=True):
        checked_indices(np.array([*taken[:1], *taken[-1:]]), size, "elements of a dimension")
    return ranges


def device_slice_at(x: Any, begins: Any, shape: Ints, steps: Ints, **memory: Any) -> Any:
    """The library takes bounds from a tensor only to cut equal parts for several devices."""
    ranges = slice_bounds(download(begins), shape, steps, list(x.shape))
    return ttnn.slice(x, [r[0] for r in ranges], [r[-1] + 1 for r in ranges], steps, **memory)


def device_update_cache(cache: Any, update: Any, position: Any, batch_offset: int) -> Any:
    at = checked_indices(download(position), cache.shape[2], "positions of the cache").item()
    return ttnn.update_cache(cache, update, at, batch_offset=batch_offset)


def device_fill_cache(cache: Any, fill: Any, batch_offset: int) -> Any:
    """The library fills for one user at a time."""
    users, *rest = fill.shape
    for user in range(users):
        one = ttnn.slice(fill, [user, 0, 0, 0], [user + 1, *rest], [1] * 4)
        cache = ttnn.fill_cache(cache, one, batch_offset + user)
    return cache


def device_masked(attend: Any, *heads: Any, mask: Any, blind: float, **keywords: Any) -> Any:
    """Attention that gives `blind` to a query whose mask hides every key.

    The library would give it the mean of the values.
    """
    top = ttnn.max(mask, dim=[3], keepdim=True)
    if "cur_pos_tensor" in keywords:  # In decoding, the users come second.
        top = ttnn.permute(top, [1, 0, 2, 3])
    is_blind = ttnn.lt(top, -3.3895313892515355e38)  # The lowest bf16.
    memory = {key: keywords[key] for key in keywords.keys() & {"memory_config"}}
    return ttnn.where(is_blind, blind, attend(*heads, **keywords), **memory)


def device_group_norm(
    x: Any, num_groups: int, epsilon: float, weight: Any = None, bias: Any = None, **keywords: Any
) -> Any:
    """As a layer norm of each group: ttnn.group_norm needs its operands cut to suit a core grid."""
    batch, height, width, channels = shape = list(x.shape)
    pixels = ttnn.permute(ttnn.reshape(x, [batch, height * width, channels]), [0, 2, 1])
    groups = ttnn.reshape(pixels, [batch, num_groups, channels // num_groups * height * width])
    pixels = ttnn.reshape(ttnn.layer_norm(groups, epsilon=epsilon, **keywords), list(pixels.shape))
    x = ttnn.reshape(ttnn.permute(pixels, [0, 2, 1]), shape)
    x = x if weight is None else ttnn.multiply(x, weight)
    return x if bias is None else ttnn.add(x, bias)
