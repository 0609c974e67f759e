"""Convolution, pooling and upsampling, which shard their images over the cores.

Each core gets a run of pixels and a halo: a copy of all that the run's windows reach, padding
included. The library tries three shardings, and cuts an image that is in DRAM into more and more
slices until one fits. So the least that it can do with is the best sharding of the thinnest slice.

The sources are op_slicing.cpp, conv2d_utils.cpp and conv2d_op_program_factory_common.cpp in
tt-metal. Pooling and upsampling follow what the mock device reports.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tcomp.core.dtypes import TILE, Shape, ceil_div, round_up
from tcomp.targets.ttnn.l1 import compute
from tcomp.targets.ttnn.l1.launch import WIDE_TILE, Launch, Rule, tiles
from tcomp.targets.ttnn.window import conv_sides, pool_sides

_NOC_BURST = 16 * 1024
_DOUBT = 1.25
"""A sharding that is within this factor of the best may be the best by the library's own sums."""


class Axis(NamedTuple):
    """How a window moves along the height or the width."""

    positions: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    spare: int = 0
    """What lies beyond the last window."""

    @staticmethod
    def over(padded: int, kernel: int, stride: int, dilation: int) -> "Axis":
        steps, spare = divmod(max(padded - dilation * (kernel - 1) - 1, 0), stride)
        return Axis(steps + 1, kernel, stride, dilation, spare)

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def extent(self) -> int:
        return (self.positions - 1) * self.stride + self.reach + self.spare

    def cut(self, positions: int | None) -> "Axis":
        return self._replace(positions=min(positions or self.positions, self.positions))


class Sweep(NamedTuple):
    """A window's way over a batch of padded images."""

    batch: int
    down: Axis
    across: Axis

    @property
    def pixels(self) -> int:
        """Those of the result."""
        return self.batch * self.down.positions * self.across.positions

    @property
    def padded_pixels(self) -> int:
        return self.batch * self.down.extent * self.across.extent

    def halo(self, run: int) -> int:
        """The most pixels from the first that a run of results reads to the last.

        320 results of a 3x3 window on 56x56 span seven rows of 58, and read one above and below:

        >>> Sweep(1, Axis(56, 3), Axis(56, 3)).halo(320)
        450
        """
        down, across, pitch = self.down, self.across, self.across.extent
        steps = min(run, self.pixels) - 1
        rows = min(ceil_div(steps, across.positions), self.batch * down.positions - 1)
        images = min(ceil_div(rows, down.positions), self.batch - 1)
        span = (down.reach - 1) * pitch + across.reach + steps * across.stride
        span += rows * max(down.stride * pitch - across.positions * across.stride, 0)
        span += images * max(down.extent - down.positions * down.stride, 0) * pitch
        return min(span, self.padded_pixels)

    def as_slice(self) -> "Sweep":
        """A convolution pads the rows of a slice to whole tiles."""
        columns = round_up(self.across.positions, TILE)
        return self._replace(across=self.across._replace(positions=columns))

    def cut(self, rows: int | None = None, columns: int | None = None) -> "Sweep":
        """A slice of so many rows or columns of results."""
        return Sweep(self.batch, self.down.cut(rows), self.across.cut(columns))


def _windows(op: Launch, sides: Sequence[Shape]) -> Iterator[tuple[int, int, int, int, int]]:
    """For the height and the width: the size, the padding, the kernel, its stride and dilation."""
    sizes = op.get("input_height"), op.get("input_width")
    moves = map(op.get, ("kernel_size", "stride", "dilation"))
    return zip(sizes, map(sum, sides), *moves, strict=True)


def sweep_of(op: Launch, sides: Sequence[Shape]) -> Sweep:
    axes = [
        Axis.over(size + padding + (stride - 1) * op.get("ceil_mode", 0), kernel, stride, dilation)
        for size, padding, kernel, stride, dilation in _windows(op, sides)
    ]
    return Sweep(op.get("batch_size"), *axes)


def transposed_sweep(op: Launch) -> Sweep:
    """It is a convolution of the images with zeros between their pixels."""
    axes, extras = [], op.get("output_padding", (0,))
    windows = _windows(op, conv_sides(op.get("padding")))
    for (size, cropped, kernel, stride, dilation), extra in zip(windows, extras * 2, strict=False):
        positions = (size - 1) * stride + dilation * (kernel - 1) + 1 + extra - cropped
        axes.append(Axis(positions, kernel, 1, dilation))
    return Sweep(op.get("batch_size"), *axes)


