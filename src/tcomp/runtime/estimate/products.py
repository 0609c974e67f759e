"""Matmuls, convolutions, pooling and attention."""

import math
from functools import partial
from typing import NamedTuple

from tcomp.core.blockfloat import tile_bytes
from tcomp.core.dtypes import TILE, DType, ceil_div
from tcomp.layout.placement import Layout, Space
from tcomp.runtime.estimate import elementwise
from tcomp.runtime.estimate.cost import FAIR, FREE, GUESS, ROUGH, SURE, Cost, overlapped, total
from tcomp.runtime.estimate.traffic import (
    cores_for,
    dram_seconds,
    flows,
    is_local,
    noc_seconds,
    seconds_of,
    streamed,
    tile_count,
)
from tcomp.targets import rates
from tcomp.targets.tenstorrent import matrix_shape
from tcomp.targets.ttnn.l1.launch import BF16_TILE, Launch, tiles

_PREPARED = {"bfp_bf8": tile_bytes("bfp8"), "bfp_bf4": tile_bytes("bfp4"), "bf16": BF16_TILE}
"""The bytes of a tile of a convolution's weights, by the type that its config gives them."""
_LARGE = 50 * rates.MICROSECOND
"""From here on, the costs that these rules leave out no longer matter."""


class Product(NamedTuple):
    """In tiles."""

    rows: int
    depth: int
    columns: int


def share(product: Product, grid: tuple[int, int]) -> tuple[int, int]:
    """The block of the result that the busiest core has, when it is cut one way or both.

    >>> share(Product(64, 9, 96), (8, 8)), share(Product(1, 9, 448), (8, 8))
    ((8, 12), (1, 7))
    """
    cuts = grid, grid[::-1], (1, math.prod(grid)), (math.prod(grid), 1)
    blocks = [(ceil_div(product.rows, y), ceil_div(product.columns, x)) for y, x in cuts]
    return min(blocks, key=lambda block: math.prod(block) + sum(block))


def _is_in_dram_shards(op: Launch) -> bool:
    """Whether the weights are, so that one core works beside each channel."""
    return op.typed(1)[1].space is Space.DRAM and op.shards(1) is not None


def _share(op: Launch, product: Product) -> tuple[int, int]:
    """A config or shards may have settled it."""
    if _is_in_dram_shards(op):
        return product.rows, op.shard_tiles(1)[1]
    if op.setting("per_core_m") and op.setting("per_core_n"):
        return op.setting("per_core_m"), op.setting("per_core_n")
    if is_local(op.results[0]):
        return op.shard_tiles(-1)
    return share(product, op.device.grid)


def _passes(op: Launch, default: str = "hifi4") -> int:
    """Our own programs ask for HiFi4. `default` is the library's, for those of tt-mlir."""
    return rates.PASSES["hifi4" if op.config is None else op.setting("math_fidelity", default)]


def _fidelity(op: Launch) -> str:
    """The library's default for a matmul."""
    factors = op.typed(0), op.typed(1)
    if all(spec.dtype is DType.F32 and not placement.packing for spec, placement in factors):
        return "hifi4"
    is_coarse = op.setting("in0_block_w") or all(placement.packing for _, placement in factors)
    return "lofi" if is_coarse else "hifi2"


def _product_cycles(passes: int, *sizes: int) -> float:
    return passes * rates.PASS_CYCLES + sum(sizes) / len(sizes) / rates.UNPACKED_BYTES


def _rounds(op: Launch) -> int:
    """The library takes a batch one matrix at a time, and reads shared weights again for each.

    A config or shards make one tall matrix of it, unless the first operand is the one shared.
    """
    is_fused = op.setting("in0_block_w") or any(map(is_local, op.tensors()))
    batch = math.prod(op.result[:-2])
    return 1 if is_fused and math.prod(op.shape()[:-2]) == batch else batch


def _product(op: Launch) -> Cost:
    depth = tiles(op.shape()[-2:][0 if op.get("transpose_a") else -1])
    (rows, columns), rounds = matrix_shape(op.result, Layout.TILE), _rounds(op)
    height, width = _share(op, Product(ceil_div(rows, rounds), depth, columns))
    first, second, last = op.tile_of(0), op.tile_of(1), op.tile_of(-1)
    cycles = height * depth * width * _product_cycles(_passes(op, _fidelity(op)), first, second)
    compute = seconds_of(op, rounds * (cycles + rates.PIPELINE_CYCLES))

    # One core of a row or column fetches each block for the others. Then each writes its own.
    fetched = depth * max(height * first * (not is_local(op.typed(0))), width * second)
    written = height * width * last * (not is_local(op.results[0]))
    is_near = _is_in_dram_shards(op)
    feeding = rounds * noc_seconds(op, fetched + written, 1 if is_near else rates.MULTICAST_SHARE)

    matrices = max(rounds, math.prod(op.shape(1)[:-2]))
    sizes = rows * depth * first, matrices * depth * columns * second, rows * columns * last
    spaces = (op.typed(position)[1].space for position in (0, 1, -1))
    if size := sum(n for n, space in zip(sizes, spaces, strict=True) if space is Space.DRAM):
        dram = max(dram_seconds(op, size, is_near), feeding)
    else:
        compute, dram = max(compute, feeding), 0.0
    doubt = SURE if max(compute, dram) > _LARGE else ROUGH
    exposed = 0.0 if is_near else rates.EXPOSED_SHARE
    return overlapped(doubt, rates.rates_of(op.device).start, compute, dram, exposed=exposed)


