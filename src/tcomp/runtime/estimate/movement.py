"""Ops that move elements. Whole tiles go at the memory's rate, and rows go one request each."""

import math
from dataclasses import replace

from tcomp.core.dtypes import TILE, ceil_div
from tcomp.layout.placement import Layout, Space
from tcomp.runtime.devices.tenstorrent.audit import is_view
from tcomp.runtime.estimate.cost import FAIR, FREE, GUESS, ROUGH, Cost, overlapped, total
from tcomp.runtime.estimate.traffic import (
    Flow,
    Rule,
    cores_for,
    flow,
    flows,
    is_local,
    noc_seconds,
    streamed,
    tile_count,
)
from tcomp.targets import rates
from tcomp.targets.tenstorrent import matrix_shape
from tcomp.targets.ttnn.l1.launch import Launch, Typed, tiles

_FACE = TILE // 2
"""A tile is four squares of this side, so one of its rows lies in two pieces."""


def _pages(op: Launch) -> float:
    return flow(op.device, op.results[0]).pages


def copy(op: Launch, doubt: float = FAIR) -> Cost:
    """Page by page."""
    if all(map(is_local, op.tensors())):
        size = op.device.bank_bytes(*op.results[0])
        return overlapped(doubt, rates.LAUNCH, noc_seconds(op, size))
    return streamed(op, doubt, cores_for(op, _pages(op)), computes=False)


def _to_memory(op: Launch) -> Cost:
    """A core asks for its whole shard at once, but for rows from DRAM, which it must align."""
    _, source = op.typed(0)
    is_aligning = source.space is Space.DRAM and source.layout is Layout.ROW_MAJOR
    if is_local(op.typed(0)) and is_local(op.results[0]):
        size = op.device.bank_bytes(*op.results[0])
        return overlapped(ROUGH, rates.LAUNCH, noc_seconds(op, size, rates.MULTICAST_SHARE))
    if not (is_local(op.typed(0)) or is_local(op.results[0])) or is_aligning:
        return copy(op)
    cores = cores_for(op, _pages(op))
    return streamed(op, FAIR, cores, page_cycles=rates.REQUEST_CYCLES, computes=False)


def _retile(op: Launch) -> Cost:
    """A core takes 32 rows at a time. It waits for each in turn if some tile is not full."""
    rows, width = matrix_shape(op.shape(), Layout.TILE)
    cores = cores_for(op, rows * width if rows == 1 else rows)
    is_ragged = any(size % TILE for size in (1, *op.shape())[-2:])
    page = rates.ROUND_TRIP_CYCLES if is_ragged else rates.REQUEST_CYCLES
    cycles = ceil_div(rows * width, cores) * rates.MATRIX_CYCLES
    return streamed(op, ROUGH, cores, cycles=cycles, page_cycles=page)


def _conversion(op: Launch) -> Cost:
    """Any change of layout, memory or type."""
    source, result = op.typed(0), op.results[0]
    if source == result:
        return FREE
    return _to_memory(op) if source[1].layout is result[1].layout else _retile(op)


def _by_faces(op: Launch, waits: float) -> Cost:
    """Tiles are put together from pieces of rows, after so many round trips in all."""
    cores, width = cores_for(op, _pages(op)), op.result[-1]
    pieces = math.prod(op.result[:-1]) * ceil_div(width, _FACE)
    cycles = waits * rates.ROUND_TRIP_CYCLES + pieces * rates.REQUEST_CYCLES
    rounds = ceil_div(int(_pages(op)), cores)
    return streamed(op, ROUGH, cores, cycles=cycles / _pages(op) * rounds, computes=False)


def _reshape(op: Launch) -> Cost:
    """With another width, each row of a tile comes from a tile of its own."""
    if is_view(op.typed(0), op.results[0]):  # type: ignore[arg-type]
        return FREE
    if not op.is_tiled:
        return streamed(op, ROUGH, cores_for(op, _pages(op)), computes=False)
    if op.shape()[-1] == op.result[-1]:
        return _by_faces(op, tile_count(op.typed(0)) + _pages(op))
    return _by_faces(op, math.prod(op.result[:-1]) * tiles(op.result[-1]))


def _permute(op: Launch) -> Cost:
    order = tuple(op.get("permutation"))
    if op.is_tiled and min(order[-2:], default=0) < len(order) - 2:
        return _by_faces(op, max(tile_count(op.typed(0)), _pages(op)))
    if op.is_tiled or order[-1:] == (len(order) - 1,):
        return streamed(op, FAIR, cores_for(op, _pages(op)))
    blocks = [flow(op.device, t)._replace(pages=TILE * tile_count(t)) for t in op.tensors()]
    cores, page = cores_for(op, tile_count(op.typed(0))), rates.REQUEST_CYCLES
    return streamed(op, ROUGH, cores, page_cycles=page, reads=blocks[:1], writes=blocks[1:])


