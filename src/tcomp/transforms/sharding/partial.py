"""Partial results, which an op leaves when what it sums over is cut, and who combines them."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import resized
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Groups, Mesh
from tcomp.transforms.common.reshaping import reshaped, scalar
from tcomp.transforms.sharding.collectives import (
    all_reduce,
    chips_by,
    mesh_at,
    per_chip,
    reduce_scatter,
)
from tcomp.transforms.sharding.cuts import Cut, Cuts, aligned, boxes_of, covers, local_shape, merged
from tcomp.transforms.sharding.shards import Shard


class Partial(NamedTuple):
    """The chips of a group have one box of the result, which is what their tensors combine to."""

    groups: Groups
    combiner: Combiner


def classes(keys: Iterable[Hashable]) -> Groups:
    """A group for each key.

    >>> classes("abab")
    ((0, 2), (1, 3))
    """
    return tuple(map(tuple, chips_by(keys).values()))


def combining_groups(mesh: Mesh, result: Cuts, summed: Cuts) -> Groups | None:
    """Groups of one size, in which each term of a box of the result is on just one chip.

    >>> twice = Cut.of(8, [range(0, 4), range(0, 4), range(4, 8), range(4, 8)])
    >>> combining_groups(Mesh(1, 4), (), (twice,))
    ((0, 2), (1, 3))
    """
    boxes, terms = boxes_of(result, mesh), boxes_of(summed, mesh)
    depth = math.prod(cut.size for cut in summed)

    def is_complete(group: tuple[int, ...]) -> bool:
        if len({boxes[chip] for chip in group}) > 1:
            return False
        held = [terms[chip] for chip in group if all(terms[chip])]
        count = sum(math.prod(map(len, box)) for box in held)
        return not all(boxes[group[0]]) or (len(set(held)) == len(held) and count == depth)

    def layers() -> Iterator[Hashable]:
        """Chips with the same terms go to different groups, and those with none are dealt out."""
        keys = [(box, held if all(held) else None) for box, held in zip(boxes, terms, strict=True)]
        for chip, key in enumerate(keys):
            copies = (keys.count(other) for other in keys if other[0] == key[0] and other[1])
            yield key[0], keys[:chip].count(key) % max(copies, default=1)

    for groups in (mesh.groups(1), mesh.groups(0), classes(layers())):
        if len(set(map(len, groups))) == 1 and all(map(is_complete, groups)):
            return groups
    return None


class Scatter(NamedTuple):
    """A reduce-scatter along `dim` of a tensor of `shape`, which leaves `cuts`."""

    shape: Shape
    dim: int
    groups: Groups
    cuts: Cuts


def scatter_for(have: Cuts, groups: Groups, want: Cuts) -> Scatter | None:
    """If along some digit the chips of each group want its pieces one after another."""
    for dim, pair in enumerate(map(aligned, have, want)):
        held, wanted = pair or ((), ())
        for i, (old, new) in enumerate(zip(held, wanted, strict=True)):
            if not new.local < old.local <= new.local * len(groups[0]):
                continue
            ordered = tuple(_in_order(group, new) for group in groups)
            cuts = (*have[:dim], merged([*held[:i], new, *held[i + 1 :]]), *have[dim + 1 :])
            if all(_is_dealt(group, old, new) for group in ordered) and covers(cuts):
                shape = local_shape((*have[:dim], *held, *have[dim + 1 :]))
                return Scatter(shape, dim + i, ordered, cuts)
    return None


def _in_order(group: tuple[int, ...], cut: Cut) -> tuple[int, ...]:
    return tuple(sorted(group, key=lambda chip: (not cut.ranges[chip], cut.ranges[chip].start)))


def _is_dealt(group: tuple[int, ...], held: Cut, wanted: Cut) -> bool:
    step = wanted.local
    return all(
        wanted.ranges[chip] == held.ranges[chip][i * step : (i + 1) * step]
        for i, chip in enumerate(group)
    )


def combined(emit: Emitter, shard: Shard, partial: Partial, want: Cuts) -> Shard:
    """The complete result, cut nearer to `want` if that takes less traffic."""
    if (scatter := scatter_for(shard.cuts, partial.groups, want)) is None:
        return Shard(all_reduce(emit, shard.value, *partial), shard.cuts)
    shape, dim, groups, cuts = scatter
    x, local = reshaped(emit, shard.value, shape), local_shape(cuts)
    piece = shape[dim] * math.prod(local) // math.prod(shape)
    if short := piece * len(groups[0]) - shape[dim]:
        x = emit(ttir.PadOp(x, resized((0,) * 2 * len(shape), 2 * dim + 1, short), 0.0))
    x = reduce_scatter(emit, x, groups, dim, partial.combiner)
    return Shard(reshaped(emit, x, local), cuts)


def as_partial_sum(emit: Emitter, x: SSAValue, groups: Groups) -> SSAValue:
    """Zeros on all but one chip of each group, so that it is added once."""
    is_first = np.isin(np.arange(mesh_at(emit).size), [group[0] for group in groups])
    chosen = per_chip(emit, is_first.reshape(-1, *(1,) * spec_of(x).rank))
    return emit(ttir.WhereOp(chosen, x, scalar(emit, 0, x)))


def identity(combiner: Combiner, dtype: DType) -> Array:
    """The element that changes nothing.

    >>> identity(Combiner.MAX, DType.I8), identity(Combiner.MIN, DType.F32)
    (array(-128, dtype=int8), array(inf, dtype=float32))
    """
    if combiner in (Combiner.SUM, Combiner.PROD) or dtype is DType.BOOL:
        return convert(combiner in (Combiner.MIN, Combiner.PROD), dtype)
    if dtype.is_float:
        return convert(math.inf if combiner is Combiner.MIN else -math.inf, dtype)
    limits = np.iinfo(dtype.numpy)
    return np.array(limits.max if combiner is Combiner.MIN else limits.min, dtype.numpy)
