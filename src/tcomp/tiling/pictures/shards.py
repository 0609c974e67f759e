"""A picture of a tensor beside the cores that hold it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tcomp.core.dtypes import TILE, Array, Shape, format_shape
from tcomp.layout.tenstorrent import Storage
from tcomp.tiling.checks import TilingError
from tcomp.tiling.pictures.figures import INK, entitle
from tcomp.tiling.sharding import Sharding

MAX_MATRICES = 2**14
_INCHES = 4.6
_GAP = 0.12
"""Between cores, as a part of one."""
_COLOURS = [colormaps["Set3"](index) for index in (0, 5, 2, 3, 6, 7, 4, 11)]
_PADDING: dict[str, Any] = {
    "facecolor": "#f1f2f4",
    "edgecolor": "#a4a9b3",
    "hatch": "////",
    "linewidth": 0,
}


class Box(NamedTuple):
    top: float
    left: float
    height: float
    width: float

    @property
    def corners(self) -> list[tuple[float, float]]:
        top, left, height, width = self
        return [
            (left, top),
            (left + width, top),
            (left + width, top + height),
            (left, top + height),
        ]


def held(placement: Storage, core: int) -> Iterator[Box]:
    """The parts of a core's shard that hold elements. Padding may part one matrix from the next.

    >>> placement = Storage.by_strategy((2, 40, 70), "height", (1, 1), tiled=True)
    >>> [tuple(box) for box in held(placement, 0)]
    [(0, 0, 40, 70), (64, 0, 40, 70)]
    """
    *batch, rows, columns = placement.shape
    pitch = placement.linear[0][-3] if batch else rows
    if pitch == rows:
        rows = pitch = placement.extent[0]
    height, width = placement.shard
    top, left = np.multiply(divmod(core, placement.grid[1]), placement.shard).tolist()
    for start in range(top // pitch * pitch, min(top + height, placement.extent[0]), pitch):
        first, last = max(start - top, 0), min(start + rows - top, height)
        if first < last and left < columns:
            yield Box(first, 0, last - first, min(width, columns - left))


def draw(figure: Figure, sharding: Sharding, title: str) -> None:
    placement = sharding.placement
    if (matrices := math.prod(placement.shape[:-2])) > MAX_MATRICES:
        raise TilingError(f"a picture shows at most {MAX_MATRICES:,} matrices, not {matrices:,}")
    cores, stored = np.array(sharding.cores), np.array(sharding.stored)
    extents = np.array([placement.extent, (cores * (1 + _GAP) - _GAP) * stored])

    # Both panels have one scale, so that padding shows as growth, unless that leaves a sliver.
    inches = np.maximum(_INCHES * extents / extents.max(), _INCHES / 3)
    inches[1] = np.maximum(inches[1], np.minimum(cores / 2, _INCHES))
    figure.set_size_inches(inches[:, 1].sum() + 1.6, inches[:, 0].max() + 1.6)
    entitle(figure, title)
    panels = figure.subplots(1, 2, width_ratios=inches[:, 1])
    for axes, (rows, columns), (height, width) in zip(panels, extents, inches, strict=True):
        axes.set(xlim=(0, columns), ylim=(rows, 0), box_aspect=height / width, anchor="N")
        axes.tick_params(labelsize=8, length=2)
    points = 72 * inches / extents
    _draw_tensor(panels[0], sharding, points[0])
    _draw_cores(panels[1], sharding, points[1])


def _draw_tensor(axes: Axes, sharding: Sharding, points: Array) -> None:
    """Here and below, `points` is the height and width of an element."""
    placement = sharding.placement
    stacked = f", as {format_shape(placement.extent)}" * (len(placement.shape) > 2)
    axes.set_title(f"The tensor{stacked}", size=9)
    for axis, ticks in enumerate((axes.yaxis, axes.xaxis)):
        end, shard = placement.extent[axis], placement.shard[axis]
        step = shard * math.ceil(30 / (shard * points[axis]))
        ticks.set_ticks([*range(0, max(1, end - step // 2), step), end])
    _draw_shards(axes, sharding, _boxes(placement.grid, placement.shard, gap=0), points)


def _draw_cores(axes: Axes, sharding: Sharding, points: Array) -> None:
    axes.set_title(f"The cores, each storing {format_shape(sharding.stored)}", size=9)
    axes.set_frame_on(False)
    axes.tick_params(length=0)
    for axis, ticks in enumerate((axes.yaxis, axes.xaxis)):
        size, count = sharding.stored[axis], sharding.cores[axis]
        places = range(0, count, math.ceil(14 / (size * points[axis])))
        ticks.set_ticks([size * (n * (1 + _GAP) + 0.5) for n in places], map(str, places))
    shards = _boxes(sharding.cores, sharding.stored, _GAP)
    _draw_shards(axes, sharding, shards, points)
    key: list[Artist] = [Patch(**_PADDING, label="padding")]
    if sharding.placement.tiled and TILE * points.min() >= 4:
        lines = []
        for top, left, height, width in shards:
            lines += [[(left, y), (left + width, y)] for y in top + np.arange(TILE, height, TILE)]
            lines += [[(x, top), (x, top + height)] for x in left + np.arange(TILE, width, TILE)]
        tiles = LineCollection(lines, color=INK, linewidth=0.4, label=f"{TILE}x{TILE} tiles")
        key.append(axes.add_collection(tiles))
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 2}
    axes.legend(handles=key, **below, ncols=2, frameon=False, fontsize=8)


def _boxes(grid: Shape, size: Shape, gap: float) -> list[Box]:
    height, width = size
    return [
        Box(row * height * (1 + gap), column * width * (1 + gap), height, width)
        for row, column in np.ndindex(grid)
    ]


def _draw_shards(axes: Axes, sharding: Sharding, shards: list[Box], points: Array) -> None:
    """Each of `shards` as padding, then what it holds, with its core's colour and name."""
    outlines = [shard.corners for shard in shards]
    axes.add_collection(PolyCollection(outlines, **_PADDING))
    for core, shard in enumerate(shards):
        row, column = divmod(core, sharding.cores[1])
        fill: dict[str, Any] = {"facecolor": _COLOURS[(3 * row + column) % len(_COLOURS)], "lw": 0}
        parts = [
            box._replace(top=shard.top + box.top, left=shard.left)
            for box in held(sharding.placement, core)
        ]
        if not parts:
            continue
        axes.add_collection(PolyCollection([box.corners for box in parts], **fill))
        top, left, height, width = max(parts, key=lambda box: box.height)
        name = f"{row},{column}"
        size = min(10, 0.8 * height * points[0], 1.4 * width * points[1] / len(name))
        if size >= 5:
            x, y = left + width / 2, top + height / 2
            axes.text(x, y, name, size=size, ha="center", va="center", bbox=fill | {"pad": 0.5})
    borders = PolyCollection(outlines, facecolor="none", edgecolor=INK, linewidth=0.9)
    axes.add_collection(borders).set_clip_on(axes.get_frame_on())
