"""linalg on tensors: generics, packing, and a GPU's tiled matmul."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcomp.core.dtypes import DType, Shape
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels.linalg import kernels, tiled
from tcomp.runtime.kernels.linalg.generic import ZERO, Generic, walk_of
from tcomp.runtime.kernels.linalg.scalars import NAMES, tables
from tcomp.runtime.native.arith import computed
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.lowering.contraction import matmul
from tcomp.runtime.native.lowering.elementwise import aligned, if_better
from tcomp.runtime.native.lowering.movement import padded
from tcomp.runtime.native.lowering.reduction import reduced
from tcomp.runtime.native.lowering.rule import Rules, Site, require, require_f32
from tcomp.runtime.native.scalars import Unsupported
from tcomp.runtime.native.views import View, inverse
from tcomp.scalar import primitives as m
from tcomp.targets.mma import LHS, RHS

rules = Rules()

_FOLDS = {each.numpy: each for each in (m.add, m.maximum, m.minimum)}


class _AsArray(NamedTuple):
    """Enough of an array for the numpy kernels that only move elements."""

    site: Site
    value: Expression

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshape(self, shape: Sequence[int]) -> "_AsArray":
        return self._replace(value=self.site.schedule.reshaped(self.value, tuple(shape)))

    def transpose(self, order: Sequence[int]) -> "_AsArray":
        return self._replace(value=self.value.permuted(list(map(int, order))))


def _moved(site: Site, move: Any, x: Expression, *arguments: Any) -> Expression:
    result: _AsArray = move(_AsArray(site, x), *arguments)
    return result.value


def _on_loops(site: Site, x: Expression, axes: Sequence[int], rank: int) -> Expression:
    rest = [axis for axis in range(rank) if axis not in axes]
    return site.schedule.reshaped(x, x.shape + (1,) * len(rest)).permuted(inverse([*axes, *rest]))


def _contract(site: Site, a: Expression, b: Expression, summed: Shape) -> Expression:
    """The sum of `a * b` over some axes, which are kept with size 1."""
    schedule, kept = site.schedule, [axis for axis in range(len(a.shape)) if axis not in summed]
    rows = [axis for axis in kept if b.shape[axis] == 1]
    columns = [axis for axis in kept if a.shape[axis] == 1 and axis not in rows]
    batch = [axis for axis in kept if axis not in rows + columns]

    def matrices(x: Expression, *groups: Sequence[int]) -> Expression:
        sizes = [math.prod(x.shape[axis] for axis in axes) for axes in groups[:2]]
        ordered = x.permuted([*batch, *(axis for axes in groups for axis in axes)])
        return schedule.reshaped(ordered, (*(x.shape[axis] for axis in batch), *sizes))

    product = matmul(site, matrices(a, rows, summed, columns), matrices(b, summed, columns, rows))
    shape = (*(a.shape[axis] for axis in batch + rows), *(b.shape[axis] for axis in columns))
    return _on_loops(site, schedule.reshaped(product, shape), batch + rows + columns, len(a.shape))


@rules.add("tensor.empty", is_lazy=True)
def empty(site: Site) -> Expression:
    return Expression.full(site.result.shape, 0, site.result.dtype)


@rules.add("tensor.extract_slice", is_lazy=True)
def extract_slice(site: Site, x: Expression, **bounds: Shape) -> Expression:
    return x.sliced(kernels.cuts(**bounds))


@rules.add("tensor.pad")
def pad(site: Site, x: Expression, value: Expression, *, low: Shape, high: Shape) -> Expression:
    return Expression.of(padded(site, x, low, high, value)) if x.shape else x


@rules.add("linalg.pack", is_lazy=True)
def pack(
    site: Site, x: Expression, dest: Any = None, padding: Any = None, *, packing: Mapping[str, Any]
) -> Expression:
    how = Packing(**packing)
    if (whole := how.padded_shape(x.shape)) != x.shape:
        after = tuple(full - size for full, size in zip(whole, x.shape, strict=True))
        fill = padding or Expression.full((), 0, x.dtype)
        x = Expression.of(padded(site, x, (0,) * len(after), after, fill))
    return _moved(site, kernels.packed, x, how)


def _unpacked(site: Site, x: Expression, packing: Mapping[str, Any], shape: Shape) -> Expression:
    return _moved(site, kernels.untiled, x, Packing(**packing), shape).sliced([*map(slice, shape)])


@rules.add("linalg.unpack", is_lazy=True)
def unpack(site: Site, x: Expression, dest: Expression, *, packing: Any) -> Expression:
    return _unpacked(site, x, packing, dest.shape)


@rules.add("tcomp.repack", is_lazy=True)
def repack(site: Site, x: Expression, *, shape: Shape, before: Any, after: Any) -> Expression:
    return pack(site, _unpacked(site, x, before, shape), packing=after)


@rules.add("iree_codegen.inner_tiled")
def inner_tiled(
    site: Site, lhs: Expression, rhs: Expression, acc: Expression, **attributes: Any
) -> Expression:
    require_f32(lhs, rhs, acc)
    whole = tiled.TiledMatmul(attributes)
    nest, loops = whole.nest, attributes["loops"]
    a, b = (
        _on_loops(site, _moved(site, whole.unswizzled, x, i, len(loops[i])), nest[i], nest.depth)
        for i, x in ((LHS, lhs), (RHS, rhs))
    )
    sums = _contract(site, a, b, nest.summed).permuted((*nest.acc, *nest.summed))
    tiles = site.schedule.reshaped(sums, sums.shape[: len(nest.acc)])
    result = site.schedule.reshaped(_moved(site, whole.swizzled, tiles), acc.shape)
    return result if acc.constant == 0 else result + acc


@rules.add("linalg.generic", "linalg.fill", is_lazy=True)
@rules.add("linalg.matmul", "linalg.batch_matmul", "linalg.contract")
def generic(site: Site, *operands: Expression, **attributes: Any) -> Expression:
    """One whose maps are linear, and that reduces by a sum or an extremum."""
    require(not tables(attributes))
    schedule, loops, summed = site.schedule, attributes["loops"], attributes["reduced"]
    (output,), maps = attributes["outputs"], attributes["maps"]
    written = _plain_loops(maps[output], loops, operands[output])
    if written is None:
        raise Unsupported
    require(
        all(walk_of(each, loops, x.shape, x.shape) for each, x in zip(maps, operands, strict=True))
    )
    folds = Generic(attributes).folds
    require(not summed or (folds and folds[0].combine in _FOLDS))
    arguments = [_read(site, x, each, loops) for x, each in zip(operands, maps, strict=True)]
    if summed:
        combine, old = _FOLDS[folds[0].combine], arguments[output]
        factors = _evaluate(site, attributes, arguments, folds[0].factors)
        total = _fold(site, combine, factors, loops, summed)
        total = total if combine is m.add and old.constant == 0 else apply(combine, total, old)
    else:
        (total,) = _evaluate(site, attributes, arguments, attributes["yielded"])
    kept = tuple(1 if axis in summed else size for axis, size in enumerate(loops))
    ordered = schedule.broadcast(total, kept).permuted([*written, *summed])
    return schedule.reshaped(ordered, site.result.shape).converted(site.result.dtype)


def _plain_loops(indices: Sequence[Any], loops: Shape, x: Expression) -> list[int] | None:
    """Those of a map that only permutes and broadcasts all of `x`."""
    axes = [index for index in indices if index != ZERO]
    is_plain = all(type(axis) is int for axis in axes) and len({*axes}) == len(axes)
    return axes if is_plain and math.prod(loops[a] for a in axes) == math.prod(x.shape) else None


def _read(site: Site, x: Expression, indices: Sequence[Any], loops: Shape) -> Expression:
    """With an axis for each loop. Windows may overlap, so what they read is computed first."""
    if (axes := _plain_loops(indices, loops, x)) is not None:
        compact = site.schedule.reshaped(x, tuple(loops[a] for a in axes))
        return _on_loops(site, compact, axes, len(loops))
    view = site.schedule.stored(x)
    walk = walk_of(indices, loops, view.shape, view.strides)
    assert walk is not None
    return Expression.of(View(view.buffer, walk.shape, walk.strides, view.offset + walk.offset))


def _fold(
    site: Site, combine: Any, factors: Sequence[Expression], loops: Shape, summed: Shape
) -> Expression:
    require_f32(*factors)
    schedule = site.schedule
    if len(factors) == 1 or factors[0].shape == factors[1].shape:
        first, *second = (schedule.broadcast(x, loops) for x in factors)
        return reduced(site, first.folded(combine, *second), summed)
    a, b = (
        schedule.broadcast(x, tuple(loops[i] if i in summed else n for i, n in enumerate(x.shape)))
        for x in factors
    )
    return _contract(site, a, b, summed)


def _evaluate(
    site: Site, body: Mapping[str, Any], arguments: Sequence[Expression], wanted: Sequence[int]
) -> list[Expression]:
    """Each has size 1 along the loops that it does not depend on."""
    values, types = dict(enumerate(arguments)), [DType.of(name) for name in body["types"]]
    ones = (1,) * len(body["loops"])

    def value(number: int) -> Expression:
        if number not in values:
            values[number] = evaluated(body["steps"][number - len(arguments)], types[number])
        return values[number]

    def evaluated(step: Mapping[str, Any], dtype: DType) -> Expression:
        if "value" in step:
            return Expression.full(ones, step["value"], dtype)
        if "loop" in step:
            counter = Expression.of(View.of(np.arange(body["loops"][step["loop"]])))
            return _on_loops(site, counter, [step["loop"]], len(ones))
        require(step["op"] in NAMES)
        operands = aligned(site, list(map(value, step["operands"])))
        return if_better(computed(step, operands, [types[i] for i in step["operands"]], dtype))

    require(len(body["steps"]) <= 200)
    return list(map(value, wanted))
