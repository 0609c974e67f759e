"""Ways to round. The reference uses the first; the others show how far a result may stray."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tcomp.dialects.signatures.base import Precision, Signature, TensorOp
from tcomp.dialects.signatures.contraction import Product
from tcomp.dialects.signatures.elementwise import ClampScalar, ClampTensor, Extremum, Typecast
from tcomp.dialects.signatures.movement import Movement
from tcomp.dialects.signatures.reduction import ExtremeReduction, Normalization, TrailingNorm
from tcomp.dialects.signatures.window import Convolution
from tcomp.dialects.ttir import (
    DotGeneralOp,
    ErfcOp,
    Exp2Op,
    GeluOp,
    GeluTanhOp,
    LayerNormOp,
    Relu6Op,
    ReluOp,
    RemainderOp,
    SignOp,
)
from tcomp.dtypes import Array, DType, convert, saturated
from tcomp.ir.attributes import plain
from tcomp.reference.rule import Rule

Operands = Sequence[Array | None]

_CHOOSING = (
    ClampScalar,
    ClampTensor,
    ExtremeReduction,
    Extremum,
    Normalization,
    ReluOp,
    Relu6Op,
    SignOp,
)
_STEEP = (ErfcOp, Exp2Op, GeluOp, GeluTanhOp)
"""They scale or square their operand, and an exponential magnifies the rounding of that."""


class Declared:
    """Each op is computed in float64, and its result rounded to the type that the IR declares."""

    def working_type(self, op: TensorOp) -> DType:
        """The type in which the op's rule takes its operands."""
        return DType.F64 if (dtype := op.compute_dtype()).is_float else dtype

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        return self.stored(op, np.asarray(rule(op, *operands)))

    def stored(self, op: TensorOp, value: Array) -> Array:
        if value.dtype == np.float64 and op.compute_dtype().is_float and not op.spec.dtype.is_float:
            value = convert(value, op.compute_dtype())
        return convert(value, op.spec.dtype)

    def held(self, op: Signature, operand: Array) -> Array:
        """Floats in float64, as an op that is no `TensorOp` holds them while it compares them."""
        return operand

    def result(self, value: Array, dtype: DType, terms: Callable[[], Array] | None = None) -> Array:
        """What an op that is no `TensorOp` stores of a `value` that it computed in float64.

        If that is a sum, `terms` gives the Euclidean norm of what was added.
        """
        return convert(value, dtype)


class SingleProducts(Declared):
    """Matrix products of f32 are summed in f32. That is most of an f32 model's error, and quick."""

    def working_type(self, op: TensorOp) -> DType:
        is_product = isinstance(op, Product | DotGeneralOp | Convolution)
        single = is_product and op.compute_dtype() is DType.F32
        return DType.F32 if single else super().working_type(op)


class Unrounded(Declared):
    """Floats stay in float64 from op to op, as they might in fused code.

    A cast still rounds, unless it stands between two steps of arithmetic, which might be fused.
    """

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        exact = op.PRECISION is Precision.EXACT and not isinstance(op, Typecast)
        if exact or op.meaning is RemainderOp:
            operands = _on_floats(partial(self.held, op), operands)
        return super().evaluate(op, rule, operands)

    def held(self, op: Signature, operand: Array) -> Array:
        """No fusion reaches into a comparison or a remainder: it sees its operands as stored."""
        return convert(operand, op.operand_dtype()).astype(np.float64)

    def stored(self, op: TensorOp, value: Array) -> Array:
        if value.dtype == np.float64 and op.spec.dtype.is_float and not _must_round(op):
            return value
        return super().stored(op, value)

    def result(self, value: Array, dtype: DType, terms: Callable[[], Array] | None = None) -> Array:
        return convert(value, DType.F64 if dtype.is_float else dtype)


def _must_round(op: TensorOp) -> bool:
    if not isinstance(op, Typecast):
        return False
    source, takers = op.input.owner, [use.operation for use in op.result.uses]
    while isinstance(source, Movement):
        source = source.operands[0].owner
    while len(takers) == 1 and isinstance(view := takers[0], Movement):
        takers = [use.operation for use in view.result.uses]
    return any(
        getattr(step, "PRECISION", None) is not Precision.ROUNDS for step in (source, *takers)
    )


