"""Bringing each chip the rows that it lacks, when those are few.

Rows go by numbers. What the chips hold, send or want is an array with a line for each chip.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Box, Groups, Mesh
from tcomp.transforms.sharding.collectives import all_gather, axes_of, mesh_at, per_chip
from tcomp.transforms.sharding.factors import LAUNCH
from tcomp.transforms.sharding.reshard import PADDING, picked, places_in, pooled_rows

_SLICES_A_LAUNCH = 8
"""About so many take as long to start as a collective."""
_Parcels = dict[tuple[int, int], Array]
"""The rows that one chip has for another."""


class _Round(NamedTuple):
    """An all-gather within groups, or else a permute between pairs."""

    is_gather: bool
    chips: Groups
    sent: Array
    received: Array


class Exchange(NamedTuple):
    rounds: list[_Round]
    sent: list[Array]
    """For each round, where its rows are among those that a chip holds."""
    kept: Array
    """Where the wanted rows are, once all that was received is appended."""
    cost: int
    """In bytes, as `traffic` counts them."""

    def run(self, emit: Emitter, x: SSAValue, dim: int) -> SSAValue:
        parts = [x]
        for each, places in zip(self.rounds, self.sent, strict=True):
            parcel = _taken(emit, x, dim, places)
            parts.append(
                all_gather(emit, parcel, each.chips, dim)
                if each.is_gather
                else emit(ttir.CollectivePermuteOp(parcel, each.chips))
            )
        return _taken(emit, joined(emit, parts, dim), dim, self.kept)


def cheapest_exchange(
    mesh: Mesh, boxes: Sequence[Box], held: Array, wanted: Array, row_bytes: int
) -> Exchange | None:
    """Chips can trade rows if their `boxes` of the other dimensions are the same."""

    def priced(rounds: list[_Round], launches: int) -> Exchange:
        received = [each.received for each in rounds]
        sent = [_places(held, each.sent) for each in rounds]
        kept = _places(np.hstack([held, *received]), wanted)
        launches += sum(map(_slices, [*sent, kept])) // _SLICES_A_LAUNCH
        rows = sum(each.shape[1] for each in received)
        return Exchange(rounds, sent, kept, launches * LAUNCH + rows * row_bytes)

    for groups in (mesh.groups(1), mesh.groups(0), (tuple(range(mesh.size)),)):
        is_alike = all(len({boxes[chip] for chip in group}) == 1 for group in groups)
        if is_alike and (parcels := _parcels(groups, held, wanted)) is not None:
            permutes = list(_permutes(parcels, mesh.size))
            if len(permutes) <= 1:
                return priced(permutes, len(permutes))
            gather = priced([_gather(parcels, groups, mesh.size)], len(axes_of(mesh, groups) or ()))
            return min(gather, priced(permutes, len(permutes)), key=lambda each: each.cost)
    return None


def joined(emit: Emitter, parts: Sequence[SSAValue], dim: int) -> SSAValue:
    return emit(ttir.ConcatOp(parts, dim)) if len(parts) > 1 else parts[0]


def _parcels(groups: Groups, held: Array, wanted: Array) -> _Parcels | None:
    """None if a chip wants a row that its group does not have.

    >>> _parcels(((0, 1),), np.array([[0, 1], [2, 3]]), np.array([[3, 0], [1, 2]]))
    {(0, 1): array([1]), (1, 0): array([3])}
    """
    lacks = [np.setdiff1d(want, [PADDING, *own]) for want, own in zip(wanted, held, strict=True)]
    parcels: _Parcels = {}
    for source, target in (pair for group in groups for pair in permutations(group, 2)):
        if len(lacks[target]) and (is_here := np.isin(lacks[target], held[source])).any():
            parcels[source, target] = lacks[target][is_here]
            lacks[target] = lacks[target][~is_here]
    return None if any(map(len, lacks)) else parcels


def _permutes(parcels: _Parcels, count: int) -> Iterator[_Round]:
    """In each, a chip sends at most one parcel and gets at most one. The largest go first."""
    left = sorted(parcels, key=lambda pair: -len(parcels[pair]))
    while left:
        sent: dict[int, Array] = {}
        received: dict[int, Array] = {}
        pairs = []
        for source, target in left:
            if source not in sent and target not in received:
                sent[source] = received[target] = parcels[source, target]
                pairs.append((source, target))
        left = [pair for pair in left if pair not in pairs]
        yield _Round(False, tuple(sorted(pairs)), _lines(sent, count), _lines(received, count))


def _gather(parcels: _Parcels, groups: Groups, count: int) -> _Round:
    """Of just the rows that some chip lacks."""
    sent: dict[int, Array] = {}
    for (source, _), rows in parcels.items():
        sent[source] = np.union1d(sent.get(source, rows), rows)
    lines = _lines(sent, count)
    return _Round(True, groups, lines, pooled_rows(lines, groups))


def _lines(rows: dict[int, Array], count: int) -> Array:
    lines = np.full((count, max(map(len, rows.values()))), PADDING)
    for chip, own in rows.items():
        lines[chip, : len(own)] = own
    return lines


def _places(held: Array, wanted: Array) -> Array:
    return np.array(list(map(places_in, held, wanted)))


def _breaks(places: Array) -> Array:
    """Between these, each chip's places are consecutive.

    >>> _breaks(np.array([[4, 0, 1, 2], [5, 0, 1, -1]])).tolist()
    [1]
    """
    return np.flatnonzero(((np.diff(places) != 1) & (places[:, 1:] != PADDING)).any(axis=0)) + 1


def _slices(places: Array) -> int:
    """How many `_taken` needs: one for each place at which some chip starts a run."""
    starts = np.sort(places[:, [0, *_breaks(places)]], axis=0)
    return int(np.count_nonzero(np.diff(starts, axis=0, prepend=PADDING)))


def _taken(emit: Emitter, x: SSAValue, dim: int, places: Array) -> SSAValue:
    """Each chip chooses among slices, which the device takes far sooner than a gather."""
    mesh, ones, parts = mesh_at(emit), (1,) * spec_of(x).rank, []
    for run in np.hsplit(places, _breaks(places)):
        chosen = None
        for start in np.setdiff1d(run[:, 0], PADDING):
            is_own = run[:, :1] == start
            part = picked(emit, x, mesh, dim, np.where(is_own, run, PADDING))
            if chosen is not None:
                part = emit(ttir.WhereOp(per_chip(emit, is_own.reshape(-1, *ones)), part, chosen))
            chosen = part
        assert chosen is not None
        parts.append(chosen)
    return joined(emit, parts, dim)
