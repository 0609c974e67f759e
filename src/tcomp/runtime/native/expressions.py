"""A tensor that has not been computed: a function on scalars, applied to views of one shape.

Moving its elements only changes those views, and applying a function only adds a step. So any chain
of them is one expression, which one loop can store.

>>> x = Expression.of(View.new((2, 3), DType.F32))
>>> y = (x * x + 1).permuted((1, 0))
>>> y.shape, [type(step).__name__ for step in y.steps], y.views[0].strides
((3, 2), ['View', 'Apply', 'Constant', 'Apply'], (1, 3))
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tcomp.core.dtypes import DType, Shape
from tcomp.runtime.kernels.kernel import highest, lowest, stored_as, widened
from tcomp.runtime.native import scalars
from tcomp.runtime.native.scalars import Attributes
from tcomp.runtime.native.views import Buffer, View
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function


class Constant(NamedTuple):
    bits: bytes
    """Not the number, since 0 equals -0 and a NaN does not equal itself."""
    dtype: DType

    @property
    def number(self) -> Any:
        return np.frombuffer(self.bits, self.dtype.numpy).item()


class Apply(NamedTuple):
    """Of `convert`, `dtype` is the type to round to."""

    function: Function
    operands: tuple[int, ...]
    dtype: DType
    attributes: Attributes = ()


class Fold(NamedTuple):
    """Along the reduced axes of a `Loops`: of its operand, or of the product of its two."""

    combine: Function
    operands: tuple[int, ...]
    dtype: DType

    @property
    def neutral(self) -> float:
        ends = {m.maximum: lowest, m.minimum: highest}
        if self.combine in ends:
            end: float = ends[self.combine](np.dtype(self.dtype.numpy))
            return end
        skipping = dict.fromkeys((m.maximum_number, m.minimum_number), math.nan)
        return {m.multiply: 1, m.and_: -1, **skipping}.get(self.combine, 0)


@dataclass(frozen=True)
class Fetch:
    """What a GPU's kernels have in place of views: see `gpu.fetches`."""

    dtype: DType
    operands: tuple[int, ...] = field(default=(), kw_only=True)


Step = View | Fetch | Constant | Apply | Fold


@dataclass(frozen=True, slots=True)
class Expression:
    shape: Shape
    steps: tuple[Step, ...]
    """Operands are the positions of earlier steps, and the last step is the value."""

    @staticmethod
    def of(view: View) -> "Expression":
        return Expression(view.shape, (view,))

    @staticmethod
    def full(shape: Shape, number: Any, dtype: DType) -> "Expression":
        return Expression(shape, (Constant(stored_as(number, dtype).tobytes(), widened(dtype)),))

    @property
    def dtype(self) -> DType:
        return widened(self.steps[-1].dtype)

    @property
    def views(self) -> list[View]:
        return [step for step in self.steps if isinstance(step, View)]

    @property
    def view(self) -> View | None:
        """If it only reads one."""
        return self.steps[-1] if isinstance(self.steps[-1], View) else None

    @property
    def constant(self) -> Any:
        """Its number, if it is only one."""
        return self.steps[-1].number if isinstance(self.steps[-1], Constant) else None

    @property
    def computes(self) -> bool:
        return len(self.steps) > 1

    @property
    def instructions(self) -> int:
        """That its functions take, for one element."""
        types = [widened(step.dtype) for step in self.steps]
        return sum(
            scalars.outline(x.function, tuple(types[i] for i in x.operands), x.attributes)[1]
            for x in self.steps
            if isinstance(x, Apply) and x.function is not m.convert
        )

    # Moving elements

    def mapped(self, change: Callable[[View], View], shape: Shape | None = None) -> "Expression":
        steps = tuple(change(step) if isinstance(step, View) else step for step in self.steps)
        return Expression(self.shape if shape is None else shape, steps)

    def _moved(self, move: Callable[[View], View]) -> "Expression":
        anywhere = View(Buffer(self.dtype, 1), self.shape, (0,) * len(self.shape))
        return self.mapped(move, move(anywhere).shape)

    def permuted(self, order: Sequence[int]) -> "Expression":
        return self._moved(lambda view: view.permuted(order))

    def sliced(self, cuts: Sequence[slice]) -> "Expression":
        return self._moved(lambda view: view.sliced(cuts))

    def broadcast(self, shape: Shape) -> "Expression":
        return self if shape == self.shape else self._moved(lambda view: view.broadcast(shape))

    def reshaped(self, shape: Shape) -> "Expression | None":
        """None if one of its views cannot be."""
        views = {view: new for view in self.views if (new := view.reshaped(shape))}
        return self.mapped(views.__getitem__, shape) if len(views) == len({*self.views}) else None

    def compact(self) -> "Expression":
        """With size 1 on each axis that it does not vary along."""
        varying = (any(view.varies(axis) for view in self.views) for axis in range(len(self.shape)))
        return self.sliced([slice(None if varies else 1) for varies in varying])

    # Computing

    def converted(self, dtype: DType) -> "Expression":
        if dtype in (self.dtype, self.steps[-1].dtype):
            return self
        return Expression(
            self.shape, (*self.steps, Apply(m.convert, (len(self.steps) - 1,), dtype))
        )

    def folded(self, combine: Function, *factor: "Expression") -> "Expression":
        """It keeps its shape, and does not vary along the reduced axes."""
        scalars.outline(combine, (self.dtype, self.dtype), ())
        return _joined((self, *factor), lambda operands: Fold(combine, operands, self.dtype))

    def substituted(self, leaf: View | Fetch, value: "Expression") -> "Expression":
        steps = _Steps()
        steps.extend(self, {leaf: steps.extend(value)})
        return Expression(self.shape, tuple(steps))

    def __add__(self, other: "Expression | float") -> "Expression":
        return apply(m.add, self, other)

    def __sub__(self, other: "Expression | float") -> "Expression":
        return apply(m.subtract, self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return apply(m.multiply, self, other)

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return apply(m.divide, self, other)


def common_shape(*operands: Expression) -> Shape:
    shapes = {x.shape for x in operands}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()


def apply(function: Function, *operands: Expression | float, **attributes: float) -> Expression:
    """Operands broadcast, and a number takes the type of the first."""
    tensors = [x for x in operands if isinstance(x, Expression)]
    shape = common_shape(*tensors)
    given = [
        x.broadcast(shape)
        if isinstance(x, Expression)
        else Expression.full(shape, x, tensors[0].dtype)
        for x in operands
    ]
    named = tuple((name, float(value)) for name, value in attributes.items())
    dtype = scalars.outline(function, tuple(x.dtype for x in given), named).dtype
    return _joined(given, lambda positions: Apply(function, positions, dtype, named))


def _joined(operands: Sequence[Expression], last: Callable[[Shape], Step]) -> Expression:
    steps = _Steps()
    positions = tuple(map(steps.extend, operands))
    return Expression(operands[0].shape, (*steps, last(positions)))


class _Steps(dict[Step, int]):
    """Each step once, with its position."""

    def extend(self, expression: Expression, given: Mapping[Step, int] = {}) -> int:
        """The position of its value. Those of the leaves in `given` are known already."""
        positions: list[int] = []
        for step in expression.steps:
            if isinstance(step, Apply | Fold):
                step = step._replace(operands=tuple(positions[i] for i in step.operands))
            elif isinstance(step, Fetch) and step.operands:
                step = replace(step, operands=tuple(positions[i] for i in step.operands))
            known = given.get(step) if given else None
            positions.append(self.setdefault(step, len(self)) if known is None else known)
        return positions[-1]
