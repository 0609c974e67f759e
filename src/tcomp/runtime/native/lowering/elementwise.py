"""Functions on scalars."""

from collections.abc import Sequence
from functools import partial

from tcomp import scalar
from tcomp.runtime.kernels.kernel import widened
from tcomp.runtime.native.arith import power
from tcomp.runtime.native.expressions import Apply, Expression, apply, common_shape
from tcomp.runtime.native.lowering.rule import Rule, Rules, Site, require
from tcomp.runtime.native.scalars import suits_cpu
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

rules = Rules()


def elementwise(
    function: Function, site: Site, *operands: Expression, **attributes: float
) -> Expression:
    require(len({x.dtype for x in operands[function is m.select :]}) == 1)
    given = aligned(site, operands)
    return if_better(
        power(*given) if function is m.power else apply(function, *given, **attributes)
    )


def aligned(site: Site, operands: Sequence[Expression]) -> list[Expression]:
    """With one shape, and fit to be computed in one kernel."""
    shape = common_shape(*operands)
    return site.schedule.meeting([site.schedule.broadcast(x, shape) for x in operands])


def if_better(value: Expression) -> Expression:
    """Every function has generated code, but some are better left to numpy."""
    for step in value.steps:
        if isinstance(step, Apply):
            dtypes = tuple(widened(value.steps[i].dtype) for i in step.operands)
            require(suits_cpu(step.function, dtypes, step.attributes))
    return value


rules.update(
    (f"ttnn.{mnemonic}", Rule(partial(elementwise, function), is_lazy=True))
    for mnemonic, function in scalar.BY_TTNN_OP.items()
)


def activated(x: Expression, activation: str | None) -> Expression:
    require(activation is None or activation in scalar.BY_TTNN_OP)
    return x if activation is None else if_better(apply(scalar.BY_TTNN_OP[activation], x))


@rules.add("ttnn.clamp_scalar", is_lazy=True)
def clamp_scalar(site: Site, x: Expression, *, min: float, max: float) -> Expression:
    low, high = (Expression.full((), float(bound), site.result.dtype) for bound in (min, max))
    require(low.dtype is x.dtype)
    return apply(formulas.clip, x, low, high)
