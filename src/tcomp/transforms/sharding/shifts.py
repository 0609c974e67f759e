"""Slices, pads and concatenations along a cut, for which a chip is sent only what it lacks.

A chain of them says which row of which source each row of its result is. Its users say which of
those a chip must have. To roll 6 rows by one, on 3 chips:

    held                    [0 1]    [2 3]    [4 5]
    wanted                  [5 0]    [1 2]    [3 4]
    collective_permute      [5]      [1]      [3]
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue, Use

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.sharding.cuts import (
    AnyCut,
    Cut,
    Cuts,
    boxes_of,
    contains,
    covers,
    is_whole,
    local_shape,
    sharding_of,
    whole_like,
)
from tcomp.transforms.sharding.exchange import Exchange, cheapest_exchange, joined
from tcomp.transforms.sharding.factors import traffic
from tcomp.transforms.sharding.propagation import Propagation
from tcomp.transforms.sharding.reshard import PADDING, indices_of
from tcomp.transforms.sharding.rules import rule_of
from tcomp.transforms.sharding.shards import Shard


class _Source(NamedTuple):
    value: SSAValue
    cuts: Cuts
    dim: int
    rows: range
    """The numbers that its rows go by. No two sources share any."""

    @property
    def is_cut(self) -> bool:
        return not self.cuts[self.dim].is_whole


class _Chain(NamedTuple):
    dim: int
    sources: list[_Source]
    fills: dict[range, float]
    """What is padded with, by the numbers of its rows."""
    rows: Array
    """Those that make up the result."""


class Shift(NamedTuple):
    chain: _Chain
    exchange: Exchange
    cuts: Cuts

    def result(self, emit: Emitter, shards: Sequence[Shard]) -> Shard:
        """Given a shard of each of the chain's sources."""
        dim = self.chain.dim
        x = joined(emit, [shard.value for shard in shards], dim)
        for rows, fill in self.chain.fills.items():
            after = resized((0, 0) * len(self.cuts), 2 * dim + 1, len(rows))
            x = emit(ttir.PadOp(x, after, fill))
        return Shard(self.exchange.run(emit, x, dim), self.cuts)


def find_shifts(plan: Propagation) -> dict[SSAValue, Shift]:
    """For the end of each chain, where that costs less than its share of gathering the sources."""
    chains = _Chains(plan)
    ends = chains.ends()
    sharers = Counter(source for chain in ends.values() for source in chain.sources)
    gathered = set(filter(chains.is_gathered, sharers))
    shifts = {x: shift for x, chain in ends.items() if (shift := _shift(plan, x, chain))}

    def saved(source: _Source) -> float:
        whole = _with(source.cuts, source.dim, whole_like(source.cuts[source.dim]))
        cost = traffic(source.cuts, whole, spec_of(source.value).dtype.itemsize)
        return 0 if source in gathered else cost / sharers[source]

    while True:
        gathered.update(source for x in ends.keys() - shifts.keys() for source in ends[x].sources)
        dear = [x for x in shifts if shifts[x].exchange.cost >= sum(map(saved, ends[x].sources))]
        if not dear:
            return shifts
        shifts = {x: shift for x, shift in shifts.items() if x not in dear}