def _matmul(op: Launch) -> Cost:
    """With no config to hold it, the library applies an activation in a kernel of its own."""
    if not op.get("activation") or op.setting("in0_block_w"):
        return _product(op)
    rule = elementwise.RULES.get(op.get("activation"), elementwise.pointwise)
    return total([_product(op), rule(op._replace(operands=op.results)).after(rates.GAP)])


def _taps(op: Launch) -> int:
    size = op.get("kernel_size")
    return size if isinstance(size, int) else math.prod(size)


def _windowed(op: Launch, kernel: Cost, cores: int) -> Cost:
    """A window slides over shards: each core first gathers its own, with a halo round it."""
    size = op.device.stored_bytes(*op.typed(0)) / cores
    halo = overlapped(ROUGH, rates.LAUNCH, noc_seconds(op, size, rates.MULTICAST_SHARE))
    move = partial(streamed, op, FAIR, cores, page_cycles=rates.REQUEST_CYCLES, computes=False)
    reads, writes = flows(op, op.operands[:1]), flows(op, op.results[:1])
    sharding = move(reads=reads, writes=[]) if reads else FREE
    return total([sharding, halo, kernel, move(reads=[], writes=writes) if writes else FREE])


def _convolution(op: Launch) -> Cost:
    """A product of patches and weights. Groups save nothing: the library fills in their zeros."""
    rows, columns = tiles(math.prod(op.result[:-1])), tiles(op.result[-1])
    product = Product(rows, tiles(_taps(op) * op.get("in_channels")), columns)
    if is_local(op.results[0]):
        height, width = op.shard_tiles(-1)
    else:
        height, width = share(product, op.device.grid)
    weight = _PREPARED.get(op.setting("weights_dtype"), op.tile_of(1))
    cycles = _product_cycles(_passes(op), BF16_TILE, weight)
    compute = seconds_of(op, height * product.depth * (width * cycles + rates.PATCH_CYCLES))
    feeding = noc_seconds(op, product.depth * width * weight, rates.MULTICAST_SHARE)
    dram = max(feeding, dram_seconds(op, product.depth * columns * weight))
    kernel = overlapped(FAIR, rates.rates_of(op.device).start, compute, dram)
    return _windowed(op, kernel, ceil_div(rows, height) * ceil_div(columns, width))


def _pooling(op: Launch) -> Cost:
    pieces = math.prod(op.result[:-1]) * tiles(op.result[-1])
    cores = cores_for(op, pieces)
    across = op.shard_tiles(0)[1] if is_local(op.typed(0)) else tiles(op.result[-1])
    cycles = ceil_div(pieces, cores * min(across, 4)) * _taps(op) * rates.TAP_CYCLES
    kernel = overlapped(FAIR, rates.rates_of(op.device).start, seconds_of(op, cycles))
    return _windowed(op, kernel, cores)


def _attended(op: Launch, cores: int, rows: int, keys: float, reads: float) -> Cost:
    """So many rows of tiles of queries each meet so many keys, which are read so many times."""
    scores, width = rows * math.ceil(keys / TILE), tiles(op.shape()[-1]) + tiles(op.result[-1])
    products = width * _product_cycles(_passes(op, "hifi2"), op.tile_of(0), op.tile_of(1))
    compute = seconds_of(
        op, scores / cores * (products + rates.SCORE_CYCLES) + 4 * rates.PIPELINE_CYCLES
    )
    cached = sum(each.bytes for each in flows(op, op.operands[1:3])) * keys / op.shape(1)[-2]
    rest = sum(each.bytes for each in flows(op, [op.operands[0], *op.operands[3:], *op.results]))
    size = reads * cached + rest
    dram = max(dram_seconds(op, size), noc_seconds(op, size / cores, rates.READING_SHARE))
    return overlapped(
        ROUGH, rates.rates_of(op.device).start, compute, dram, exposed=rates.EXPOSED_SHARE
    )


def _keys(op: Launch) -> int:
    """A cache is taken to be full."""
    return min(op.shape(1)[-2], op.get("sliding_window_size") or op.shape(1)[-2])


def _attention(op: Launch) -> Cost:
    """With no config, the library reads the keys again for each tile of queries."""
    rows, _ = matrix_shape(op.shape(), Layout.TILE)
    length = op.shape(1)[-2]
    keys = min(_keys(op), (length + TILE) / 2) if op.get("is_causal") else _keys(op)
    return _attended(op, cores_for(op, rows), rows, keys, rows / math.prod(op.shape(1)[:-2]))


def _decode_attention(op: Launch) -> Cost:
    """A head of keys is read once for all its queries, by up to 16 cores."""
    heads = math.prod(op.shape(1)[:2])
    cores = min(math.prod(op.device.grid), heads * min(16, tiles(_keys(op))))
    return _attended(op, cores, heads * tiles(op.shape()[-2]), _keys(op), reads=1)


def _unknown_product(op: Launch) -> Cost:
    """Every tile of the first operand meets every row of tiles of the second's matrix."""
    count = tile_count(op.typed(0)) * tiles(op.shape(1)[-2])
    cores = cores_for(op, tile_count(op.typed(0)))
    return streamed(op, GUESS, cores, cycles=count / cores * _product_cycles(4, BF16_TILE))


_ATTENTION = "scaled_dot_product_attention", "prefill_attention", "flash_mla_prefill"

RULES = {
    **dict.fromkeys(("matmul", "linear"), _matmul),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "conv_transpose2d"), _convolution),
    **dict.fromkeys(("max_pool2d", "max_pool2d_with_indices", "avg_pool2d"), _pooling),
    **dict.fromkeys(_ATTENTION, _attention),
    "scaled_dot_product_attention_decode": _decode_attention,
    "indexer_score_dsa": _unknown_product,
}
