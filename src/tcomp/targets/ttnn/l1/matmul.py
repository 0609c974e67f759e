"""Matmuls whose blocks are set by a program config or by shards.

The sources are matmul_program_config.cpp and matmul_utilities.cpp in tt-metal. The buffers of each
program are as the mock device reports them.
"""

import itertools
import math
from typing import NamedTuple

from tcomp.core.dtypes import ceil_div, round_up
from tcomp.layout.placement import Sharding, Space
from tcomp.targets.ttnn.l1.launch import BF16_TILE, WIDE_TILE, Launch, divisors, tiles

_TRANSPOSES = "transpose_a", "transpose_b"
LEAST = 9 * WIDE_TILE
"""With no config and no shards, its blocks shrink to what is free, down to about this."""


class Blocks(NamedTuple):
    """In tiles: a core's share of the result, and the blocks that it works in."""

    share: tuple[int, int]
    height: int
    depth: int
    width: int


class Factors(NamedTuple):
    """What a multicast program needs to know of its operands."""

    steps: int
    """The blocks that it sums for each block of the result."""
    shard: int | None
    """The tiles across the first operand's shard, if that is sharded by height."""
    weight_tile: int
    bias_tile: int
    is_in_place: bool
    """Whether the result is made in its shards."""


def multicast(op: Launch, blocks: Blocks, factors: Factors) -> int:
    """A block of each operand, twice over if there is a next one, and a block of the result."""
    (share, height, depth, width), buffers = blocks, min(factors.steps, 2)
    first = buffers * height * depth
    if factors.shard:  # It is read where it lies, or else copied whole in the order of the blocks.
        is_in_order = depth == factors.shard and (height == share[0] or width == share[1])
        first = 0 if is_in_order else share[0] * factors.shard
    first += buffers * height * depth * bool(op.get("transpose_a"))
    second = width * (buffers * depth * factors.weight_tile + factors.bias_tile)
    return first * op.tile_of(0) + second + _sums(op, blocks, factors.steps, factors.is_in_place)


def _sums(op: Launch, blocks: Blocks, steps: int, is_in_place: bool) -> int:
    """Partial sums share the result's buffer if they are of its type, and it holds one block."""
    result, area = op.tile_of(-1), blocks.height * blocks.width
    partial = WIDE_TILE if op.sums_in_f32 else result
    if steps > 1 and op.setting("packer_l1_acc", True) and not op.sums_in_f32:
        partial = BF16_TILE
    if is_in_place:
        return area * partial * (partial != result or area != math.prod(blocks.share))
    return area * (result + partial * (partial != result))


def _inner(op: Launch) -> int:
    return tiles(op.shape()[-2:][0 if op.get("transpose_a") else -1])


def _multicast(op: Launch, blocks: Blocks) -> int:
    shards, batches = op.shards(0), math.prod(op.shape(1)[:-2])
    by_height = shards and shards.kind is Sharding.HEIGHT
    factors = Factors(
        steps=batches * ceil_div(_inner(op), blocks.depth),
        shard=op.shard_tiles(0)[1] if by_height else None,
        weight_tile=op.tile_of(1),
        bias_tile=op.tile_of(2),
        is_in_place=bool(op.shards(-1)),
    )
    return multicast(op, blocks, factors)


def _batched(op: Launch, height: int, depth: int, width: int) -> int:
    """Each core multiplies whole matrices, and reads those that are sharded where they lie."""
    first = height * op.tile_of(0) * ((not op.shards(0)) + bool(op.get("transpose_a")))
    second = width * op.tile_of(1) * (not op.shards(1))
    blocks = Blocks((height, width), height, depth, width)
    sums = _sums(op, blocks, ceil_div(_inner(op), depth), bool(op.shards(-1)))
    return 2 * depth * (first + second) + sums + height * width * op.tile_of(2)


def _dram_sharded(op: Launch, height: int, depth: int) -> int:
    """One core works for each channel of DRAM, with three blocks of its weights in flight."""
    width = op.shard_tiles(1)[1]
    operands = depth * (2 * height * op.tile_of(0) + 3 * width * op.tile_of(1))
    padded = round_up(width, ceil_div(width, 4 if op.sums_in_f32 else 8))  # To equal subblocks.
    sums = _sums(op, Blocks((height, padded), height, depth, padded), 2, False)
    return operands + sums + padded * op.tile_of(2)


