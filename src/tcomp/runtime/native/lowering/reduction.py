"""Reductions and normalizations, as folds."""

import math
from functools import partial

from tcomp.core.dtypes import DType, Shape
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.lowering.rule import Rule, Rules, Site, require, require_f32
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

rules = Rules()


def reduced(site: Site, folds: Expression, axes: Shape) -> Expression:
    """The axes are kept, with size 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(folds.shape))
    return site.schedule.reduce(folds, axes, shape)


def _axes(x: Expression, given: Shape | None) -> Shape:
    rank = len(x.shape)
    return tuple(range(rank) if given is None else {range(rank)[axis] for axis in given})


def _reduce(
    combine: Function, site: Site, x: Expression, *, keep_dim: bool, dim_arg: Shape | None = None
) -> Expression:
    require(x.dtype is not DType.F64 or combine is not m.add)  # numpy's sum in pairs is closer.
    total = reduced(site, x.folded(combine), _axes(x, dim_arg))
    return site.schedule.reshaped(total, site.result.shape)


rules.update(
    (f"ttnn.{name}", Rule(partial(_reduce, combine), is_lazy=False))
    for name, combine in (("sum", m.add), ("max", m.maximum), ("min", m.minimum))
)


@rules.add("ttnn.mean")
def mean(site: Site, x: Expression, *, keep_dim: bool, dim_arg: Shape | None = None) -> Expression:
    require_f32(x)
    count = math.prod(x.shape[axis] for axis in _axes(x, dim_arg))
    return _reduce(m.add, site, x, keep_dim=keep_dim, dim_arg=dim_arg) / count


def _cheap_to_reread(site: Site, x: Expression) -> Expression:
    return x if len(x.steps) <= 4 else site.schedule.settled(x)


@rules.add("ttnn.softmax")
def softmax(
    site: Site, x: Expression, *, dimension: int, numericStable: bool = False
) -> Expression:
    require_f32(x)
    x = _cheap_to_reread(site, x)
    powers = apply(m.exponential, x - x.folded(m.maximum))
    shares = powers * apply(formulas.reciprocal, powers.folded(m.add))
    return site.schedule.reduce(shares, _axes(x, (dimension,)), x.shape)


def _scaled_and_shifted(
    site: Site, y: Expression, weight: Expression | None, bias: Expression | None
) -> Expression:
    y = y if weight is None else y * site.schedule.broadcast(weight, y.shape)
    return y if bias is None else y + site.schedule.broadcast(bias, y.shape)


def _norm(
    centres: bool,
    site: Site,
    x: Expression,
    weight: Expression | None,
    bias: Expression | None,
    *,
    epsilon: float,
) -> Expression:
    require_f32(x, weight, bias)
    length = x.shape[-1]
    x = site.schedule.settled(x)  # A matmul before it then takes in the residual.
    if centres:  # In f64, so that a row of equal values centres to exactly 0.
        x -= (x.converted(DType.F64).folded(m.add) / length).converted(DType.F32)
    y = x * apply(formulas.rsqrt, x.folded(m.add, x) / length + epsilon)
    return _scaled_and_shifted(
        site, site.schedule.reduce(y, _axes(x, (-1,)), x.shape), weight, bias
    )


rules["ttnn.layer_norm"] = Rule(partial(_norm, True), is_lazy=False)
rules["ttnn.rms_norm"] = Rule(partial(_norm, False), is_lazy=False)


@rules.add("ttnn.group_norm")
def group_norm(
    site: Site,
    x: Expression,
    mask: Expression | None,
    weight: Expression | None,
    bias: Expression | None,
    *,
    num_groups: int,
    epsilon: float,
) -> Expression:
    require_f32(x, weight, bias)
    schedule, (batch, height, width, channels) = site.schedule, x.shape
    shape = (batch, height * width, num_groups, channels // num_groups)
    groups = schedule.settled(schedule.reshaped(x, shape))

    def mean_of(terms: Expression) -> Expression:
        """Down each channel first, which is along memory."""
        by_channel = schedule.settled(reduced(site, terms.folded(m.add), (1,)))
        return reduced(site, by_channel.folded(m.add), (3,)) / (shape[1] * shape[3])

    centred = groups - schedule.broadcast(mean_of(groups), shape)
    scale = schedule.broadcast(apply(formulas.rsqrt, mean_of(centred * centred) + epsilon), shape)
    weight, bias = (v and schedule.reshaped(v, shape[2:]) for v in (weight, bias))
    return schedule.reshaped(_scaled_and_shifted(site, centred * scale, weight, bias), x.shape)


@rules.add("ttnn.batch_norm_inference")
def batch_norm(site: Site, x: Expression, *parameters: Expression, epsilon: float) -> Expression:
    require_f32(x, *parameters)
    schedule = site.schedule
    mean, variance, weight, bias = (
        schedule.reshaped(v, (math.prod(v.shape), 1, 1)) for v in parameters
    )
    scale = weight / apply(m.sqrt, variance + epsilon)
    return _scaled_and_shifted(site, x - schedule.broadcast(mean, x.shape), scale, bias)
