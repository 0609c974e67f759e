"""Convolution and pooling that a config or a tensor in L1 ties down.

An image that is in L1, or under `l1_full`, is never sliced. One that is sharded stays as it is.
The sources are conv2d_utils.cpp and conv2d_op_program_factory_common.cpp in tt-metal. Pooling and
the tables follow what the mock device reports.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tcomp.core.blockfloat import tile_bytes
from tcomp.core.dtypes import TILE, ceil_div, round_up
from tcomp.layout.placement import Layout, Sharding, Space
from tcomp.targets.ttnn.l1 import matmul, window
from tcomp.targets.ttnn.l1.launch import BF16_TILE, WIDE_TILE, Launch, divisors, tiles
from tcomp.targets.ttnn.l1.window import Sweep, input_pixels
from tcomp.targets.ttnn.window import conv_sides, pool_sides

_TILES = {
    "bf16": BF16_TILE,
    "f32": WIDE_TILE,
    "bfp_bf8": tile_bytes("bfp8"),
    "bfp_bf4": tile_bytes("bfp4"),
}
_TYING = """
    act_block_h_override enable_act_double_buffer enable_weights_double_buffer
    shard_layout slice_type
""".split()  # noqa: SIM905
"""The settings that keep the library from making its least slice."""
_MARGIN = 1.25
"""The library misjudges its slices, and on the mock has needed up to this times the thinnest."""
_DOUBT = 1.1
"""A sharding that is within this factor of the best may be the best by the library's own sums."""


class _Split(NamedTuple):
    """How the images are shared out."""

    kind: Sharding
    by_pixels: int
    by_channels: int
    channels: int
    """Those of one core, with their padding."""


class _Parts(NamedTuple):
    """A core's bytes."""

    shard: int
    """A copy of its part of the images, unless they are sharded already."""
    halo: int
    untilizing: int
    """The buffers through which tiles reach the halo."""
    result: int
    buffers: int
    tables: int

    @property
    def computing(self) -> int:
        return self.halo + self.result + self.buffers


_Method = Callable[[Launch, Sweep, _Split], _Parts]


def _as_sharded(op: Launch) -> _Split | None:
    if not (shards := op.shards(0)):
        return None
    channels = round_up(shards.shape[-1], TILE if op.is_tiled else 8)
    return _Split(shards.kind, math.prod(shards.grid[:-1]), shards.grid[-1], channels)


def _largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in divisors(number) if divisor <= most)