def input_pixels(op: Launch, sweep: Sweep) -> int:
    """Those that a slice reads, with no padding."""
    rows = min(sweep.down.extent, op.get("input_height"))
    return int(sweep.batch * rows * min(sweep.across.extent, op.get("input_width")))


class _Stages(NamedTuple):
    """A core's bytes while it gathers its halo, and then while it computes."""

    gathering: int
    computing: int


def _convolved(op: Launch, sweep: Sweep, by_pixels: int, by_channels: int) -> _Stages:
    """A core multiplies its run's windows, gathered and then tilized, by a block of weights."""
    height = ceil_div(tiles(sweep.pixels), by_pixels)
    cores = ceil_div(tiles(sweep.pixels), height)
    by_width = by_pixels == 1  # Then a block has all of a window, and not one row of it.
    channels = round_up(ceil_div(op.get("in_channels"), by_channels), TILE if by_width else 8)
    outputs = ceil_div(tiles(op.get("out_channels")), by_channels)
    depth = tiles(channels * sweep.across.kernel * (sweep.down.kernel if by_width else 1))
    blocks = depth * (2 * height + outputs + 2 * by_width)
    pixel = channels * op.itemsize
    if _is_depthwise_line(op):  # It reads a whole window at once if the NoC can.
        taps = sweep.across.kernel if sweep.across.kernel * pixel <= _NOC_BURST else 1
        blocks = 3 * height * tiles(channels) * taps
    halo = (sweep.halo(TILE * height) + 2) * pixel + WIDE_TILE
    shard = round_up(ceil_div(input_pixels(op, sweep), cores), TILE) * pixel
    return _Stages(halo + shard, halo + (blocks + (height + op.has(2)) * outputs) * op.tile)


def _is_depthwise_line(op: Launch) -> bool:
    """These have a kernel of their own, which shards by height."""
    depthwise = op.get("groups") == op.get("in_channels") == op.get("out_channels")
    return bool(depthwise and op.get("input_height") == op.get("kernel_size")[0] == 1)


def _convolution(op: Launch, sweep: Sweep) -> int:
    """It shards by height, block or width, whichever computes in the least."""
    (rows, columns), cores = op.device.grid, len(op.device.cores)
    ways = [(cores, 1)]
    if not _is_depthwise_line(op):
        ways.append((1, cores))
        block = min(rows, tiles(sweep.pixels)) * min(columns, ceil_div(op.get("in_channels"), 8))
        ways += [(rows, columns)] * (block >= 2 * columns)
    stages = [_convolved(op, sweep, *way) for way in ways]
    least = min(each.computing for each in stages)
    return max(max(each) for each in stages if each.computing <= _DOUBT * least)


def _sliced_convolution(op: Launch, sweep: Sweep) -> int:
    """Narrow images do better as they are."""
    parts = sweep, sweep.as_slice().cut(rows=1), sweep.as_slice().cut(columns=TILE)
    return min(_convolution(op, part) for part in parts)


def _conv2d(op: Launch) -> int:
    """Where windows tile the images, it folds them into the channels, and is a matmul."""
    sweep = sweep_of(op, conv_sides(op.get("padding")))
    tile_images = all(a.reach == a.kernel == a.stride and not a.spare for a in sweep[1:])
    if any(op.get("padding")) or not tile_images:
        return _sliced_convolution(op, sweep)
    window = sweep.down.kernel * sweep.across.kernel
    return max(compute.matmul(op), 3 * window * op.row(op.get("in_channels")) * (window > 1))


def _conv_transpose2d(op: Launch) -> int:
    return _sliced_convolution(op, transposed_sweep(op))


def _unsliced_transposed(op: Launch) -> int:
    """Room for any slice, or so much that it makes none: it may expect thrice what it needs."""
    sweep = transposed_sweep(op)
    whole = _convolution(op, sweep)
    return max(whole, min(3 * whole, _convolution(op, sweep.as_slice())))


