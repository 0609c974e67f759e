"""Ops that create and rearrange tensors. Only those that join several store anything."""

from itertools import chain

from tcomp.core.dtypes import Shape
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.lowering.rule import Rules, Site, require
from tcomp.runtime.native.views import View

rules = Rules()


@rules.add("ttnn.full", is_lazy=True)
def full(site: Site, *, shape: Shape, fill_value: float) -> Expression:
    return Expression.full(tuple(shape), fill_value, site.result.dtype)


@rules.add("ttnn.to_device", "ttnn.from_device", "ttnn.to_layout", is_lazy=True)
@rules.add("ttnn.to_memory_config", "ttnn.assign", "ttnn.typecast", is_lazy=True)
def unchanged(site: Site, x: Expression) -> Expression:
    return x


@rules.add("ttnn.reshape", "tensor.expand_shape", "tensor.collapse_shape", is_lazy=True)
def reshape(site: Site, x: Expression, *, shape: Shape = ()) -> Expression:
    return site.schedule.reshaped(x, site.result.shape)


@rules.add("ttnn.permute", "linalg.transpose", is_lazy=True)
def permute(site: Site, x: Expression, *, permutation: Shape, pad_value: float = 0.0) -> Expression:
    return x.permuted([axis + len(x.shape) * (axis < 0) for axis in permutation])


@rules.add("ttnn.concatenate_heads", "ttnn.nlp_concat_heads", is_lazy=True)
def concatenate_heads(site: Site, x: Expression) -> Expression:
    return site.schedule.reshaped(x.permuted((0, 2, 1, 3)), site.result.shape)


@rules.add("ttnn.slice_static", is_lazy=True)
def slice_static(
    site: Site, x: Expression, *, begins: Shape, ends: Shape, step: Shape
) -> Expression:
    return x.sliced(list(map(slice, begins, ends, step)))


def _repeated(site: Site, x: Expression, outside: Shape, inside: Shape) -> Expression:
    """Each axis has copies of its whole, and each element has copies of itself."""
    ones = (1,) * len(x.shape)
    spaced, grown = (
        tuple(chain(*zip(before, x.shape, after, strict=True)))
        for before, after in ((ones, ones), (outside, inside))
    )
    schedule = site.schedule
    return schedule.reshaped(
        schedule.broadcast(schedule.reshaped(x, spaced), grown), site.result.shape
    )


@rules.add("ttnn.repeat", is_lazy=True)
def repeat(site: Site, x: Expression, *, repeat_dims: Shape) -> Expression:
    if all(1 in pair for pair in zip(x.shape, repeat_dims, strict=True)):
        return site.schedule.broadcast(x, site.result.shape)
    require(len(x.shape) <= 8)
    return _repeated(site, x, repeat_dims, (1,) * len(x.shape))


@rules.add("ttnn.repeat_interleave")
def repeat_interleave(site: Site, x: Expression, *, repeats: int, dim: int) -> Expression:
    require((rank := len(x.shape)) <= 8)
    return _repeated(
        site, x, (1,) * rank, tuple(repeats if a == dim % rank else 1 for a in range(rank))
    )


@rules.add("ttnn.upsample")
def upsample(site: Site, x: Expression, *, scale_factor: int | Shape, mode: str) -> Expression:
    require(mode == "nearest")
    scales = (scale_factor,) * 2 if isinstance(scale_factor, int) else scale_factor
    require(len(scales) == 2)
    return _repeated(site, x, (1, 1, 1, 1), (1, *scales, 1))


def _along(view: View, axis: int, start: int, stop: int) -> View:
    return view.sliced(
        [slice(start, stop) if a == axis else slice(None) for a in range(len(view.shape))]
    )


@rules.add("ttnn.concat", "tensor.concat")
def concat(site: Site, *parts: Expression, dim: int) -> Expression:
    require(len({part.dtype for part in parts}) == 1)
    joined, axis, start = View.new(site.result.shape, parts[0].dtype), dim % site.result.rank, 0
    if sum(part.shape[axis] for part in parts) != joined.shape[axis]:
        raise ValueError(f"the parts do not add up to {site.result}")
    for part in parts:
        site.schedule.store(part, _along(joined, axis, start, start := start + part.shape[axis]))
    return Expression.of(joined)


def padded(site: Site, x: Expression, before: Shape, after: Shape, fill: Expression) -> View:
    """Whatever computes `x` writes it straight into the middle."""
    require(min(*before, *after) >= 0)
    inside = whole = View.new(tuple(map(sum, zip(before, x.shape, after, strict=True))), x.dtype)
    for axis, (start, size) in enumerate(zip(before, x.shape, strict=True)):
        for border in (
            _along(inside, axis, 0, start),
            _along(inside, axis, start + size, whole.shape[axis]),
        ):
            if border.shape[axis]:
                site.schedule.store(fill.broadcast(border.shape), border)
        inside = _along(inside, axis, start, start + size)
    site.schedule.store(x, inside)
    return whole


@rules.add("ttnn.pad")
def pad(
    site: Site, x: Expression, *, padding: Shape, value: float, use_multicore: bool
) -> Expression:
    require(x.shape and (fill := Expression.full((), value, site.result.dtype)).dtype is x.dtype)
    return Expression.of(padded(site, x, padding[::2], padding[1::2], fill))