class Jittered(Declared):
    """As declared, after an error of the size that an f32 kernel makes.

    Rounding results alone does not show that error: a sum of large terms can be small, and carries
    the error of the terms. Two runs with one seed and opposite signs push every near tie both ways.
    """

    _ULPS = 2
    """For one function's own error, and for an operand's as it is shifted and scaled."""
    _SUM_ULPS = 6
    """Of the terms' Euclidean norm. Blocked BLAS sums lose about 2, and plain running sums more."""
    _UNDERFLOWS = (2.0**-126, 2.0**-128, 2.0**-119)
    """Less may be 0 in f32: any subnormal, a sigmoid whose `exp` overflows, and `x` times that."""

    def __init__(self, seed: int, sign: int, storage: Callable[[Signature, DType], DType]) -> None:
        """`storage` gives the type in which an op really holds floats of a declared type."""
        self._by_value = seed == 1  # This pair errs alike on equal values, as kernels do.
        self._size = 0.25 if seed == 4 else 1  # This one only rounds the other way, and makes ties.
        self._underflow = self._UNDERFLOWS[seed % 3] if sign < 0 else 0
        self._random = np.random.default_rng(seed)
        self._sign = sign
        self._storage = storage

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        if not (declared := op.compute_dtype()).is_float:
            return super().evaluate(op, rule, operands)
        held = self._storage(op, declared)
        if held is not declared:
            operands = _on_floats(partial(_rounded, dtype=held), operands)
        if op.PRECISION is not Precision.ROUNDS:
            value = self._either_sign(op, np.asarray(rule(op, *operands)))
            narrows = held is not declared and op.spec.dtype.is_float
            return self.stored(op, _rounded(value, held) if narrows else value)
        ulp = (held if held is DType.F64 else DType.F32).epsilon
        if isinstance(op, Normalization) or op.meaning in _STEEP:
            operands = _on_floats(lambda x: x * (1 + self._ULPS * ulp * self._noise(x)), operands)
        value = np.asarray(rule(op, *operands))
        error = self._ULPS * np.abs(value)
        exact = (_rounded(value, DType.F32) == value) & (held is not DType.F64)
        if isinstance(op, TrailingNorm) and op.meaning is LayerNormOp:
            error += _mean_in_deviations(op, *operands[:2])
        if op.ADDS_TERMS:
            error += self._SUM_ULPS * np.sqrt(rule(op, *_on_floats(np.square, operands)))
            exact &= value == np.rint(value)  # A count. Other sums can be short by cancelling.
        if held.epsilon > declared.epsilon:  # Fused or reordered, it may round the other way.
            exact &= _rounded(value, held) == value
            error += np.abs(value) * held.epsilon / ulp / 4
        inexact = np.isfinite(error) & ~exact
        value = np.where(inexact, value + ulp * error * self._noise(value), value)
        if held is not DType.F64:
            value *= np.abs(value) >= self._underflow
        value = self._either_sign(op, value)
        return self.stored(op, value if held is declared else _rounded(value, held))

    def _either_sign(self, op: TensorOp, value: Array) -> Array:
        """A computed NaN may have either sign, and so may a zero that is summed or chosen."""
        if value.dtype.kind != "f":
            return value
        free = np.isnan(value) & (op.PRECISION is not Precision.COPIES)
        if op.ADDS_TERMS or isinstance(op, _CHOOSING):
            free = np.isnan(value) | (value == 0)
        return np.where(free, np.copysign(value, self._sign), value) if free.any() else value

    def held(self, op: Signature, operand: Array) -> Array:
        return _rounded(operand, self._storage(op, op.operand_dtype()))

    def result(self, value: Array, dtype: DType, terms: Callable[[], Array] | None = None) -> Array:
        if not dtype.is_float:
            return convert(value, dtype)
        value = convert(value, DType.F64)
        error = self._ULPS * np.abs(value) + (self._SUM_ULPS * terms() if terms else 0)
        error *= (dtype if dtype is DType.F64 else DType.F32).epsilon
        inexact = np.isfinite(error) & (value != np.rint(value))
        return convert(np.where(inexact, value + error * self._noise(value), value), dtype)

    def _noise(self, like: Array) -> Any:
        """Random signs, and sizes from 0.5 to 1.5: never so small as to look like no error."""
        uniform = self._random.random(like.shape, np.float32) * 2 - 1
        if self._by_value:
            uniform = uniform.ravel()[np.unique(like, return_inverse=True)[1]]
        return self._sign * self._size * (uniform + np.copysign(0.5, uniform)).astype(np.float64)


def _mean_in_deviations(op: TrailingNorm, x: Any, weight: Any) -> Any:
    """A rounded mean shifts a whole row, which no noise on the row itself can imitate."""
    axes, epsilon = tuple(range(-len(op.normalized()), 0)), plain(op.properties["epsilon"])
    if not x.size:
        return 0
    shift = np.abs(x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return shift if weight is None else shift * np.abs(weight)


def _rounded(x: Array, dtype: DType) -> Array:
    return saturated(x, dtype).astype(np.float64)


def _on_floats(function: Callable[[Array], Any], operands: Operands) -> Operands:
    return [x if x is None or x.dtype.kind in "biu" else function(x) for x in operands]
