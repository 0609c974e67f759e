"""From one sharding of a tensor to another, with as little traffic as the boxes allow.

Along the way a chip holds, of each dimension, a list of the whole's indices. A gather joins its
group's lists, padding and all, and each chip then picks the indices that it is to have:

    5 rows on 2 chips       [0 1 2], [3 4 -]
    all-gather              [0 1 2 3 4 -] on both
    pick, here a slice      [0 1 2 3 4]
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Box, Groups, Mesh, MeshSharding
from tcomp.transforms.common.reshaping import expanded, reshaped, sliced, splat
from tcomp.transforms.sharding.collectives import all_gather, all_to_all, chips_by, per_chip

PADDING = -1


def reshard(emit: Emitter, x: SSAValue, have: MeshSharding, want: MeshSharding) -> SSAValue:
    """Afterwards the padding may hold anything."""
    if have == want:
        return x
    if not all(want.shape):
        return splat(emit, convert(0, spec_of(x).dtype), want.local)
    if pairs := _permutation(have, want):
        return emit(ttir.CollectivePermuteOp(x, pairs))
    moving = _Move(emit, x, have, want)
    if all(moving.fetch(dim) for dim in range(len(want.shape))):
        return moving.finish()
    copies = MeshSharding.replicated(have.mesh, have.shape)
    return reshard(emit, _whole(emit, x, have), copies, want)


def mask_padding(
    emit: Emitter, x: SSAValue, sharding: MeshSharding, dims: Iterable[int], fill: float | Array
) -> SSAValue:
    """With `fill` where those dimensions are padded."""
    shape, dtype = spec_of(x)
    for dim in dims:
        if not (is_held := indices_of(sharding, dim) != PADDING).all():
            mask = per_chip(emit, is_held.reshape(-1, *_line(len(shape), dim, shape[dim])))
            x = emit(ttir.WhereOp(mask, x, splat(emit, convert(fill, dtype), (1,) * len(shape))))
    return x


def _line(rank: int, dim: int, size: int) -> tuple[int, ...]:
    return resized((1,) * rank, dim, size)


def indices_of(sharding: MeshSharding, dim: int) -> Array:
    """A row for each chip.

    >>> indices_of(MeshSharding.along(Mesh(1, 2), (5,), (None, 0)), 0).tolist()
    [[0, 1, 2], [3, 4, -1]]
    """
    starts, stops = np.array([(part.start, part.stop) for part in sharding.ranges(dim)]).T
    indices = starts[:, None] + np.arange(sharding.local[dim])
    return np.where(indices < stops[:, None], indices, PADDING)


def _permutation(have: MeshSharding, want: MeshSharding) -> Groups | None:
    """Sources and targets, if the chips need only trade their boxes."""
    holders = chips_by(have.boxes)
    takers = chips_by(want.boxes)
    if any(len(holders.get(box, ())) != len(chips) for box, chips in takers.items()):
        return None
    pairs: list[tuple[int, int]] = []
    for box, chips in takers.items():
        sources, targets = set(holders[box]), set(chips)
        pairs += zip(sorted(sources - targets), sorted(targets - sources), strict=True)
        pairs += ((chip, chip) for chip in sources & targets)
    return tuple(sorted(pairs))


class _Move:
    def __init__(self, emit: Emitter, x: SSAValue, have: MeshSharding, want: MeshSharding) -> None:
        self._emit, self._x, self._mesh, self._want = emit, x, have.mesh, want
        self._dims = range(len(want.shape))
        self._held = [indices_of(have, dim) for dim in self._dims]
        self._wanted = [indices_of(want, dim) for dim in self._dims]

    def fetch(self, dim: int) -> bool:
        """Bring each chip its indices of `dim`. False if no one collective can."""
        if self._has(dim, self._held[dim]):
            return True
        usable = (g for g in self._candidates(dim) if self._can_gather(dim, g))
        if (groups := min(usable, key=lambda g: len(g[0]), default=None)) is None:
            return False
        others = [d for d in self._dims if d != dim and self._has(d, self._held[d])]
        for other in others:  # What no chip of a group needs is not sent.
            if _agree(self._wanted[other], groups) and self._is_last(dim):
                self._pick(other, self._wanted[other])
        split = next((d for d in others if self._is_dealt(d, groups)), None)
        if split is None or not self._is_last(dim):
            self._x = all_gather(self._emit, self._x, groups, dim)
        else:
            self._pick(split, pooled_rows(self._wanted[split], groups))
            self._x = all_to_all(self._emit, self._x, groups, split, dim)
            self._held[split] = self._wanted[split]
        self._held[dim] = pooled_rows(self._held[dim], groups)
        return True

    def finish(self) -> SSAValue:
        for dim in self._dims:
            self._pick(dim, self._wanted[dim])
        return self._x

    def _has(self, dim: int, held: Array) -> bool:
        pairs = zip(self._wanted[dim], held, strict=True)
        return all(np.isin(wanted[wanted != PADDING], own).all() for wanted, own in pairs)

    def _is_last(self, dim: int) -> bool:
        """Whether no later collective may still need what a chip does not keep."""
        return all(self._has(later, self._held[later]) for later in self._dims[dim + 1 :])

    def _is_dealt(self, dim: int, groups: Groups) -> bool:
        """Whether the chips of each group are to have different parts of `dim`."""
        ranges = self._want.ranges(dim)
        parts = [[ranges[chip] for chip in group if ranges[chip]] for group in groups]
        is_smaller = self._wanted[dim].shape[1] < self._held[dim].shape[1]
        return is_smaller and all(len(set(each)) == len(each) for each in parts)

    def _candidates(self, dim: int) -> Iterator[Groups]:
        """Along the mesh's axes; then one holder of each part, among the chips that are alike."""
        yield from (self._mesh.groups(1), self._mesh.groups(0), (tuple(range(self._mesh.size)),))
        chips = range(self._mesh.size)
        alike = [tuple(self._held[d][c].tobytes() for d in self._dims if d != dim) for c in chips]
        parts, starts = [row.tobytes() for row in self._held[dim]], self._held[dim][:, 0]
        for keys in (list(zip(alike, self._want.ranges(dim), strict=True)), alike):
            holders = chips_by(zip(keys, parts, strict=True))
            layers = chips_by((keys[c], holders[keys[c], parts[c]].index(c)) for c in chips)
            yield tuple(tuple(sorted(group, key=starts.__getitem__)) for group in layers.values())

    def _can_gather(self, dim: int, groups: Groups) -> bool:
        return (
            len(set(map(len, groups))) == 1
            and all(_agree(self._held[other], groups) for other in self._dims if other != dim)
            and self._has(dim, pooled_rows(self._held[dim], groups))
        )

    def _pick(self, dim: int, wanted: Array) -> None:
        places = np.array(list(map(places_in, self._held[dim], wanted)))
        self._x, self._held[dim] = picked(self._emit, self._x, self._mesh, dim, places), wanted


