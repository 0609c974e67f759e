"""The ways to split an op over the chips, and the choice among them.

As in Shardy, a rule is like an einsum. Each dimension is a product of *factors*, and those of one
name are cut alike. To cut a factor that no result has leaves partial results.

    matmul              (i, k), (k, j) -> (i, j)
    reshape             (h * d) -> (h, d)
    grouped attention   (b, kv * g, q, -), (b, kv, -, -), (b, kv, -, -) -> (b, kv * g, q, -)
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tcomp.dialects.ops.attributes import Combiner
from tcomp.layout.mesh import Mesh
from tcomp.transforms.sharding.cuts import (
    AnyCut,
    Cut,
    Cuts,
    contains,
    covers,
    is_whole,
    local_shape,
    merged,
    parted,
    pooled,
    refines,
)
from tcomp.transforms.sharding.partial import Partial, combining_groups, scatter_for

LAUNCH = 2**19
"""What a collective costs to start, in bytes: 20 µs of two Wormhole links."""


class Factor(NamedTuple):
    name: Hashable
    """None for one that must be whole."""
    size: int


Dimension = tuple[Factor, ...]
"""The most significant first. None is of size 1."""
Tensor = tuple[Dimension, ...]


class Rule(NamedTuple):
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    combiner: Combiner | None = None
    """Of partial results. With none, a factor that no result has must be whole or coupled."""
    coupled: frozenset[Hashable] = frozenset()
    """The factors that can be cut only once the op is expanded into simpler ones."""
    indexed: frozenset[Hashable] = frozenset()
    """Those that an operand's values count along, of which a chip must have just one range."""


class Split(NamedTuple):
    """How an op's operands must be cut, and how its results then are."""

    operands: tuple[Cuts, ...]
    results: tuple[Cuts, ...]
    partial: Partial | None = None
    summed: tuple[tuple[int, ...], ...] = ()
    """Of each operand, the dimensions whose cuts make the results partial."""
    expands: bool = False
    """Whether it cuts a coupled factor."""

    def settled(self, position: int, want: Cuts | None) -> Cuts:
        """A result's cuts once it is complete."""
        cuts = self.results[position]
        scatter = self.partial and want and scatter_for(cuts, self.partial.groups, want)
        return scatter.cuts if scatter else cuts


@lru_cache(maxsize=4096)
def choose(
    mesh: Mesh,
    rule: Rule,
    have: tuple[Cuts, ...],
    want: tuple[Cuts | None, ...],
    itemsizes: tuple[int, ...],
) -> Split:
    """It keeps every cut that the operands have or the results want, as far as they agree.

    Where they conflict, each tensor in turn has the first say, and the fewest bytes moved decide.
    """
    kept = _names(rule.results)
    taken = (_names(rule.operands) if rule.combiner else kept) | rule.coupled
    given = zip(rule.operands, have, strict=True)
    asked = zip(rule.results, want, strict=True)
    offers = [_offer(tensor, cuts, taken) for tensor, cuts in given]
    offers += [_offer(tensor, cuts, kept - rule.coupled) for tensor, cuts in asked if cuts]
    offers = [offer for offer in offers if offer]
    splits = [_merge(mesh, rule, [first, *offers]) for first in offers or [[]]]
    return min(splits, key=lambda split: _cost(split, have, want, itemsizes))


_Assignment = Mapping[Factor, AnyCut]


def _names(tensors: Sequence[Tensor]) -> set[Hashable]:
    return {factor.name for tensor in tensors for dim in tensor for factor in dim} - {None}


def _offer(tensor: Tensor, cuts: Cuts, allowed: set[Hashable]) -> list[_Assignment]:
    """For each dimension that is cut, the cuts of those of its factors that are allowed one."""
    offer: list[_Assignment] = []
    for dim, cut in zip(tensor, cuts, strict=True):
        if dim and not cut.is_whole and (parts := parted(cut, [factor.size for factor in dim])):
            pairs = zip(dim, parts, strict=True)
            offer.append({f: part for f, part in pairs if f.name in allowed and not part.is_whole})
    return [each for each in offer if each]


def _merge(mesh: Mesh, rule: Rule, offers: Sequence[Sequence[_Assignment]]) -> Split:
    chosen: _Assignment = {}
    split = _split(mesh, rule, chosen)
    for each in (each for offer in offers for dim in offer for each in _or_less(dim, mesh)):
        finer = {f: cut for f, cut in each.items() if refines(cut, chosen.get(f, cut))}
        if (trial := {**chosen, **finer}) != chosen and (valid := _split(mesh, rule, trial)):
            chosen, split = trial, valid
    assert split is not None
    return split


def _or_less(offered: _Assignment, mesh: Mesh) -> Iterator[_Assignment]:
    """A cut over both axes of the mesh can keep one, if another cut has taken the other."""
    yield offered
    for axis in (1, 0) if min(mesh) > 1 else ():
        coarser = {factor: pooled(cut, mesh.groups(axis)) for factor, cut in offered.items()}
        yield {factor: cut for factor, cut in coarser.items() if not cut.is_whole}


def _split(mesh: Mesh, rule: Rule, chosen: _Assignment) -> Split | None:
    """None unless the chips between them do all of the work."""
    operands, results = (
        tuple(tuple(_cut(dim, chosen, mesh) for dim in tensor) for tensor in tensors)
        for tensors in (rule.operands, rule.results)
    )
    if not all(map(covers, (*operands, *results))):
        return None
    indexed = (cut for factor, cut in chosen.items() if factor.name in rule.indexed)
    if not all(isinstance(cut, Cut) and cut.size < 2**31 for cut in indexed):
        return None
    expands, kept = any(factor.name in rule.coupled for factor in chosen), _names(rule.results)
    summed = {factor: cut for factor, cut in chosen.items() if factor.name not in kept}
    if not summed or rule.combiner is None:
        return Split(operands, results, expands=expands)
    if (groups := combining_groups(mesh, results[0], tuple(summed.values()))) is None:
        return None
    dims = (
        tuple(i for i, dim in enumerate(tensor) if not summed.keys().isdisjoint(dim))
        for tensor in rule.operands
    )
    return Split(operands, results, Partial(groups, rule.combiner), tuple(dims), expands)


def _cut(dim: Dimension, chosen: _Assignment, mesh: Mesh) -> AnyCut:
    factors = dim or (Factor(None, 1),)
    return merged(chosen.get(factor) or Cut.whole(factor.size, mesh.size) for factor in factors)


def _cost(
    split: Split, have: Sequence[Cuts], want: Sequence[Cuts | None], itemsizes: Sequence[int]
) -> tuple[int, int]:
    """The bytes that a chip is sent, and then those that it works on."""
    cost = sum(map(traffic, have, split.operands, itemsizes))
    for i, (wanted, itemsize) in enumerate(zip(want, itemsizes[len(have) :], strict=True)):
        cuts = split.settled(i, wanted)
        cost += (LAUNCH + _bytes(cuts, itemsize)) * bool(split.partial)
        cost += traffic(cuts, wanted or cuts, itemsize)
    return cost, sum(map(_bytes, (*split.operands, *split.results), itemsizes))


def traffic(have: Cuts, want: Cuts, itemsize: int = 1) -> int:
    """About what it costs to go from the one to the other, in bytes."""
    if is_whole(have) or contains(have, want):
        return 0
    return LAUNCH + max(_bytes(have, itemsize), _bytes(want, itemsize))


def _bytes(cuts: Cuts, itemsize: int) -> int:
    return math.prod(local_shape(cuts)) * itemsize