class _Chains:
    def __init__(self, plan: Propagation) -> None:
        self._plan, self._count = plan, 0
        self._sources: dict[tuple[SSAValue, Cuts, int], _Source] = {}
        self._found: dict[SSAValue, _Chain] = {}
        """Those that take a row from a source that is cut."""
        self._links: set[Use] = set()
        """The operands of their ops."""
        for op in plan.ops:
            if op.parent is None or op not in plan.splits or plan.splits[op].partial:
                continue
            is_cut = any(x in self._found or not is_whole(plan.have(x)) for x in op.operands)
            if is_cut and (dim := _dimension(op)) is not None:
                self._add(op, dim)

    def ends(self) -> dict[SSAValue, _Chain]:
        """Those whose results are needed, and not just to say what a longer chain takes."""
        sources = {source.value for chain in self._found.values() for source in chain.sources}
        found = self._found.items()
        return {x: chain for x, chain in found if x in sources or set(x.uses) - self._links}

    def is_gathered(self, source: _Source) -> bool:
        """Whether an op of no chain needs that anyway."""
        others = set(source.value.uses) - self._links
        wants = (
            self._plan.splits[use.operation].operands[use.index]
            for use in others
            if use.operation in self._plan.splits
        )
        return any(cuts[source.dim].is_whole for cuts in wants)

    def _add(self, op: Operation, dim: int) -> None:
        pairs = zip(op.operands, self._plan.splits[op].operands, strict=True)
        parts = [self._operand(x, cuts, dim) for x, cuts in pairs]
        rows = np.concatenate([part.rows for part in parts])
        fills = dict(fill for part in parts for fill in part.fills.items())
        if isinstance(op, ttir.Slice):
            rows = rows[op.ranges()[dim]]
        elif isinstance(op, ttir.Pad):
            before, after = op.pairs()[dim]
            fills[numbers := self._numbers(max(before, after))] = plain(op.value)
            new = np.array(numbers)
            rows = np.concatenate([new[:before], rows, new[:after]])
        offered = dict.fromkeys(source for part in parts for source in part.sources)
        sources = [s for s in offered if ((s.rows.start <= rows) & (rows < s.rows.stop)).any()]
        if any(source.is_cut for source in sources):
            self._found[op.results[0]] = _Chain(dim, sources, fills, rows)
            self._links.update(use for x in op.operands for use in x.uses if use.operation is op)

    def _operand(self, x: SSAValue, cuts: Cuts, dim: int) -> _Chain:
        """`cuts` are whole along `dim`."""
        have = self._plan.have(x)
        if (chain := self._found.get(x)) and chain.dim == dim and have == cuts:
            return chain
        kept = _with(cuts, dim, have[dim])
        cuts = kept if contains(have, kept) else cuts
        if (key := (x, cuts, dim)) not in self._sources:
            self._sources[key] = _Source(*key, self._numbers(cuts[dim].size))
        source = self._sources[key]
        return _Chain(dim, [source], {}, np.arange(source.rows.start, source.rows.stop))

    def _numbers(self, count: int) -> range:
        self._count += count
        return range(self._count - count, self._count)


def _with(cuts: Cuts, dim: int, cut: AnyCut) -> Cuts:
    """Unchanged, unless that leaves one range on each chip, and every element on some chip."""
    trial = (*cuts[:dim], cut, *cuts[dim + 1 :])
    return trial if isinstance(cut, Cut) and covers(trial) else cuts


def _dimension(op: Operation) -> int | None:
    """The one that `op` moves rows along, if it does nothing else."""
    match op:
        case ttir.Slice():
            ranges = zip(op.ranges(), shape_of(op.input), strict=True)
            dims = [i for i, (taken, size) in enumerate(ranges) if taken != range(size)]
        case ttir.Pad():
            dims = [i for i, pair in enumerate(op.pairs()) if any(pair)]
        case ttir.Concat():
            dims = [plain(op.dim) % op.spec.rank]
        case _:
            return None
    is_simple = rule_of(op) and all(spec_of(x).dtype is op.spec.dtype for x in op.operands)
    return dims[0] if is_simple and len(dims) == 1 else None


def _shift(plan: Propagation, x: SSAValue, chain: _Chain) -> Shift | None:
    mesh, dim, have = plan.mesh, chain.dim, plan.have(x)

    def numbers(cut: AnyCut, rows: Array | range) -> Array:
        indices = indices_of(sharding_of((cut,), mesh), 0)
        return np.where(indices == PADDING, PADDING, np.asarray(rows)[indices])

    cuts = _with(have, dim, plan.wanted.get(x, have)[dim])
    held = [numbers(source.cuts[dim], source.rows) for source in chain.sources]
    held += [np.tile(rows, (mesh.size, 1)) for rows in chain.fills]
    others = (*cuts[:dim], *cuts[dim + 1 :])
    row_bytes = math.prod(local_shape(others)) * spec_of(x).dtype.itemsize
    wanted = numbers(cuts[dim], chain.rows)
    exchange = cheapest_exchange(mesh, boxes_of(others, mesh), np.hstack(held), wanted, row_bytes)
    return exchange and Shift(chain, exchange, cuts)
