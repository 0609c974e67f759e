"""Functions on scalars."""

from functools import partial

from tcomp import scalar
from tcomp.runtime.native.expressions import Expression, apply, common_shape
from tcomp.runtime.native.lowering.rule import Rule, Rules, Site, require
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

rules = Rules()


def elementwise(
    function: Function, site: Site, *operands: Expression, **attributes: float
) -> Expression:
    require(len({x.dtype for x in operands[function is m.select :]}) == 1)
    if function is m.power:
        return _power(*operands)
    shape = common_shape(*operands)
    spread = [site.schedule.broadcast(x, shape) for x in operands]
    return apply(function, *site.schedule.meeting(spread), **attributes)


def _power(x: Expression, exponent: Expression) -> Expression:
    """As norms and GELU spell a square and a cube, and as `exp2` is lowered."""
    shape = common_shape(x, exponent)
    require(x.dtype.is_float)
    if x.constant == 2:
        return apply(formulas.exp2, exponent.broadcast(shape))
    require(exponent.constant in (2, 3))
    x = x.broadcast(shape)
    return x * x if exponent.constant == 2 else x * x * x


rules.update(
    (f"ttnn.{mnemonic}", Rule(partial(elementwise, function), is_lazy=True))
    for mnemonic, function in scalar.BY_TTNN_OP.items()
)


def activated(x: Expression, activation: str | None) -> Expression:
    require(activation is None or activation in scalar.BY_TTNN_OP)
    return x if activation is None else apply(scalar.BY_TTNN_OP[activation], x)


@rules.add("ttnn.clamp_scalar", is_lazy=True)
def clamp_scalar(site: Site, x: Expression, *, min: float, max: float) -> Expression:
    low, high = (Expression.full((), float(bound), site.result.dtype) for bound in (min, max))
    require(low.dtype is x.dtype)
    return apply(formulas.clip, x, low, high)
