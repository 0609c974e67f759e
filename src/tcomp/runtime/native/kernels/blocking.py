"""How a matmul is cut up, for the caches and for the threads.

A task is a block of rows by a group of panels. The group stays in the second cache while each tile
of rows passes it. If one panel is too deep for that, the depth is cut into layers.

ResNet-50's last 3x3 convolution has 49 rows, 512 columns, and a depth of 3 runs of 1,536:

>>> from tcomp.runtime.native.processors import AVX2
>>> cut = Blocking(AVX2, Tile.of(AVX2, 49, 512), 1, 49, 512, runs=3, run=1536)
>>> cut.tiles, cut.blocks, cut.groups
(Split(total=49, pieces=9), Split(total=9, pieces=1), Split(total=32, pieces=32))
>>> cut.layers, cut.layer_depth
(Split(total=3, pieces=3), 1536)
"""

from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import ceil_div
from tcomp.runtime.native.ir import Builder, Number
from tcomp.runtime.native.kernels.nest import Span, Split
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.processors import Vectors

_TILES = 48
"""In a block of rows, at most."""
_TASKS, _TASK_CYCLES = 48, 30_000
"""So many tasks even out the threads' loads, if each still has so much to do."""
_STREAMING_CYCLES = 4_000
"""The same where no panel is used twice, so that a small task loses nothing."""
_DEEPEST = 4096
"""Terms that are added one after the other, at most."""
_STREAMS, _STREAMED = 8, 1024
"""Rows, and the columns of them that a task takes."""


@dataclass(frozen=True)
class Blocking:
    """The cuts of the depth order the terms, so nothing here depends on the epilogue."""

    vectors: Vectors
    tile: Tile
    matrices: int
    rows: int
    columns: int
    runs: int
    run: int
    """The depth is so many runs of this length, along each of which the left has one stride."""
    unit: int = 1
    """A run may be cut at multiples of this."""
    is_packed: bool = True
    is_row_major: bool = False
    """Whether the right operand, if it is not packed, has contiguous rows."""

    @property
    def depth(self) -> int:
        return self.runs * self.run

    @property
    def cycles(self) -> int:
        rows = max(self.rows, 4)  # With fewer, memory sets the pace.
        return self.matrices * rows * self.depth * self.columns // (2 * self.tile.lanes)

    @cached_property
    def tiles(self) -> Split:
        """Of the rows."""
        return Split.of(self.rows, self.tile.height)

    @property
    def _room(self) -> int:
        """The rows of a panel that may be in use at once: a quarter of the cache, if used again."""
        if self.tiles.pieces == 1 and self.is_packed:
            return _DEEPEST
        if self._streams_rows:
            return _STREAMS
        return self.vectors.cache // 4 // (4 * self.tile.width)

    @property
    def _streams_rows(self) -> bool:
        """What is read only once is read as it lies: a few rows at a time, and far along them."""
        return self.is_row_major and self.tiles.pieces == 1

    @cached_property
    def _spans(self) -> Split:
        """Of one run, in units."""
        return Split.of(self.run // self.unit, self._room // self.unit)

    @cached_property
    def layers(self) -> Split:
        """Of all the spans, into the layers whose sums are added."""
        most = self._room // (self._spans.longest * self.unit)
        return Split.of(self.runs * self._spans.pieces, most)

    @property
    def layer_depth(self) -> int:
        """At most."""
        return self.layers.longest * self._spans.longest * self.unit

    def span(self, fn: Builder, number: Number) -> Span:
        """Its place along the whole depth."""
        start, length = self._spans.piece(fn, number % self._spans.pieces)
        return Span(number // self._spans.pieces * self.run + start * self.unit, length * self.unit)

    @cached_property
    def _tasks(self) -> tuple[Split, Split]:
        tiles, panels = self.tiles.pieces, self.tile.panels(self.columns)
        if self._streams_rows:
            return Split(1, 1), Split.of(panels, _STREAMED // self.tile.width)
        least = _STREAMING_CYCLES if self.is_packed and tiles == 1 else _TASK_CYCLES
        wanted = ceil_div(min(_TASKS, self.cycles // least + 1), self.matrices)
        block, group = _TILES, max(self._room // self.depth, 1)
        if tiles * self.tile.height > self.columns:  # Rows are then cheaper to share out.
            block = min(block, max(tiles * ceil_div(panels, group) // wanted, 4))
        group = min(group, panels * ceil_div(tiles, block) // wanted)
        return Split.of(tiles, block), Split.of(panels, group)

    @property
    def blocks(self) -> Split:
        """Of the tiles."""
        return self._tasks[0]

    @property
    def groups(self) -> Split:
        """Of the panels."""
        return self._tasks[1]
