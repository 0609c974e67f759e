"""Writing KV caches, and attention on as much of them as a position says."""

import math

from tcomp.core.dtypes import DType, Shape, ceil_div
from tcomp.runtime.kernels.indexing import checked_indices, checked_run
from tcomp.runtime.native.elementary import decay
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.kernels.attention import Attention
from tcomp.runtime.native.kernels.cache_write import CacheWrite
from tcomp.runtime.native.kernels.decode_attention import DecodeAttention
from tcomp.runtime.native.lowering.contraction import attention
from tcomp.runtime.native.lowering.reduction import reduced
from tcomp.runtime.native.lowering.rule import Rules, Site, require, require_f32
from tcomp.runtime.native.views import View
from tcomp.scalar import primitives as m

rules = Rules()

_TASKS = 6
"""For decode attention. More would even out more threads, and each makes the runs shorter."""


def _flat(site: Site, indices: Expression | None) -> Expression:
    require(indices and DType.I64.holds(indices.dtype) and not indices.dtype.is_float)
    assert indices
    return site.schedule.reshaped(indices, (math.prod(indices.shape),))


def _positions(site: Site, indices: Expression | None, cache: Expression) -> View:
    how = cache.shape[2], "positions of the cache"
    return site.schedule.checked(_flat(site, indices), checked_indices, *how)


def _start(site: Site, start: Expression, count: int, cache: Expression) -> View:
    require(math.prod(start.shape) == 1)
    return site.schedule.checked(_flat(site, start), checked_run, count, cache.shape[2])


def written(
    site: Site, cache: Expression, rows: Expression, starts: View | None, first_user: int
) -> Expression:
    """`rows` is ... x Users x Heads x Rows x Width, and `starts` is ... x Users."""
    schedule, (*outer, users, _, count, _) = site.schedule, rows.shape
    result, whole = schedule.copied(cache), slice(None)
    own = result.sliced(
        [*[whole] * len(outer), slice(first_user, first_user + users), *[whole] * 3]
    )
    first = own.sliced([*[whole] * len(outer), whole, whole, slice(count), whole])
    if first.shape != rows.shape:
        raise ValueError(f"{rows.shape} does not fit in a cache of {cache.shape}")
    if starts is None:
        schedule.store(rows, first)
    else:
        each = View(starts.buffer, (*starts.shape, 1, 1, 1), (*starts.strides, 0, 0, 0))
        schedule.launch(CacheWrite(schedule.vectors, own, rows, each.broadcast(rows.shape)))
    return Expression.of(result)


@rules.add("ttnn.update_cache", indices_from=2)
def update_cache(
    site: Site, cache: Expression, update: Expression, index: Expression, *, batch_offset: int
) -> Expression:
    require(cache.dtype is update.dtype and update.shape[0] == 1)
    rows = update.permuted((2, 1, 0, 3))
    return written(site, cache, rows, _positions(site, index, cache), batch_offset)


@rules.add("ttnn.paged_update_cache", indices_from=2)
def update_unpaged_cache(
    site: Site, cache: Expression, update: Expression, index: Expression, *, share_cache: bool
) -> Expression:
    heads = update.sliced([slice(None), slice(None), slice(cache.shape[1]), slice(None)])
    return update_cache(site, cache, heads.permuted((0, 2, 1, 3)), index, batch_offset=0)


@rules.add("ttnn.fill_cache", indices_from=2)
def fill_cache(
    site: Site,
    cache: Expression,
    fill: Expression,
    start: Expression | None = None,
    *,
    batch_offset: int,
) -> Expression:
    require(cache.dtype is fill.dtype)
    starts = _start(site, start, fill.shape[2], cache) if start else None
    return written(site, cache, fill, starts, batch_offset)


def _grouped(query: Shape, key: Expression, value: Expression) -> Shape:
    """Users x Heads x Group, for queries of Users x Heads x ... x Width."""
    users, heads, length, width = key.shape
    require(key.shape == value.shape and (query[0], query[-1]) == (users, width) and length < 2**29)
    return users, heads, query[1] // heads