def _agree(indices: Array, groups: Groups) -> bool:
    rows = indices[np.array(groups)]
    return bool((rows == rows[:, :1]).all())


def pooled_rows(indices: Array, groups: Groups) -> Array:
    """For each chip, its group's rows one after another."""
    joined = np.empty((len(indices), len(groups[0]) * indices.shape[1]), indices.dtype)
    for group in map(list, groups):
        joined[group] = indices[group].ravel()
    return joined


def places_in(held: Array, wanted: Array) -> Array:
    """
    >>> places_in(np.array([4, 5, -1, 2, 3]), np.array([3, 4, -1])).tolist()
    [4, 0, -1]
    """
    order = np.argsort(held, kind="stable")
    return np.where(wanted == PADDING, PADDING, order[np.searchsorted(held[order], wanted)])


def picked(emit: Emitter, x: SSAValue, mesh: Mesh, dim: int, places: Array) -> SSAValue:
    """Each chip's row of `places` along `dim`: a slice if it can be, or else a partition."""
    shape, size = shape_of(x), places.shape[1]

    def run_from(starts: Array | int) -> bool:
        return bool(((places == PADDING) | (places == starts + np.arange(size))).all())

    def resized_to(length: int, start: int = 0) -> SSAValue:
        kept = sliced(emit, x, dim, range(start, min(start + length, shape[dim])))
        after = resized((0,) * 2 * len(shape), 2 * dim + 1, length - shape_of(kept)[dim])
        return emit(ttir.PadOp(kept, after, 0.0)) if any(after) else kept

    if run_from(start := max(int(places[:, 0].max()), 0)):
        return resized_to(size, start)
    rows, columns = np.divmod(np.arange(mesh.size)[:, None], mesh.columns)
    for axes, ranks in (([1], columns), ([0], rows), ([0, 1], rows * mesh.columns + columns)):
        if run_from(ranks * size):
            x = resized_to(size * (int(ranks.max()) + 1))
            for axis in axes:
                x = emit(ttir.MeshPartitionOp(x, dim, axis, mesh[axis]))
            return x
    lines = np.maximum(places, 0).astype(np.uint32).reshape(-1, *_line(len(shape), dim, size))
    index = expanded(emit, per_chip(emit, lines), resized(shape, dim, size))
    return emit(ttir.GatherOp(x, index, dim))


def _whole(emit: Emitter, x: SSAValue, have: MeshSharding) -> SSAValue:
    """For boxes in no order that groups could follow: every chip gets every box, and joins them."""
    everyone = (tuple(range(have.mesh.size)),)
    stack = all_gather(emit, reshaped(emit, x, (1, *have.local)), everyone, 0)

    def joined(chosen: Box) -> SSAValue:
        if (dim := len(chosen)) < len(have.shape):
            parts: Sequence[range] = sorted(set(filter(None, have.ranges(dim))), key=min)
            return emit(ttir.ConcatOp([joined((*chosen, part)) for part in parts], dim))
        chip, sizes = have.boxes.index(chosen), tuple(map(len, chosen))
        begins, ends = resized((0,) * (dim + 1), 0, chip), (chip + 1, *sizes)
        box = emit(ttir.SliceStaticOp(stack, begins, ends, (1,) * (dim + 1)))
        return reshaped(emit, box, sizes)

    return joined(())
