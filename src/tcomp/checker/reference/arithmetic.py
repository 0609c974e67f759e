"""How a run of the reference rounds: as the IR declares, or otherwise, for a check to compare."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.reference.kernel_error import STEPS, kernel_error, terms_of, working_epsilon
from tcomp.checker.reference.rule import Rule
from tcomp.core.dtypes import Array, DType, convert, saturated
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.elementwise import ClampScalar, ClampTensor, Extremum
from tcomp.dialects.ops.normalization import Normalization

Operands = Sequence[Array | None]

FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)

_WIDENED = {DType.I32: DType.I64, DType.U32: DType.U64}
_CHOOSING = (
    ClampScalar,
    ClampTensor,
    Extremum,
    Normalization,
    ttir.ReluOp,
    ttir.Relu6Op,
    ttir.SignOp,
)


class Noise:
    """Errors such as correct kernels make. One seed with both signs pushes a near tie both ways."""

    def __init__(
        self, seed: int, sign: int, size: float, inside: Mapping[Operation, DType]
    ) -> None:
        """`size` is a share of the most that a kernel may err.

        `inside` has the ops that may also round their terms to a type, as a framework's do.
        """
        self._random = np.random.default_rng(seed)
        self._sign, self._size, self._inside = sign, size, inside

    def on_op(self, op: TensorOp, operands: Operands, value: Array) -> Array:
        if op.PRECISION is Precision.ROUNDS:
            terms, inside = terms_of(op, operands, value), self._inside.get(op)
            error = kernel_error(op.compute_dtype(), value, terms)
            if inside:
                error += terms.size * (2 * inside.epsilon)
            value = self._added(value, error, terms.size, inside or DType.F32)
        free = np.isnan(value) & (op.PRECISION is not Precision.COPIES)
        if op.ADDS_TERMS or issubclass(op.meaning, _CHOOSING):
            free = np.isnan(value) | (value == 0)
        return self._signed(value, free)

    def on_step(self, value: Array, dtype: DType, terms: Array | None) -> Array:
        size = np.abs(value) if terms is None else np.abs(value) + 8 * terms
        error = size * (STEPS * working_epsilon(dtype))
        if self._inside and dtype.bits < 32:
            error += np.abs(value) * (2 * dtype.epsilon)
        value = self._added(value, error, np.abs(value) if terms is None else terms, DType.F32)
        return self._signed(value, np.isnan(value))

    def _signed(self, value: Array, free: Array) -> Array:
        """A computed NaN may have either sign, and so may a zero that is summed or chosen."""
        return np.where(free, np.copysign(value, self._sign), value) if free.any() else value

    def _added(self, value: Array, error: Array, terms: Array, working: DType) -> Array:
        """A result that needs no rounding gets no error, so that ties stay ties."""
        short = convert(value, working) == value
        # A whole sum is most likely a count, unless terms that are not whole have cancelled.
        counts = (value == np.rint(value)) & (terms >= 1) & ((terms * terms).round(6) % 1 == 0)
        exact = np.where(terms == np.abs(value), short, counts & (terms < 2**12))
        # From 0.5 to 1.5, with either sign: never so small as to look like no error.
        uniform = self._random.random(value.shape, np.float32) * 2 - 1
        noise = self._sign * (uniform + np.copysign(0.5, uniform))
        return np.where(np.isfinite(error) & ~exact, value + error * self._size * noise, value)


@dataclass(frozen=True)
class Arithmetic:
    """Each op is computed in float64. By default, its result is then rounded to its type."""

    unrounded: Collection[DType] = frozenset()
    """Results of these types stay in float64."""
    rounding: Collection[Operation] = frozenset()
    """The ops that round even so."""
    ideals: Mapping[float, float] = field(default_factory=dict)
    """For a literal, the number that it was rounded from."""
    lossless: bool = False
    """Whether to undo the other ways to lose precision: block floats, and 32-bit integers."""
    noise: Noise | None = None

    def working_type(self, op: TensorOp) -> DType:
        """The type in which the op's rule takes its operands."""
        return DType.F64 if (dtype := op.compute_dtype()).is_float else self._integers(dtype)

    def _integers(self, dtype: DType) -> DType:
        return _WIDENED.get(dtype, dtype) if self.lossless else dtype

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        value = np.asarray(rule(op, *operands))
        if self.noise and value.dtype == np.float64 and op.compute_dtype().is_float:
            value = self.noise.on_op(op, operands, value)
        if ttir.SATURATING in op.attributes and not self.lossless:
            return self._saturated(op, value)
        if isinstance(op, Creation):
            return self.literal(convert(value, op.spec.dtype))
        return self._stored(op, value)

    def _stored(self, op: TensorOp, value: Array) -> Array:
        dtype = op.spec.dtype
        if dtype in self.unrounded and op not in self.rounding:
            # A value that is only moved keeps its own type, if numpy can mix that with any other.
            is_kept = value.dtype == dtype.numpy or value.dtype.name in ("float32", "float64")
            return value if is_kept else convert(value, DType.F64)
        if not dtype.is_float and value.dtype == np.float64 and op.compute_dtype().is_float:
            value = self.converted(value, op.compute_dtype())
        return convert(value, self._integers(dtype))

    def _saturated(self, op: TensorOp, value: Array) -> Array:
        dtype = op.spec.dtype
        if dtype in self.unrounded and op not in self.rounding:
            return np.where(np.isinf(value), value, np.clip(value, -dtype.largest, dtype.largest))
        if value.size and not any(value.strides):
            return self.literal(np.broadcast_to(saturated(value.flat[0], dtype), value.shape))
        return saturated(value, dtype)

    def literal(self, value: Array) -> Array:
        is_splat = value.size == 1 or (value.size > 1 and not any(value.strides))
        if self.ideals and is_splat and DType.of(value.dtype).is_float:
            ideal = self.ideals.get(float(value.flat[0]))
            return value if ideal is None else np.broadcast_to(ideal, value.shape)
        return value

    def result(self, value: Array, dtype: DType, terms: Callable[[], Array] | None = None) -> Array:
        """What an op that is no `TensorOp` stores of a `value` that it computed in float64.

        If that is a sum, `terms` gives the Euclidean norm of what was added.
        """
        if self.noise and dtype.is_float:
            value = self.noise.on_step(convert(value, DType.F64), dtype, terms() if terms else None)
        return self.converted(value, dtype)

    def converted(self, value: Any, dtype: DType) -> Array:
        return convert(value, DType.F64 if dtype in self.unrounded else self._integers(dtype))


DECLARED, UNROUNDED = Arithmetic(), Arithmetic(FLOATS)