def _window(size: int | None, cache: Expression) -> int:
    require(size is None or (type(size) is int and size >= 0))
    return min(size or cache.shape[2], cache.shape[2])


@rules.add("ttnn.prefill_attention")
def prefill(
    site: Site,
    query: Expression,
    key: Expression,
    value: Expression,
    start: Expression,
    *,
    scale: float | None = None,
    sliding_window_size: int | None = None,
) -> Expression:
    require_f32(query, key, value)
    schedule, (_, _, count, width), length = site.schedule, query.shape, key.shape[2]
    grouped, window = _grouped(query.shape, key, value), _window(sliding_window_size, key)
    first = _start(site, start, count, key).broadcast((*grouped, 1, 1))
    q = schedule.stored(schedule.reshaped(query, (*grouped, count, width)))
    k, v = (
        schedule.stored(schedule.reshaped(x, (*grouped[:2], 1, length, width))).broadcast(
            (*grouped, length, width)
        )
        for x in (key, value)
    )
    result = View.new(q.shape, DType.F32, (0, 3, 1, 2, 4))
    factor = width**-0.5 if scale is None else float(scale)
    back = window - 1 if window < length else None
    schedule.launch(Attention(schedule.vectors, result, q, k, v, factor, back, 0, start=first))
    return schedule.reshaped(Expression.of(result), query.shape)


@rules.add("ttnn.scaled_dot_product_attention_decode")
def decode(
    site: Site,
    query: Expression,
    key: Expression,
    value: Expression,
    mask: Expression | None,
    positions: Expression | None,
    sink: Expression | None,
    *,
    is_causal: bool,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    scales_terms: bool = False,
) -> Expression:
    require(not (scales_terms and (mask or sink)))
    require_f32(query, key, value, mask, sink)
    schedule, (_, users, heads, width) = site.schedule, query.shape
    sink = sink and sink.sliced([slice(heads), slice(1)])
    if not is_causal:
        require(not sliding_window_size)
        rows = schedule.reshaped(query, (users, heads, 1, width))
        mask = mask and mask.permuted((0, 2, 1, 3))
        result = attention(site, rows, key, value, mask, sink, is_causal=False, scale=scale)
        return schedule.reshaped(result, query.shape)

    grouped, window = _grouped(query.shape[1:], key, value), _window(sliding_window_size, key)
    last = _positions(site, positions, key).broadcast((users,))
    q, k, v = (
        _dense_rows(site, x) for x in (schedule.reshaped(query, (*grouped, width)), key, value)
    )
    runs = ceil_div(_TASKS, math.prod(grouped[:2]))
    parts = View.new((*grouped[:2], runs, grouped[2], width + 2), DType.F32)
    factor = width**-0.5 if scale is None else float(scale)
    schedule.launch(DecodeAttention(schedule.vectors, parts, q, k, v, last, factor, window))
    sink = sink and schedule.reshaped(sink, (1, grouped[1], 1, grouped[2], 1))
    return schedule.reshaped(_joined(site, parts, sink), query.shape)


def _dense_rows(site: Site, x: Expression) -> View:
    view = site.schedule.stored(x)
    if view.strides[-1] == 1 or view.shape[-1] == 1:
        return view
    return site.schedule.stored(Expression.of(view), range(len(view.shape)))


def _joined(site: Site, parts: View, sink: Expression | None) -> Expression:
    """The runs of `DecodeAttention`, as one."""
    shape = (*parts.shape[:-1], parts.shape[-1] - 2)
    sums, tops, totals = (
        Expression.of(parts.sliced([*[slice(None)] * 4, cut]).broadcast(shape))
        for cut in (slice(-2), slice(-2, -1), slice(-1, None))
    )
    top = tops.folded(m.maximum)
    top = apply(m.maximum, top, sink) if sink else top
    shares = apply(decay, tops - top)
    total = shares.folded(m.add, totals)
    total = total + apply(decay, sink - top) if sink else total
    divisor = apply(m.select, apply(m.eq, total, 0), Expression.full((), 1, DType.F32), total)
    return reduced(site, shares.folded(m.add, sums) / divisor, (2,))
