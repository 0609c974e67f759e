"""A picture of the order and the number of visits.

A small tensor shows a number on each element. A large one shows its tiles, and beside them a
close-up of where the walk begins.
"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tcomp.tiling.pictures.figures import entitle
from tcomp.tiling.pictures.panel import Panel, Window, panels
from tcomp.tiling.pictures.subject import COUNT, ORDER, Subject

_CLOSE_UP = 8
_MAX_TILES = 256
"""The most tiles that are marked and joined. Asking for arrows allows four times as many."""


def draw(figure: Figure, subject: Subject, title: str, arrows: bool | None, counts: bool) -> None:
    close_up = [_start(subject)] if subject.accesses and not subject.is_small else []
    whole, *others = panels(figure, [subject.window, *close_up, *[subject.window] * counts])
    entitle(figure, title)

    order = whole.dots(subject.order)
    whole.explain(whole.paint(order, ORDER, 0, order.max()), "Access order")
    subject.outline(whole)
    if subject.is_small:
        _mark_elements(whole, subject, arrows is not False)
    else:
        _mark_tiles(whole, subject, arrows)
    if close_up:
        _draw_close_up(others[0], whole, subject, arrows is not False)
    if counts:
        panel, count = others[-1], others[-1].dots(subject.count)
        panel.explain(panel.paint(count, COUNT, 1, count.max()), "Access count")
        if subject.is_small:
            panel.write(np.argwhere(count), count[count > 0], panel.cell)


def _start(subject: Subject) -> Window:
    whole = subject.window
    first = divmod(subject.accesses[0].offset, len(whole.columns))
    rows, columns = (
        side[max(0, min(index, len(side) - _CLOSE_UP)) :][:_CLOSE_UP]
        for index, side in zip(first, (whole.rows, whole.columns), strict=True)
    )
    return Window(rows, columns, 4)


def _draw_close_up(panel: Panel, whole: Panel, subject: Subject, arrows: bool) -> None:
    order = panel.dots(subject.order)
    panel.paint(order, ORDER, order[order >= 0].min(), order.max())
    panel.axes.set_title("Close-up of the start", size=9)
    subject.outline(panel)
    _mark_elements(panel, subject, arrows)
    (top, left), (height, width) = panel.corner - 0.5, order.shape
    frame = Rectangle((left, top), width, height, fill=False, color="crimson", lw=1.5, zorder=5)
    whole.axes.add_patch(frame).set_clip_on(False)


def _mark_elements(panel: Panel, subject: Subject, arrows: bool) -> None:
    """Give each element the time of its visit, and join those of each pattern in order."""
    order = panel.dots(subject.order)
    times, index = np.unique(order[order >= 0], return_index=True)
    places = np.argwhere(order >= 0)[index] + panel.corner
    taken = panel.write(places, times, panel.cell)
    joined = (np.diff(times) == 1) & (np.diff(subject.pattern_at(times)) == 0) & arrows
    panel.arrows(places[:-1][joined], places[1:][joined], taken)


def _mark_tiles(panel: Panel, subject: Subject, arrows: bool | None) -> None:
    """Give each tile the number of its pattern, and join those of each pattern in order."""
    tiles = subject.tile_at(panel.dots(subject.order))
    began, tile = np.unique(tiles[tiles >= 0], return_inverse=True)
    if not 1 < len(began) <= _MAX_TILES * (4 if arrows else 1):
        return
    places = np.argwhere(tiles >= 0) * panel.dot
    low, high = np.full((len(began), 2), places.max()), np.zeros((len(began), 2), int)
    np.minimum.at(low, tile, places)
    np.maximum.at(high, tile, places + panel.dot)
    centres, room = (low + high - 1) / 2, np.median(high - low, axis=0) * panel.cell
    if not np.array_equal(tiles[*(centres // panel.dot).astype(int).T], began):
        return  # Some tile is scattered, so a mark at its centre would lie on another.
    patterns = subject.pattern_at(began)
    taken = panel.write(centres, patterns, room) if len(subject.accesses) > 1 else np.zeros(2)
    if taken.any():
        panel.axes.title.set_text("Access order, and each tile's pattern")
    joined = (np.diff(patterns) == 0) & (arrows is not False)
    panel.arrows(centres[:-1][joined], centres[1:][joined], taken)