def _as_rows(tensor: Typed) -> Typed:
    return tensor[0], replace(tensor[1], layout=Layout.ROW_MAJOR, packing=None)


def _through_rows(op: Launch, rule: Rule) -> Cost:
    """What would cut through tiles is done on rows, between two conversions."""
    given, result = [*filter(None, op.operands)], op.results[0]
    on_rows = op._replace(operands=[*map(_as_rows, given)], results=[_as_rows(result)])
    changes = [*((each, _as_rows(each)) for each in given), (_as_rows(result), result)]
    retiling = (_retile(op._replace(operands=[a], results=[b])) for a, b in changes)
    return total([rule(on_rows), *retiling])


def select(op: Launch, doubt: float = FAIR) -> Cost:
    """It reads only the pages that it writes."""
    written = flow(op.device, op.results[0])
    reads = [written._replace(space=each.space) for each in flows(op, op.operands)[-1:]]
    page = rates.ROUND_TRIP_CYCLES if op.is_result_tiled else 3 * rates.REQUEST_CYCLES
    cores = cores_for(op, written.pages)
    return streamed(op, doubt, cores, page_cycles=page, reads=reads, computes=False)


def _slice(op: Launch) -> Cost:
    is_cutting = any(begin % TILE for begin in op.get("begins")[-2:]) or {*op.get("step")} - {1}
    return _through_rows(op, select) if op.is_tiled and is_cutting else select(op)


def _concat(op: Launch) -> Cost:
    dim = op.get("dim") % len(op.result) - len(op.result)
    sizes = [op.shape(position)[dim] for position in range(len(op.operands))]
    if op.is_tiled and dim >= -2 and any(size % TILE for size in sizes):
        return _through_rows(op, _concat)
    return copy(op)


def _embedding(op: Launch) -> Cost:
    """The cores share the indices, and fetch a row for each."""
    rows, result = _as_rows(op.results[0]), op.results[0]
    fetched = select(op._replace(results=[rows]), ROUGH)
    return total([fetched, _conversion(op._replace(operands=[rows], results=[result]))])


def _by_elements(op: Launch) -> Cost:
    """A core takes a row of tiles, and its scalar processor looks up one index at a time."""
    cores = cores_for(op, matrix_shape(op.shape(1), Layout.TILE)[0])
    return streamed(op, GUESS, cores, cycles=math.prod(op.shape(1)) / cores * rates.SCALAR_CYCLES)


def _update_cache(op: Launch) -> Cost:
    """For each user and head, a row of tiles is read, changed and written back."""
    users, heads, _, width = op.shape()[-4:]
    count = min(users, math.prod(op.shape(1)) // (heads * width)) * heads * tiles(width)
    touched = [Flow(op.typed(0)[1].space, count, count * op.tile_of(0))]
    cores = cores_for(op, max(users, heads))
    return streamed(op, GUESS, cores, reads=touched, writes=touched)


def _fill_cache(op: Launch) -> Cost:
    """One call for each user."""
    users = op.shape(1)[0]
    entries = [flow(op.device, op.typed(1)).times(1 / users)]
    cores = cores_for(op, entries[0].pages)
    return streamed(op, ROUGH, cores, reads=entries, writes=entries).times(users)


_CONVERSIONS = "to_layout", "to_memory_config", "to_device"
_HEADS = """
    concatenate_heads nlp_concat_heads nlp_concat_heads_decode nlp_create_qkv_heads_decode
    split_query_key_value_and_split_heads
"""

RULES: dict[str, Rule] = {
    **dict.fromkeys(_CONVERSIONS, _conversion),
    **dict.fromkeys(("assign", *_HEADS.split()), copy),
    **dict.fromkeys(("pad", "repeat", "repeat_interleave", "upsample"), lambda op: copy(op, GUESS)),
    **dict.fromkeys(("gather", "scatter"), _by_elements),
    **dict.fromkeys(("update_cache", "paged_update_cache"), _update_cache),
    "slice_dynamic": lambda op: select(op._replace(operands=op.operands[:1]), GUESS),
    "mesh_partition": select,
    "reshape": _reshape,
    "permute": _permute,
    "slice_static": _slice,
    "concat": _concat,
    "embedding": _embedding,
    "fill_cache": _fill_cache,
}
