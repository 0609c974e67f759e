"""The ops that take more than one call into the library."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, download, upload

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


def device_rows(x: Any, begin: int, end: int, user: int = 0) -> Any:
    _, heads, _, width = x.shape
    return ttnn.slice(x, [user, 0, begin, 0], [user + 1, heads, end, width], [1] * 4)


def cache_positions(positions: Any, cache: Any, count: int = 1) -> list[int]:
    """From each, `count` must be in the cache. The library would write outside it."""
    given = download(positions).ravel().astype(np.int64)
    checked_indices(np.array([given, given + count - 1]), cache.shape[2], "positions of the cache")
    return list(map(int, given))


def whole_tiles(start: int, count: int) -> tuple[int, int]:
    """The first row of the tile that holds `start`, and the end of the one that holds the last.

    >>> whole_tiles(40, 30)
    (32, 96)
    """
    return start // 32 * 32, -(-(start + count) // 32) * 32


def device_update_cache(cache: Any, update: Any, positions: Any) -> Any:
    """For a position of its own, each user's entries must be on a core of their own."""
    if len(set(places := cache_positions(positions, cache))) == 1:
        return ttnn.update_cache(cache, update, places[0])
    _, heads, users, width = update.shape
    cores = ttnn.num_cores_to_corerangeset(
        users, cache.device().compute_with_storage_grid_size(), row_wise=True
    )
    shard = [whole_tiles(0, size)[1] for size in (heads, width)]
    on_cores = ttnn.MemoryConfig(
        ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
        ttnn.BufferType.L1,
        ttnn.ShardSpec(cores, shard, ttnn.ShardOrientation.ROW_MAJOR),
    )
    entries = ttnn.to_memory_config(ttnn.permute(update, [0, 2, 1, 3]), on_cores)
    ttnn.experimental.paged_update_cache(cache, entries, update_idxs=places)
    return cache


def device_fill_cache(cache: Any, fill: Any, start: Any, batch_offset: int) -> Any:
    """The library fills whole tiles, for one user at a time. What else they hold is put back."""
    users, _, count, _ = fill.shape
    first = 0 if start is None else cache_positions(start, cache, count)[0]
    begin, end = whole_tiles(first, count)
    end = min(end, cache.shape[2])
    for user in range(users):
        entries = device_rows(fill, 0, count, user)
        if end - begin > count:
            old = device_rows(cache, begin, end, batch_offset + user)
            before, after = (0, first - begin), (first - begin + count, end - begin)
            head, tail = ([device_rows(old, *r)] if r[0] < r[1] else [] for r in (before, after))
            entries = ttnn.concat([*head, entries, *tail], 2)
        ttnn.fill_cache(cache, entries, batch_offset + user, update_idx=begin)
    return cache


def device_whole(x: Any, rows: bool) -> Any:
    """With its tiles' padding as zeros of its own, to the right and perhaps below. Not a copy."""
    height, width = (-size % 32 for size in list(x.shape)[2:])
    padding = [(0, 0), (0, 0), (0, height * rows), (0, width)]
    return ttnn.pad(x, padding, 0.0) if width or height * rows else x


def device_ragged_decode(query: Any, key: Any, value: Any, **keywords: Any) -> Any:
    heads = device_whole(query, False), device_whole(key, True), device_whole(value, True)
    result = ttnn.transformer.scaled_dot_product_attention_decode(*heads, **keywords)
    return ttnn.slice(result, [0] * 4, list(query.shape), [1] * 4)


def device_prefill_attention(
    query: Any, key: Any, value: Any, start: Any, scale: float, **keywords: Any
) -> Any:
    """As attention to a paged cache, with one page for each user.

    The library starts at a whole tile of positions, so the queries are padded out to those.
    """
    users, heads, count, width = query.shape
    (first,) = cache_positions(start, key, count)
    begin, end = whole_tiles(first, count)
    if end - begin > count or width % 32:
        padding = [(0, 0), (0, 0), (first - begin, end - first - count), (0, -width % 32)]
        padded = ttnn.pad(ttnn.to_layout(query, ttnn.ROW_MAJOR_LAYOUT), padding, 0.0)
        query = ttnn.to_layout(padded, ttnn.TILE_LAYOUT)
    table = np.arange(users, dtype=np.int32)[:, None]
    pages = upload(table, key.device(), ttnn.int32, ttnn.ROW_MAJOR_LAYOUT)
    result = ttnn.transformer.chunked_scaled_dot_product_attention(
        *(query, device_whole(key, True), device_whole(value, True), pages, begin),
        scale=float(np.float32(scale)),  # It takes no other double.
        **keywords,
    )
    skipped = first - begin
    return ttnn.slice(result, [0, 0, skipped, 0], [users, heads, skipped + count, width], [1] * 4)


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