def _cores_for(count: int, most: int, multiple: int = 1) -> int:
    """The most cores among which so many things leave none idle, when padded to a multiple."""
    padded = ((n, round_up(count, n * multiple)) for n in range(most, 1, -1))
    return next((n for n, total in padded if total - count < total // n), 1)


def _split(op: Launch, kind: Sharding, runs: int, unit: int, *, pads: bool) -> _Split:
    """Of so many runs of pixels, and of the channels in units. Some ops cannot pad the channels."""
    cores, channels = len(op.device.cores), op.shape()[-1]
    most = {Sharding.HEIGHT: (cores, 1), Sharding.WIDTH: (1, cores)}.get(kind, op.device.grid)
    down = _cores_for(runs, most[0], op.setting("act_block_h_override", 0) // TILE or 1)
    units = ceil_div(channels, unit)
    if kind is Sharding.BLOCK and not pads:
        units = math.gcd(units, tiles(op.result[-1]))
    across = _cores_for(units, most[1]) if pads else _largest_divisor(units, most[1])
    return _Split(kind, down, across, round_up(ceil_div(channels, across), unit))


def _kinds(op: Launch) -> list[Sharding]:
    return [kind for kind in Sharding if kind == op.setting("shard_layout")] or list(Sharding)


def _gathered(op: Launch, sweep: Sweep, split: _Split, run: int, result: int, own: int) -> _Parts:
    """The parts of an op whose cores each make a run of pixels."""
    pixel, reach = split.channels * op.itemsize, sweep.halo(run)
    pixels = ceil_div(input_pixels(op, sweep), split.by_pixels)
    shard = round_up(pixels, TILE) * pixel * (split != _as_sharded(op))
    # A table has an entry for each row, and for each piece of one that goes to another core.
    rows, sources = ceil_div(max(reach, pixels), sweep.across.extent), ceil_div(reach, pixels)
    is_skewed = sweep.down.stride > 1 and split.kind is Sharding.HEIGHT and op.is_tiled
    tables = 96 + 24 * rows + 8 * tiles(pixels) + 80 * sources + 1024 * is_skewed
    untilizing = 4 * tiles(split.channels) * op.tile * op.is_tiled + 2 * pixel + tables
    return _Parts(shard, (reach + 2) * pixel, untilizing, result, own + tables, tables)


def _weight_tile(op: Launch) -> int:
    """Weights that are on the host are converted as the config says."""
    is_prepared = op.typed(1)[1].on_device
    return op.tile_of(1) if is_prepared else _TILES.get(op.setting("weights_dtype"), op.tile_of(1))


def _convolved(op: Launch, sweep: Sweep, split: _Split) -> _Parts:
    """A core gathers a block of windows, tilizes it, and multiplies it by a block of weights."""
    kind, (_, down, across), result = split.kind, sweep, op.tile_of(-1)
    share = ceil_div(tiles(sweep.pixels), split.by_pixels)
    height = _largest_divisor(share, op.setting("act_block_h_override", 0) // TILE or share)
    cores = {Sharding.HEIGHT: 1, Sharding.BLOCK: op.device.grid[1]}.get(kind, len(op.device.cores))
    width = ceil_div(tiles(op.get("out_channels")), cores)
    depth = tiles(split.channels * across.kernel)
    if kind is Sharding.WIDTH:
        depth = ceil_div(depth * down.kernel, op.setting("act_block_w_div") or 1)
    weights = 1 + op.setting("enable_weights_double_buffer", False)
    windows = height * (1 + op.setting("enable_act_double_buffer", False))
    if kind is Sharding.HEIGHT:
        weights = down.kernel if height < share else weights  # They are all kept, to use again.
        gathering = windows * op.tile
    else:  # The tiles go round the cores, and the rows need a buffer of their own.
        rows = 2 if kind is Sharding.WIDTH else windows * (op.tile != result)
        gathering = windows * result + rows * op.tile
    partial = result
    if op.setting("packer_l1_acc"):
        partial = WIDE_TILE if op.sums_in_f32 else BF16_TILE
    is_apart = partial != result or not op.is_result_tiled
    buffers = depth * (gathering + height * result) + height * width * partial * is_apart
    buffers += (weights * depth + op.has(2)) * width * _weight_tile(op)
    return _gathered(op, sweep, split, TILE * share, share * width * result, buffers)


def _pointwise(op: Launch, sweep: Sweep, split: _Split) -> _Parts:
    """A matmul in one block, with no halo."""
    height, depth = ceil_div(tiles(sweep.pixels), split.by_pixels), tiles(split.channels)
    width, tile = ceil_div(tiles(op.get("out_channels")), split.by_channels), _weight_tile(op)
    in_place = depth if split.kind is Sharding.HEIGHT else None
    factors = matmul.Factors(split.by_channels, in_place, tile, tile * op.has(2), True)
    buffers = matmul.multicast(op, matmul.Blocks((height, width), height, depth, width), factors)
    copies = (split != _as_sharded(op)) + (not op.is_tiled)
    operand = copies * height * depth * op.tile  # It stands where a halo would, to the end.
    return _Parts(0, operand, 0, height * width * op.tile_of(-1), buffers, 0)


def _is_pointwise(op: Launch) -> bool:
    is_unit = {*op.get("kernel_size"), *op.get("stride")} == {1} and not any(op.get("padding"))
    return is_unit and op.setting("shard_layout") != Sharding.WIDTH


def _in_its_release(op: Launch) -> Launch:
    """The library once took blocks one tile high wherever it chose the sharding itself.

    A dump names no release, but tt-mlir did not then say where a convolution keeps its tables.
    """
    said = "config_tensors_in_dram", "shard_layout"
    if op.config is None or op.config.keys() & said or op.setting("act_block_h_override"):
        return op
    return op if op.shards(0) else op._replace(config={**op.config, "act_block_h_override": TILE})


def _convolutions(op: Launch, sweep: Sweep, rule: _Method) -> list[_Parts]:
    """One for each sharding that the library may choose."""
    op, given = _in_its_release(op), _as_sharded(op)
    if given and not op.setting("reshard_if_not_optimal"):
        return [rule(op, sweep, given)]
    splits, pads = [], rule is _convolved
    for kind in [given.kind] if given else _kinds(op):
        unit = TILE if op.is_tiled or kind is Sharding.WIDTH or not pads else 8
        splits.append(_split(op, kind, tiles(sweep.pixels), unit, pads=pads))
    ways = [rule(op, sweep, split) for split in splits]
    # It prefers the first to one that would keep less than a row of cores busy.
    columns, outputs = op.device.grid[1], tiles(op.get("out_channels"))
    busy = (s.by_pixels * max(s.by_channels, min(outputs, columns)) > columns for s in splits)
    least = min(way.computing for way in (ways[0], *itertools.compress(ways, busy)))
    return [way for way in ways if way.computing <= _DOUBT * least]


def _pooled(op: Launch, sweep: Sweep, split: _Split) -> _Parts:
    run = ceil_div(sweep.pixels, split.by_pixels)
    window_tiles = min(tiles(split.channels), 8) * (1 + window.has_large_window(op))
    buffers = (3 + 2 * max(window_tiles, 2)) * BF16_TILE
    result = run * round_up(split.channels, 16) * op.itemsize
    if op.is_result_tiled:
        result = tiles(run) * tiles(split.channels) * op.tile
        buffers += tiles(split.channels) * op.tile
    return _gathered(op, sweep, split, run, result, buffers)


def _pools(op: Launch) -> list[_Parts]:
    """It shards for the smallest result and buffers, with no regard to the halo."""
    sweep = window.sweep_of(op, pool_sides(op.get("padding")))
    if given := _as_sharded(op):
        return [_pooled(op, sweep, given)]
    run, unit = (TILE, TILE) if op.is_tiled else (1, 8)
    runs = ceil_div(sweep.pixels, run)
    splits = [_split(op, kind, runs, unit, pads=False) for kind in _kinds(op)]
    ways = [_pooled(op, sweep, split) for split in splits]
    least = min(way.result + way.buffers for way in ways)
    return [way for way in ways if way.result + way.buffers <= _DOUBT * least]


def _is_whole(op: Launch) -> bool:
    return op.typed(0)[1].space is Space.L1 or op.setting("slice_type") == "l1_full"


def _beside_the_result(op: Launch, parts: _Parts, freed: int, is_moved: bool) -> int:
    """The fuller of its two stages. Unless the halo is moved, what is freed leaves a hole."""
    gathering = parts.shard + parts.halo + parts.untilizing
    freed = freed if is_moved else parts.result * (parts.result <= freed)
    last = parts.buffers if op.shards(-1) else max(parts.buffers, op.result_bytes)
    computing = parts.shard + parts.halo + parts.result + last - freed
    return max(gathering, computing, op.result_bytes) - op.result_bytes


def _convolution(op: Launch, sweep: Sweep, rule: _Method = _convolved) -> int:
    is_consumed = op.setting("deallocate_activation") and rule is _convolved
    consumed, is_moved = op.l1_bytes(0) * bool(is_consumed), op.setting("reallocate_halo_output")
    return max(
        _beside_the_result(op, way, way.shard + consumed, is_moved is not False)
        for way in _convolutions(op, sweep, rule)
    )


def _as_rows(op: Launch) -> Launch:
    """A slice is untilized as it is read."""
    spec, placement = op.typed(0)
    return op._replace(
        operands=[(spec, replace(placement, layout=Layout.ROW_MAJOR)), *op.operands[1:]]
    )


def _slice(op: Launch, sweep: Sweep) -> Sweep | None:
    """As the config says, or else the thinnest: a row, or columns for one tile."""
    is_tall = op.get("input_height") > 3 * op.get("input_width")
    by_rows = op.setting("slice_type", "dram_height" * is_tall) == "dram_height"
    units = sweep.down.positions if by_rows else tiles(sweep.across.positions)
    size = ceil_div(units, op.setting("num_slices") or units)
    if size == units or sweep.across.positions < TILE:
        return None
    return sweep.as_slice().cut(rows=size) if by_rows else sweep.as_slice().cut(columns=TILE * size)


def convolution(op: Launch) -> int:
    sweep = window.sweep_of(op, conv_sides(op.get("padding")))
    if _is_pointwise(op):
        is_sharded = op.shards(0) or op.setting("shard_layout")
        return _convolution(op, sweep, _pointwise) if is_sharded else matmul.LEAST
    if _is_whole(op):
        return _convolution(op, sweep)
    if not (op.held or any(map(op.setting, _TYING))):
        return window.RULES["conv2d"](op)
    whole, rows = _convolution(op, sweep), _as_rows(op)
    if (part := _slice(op, sweep)) is None:
        return whole
    sliced = max(_convolution(rows, part), 7 * WIDE_TILE)  # To cut it out takes some too.
    if op.setting("num_slices"):
        return sliced
    if op.shape()[-1] % TILE and _convolution(rows, sweep) <= op.room:
        return whole  # It expects room, as it forgets that tiles pad the channels.
    return min(whole, int(_MARGIN * sliced))


def transposed_convolution(op: Launch) -> int:
    if not _is_whole(op):
        return window.RULES["conv_transpose2d"](op)
    return _convolution(op, window.transposed_sweep(op))


def pool(op: Launch) -> int:
    """It frees its sharded copy of the images only if they are in DRAM."""
    ways, frees = _pools(op), op.typed(0)[1].space is Space.DRAM
    whole = max(_beside_the_result(op, way, way.shard * frees, True) for way in ways)
    return whole if _is_whole(op) else min(whole, window.RULES["max_pool2d"](op))


def convolution_tables(op: Launch) -> int:
    if op.config is None or op.setting("config_tensors_in_dram") or _is_pointwise(op):
        return 0
    sweep = window.sweep_of(op, conv_sides(op.get("padding")))
    return max(way.tables for way in _convolutions(op, sweep, _convolved))


def pool_tables(op: Launch) -> int:
    if op.config is None or op.get("config_tensors_in_dram"):
        return 0
    return max(way.tables for way in _pools(op))
