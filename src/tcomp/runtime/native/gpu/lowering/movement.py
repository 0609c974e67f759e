"""The ops that only move elements. But for a long concat and a scatter, they launch nothing."""

from collections.abc import Mapping
from functools import reduce
from itertools import accumulate
from typing import Any

from tcomp.core.dtypes import DType, Shape
from tcomp.layout.access import row_major_strides
from tcomp.layout.swizzle import Packing
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.gpu.affine import ZERO, Affine, axes, dot
from tcomp.runtime.native.gpu.fetches import (
    Element,
    Inside,
    contents,
    reindexed,
    reshaped,
    where_inside,
    whole,
)
from tcomp.runtime.native.gpu.lowering.body import require_inside
from tcomp.runtime.native.gpu.lowering.rule import Rules, Site
from tcomp.runtime.native.views import Buffer, inverse
from tcomp.scalar import primitives as m

rules = Rules()

_SELECTED = 3
"""Up to so many pieces, a concat reads each of them for every element, and selects."""


@rules.add("tensor.empty")
def empty(site: Site) -> Expression:
    return Expression.full(site.result.shape, 0, site.result.dtype)


@rules.add("tensor.expand_shape", "tensor.collapse_shape")
def reshape(site: Site, x: Expression) -> Expression:
    return reshaped(x, site.result.shape)


@rules.add("linalg.transpose")
def transpose(site: Site, x: Expression, *, permutation: Shape) -> Expression:
    place = axes(site.result.shape)
    return reindexed(x, site.result.shape, [place[axis] for axis in inverse(permutation)])


@rules.add("tensor.extract_slice")
def extract_slice(
    site: Site, x: Expression, *, offsets: Shape, sizes: Shape, strides: Shape
) -> Expression:
    walks = zip(axes(sizes), strides, offsets, strict=True)
    return reindexed(x, site.result.shape, [i * stride + first for i, stride, first in walks])


def _padded(x: Expression, shape: Shape, place: list[Affine], padding: Expression) -> Expression:
    if 0 in x.shape:
        return padding
    return where_inside(map(Inside.of, place, x.shape), reindexed(x, shape, place), padding)


@rules.add("tensor.pad")
def pad(site: Site, x: Expression, value: Expression, *, low: Shape, high: Shape) -> Expression:
    shape = site.result.shape
    place = [i - before for i, before in zip(axes(shape), low, strict=True)]
    return _padded(x, shape, place, reindexed(value, shape, []))


@rules.add("tensor.concat")
def concat(site: Site, *pieces: Expression, dim: int) -> Expression:
    shape, dtype = site.result
    starts = accumulate((x.shape[dim] for x in pieces), initial=0)

    def shifted(of: Shape, by: int) -> list[Affine]:
        return [i + by * (axis == dim) for axis, i in enumerate(axes(of))]

    if len(pieces) <= _SELECTED:
        value = reindexed(pieces[0], shape, axes(shape))
        for x, start in list(zip(pieces, starts, strict=False))[1:]:
            value = _padded(x, shape, shifted(shape, -start), value)
        return value
    buffer = Buffer(dtype, site.result.size)
    for x, start in zip(pieces, starts, strict=False):
        site.schedule.store(x, whole(buffer, shape).at(shifted(x.shape, start)))
    return contents(buffer, shape)


@rules.add("tensor.scatter")
def scatter(
    site: Site, dest: Expression, source: Expression, indices: Expression, **attributes: Shape
) -> Expression:
    """An index outside `dest` fails the run, and until then stands for the last."""
    (shape, dtype), schedule, scattered = site.result, site.schedule, attributes["axes"]
    buffer = (schedule.stored if site.may_overwrite else schedule.duplicate)(dest, dtype)
    if 0 in source.shape:
        return contents(buffer, shape)
    strides, kept = row_major_strides(shape), [i for i in range(len(shape)) if i not in scattered]
    loops = (*indices.shape[:-1], *(shape[axis] for axis in kept))
    counters, rank = axes(loops), len(indices.shape) - 1
    indices, offsets = schedule.copied(indices, site.types[2]), []
    for i, axis in enumerate(scattered):
        index = reindexed(indices, loops, [*counters[:rank], ZERO + i]).converted(DType.I64)
        require_inside(site, index, shape[axis], axis)
        clamped = apply(m.minimum, index.converted(DType.U64), shape[axis] - 1)
        offsets.append(clamped.converted(DType.I64) * strides[axis])
    to = Element.of(buffer, dot(counters[rank:], (strides[axis] for axis in kept)))
    further = reduce(Expression.__add__, offsets)
    schedule.scatter(reshaped(source, loops), to, further, run=strides[scattered[-1]])
    return contents(buffer, shape)


@rules.add("linalg.pack")
def pack(
    site: Site, x: Expression, dest: Any = None, padding: Any = None, *, packing: Mapping[str, Any]
) -> Expression:
    shape, place = site.result.shape, [ZERO] * len(x.shape)
    for i, (axis, step, _) in zip(axes(shape), Packing(**packing).places(x.shape), strict=True):
        place[axis] += i * step
    fill = reindexed(padding, shape, []) if padding else Expression.full(shape, 0, x.dtype)
    return _padded(x, shape, place, fill)


def _unpacked(x: Expression, packing: Packing, shape: Shape) -> Expression:
    logical, places = axes(shape), packing.places(shape)
    return reindexed(x, shape, [logical[axis] // step % size for axis, step, size in places])


@rules.add("linalg.unpack")
def unpack(site: Site, x: Expression, dest: Any, *, packing: Mapping[str, Any]) -> Expression:
    return _unpacked(x, Packing(**packing), site.result.shape)


@rules.add("tcomp.repack")
def repack(site: Site, x: Expression, *, shape: Shape, before: Any, after: Any) -> Expression:
    return pack(site, _unpacked(x, Packing(**before), shape), packing=after)