def _pooling(op: Launch, sweep: Sweep, result_size: int) -> int:
    """It shards for the smallest result and buffers, with no regard to the halo."""
    cores, whole, needs = len(op.device.cores), round_up(op.get("channels"), 8), []
    for by_pixels, by_channels in ((cores, 1), op.device.grid, (1, cores)):
        run = ceil_div(sweep.pixels, by_pixels if sweep.pixels > TILE else 1)
        channels = min(round_up(ceil_div(whole, by_channels), TILE), whole)
        pixel = channels * op.itemsize
        shard = ceil_div(input_pixels(op, sweep), ceil_div(sweep.pixels, run)) * pixel
        working = run * round_up(channels, 16) * result_size + 12 * WIDE_TILE
        share = run * round_up(ceil_div(whole, by_channels), 16) * op.itemsize
        needs.append((share, sweep.halo(run) * pixel + max(shard, working)))
    buffers = 8 * WIDE_TILE * has_large_window(op)  # These shrink with the channels.
    most = 2 * min(needs)[0] + buffers
    return max(need for share, need in needs if share <= most) + WIDE_TILE


def has_large_window(op: Launch) -> bool:
    return math.prod(op.get("kernel_size")) > TILE // 2


def _pool(op: Launch) -> int:
    """A slice must have as much of the image as a window has, so those at a padded edge are thick.

    It refuses thinner ones only once it has settled on a direction, which is across if it can be.
    """
    sides = pool_sides(op.get("padding"))
    sweep = sweep_of(op, sides)
    rows, columns = (
        1 + 2 * ceil_div(max(side), axis.stride)
        for side, axis in zip(sides, sweep[1:], strict=True)
    )
    parts = [sweep.cut(columns=columns), sweep.cut(rows=rows)]
    if op.get("input_height") > 3 * op.get("input_width"):
        parts.reverse()
    tried = parts[:1] if any(op.get("padding")) else parts
    return min(_pooling(op, part, op.itemsize) for part in (sweep, *tried))


def _unsliced_pool(op: Launch) -> int:
    if not has_large_window(op):
        return _pool(op)
    return _pooling(op, sweep_of(op, pool_sides(op.get("padding"))), op.itemsize)


def averaging(pool: Rule) -> Rule:
    """Over whole images, it is a reduction."""

    def rule(op: Launch) -> int:
        image = op.get("input_height"), op.get("input_width")
        is_mean = tuple(op.get("kernel_size")) == image and not any(op.get("padding"))
        return compute.reduction(op) if is_mean else pool(op)

    return rule


def _pool_with_indices(op: Launch) -> int:
    """This one is never sliced."""
    return _pooling(op, sweep_of(op, pool_sides(op.get("padding"))), op.itemsize + 4)


def _interpolated(op: Launch) -> tuple[int, int, int]:
    """A core's share of the operand's pixels, the rows that they are in, and their halo."""
    batch, height, width, _ = op.shape()
    run = ceil_div(batch * height * width, len(op.device.cores))
    rows = ceil_div(run - 1, width) + 1
    images = min(ceil_div(rows - 1, height), batch - 1)
    return run, rows, (rows + 2 + 2 * images) * (width + 2)


def _upsample(op: Launch) -> int:
    """Bilinear is never sliced, and holds its operand and its result, sharded by height."""
    pixel = op.row(op.result[-1])
    if op.get("mode") != "bilinear":
        return 2 * pixel
    run, _, halo = _interpolated(op)
    scale = op.result[1] * op.result[2] // (op.shape()[1] * op.shape()[2])
    return (run + halo + run * scale + 8) * pixel + 4 * WIDE_TILE


def interpolation_tables(op: Launch) -> int:
    """Five tables tell a core about each row of its halo, and each core that it comes from."""
    if op.get("mode") != "bilinear":
        return 0
    run, rows, halo = _interpolated(op)
    return 5 * 64 + 24 * rows + 12 * min(halo // run, len(op.device.cores)) + halo // 16


RULES: dict[str, Rule] = {
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "max_pool2d": _pool,
    "avg_pool2d": averaging(_pool),
    "max_pool2d_with_indices": _pool_with_indices,
    "upsample": _upsample,
}
UNSLICED: dict[str, Rule] = {
    "conv_transpose2d": _unsliced_transposed,
    "max_pool2d": _unsliced_pool,
    "avg_pool2d": averaging(_unsliced_pool),
}
"""The library takes the first slices that it expects to fit, and for these it can be far out."""
