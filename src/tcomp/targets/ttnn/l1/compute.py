"""Reductions, norms, matmuls and attention.

The library ships no source for how these are planned, so each rule follows the buffers that its
mock device reports. A bare number of tiles is the most that was seen in the least memory.
"""

import math

from tcomp.core.dtypes import TILE, ceil_div, round_up
from tcomp.targets.ttnn.contraction import DecodeConfig, decode_config
from tcomp.targets.ttnn.l1.launch import BF16_TILE, WIDE_TILE, Launch, Rule, tiles


def streaming(op: Launch) -> int:
    """Two tiles of each tensor that is not in place, and two more of one that is broadcast."""
    return sum(
        2 * TILE * TILE * spec.dtype.itemsize * (1 if spec.shape == op.result else 2)
        for spec, placement in op.tensors()
        if placement.on_device and not placement.shards
    )


def _fixed(count: int) -> Rule:
    return lambda _: count * WIDE_TILE


matmul = _fixed(7)
"""Its blocks shrink to what is free, down to a tile."""
reduction = _fixed(11)
_norm = _fixed(50)
"""It holds a whole band of tiles if there is room, and otherwise makes several passes."""


def sharded_norm(op: Launch, moments: int) -> int:
    """Two copies of the shard, and for each moment a partial result from each core of the row.

    A layer norm, which has two moments, works in f32. An RMS norm does so only if it is told to.
    """
    if not op.shards(0):
        return _norm(op)
    height, width = op.shard_tiles(0)
    is_wide = op.setting("fp32_dest_acc_en", moments == 2 or op.config is None)
    sums = moments * (2 * height + ceil_div(tiles(op.shape()[-1]), width)) + height
    terms = width * (op.tile_of(1) + op.tile_of(2))
    return (2 * height * width + sums + 5) * (WIDE_TILE if is_wide else BF16_TILE) + terms


def _softmax(op: Launch) -> int:
    """Along the last axis it holds a band of tiles and their exponentials, or else 80 of each.

    It chooses by the size of L1, and not by what is free.
    """
    shape = op.shape()
    if op.get("dimension", -1) % len(shape) < len(shape) - 1 or len(shape) > 4:
        return 13 * WIDE_TILE
    block, exponential = (4, WIDE_TILE) if op.sums_in_f32 else (8, BF16_TILE)
    others = max(16 * WIDE_TILE, 2 * block * op.tile + 8 * WIDE_TILE)
    whole = round_up(tiles(shape[-1]), block) * (op.tile + exponential)
    if whole <= 0.9 * op.unreserved:
        return whole + others
    return 80 * (op.tile + 2 * WIDE_TILE) + others


def _argmax(op: Launch) -> int:
    """A row of the result. Along the last axis, each core's best for that row is gathered too."""
    shape, width = op.shape(), op.result[-1]
    axis = op.get("dim")
    if op.is_tiled or (axis is not None and axis % len(shape) < len(shape) - 1):
        return max(op.tile + 4 * width, 5 * op.tile)
    cores = len(op.device.cores)
    share = op.row(max(ceil_div(shape[-1], cores), 2 * TILE))
    used = min(cores, ceil_div(op.row(shape[-1]), op.device.dram_alignment))
    return 2 * share + round_up(4 * width, 32) + used * (round_up(4 * width, 32) + op.row(width))


def _sort(op: Launch) -> int:
    """One core takes up to 64 tiles with their indices. Longer rows are shared out."""
    width = 1 << (tiles(op.shape()[op.get("dim", -1)]) - 1).bit_length()
    tile = op.tile if op.tensors()[0][0].dtype.is_float else WIDE_TILE
    return (2 * max(width, 2) + 14) * tile if width <= 64 else 24 * WIDE_TILE


def _topk(op: Launch) -> int:
    """Three bands of k values with their indices, or for a small k, what each core has found."""
    width, kept = op.shape()[op.get("dim", -1)], tiles(op.get("k"))
    narrow = op.itemsize == 2 and width <= 1 << 16
    value, index = (op.tile, BF16_TILE) if narrow else (WIDE_TILE, WIDE_TILE)
    alone = (2 * kept + 6) * (value + index) + kept * (op.tile + index)
    shared = kept <= 2 and 4096 <= width < 1 << 16 and width.bit_count() == 1
    return max(alone, 136 * (value + index) if shared else 0)


def _attention(op: Launch) -> int:
    """32 queries by 32 keys at a time: nine bands of tiles across the head."""
    bands = 9 if op.get("is_causal", True) else 8
    return (bands * tiles(op.shape()[-1]) + 16) * BF16_TILE


def _prefill(op: Launch) -> int:
    """The same, from a paged cache: ten bands."""
    return (10 * tiles(op.shape()[-1]) + 16) * BF16_TILE


def _decode(op: Launch) -> int:
    """Up to 512 keys and values, twice over, and a partial result from each core of the head."""
    (_, users, heads, width), (_, key_heads, length, _) = op.shape(0), op.shape(1)
    across, chunk = tiles(width), min(tiles(length) & -tiles(length), 512 // TILE)
    halved = op.get("is_causal", True) and heads <= TILE // 2
    band = tiles(heads) * BF16_TILE // (2 if halved else 1)
    config = decode_config(op.shape(1)) if op.config is None else None
    if op.setting("rows"):
        grid = op.setting("columns"), op.setting("rows")
        config = DecodeConfig(grid, op.setting("k_chunk_size", 0))
    sharing = len(op.device.cores) // (users * key_heads)
    if config:
        most = op.setting("max_cores_per_head_batch", 16)
        sharing = min(math.prod(config.grid) // (users * key_heads), most)
        chunk = config.keys // TILE or chunk
    keys = 4 * chunk * across * min(op.tile_of(1), BF16_TILE)
    partial = max(sharing - 1, 0) * (across + 2) * band
    own = (8 * across + 2 * chunk + 13 + op.has(5)) * band + 3 * BF16_TILE + 8 * users
    return keys + partial + own


RULES: dict[str, Rule] = {
    "matmul": matmul,
    "linear": matmul,
    **dict.fromkeys(("mean", "max", "min", "prod", "cumsum", "cumprod"), reduction),
    **dict.fromkeys(("layer_norm", "rms_norm", "group_norm"), _norm),
    "batch_norm_inference": _fixed(18),
    "softmax": _softmax,
    "argmax": _argmax,
    "sort": _sort,
    "topk": _topk,
    "scaled_dot_product_attention": _attention,
    "prefill_attention": _prefill,
    "scaled_dot_product_attention_decode": _decode,
}
