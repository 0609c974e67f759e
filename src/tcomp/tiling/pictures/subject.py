"""A walk as matrices to draw. All axes of the tensor but the last are stacked as rows."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap

from tcomp.core.dtypes import Array, Shape
from tcomp.layout.access import Access
from tcomp.tiling.pictures.panel import Panel, Window
from tcomp.tiling.visits import order_and_count


def _pale(name: str, least: float, most: float) -> Colormap:
    """Part of a colour map, light enough to write on. Values below its range are clear."""
    colours = colormaps[name](np.linspace(least, most, 256))
    return ListedColormap(0.3 + 0.7 * colours).with_extremes(under=(1, 1, 1, 0))


ORDER, COUNT = _pale("turbo", 0.12, 0.85), _pale("YlOrRd", 0.15, 0.8)


class Subject:
    """What a sequence of accesses does to each element of a tensor."""

    def __init__(self, shape: Shape, accesses: Sequence[Access]) -> None:
        self.shape, self.accesses = shape, accesses
        self.order, self.count = order_and_count((math.prod(shape[:-1]), shape[-1]), accesses)
        self.starts = np.cumsum([0, *(access.count for access in accesses)], dtype=np.int32)

    @property
    def is_small(self) -> bool:
        """Whether there is room for a number on each element."""
        return all(side <= 24 for side in self.order.shape)

    @property
    def window(self) -> Window:
        rows, columns = self.order.shape
        inches = min(8, max(2, 0.5 * max(rows, columns))) if self.is_small else 5.5
        return Window(range(rows), range(columns), inches)

    def pattern_at(self, times: Array) -> Array:
        """The pattern that is running at each time. Here and below, -1 stays -1."""
        return np.searchsorted(self.starts, times, side="right") - 1

    def tile_at(self, times: Array) -> Array:
        """When the tile that is being walked at each time began.

        A tile is a pattern's innermost dimensions, one for each axis, as the tilers write it.
        """
        sizes = [math.prod(access.sizes[-len(self.shape) :]) for access in self.accesses]
        patterns = self.pattern_at(times)
        began: Array = times - (times - self.starts[patterns]) % np.array([*sizes, 1])[patterns]
        return began

    def outline(self, panel: Panel) -> None:
        """Thin lines around tiles, and thick ones around patterns."""
        times = panel.dots(self.order)
        panel.outline(self.tile_at(times), 0.4)
        panel.outline(self.pattern_at(times), 1.2)
        if len(self.shape) > 2:
            panel.axes.set_ylabel(f"axes 0 to {len(self.shape) - 2}, stacked", size=8)
