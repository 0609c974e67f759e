"""One matrix on one pair of axes: its colours, numbers, outlines and arrows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from tcomp.core.dtypes import Array
from tcomp.tiling.pictures.figures import INK

_DOT = 0.8
"""In points. It is more than a pixel, so that drawing drops no dot."""
_DIGIT = 0.64
"""The width of a digit, in ems."""


class Window(NamedTuple):
    """Part of a matrix, and the inches that its longer side gets."""

    rows: range
    columns: range
    inches: float

    @property
    def size(self) -> Array:
        """The height and width in inches. Elements are square unless that leaves a sliver."""
        sides = np.array([len(self.rows), len(self.columns)])
        least = np.minimum(self.inches / 4, 0.45 * sides)
        inches: Array = np.maximum(self.inches * sides / sides.max(), least)
        return inches


def panels(figure: Figure, windows: list[Window]) -> list["Panel"]:
    """Fit the figure to these windows, side by side. An element is centred on its index."""
    heights, widths = zip(*(window.size for window in windows), strict=True)
    figure.set_size_inches(sum(widths) + 1.2 * len(windows), max(heights) + 1)
    (row,) = figure.subplots(1, len(windows), width_ratios=widths, squeeze=False)
    made = []
    for axes, (rows, columns, _), height, width in zip(row, windows, heights, widths, strict=True):
        axes.set_xlim(columns.start - 0.5, columns.stop - 0.5)
        axes.set_ylim(rows.stop - 0.5, rows.start - 0.5)
        axes.set_box_aspect(height / width)
        axes.tick_params(labelsize=8, length=2)
        for axis, side, inches in ((axes.xaxis, columns, width), (axes.yaxis, rows, height)):
            step = 2 ** max(0, math.ceil(math.log2(len(side) / (2.5 * inches))))
            axis.set_ticks(side[-side.start % step :: step])
        cell = 72 * np.array([height / len(rows), width / len(columns)])
        made.append(Panel(axes, rows, columns, cell))
    return made


@dataclass(frozen=True)
class Panel:
    """A window on a matrix. Places are (row, column), and lengths are (height, width)."""

    axes: Axes
    rows: range
    columns: range
    cell: Array
    """An element, in points."""

    @property
    def corner(self) -> Array:
        return np.array([self.rows.start, self.columns.start])

    @property
    def dot(self) -> Array:
        """The elements that are drawn as one."""
        elements: Array = np.ceil(_DOT / self.cell).astype(int)
        return elements

    def dots(self, matrix: Array) -> Array:
        """The largest value in each dot, so that a thin line of visits never disappears."""
        dots = matrix[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]
        for axis, size in enumerate(self.dot):
            if size > 1:
                dots = np.maximum.reduceat(dots, range(0, dots.shape[axis], size), axis)
        return dots

    def paint(self, dots: Array, colours: Colormap, least: int, most: int) -> AxesImage:
        top, left = self.corner - 0.5
        height, width = dots.shape * self.dot
        return self.axes.imshow(
            dots,
            colours,
            vmin=least,
            vmax=max(most, least + 1),
            extent=(left, left + width, top + height, top),
            aspect="auto",
            interpolation="nearest",
        )

    def explain(self, image: AxesImage, caption: str) -> None:
        self.axes.set_title(caption, size=9)
        ticks = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10])
        bar = self.axes.figure.colorbar(image, ticks=ticks, format="{x:,.0f}", pad=0.03)
        bar.ax.tick_params(labelsize=8, length=2)

    def outline(self, dots: Array, width: float) -> None:
        """Draw the borders between regions of equal value, unless they would hide the colours."""
        ends, covered = [], 0.0
        for axis, across in enumerate((dots, dots.T)):
            borders = across[1:] != across[:-1]
            covered += borders.sum() / dots.size * width / (self.cell * self.dot)[axis]
            found = np.argwhere(np.diff(borders, prepend=False, append=False)) + np.array([1, 0])
            ends.append(found[:, ::-1] if axis else found)
        if covered < 0.14:
            places = np.concatenate(ends) * self.dot + self.corner - 0.5
            lines = list(places[:, ::-1].reshape(-1, 2, 2))
            self.axes.add_collection(LineCollection(lines, color=INK, lw=width), autolim=False)

    def write(self, places: Array, labels: Array, room: Array) -> Array:
        """Put numbers at places, if they can be read in `room` points. Gives what they take."""
        ems = np.array([1, _DIGIT * len(str(labels.max(initial=0)))])
        full = (room / ems).min()
        size = min(11, max(0.55 * full, min(6.5, 0.85 * full)))  # Leave room for arrows if we can.
        if size < 4.5:
            return np.zeros(2)
        for (y, x), label in zip(places, labels, strict=True):
            text = self.axes.text(x, y, str(label), size=size, c=INK, ha="center", va="center")
            text.set_in_layout(False)
        taken: Array = size * ems
        return taken

    def arrows(self, tails: Array, heads: Array, labels: Array) -> None:
        """Join places, keeping clear of labels that take so many points at each end."""
        if not len(tails):
            return
        moves = heads - tails
        points = np.abs(moves * self.cell)
        clearance = ((labels / 2 + 1.5) / np.maximum(points, 1e-9)).min(axis=1, keepdims=True)
        trim = moves * np.minimum(clearance, 0.42)
        lengths = np.hypot(*points.T)
        is_step = lengths <= 1.25 * np.median(lengths)
        for chosen, alpha in ((is_step, 0.9), (~is_step, 0.3)):  # Jumps would hide the steps.
            (y, x), (down, right) = (tails + trim)[chosen].T, (moves - 2 * trim)[chosen].T
            self.axes.quiver(
                *(x, y, right, down),
                angles="xy",
                scale_units="xy",
                scale=1,
                units="inches",
                width=0.011,
                headwidth=5,
                color=INK,
                alpha=alpha,
            )
