"""Sigmoid, SiLU and both forms of GELU.

%x * 0.5 * (1 + erf(%x / 1.4142))     ->      gelu(%x)
"""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.elementwise import Unary
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.ttir.broadcasts import is_whole
from tcomp.transforms.ttir.fusion.terms import (
    Polynomial,
    Product,
    Term,
    as_result,
    owns_pattern,
    polynomial,
    product,
    working_dtype,
)


class Gated(NamedTuple):
    """`fused(x)` is `x * outer(gate(inner(x)))`."""

    fused: type[Unary]
    outer: Polynomial
    gate: type[Unary]
    inner: Polynomial


_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715
_GATED = (
    Gated(ttir.SiluOp, {1: 1}, ttir.SigmoidOp, {1: 1}),
    Gated(ttir.SiluOp, {0: 0.5, 1: 0.5}, ttir.TanhOp, {1: 0.5}),
    Gated(ttir.GeluOp, {0: 0.5, 1: 0.5}, ttir.ErfOp, {1: 0.5**0.5}),
    Gated(ttir.GeluOp, {1: 0.5}, ttir.ErfcOp, {1: -(0.5**0.5)}),
    Gated(ttir.GeluTanhOp, {0: 0.5, 1: 0.5}, ttir.TanhOp, {1: _SLOPE, 3: _SLOPE * _CUBIC}),
    Gated(ttir.GeluTanhOp, {1: 1}, ttir.SigmoidOp, {1: 2 * _SLOPE, 3: 2 * _SLOPE * _CUBIC}),
)
_GATES = tuple({form.gate for form in _GATED})


def gated(root: TensorOp, factors: Product, emit: Emitter) -> SSAValue | None:
    if len(factors.above) != 2 or factors.below:
        return None
    for x, weight in (factors.above, factors.above[::-1]):
        if (gate := _gate_in(weight)) is None:
            continue
        for form in _GATED:
            if (
                (argument := gate.operand(form.gate))
                and _agree(x, polynomial(weight, gate), form.outer, factors.coefficient)
                and _agree(x, polynomial(argument, x), form.inner)
            ):
                return _applied(root, form.fused, x, emit)
    return None


def _gate_in(term: Term) -> Term | None:
    parts = term.operands(ttir.AddOp) or [term]
    factors = (factor for part in parts for factor in product(part).above)
    return next((factor for factor in factors if isinstance(factor.op, _GATES)), None)


def _agree(x: Term, found: Polynomial | None, wanted: Polynomial, scale: float = 1) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(x.is_near(found[degree] * scale, wanted[degree], roundings=2) for degree in wanted)


def logistic(root: TensorOp, factors: Product, emit: Emitter) -> SSAValue | None:
    """`1 / (1 + exp(-x))`, and `x` over the same."""
    if factors.coefficient != 1 or len(factors.below) != 1:
        return None
    for one, power in factors.below[0].either_way(ttir.AddOp):
        exponent = power.operand(ttir.ExpOp)
        if one.number == 1 and exponent and (x := exponent.operand(ttir.NegOp)):
            fused = {(): ttir.SigmoidOp, (x,): ttir.SiluOp}.get(factors.above)
            return fused and _applied(root, fused, x, emit)
    return None


def _applied(root: TensorOp, fused: type[Unary], x: Term, emit: Emitter) -> SSAValue | None:
    if not is_whole(x.broadcast) or not owns_pattern(root, [x]):
        return None
    return as_result(emit, root, fused(x.shaped(emit, root.spec.shape, working_dtype(root, x))))
