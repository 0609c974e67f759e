"""Identities that hold for every value, NaN and the infinities included, and needless casts.

maximum(-inf, %x)     ->  %x                  maximum(%x, 0)      ->  relu(%x)
768.0 - 0.0           ->  768.0               bf16(softmax(f32(%x : bf16)))   ->  softmax(%x)
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Binary, Elementwise
from tcomp.ir.rewrite import Emitter, Rule, rebuilt
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast, expanded, splat
from tcomp.transforms.common.rule_tables import Rules, together
from tcomp.transforms.ttir.evaluation import evaluated, splat_element
from tcomp.transforms.ttir.fold_literals import CORRECTLY_ROUNDED, rounds_coarsely
from tcomp.transforms.ttir.fusion.terms import splat_of
from tcomp.transforms.ttir.profile import Fused, Profile

_ON_NUMBERS = (*CORRECTLY_ROUNDED, ttir.GreaterThanOp, ttir.LessThanOp)


def _folded(op: TensorOp, number: Any, emit: Emitter) -> SSAValue | None:
    element = convert(number, op.spec.dtype)
    return None if rounds_coarsely(number, element) else splat(emit, element, op.spec.shape)


def _of_numbers(op: Elementwise, emit: Emitter) -> SSAValue | None:
    numbers = [number for number in map(splat_of, op.operands) if number is not None]
    if len(numbers) < len(op.operands) or not op.operand_dtype().is_float:
        return None
    return _folded(op, evaluated(op, *numbers), emit)


def _with(number: float, becomes: Callable[[SSAValue], Operation] | None = None) -> Rule:
    """For a float op whose other operand is `number`: the operand, or what it `becomes`."""

    def rule(op: Binary, emit: Emitter) -> SSAValue | None:
        commutes = isinstance(op, ttir.MultiplyOp | ttir.MaximumOp | ttir.MinimumOp)
        for x, other in [(op.lhs, op.rhs), (op.rhs, op.lhs)][: 1 + commutes]:
            # By their text, since -0.0 is not 0.0 here.
            if repr(splat_of(other)) == repr(number) and op.spec.dtype.is_float:
                return expanded(emit, emit(becomes(x)) if becomes else x, op.spec.shape)
        return None

    return rule


def _where(op: ttir.WhereOp, emit: Emitter) -> SSAValue | None:
    if (condition := splat_of(op.first)) is None:
        return None
    return expanded(emit, op.second if condition else op.third, op.spec.shape)


def _narrower(value: SSAValue) -> SSAValue | None:
    """The floats that `value` is an exact cast of."""
    if not isinstance(op := value.owner, ttir.TypecastOp):
        return None
    source = spec_of(op.input).dtype
    return op.input if source.is_float and op.spec.dtype.holds(source) else None


def _cast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | None:
    if (element := splat_element(op.input)) is not None:
        return _folded(op, element, emit)
    narrower, dtype = _narrower(op.input), op.spec.dtype
    return cast(emit, narrower, dtype) if narrower and dtype.is_float else None


_ROUND_ONCE = (
    ttir.SoftmaxOp,
    ttir.ShapedNorm,
    ttir.MeanOp,
    ttir.GeluOp,
    ttir.GeluTanhOp,
    ttir.SiluOp,
    ttir.SigmoidOp,
)


def _between_casts(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | None:
    """These ops work in f32 whatever they are given, and round only their result."""
    inner, dtype = op.input.owner, op.spec.dtype
    if not isinstance(inner, _ROUND_ONCE) or inner.spec.dtype is not DType.F32:
        return None
    operands = [narrower for value in inner.operands if (narrower := _narrower(value))]
    if len(operands) < len(inner.operands) or not op.input.has_one_use():
        return None
    if any(spec_of(operand).dtype is not dtype for operand in operands):
        return None
    return emit(rebuilt(inner, operands, op.result.type))


def _unwidened(profile: Profile, value: SSAValue) -> SSAValue | None:
    """As `_narrower`, if the back end would have an op take that in its place."""
    narrower = _narrower(value)
    return narrower if narrower and profile.wants(Fused.NARROWED, spec_of(narrower).dtype) else None


def _before_widening(profile: Profile, op: TensorOp, emit: Emitter) -> SSAValue | None:
    """Move the fewer bytes. This also leaves each cast next to the arithmetic that wants it."""
    if not (narrower := _unwidened(profile, op.operands[0])) or not op.operands[0].has_one_use():
        return None
    moved = tensor_type(op.spec._replace(dtype=spec_of(narrower).dtype))
    return cast(emit, emit(rebuilt(op, [narrower], moved)), op.spec.dtype)


def _equal_unwidened(profile: Profile, op: ttir.EqualOp, emit: Emitter) -> SSAValue | None:
    """torch-xla compares with a number in f64, which few devices have."""
    if not (narrower := _unwidened(profile, op.lhs)) or (number := splat_of(op.rhs)) is None:
        return None
    if float(element := convert(number, spec_of(narrower).dtype)) != number:
        return None
    return emit(ttir.EqualOp(narrower, splat(emit, element, shape_of(op.rhs))))


def rules(profile: Profile) -> Rules:
    before_widening = partial(_before_widening, profile)
    identities: Rules = {
        ttir.SubtractOp: [_with(0.0)],
        ttir.MultiplyOp: [_with(1.0), _with(-1.0, ttir.NegOp)],
        ttir.DivOp: [_with(1.0)],
        ttir.PowOp: [_with(1.0), _with(2.0, lambda x: ttir.MultiplyOp(x, x))],
        ttir.MaximumOp: [_with(-math.inf), _with(0.0, ttir.ReluOp)],
        ttir.MinimumOp: [_with(math.inf)],
        ttir.WhereOp: [_where],
        ttir.EqualOp: [partial(_equal_unwidened, profile)],
        ttir.TypecastOp: [_cast, profile.where_wanted(Fused.NARROWED, _between_casts)],
        ttir.ReshapeOp: [before_widening],
        ttir.PermuteOp: [before_widening],
    }
    return together({kind: [_of_numbers] for kind in _ON_NUMBERS}, identities)
