"""Telling what each chip holds of a program that is not sharded, from the values alone.

Nothing that a partitioner says is believed, and another compiler's says nothing. A value on a mesh
stands for a whole one if the chips hold boxes of that, or terms that add up to such boxes.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.checker.against.fingerprints import Found, Match
from tcomp.checker.blank import is_blank
from tcomp.checker.reference.boxes import Box, unpadded, within
from tcomp.checker.reference.chips import Grid, PerChip, alike, named
from tcomp.core.dtypes import Array, Shape

_PROBE = 8
"""So many elements along each dimension that is not cut say where a piece may start."""
_TRIES = 32


class _Placed(NamedTuple):
    twin: SSAValue
    whole: Shape
    local: Shape
    boxes: Sequence[Box | None]
    """By chip. None where its piece is no part of the whole."""

    @property
    def holders(self) -> int:
        return sum(box is not None for box in self.boxes)


class Wholes:
    """The values of a program that are the same on every chip."""

    def __init__(self, values: Mapping[SSAValue, Array], grid: Grid, close: float) -> None:
        """`close` is the share of their size within which two numbers count as one."""
        self._values, self._grid, self._close = list(values.items()), grid, close
        self._ends = np.array([_ends(x) for x in values.values()]).reshape(-1, 2)

    def matches(self, value: PerChip) -> list[Found] | None:
        """For each chip, unless the value has nothing to do with any of them."""
        if placed := self._placed(value):
            return _judged(placed, self._grid)
        for axes, name in (((1,), "mesh axis 1"), ((0,), "mesh axis 0"), ((0, 1), "all chips")):
            has_terms = all(self._grid[axis] > 1 for axis in axes)
            if has_terms and (placed := self._placed(_summed(value, axes, self._grid))):
                term = Found(Match.TERM, placed.twin, f" once it is summed over {name}")
                return [term if f.how is Match.SAME else f for f in _judged(placed, self._grid)]
        return None

    def _placed(self, value: PerChip) -> _Placed | None:
        """In the whole of which most chips have a box. Some chip has its first or last element."""
        pieces = [x for _, (x,) in alike([value])]
        if len(pieces) == 0 or all(map(is_blank, pieces)):
            return None
        ends = np.array(list(map(_ends, pieces)))[:, None]
        shared = np.isclose(ends, self._ends, 10 * self._close, 0, equal_nan=True).any((0, 2))
        found = (self._boxes(value, *self._values[i]) for i in np.flatnonzero(shared))
        best = max(filter(None, found), key=lambda each: each.holders, default=None)
        return best if best and 2 * best.holders >= min(len(value.arrays), len(pieces)) else None

    def _boxes(self, value: PerChip, twin: SSAValue, whole: Array) -> _Placed | None:
        sets = list(alike([value]))
        shape = sets[0][1][0].shape
        if whole.size > len(sets) * np.prod(shape) or not (shapes := _aligned(whole.shape, shape)):
            return None
        whole, local = whole.reshape(shapes[0]).astype(np.float64), shapes[1]
        finite = np.abs(whole[np.abs(whole) < 1e6])
        floor = self._close * (finite.mean() if finite.size else 0)

        def agree(a: Array, b: Array) -> Any:
            return np.isclose(a, b, self._close, floor, equal_nan=True)

        pieces = [x.reshape(local).astype(np.float64) for _, (x,) in sets]
        starts = [_start(piece, whole, agree) for piece in pieces]
        boxes: list[Box | None] = [None] * len(value.arrays)
        for (chips, _), piece, start in zip(sets, pieces, starts, strict=True):
            box = start and _box(start, local, whole.shape, list(filter(None, starts)))
            if box and agree(unpadded(piece, box), within(whole, box)).all():
                for chip in chips:
                    boxes[chip] = box
        return _Placed(twin, whole.shape, local, boxes)


def _ends(x: Array) -> tuple[float, float]:
    return float(x.flat[0]), float(x.flat[-1])


def _summed(value: PerChip, axes: tuple[int, ...], grid: Grid) -> PerChip:
    chips = np.arange(len(value.arrays)).reshape(grid)
    groups = chips.reshape(1, -1) if len(axes) == 2 else np.moveaxis(chips, axes[0], 1)
    totals: list[Any] = [None] * chips.size
    for group in groups.tolist():
        terms = (value.arrays[chip] for chip in group)
        total = np.asarray(sum(np.asarray(x, np.float64) for x in terms if x is not None))
        for chip in group:
            totals[chip] = total
    return PerChip(totals)


def _aligned(whole: Shape, local: Shape) -> tuple[Shape, Shape] | None:
    """Both with one rank, as compilers add axes of one element and merge the leading ones.

    >>> _aligned((2, 16, 64), (1, 1, 32, 8)), _aligned((1, 4, 8), (8,))
    (((32, 64), (32, 8)), ((4, 8), (1, 8)))
    """
    size = int(np.prod(whole))
    if size == np.prod(local):
        return (size,), (size,)
    whole, local = (
        shape[next((i for i, n in enumerate(shape) if n > 1), len(shape)) :] or (1,)
        for shape in (whole, local)
    )
    lead = len(whole) - len(local)
    merged = (int(np.prod(whole[: lead + 1])), *whole[lead + 1 :])
    for a, b in ((whole, (1,) * lead + local), (merged, local)) if lead >= 0 else ():
        if all(np.greater_equal(a, b)):
            return a, b
    return None


def _start(piece: Array, whole: Array, agree: Any) -> Shape | None:
    """Where in the whole most of the piece agrees with it."""
    is_cut = np.less(piece.shape, whole.shape)
    field = whole[*(slice(None if cut else _PROBE) for cut in is_cut)]
    probe = piece[*(slice(1 if cut else _PROBE) for cut in is_cut)]
    hits = np.argwhere(agree(probe, field).all(tuple(np.flatnonzero(~is_cut)), keepdims=True))
    even_first = sorted(hits.tolist(), key=lambda start: np.remainder(start, piece.shape).any())

    def agreeing(start: Shape) -> int:
        box = _box(start, piece.shape, whole.shape, [])
        return int(np.count_nonzero(agree(unpadded(piece, box), within(whole, box))))

    return max(map(tuple, even_first[:_TRIES]), key=agreeing, default=None)


def _box(start: Shape, local: Shape, whole: Shape, starts: Sequence[Shape]) -> Box:
    """It ends where another starts. The rest of the piece is padding.

    >>> _box((2,), local=(2,), whole=(5,), starts=[(0,), (2,), (3,), (4,)])
    (range(2, 3),)
    """
    return tuple(
        range(at, min(at + local[d], whole[d], *(other[d] for other in starts if other[d] > at)))
        for d, at in enumerate(start)
    )


def _judged(placed: _Placed, grid: Grid) -> list[Found]:
    twin, whole, local, boxes = placed
    holders = Counter(box for box in boxes if box)
    is_covered = sum(np.prod([*map(len, box)]) for box in holders) >= np.prod(whole)
    lacking = {chip for chip, box in enumerate(boxes) if not box}
    if is_covered and len(holders) > 1 and len(set(holders.values())) == 1:
        lacking = set()  # Their boxes are empty.
    misplaced = set(_out_of_order(boxes, grid))
    if not (is_covered or lacking):
        most = max(holders.values())
        misplaced = {chip for chip, box in enumerate(boxes) if box and holders[box] == most}
    short = [chip for chip, box in enumerate(boxes) if not box or (*map(len, box),) != local]
    padding = [chip for chip in short if chip not in lacking]
    right = Found(Match.SAME, twin, f", but for its padding on {named(padding)}" if padding else "")
    wrong = dict.fromkeys(misplaced, Found(Match.SHUFFLED, twin))
    wrong |= dict.fromkeys(lacking, Found(Match.NONE))
    return [wrong.get(chip, right) for chip in range(len(boxes))]


def _out_of_order(boxes: Sequence[Box | None], grid: Grid) -> Iterator[int]:
    """Boxes follow one another along each axis of the mesh, unless a user has chosen otherwise."""
    chips = np.arange(len(boxes)).reshape(grid)
    for line in (*chips.tolist(), *chips.T.tolist()):
        starts = {chip: [part.start for part in box] for chip in line if (box := boxes[chip])}
        pairs = zip(starts, sorted(starts.values()), strict=True)
        yield from (chip for chip, start in pairs if starts[chip] != start)