def _configured(op: Launch) -> int:
    """Only the multicast configs name blocks of the result, and they did not at first."""
    depth, height, width = (
        op.setting(field) or 1 for field in ("in0_block_w", "per_core_m", "per_core_n")
    )
    if op.shards(1) and op.typed(1)[1].space is Space.DRAM and not op.setting("out_block_h"):
        return _dram_sharded(op, height, depth)
    if op.setting("out_block_h") is None and math.prod(op.shape(1)[:-2]) > 1:
        return _batched(op, height, depth, width)
    block = op.setting("out_block_h") or height, op.setting("out_block_w") or width
    need = _multicast(op, Blocks((height, width), block[0], depth, block[1]))
    return need if op.setting("out_block_h") else max(need, _batched(op, height, depth, width))


def _expected(op: Launch, height: int, depth: int, width: int) -> int:
    """The library's own estimate, by which it chooses blocks."""
    tile, partial = op.tile_of(0), WIDE_TILE if op.sums_in_f32 else max(op.tile_of(-1), BF16_TILE)
    first = 2 * height * tile * (1 + bool(op.get("transpose_a")))
    operands = depth * (first + 2 * width * op.tile_of(1) + op.tile_of(2))
    shard = height * op.shard_tiles(0)[1] * tile if op.shards(0) else 0
    return operands + shard + height * width * (tile + partial)


def _chosen(op: Launch, share: tuple[int, int], depth: int) -> int:
    """It takes the largest blocks that it expects to fit, even if it cannot use them."""
    sizes = itertools.product(*map(divisors, share))
    fitting = [(h, w) for h, w in sizes if _expected(op, h, depth, w) < op.room]
    height, width = max(
        fitting, key=lambda size: (math.prod(size), min(size), size), default=(1, 1)
    )
    if op.shards(-1) and height > 1 and width < share[1]:  # A shard is written row by row.
        return _expected(op, share[0], depth, share[1]) - op.result_bytes
    return _multicast(op, Blocks(share, height, depth, width))


def _sharding(op: Launch, side: int, asked: Sharding | None) -> Sharding | None:
    """How squares of the result lie on the cores. With None, it falls back to a tile at a time."""
    rows, columns = (ceil_div(tiles(n), side) for n in (math.prod(op.result[:-1]), op.result[-1]))
    down, across = op.device.grid
    if rows * columns > down * across:
        return None
    if rows > down or columns > across or rows == columns == 1:
        return asked
    return Sharding.WIDTH if rows == 1 else Sharding.HEIGHT if columns == 1 else Sharding.BLOCK


def _for_squares(op: Launch, asked: Sharding | None) -> int:
    """It takes the largest square that it expects to fit. If that will not do, one that would."""
    needs = {side: _expected(op, side, 2, side) for side in (1, 2, 4, 8, 16)}
    side, if_empty = (
        max((side for side, need in needs.items() if need < room), default=1)
        for room in (op.room, op.device.l1_capacity)
    )
    suited = [asked, _sharding(op, if_empty, asked)] if asked else list(Sharding)
    larger = range(side, if_empty)
    unsuited = [n for n in needs if n in larger and _sharding(op, n, asked) not in suited]
    if side not in unsuited:
        return 0
    return needs[next(n for n in needs if n > side and n not in unsuited)] - op.result_bytes


def _unconfigured(op: Launch) -> int:
    if not (shards := op.shards(0)):
        if asked := op.shards(-1):
            depth = 2 - _inner(op) % 2
            return max(_for_squares(op, asked.kind), _chosen(op, op.shard_tiles(-1), depth))
        return LEAST + op.l1_bytes(0) * bool(op.get("transpose_a"))  # It may copy.
    (height, across), inner, columns = op.shard_tiles(0), _inner(op), tiles(op.result[-1])
    if math.prod(op.shape(1)[:-2]) > 1:
        return _batched(op, height, across, columns)
    is_ragged = shards.kind is Sharding.BLOCK and inner % across
    share = height, ceil_div(columns, ceil_div(inner, across))
    return _chosen(op, share, 1 if is_ragged else math.gcd(across, inner))


def matmul(op: Launch) -> int:
    if op.setting("in0_block_w"):
        return _configured(op)
    if not (op.has(2) and op.result_bytes):
        return _unconfigured(op)
    # The bias is added by an op of its own, which fails after a transposed product by single tiles.
    product, is_turned = op._replace(operands=op.operands[:2]), any(map(op.get, _TRANSPOSES))
    squares = _for_squares(product, None) if is_turned and not op.shards(0) else 0
    return max(_unconfigured(product), squares, op.result_bytes + 8 * op.tile_of(-1))
