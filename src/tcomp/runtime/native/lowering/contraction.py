"""Matmuls and attention."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tcomp.core.dtypes import DType, Shape
from tcomp.runtime.kernels.attention import reach
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.kernels.attention import Attention
from tcomp.runtime.native.kernels.kernel import Kernel
from tcomp.runtime.native.kernels.matmul import Matmul
from tcomp.runtime.native.kernels.panels import Right, Unpacked
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.lowering.elementwise import activated
from tcomp.runtime.native.lowering.reduction import reduced
from tcomp.runtime.native.lowering.rule import Rules, Site, require, require_f32
from tcomp.runtime.native.views import View, Weight
from tcomp.scalar import primitives as m

rules = Rules()

_FEW_COLUMNS = 64


def contract(site: Site, left: View, right: Expression, depth_axes: int) -> Expression:
    """... x Depth by ... x Depth x Columns. The leading axes of `right` broadcast."""
    schedule, rank = site.schedule, len(left.shape) - depth_axes
    leading, depth, columns = left.shape[:rank], left.shape[rank:], right.shape[-1]
    if right.shape[-1 - depth_axes : -1] != depth:
        raise ValueError(f"{left.shape} and {right.shape} cannot be multiplied")
    right = schedule.settled(right)
    spread = right.broadcast((*leading, *depth, columns))
    rows = math.prod(
        n for a, n in enumerate(leading) if not (spread.view and spread.view.varies(a))
    )
    vectors = schedule.vectors
    tile = Tile.of(vectors, rows, columns)

    packed: Right
    if spread.view and columns > 1 and _is_worth_packing(spread.view, tile):
        packed = schedule.packer.panels(spread.view, depth_axes, tile)
    elif columns > 1 and (rows > 1 or (spread.view and spread.view.strides[-1] == 1)):
        flat = (*right.shape[: -1 - depth_axes], math.prod(depth), columns)
        matrices = schedule.stored(schedule.reshaped(right, flat))
        packed = Unpacked(matrices.broadcast((*leading, *flat[-2:])))
    else:  # Dot products, in which nothing is used twice.
        factor = schedule.reshaped(Expression.of(left), (*left.shape, 1)).broadcast(spread.shape)
        sums = reduced(site, spread.folded(m.add, factor), tuple(range(rank, rank + depth_axes)))
        return schedule.reshaped(sums, (*leading, columns))

    def producer(epilogue: Expression, own: View, result: View) -> Kernel:
        position, (blank,) = epilogue.steps.index(own), Expression.full((), 0, DType.F32).steps
        steps = (*epilogue.steps[:position], blank, *epilogue.steps[position + 1 :])
        finish = replace(epilogue, steps=steps)
        return Matmul(vectors, result, left, packed, tile, finish, position)

    return schedule.owe((*leading, columns), DType.F32, producer)


def _is_weight(x: Expression) -> bool:
    return x.view is not None and isinstance(x.view.buffer, Weight)


def _is_worth_packing(right: View, tile: Tile) -> bool:
    """A weight is, unless it is large and its panels would be mostly padding."""
    padding = tile.panels(right.shape[-1]) * tile.width / right.shape[-1] - 1
    is_lean = padding <= 1 / 4 or padding * right.buffer.nbytes <= 1 << 18
    return isinstance(right.buffer, Weight) and is_lean


def by_rows(site: Site, x: Expression) -> View:
    """In memory, with its last axis contiguous."""
    view = x.view
    if view and (view.strides[-1] == 1 or not view.varies(-1)):
        return site.schedule.stored(x)
    return site.schedule.stored(x.compact(), range(len(x.shape))).broadcast(x.shape)


def matmul(site: Site, a: Expression, b: Expression) -> Expression:
    is_by_columns = a.view is not None and a.view.strides[-2] == 1 and a.view.varies(-1)
    if b.shape[-1] <= _FEW_COLUMNS < a.shape[-2] and (is_by_columns or _is_weight(a)):
        # It is the large one, and on the left it would be copied in each run.
        return _swapped(_matmul(site, _swapped(b), _swapped(a)))
    return _matmul(site, a, b)


def _matmul(site: Site, a: Expression, b: Expression) -> Expression:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left = by_rows(site, a).broadcast((*batch, *a.shape[-2:]))
    return contract(site, left, site.schedule.reshaped(b, (*b.shape[:-2], 1, *b.shape[-2:])), 1)


def _swapped(x: Expression, swaps: bool = True) -> Expression:
    rank = len(x.shape)
    return x.permuted((*range(rank - 2), rank - 1, rank - 2)) if swaps else x


@rules.add("ttnn.matmul", "ttnn.linear")
def linear(
    site: Site,
    a: Expression,
    b: Expression,
    bias: Expression | None = None,
    *,
    transpose_a: bool,
    transpose_b: bool,
    activation: str | None = None,
) -> Expression:
    require_f32(a, b, bias)
    require(min(len(a.shape), len(b.shape)) >= 2)
    activated(a, activation)  # It may refuse.
    total = matmul(site, _swapped(a, transpose_a), _swapped(b, transpose_b))
    if bias is not None:
        total += site.schedule.broadcast(bias, site.result.shape)
    return activated(total, activation)


@rules.add("ttnn.scaled_dot_product_attention")
def attention(
    site: Site,
    query: Expression,
    key: Expression,
    value: Expression,
    mask: Expression | None,
    sink: Expression | None,
    *,
    is_causal: bool,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    blind_is_nan: bool = False,
    scales_terms: bool = False,
) -> Expression:
    require(not (scales_terms and sink))
    require_f32(query, key, value, mask, sink)
    schedule, (batch, heads, length, width), (_, key_heads, keys, _) = (
        site.schedule,
        query.shape,
        key.shape,
    )
    require(key.shape == value.shape == (batch, key_heads, keys, width) and length + keys < 2**30)
    back, ahead = (
        int(n) if n < length + keys else None for n in reach(is_causal, sliding_window_size)
    )
    require((back or 0) >= 0 <= (ahead or 0))
    grouped = (batch, key_heads, heads // key_heads)
    if (
        length == 1 < grouped[2] and not sink and back is ahead is None
    ):  # A group then fills the lanes.
        rows = schedule.reshaped(query, (*grouped, width))
        if mask:
            mask = schedule.reshaped(
                schedule.broadcast(mask, (batch, heads, 1, keys)), (*grouped, keys)
            )
        how: Any = {"is_causal": False, "scale": scale, "blind_is_nan": blind_is_nan}
        return schedule.reshaped(attention(site, rows, key, value, mask, None, **how), query.shape)

    def by_group(x: Expression, last: Shape) -> View:
        """A head of keys serves a group of queries' heads."""
        own = (*x.shape[:2], 1) if x.shape[1] != heads else (x.shape[0], *grouped[1:])
        view = schedule.stored(schedule.reshaped(x, (*own, *x.shape[2:])))
        return view.broadcast((*grouped, *last))

    q, k, v = (by_group(x, x.shape[2:]) for x in (query, key, value))
    masks = sinks = poison = None
    if mask:
        masks = by_group(schedule.broadcast(mask, (batch, heads, length, keys)), (length, keys))
    if sink:
        sinks = by_group(schedule.reshaped(sink, (1, heads, 1, 1)), (1, 1))
    if back is not None or ahead is not None:
        of_queries = schedule.settled(_poison(site, Expression.of(q) * 0))
        of_keys = _poison(site, (Expression.of(k) * 0 + Expression.of(v) * 0).compact())
        poison = schedule.stored(of_queries + of_keys).broadcast((*grouped, 1, 1))
    # Heads lie side by side, as the next layer will want them.
    result = View.new((*grouped, length, width), DType.F32, (0, 3, 1, 2, 4))
    factor = width**-0.5 if scale is None else float(scale)
    options = (factor, back, ahead, masks, sinks, poison, bool(blind_is_nan))
    schedule.launch(Attention(schedule.vectors, result, q, k, v, *options))
    return schedule.reshaped(Expression.of(result), query.shape)


def _poison(site: Site, zeros: Expression) -> Expression:
    """Zero times a number is 0, unless that is not finite."""
    return reduced(site, zeros.folded(m.maximum), (3, 4))
