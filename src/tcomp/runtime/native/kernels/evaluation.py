"""An expression's steps as vectors, at one place in a loop."""

from collections.abc import Mapping
from typing import NamedTuple

from tcomp.runtime.native import scalars
from tcomp.runtime.native.expressions import Apply, Constant, Expression
from tcomp.runtime.native.ir import Builder, Vector
from tcomp.runtime.native.kernels.kernel import Pointers
from tcomp.runtime.native.views import View
from tcomp.scalar import primitives as m


class Lanes(NamedTuple):
    """A vector's worth of elements along one loop. Only the first `filled` exist."""

    at: Pointers
    strides: Mapping[View, int]
    width: int
    filled: int

    def load(self, view: View) -> Vector:
        return self.at[view].load(self.width, self.strides[view], self.filled)

    def store(self, view: View, value: Vector) -> None:
        self.at[view].store(value, self.strides[view], self.filled)


def evaluate(
    fn: Builder, expression: Expression, lanes: Lanes, known: dict[int, Vector], position: int = -1
) -> Vector:
    """The step at `position`. `known` gains all that is worked out, and must have any fold."""
    position %= len(expression.steps)
    if position in known:
        return known[position]
    match step := expression.steps[position]:
        case View():
            value = lanes.load(step)
        case Constant():
            value = fn.constant(step.number, step.dtype, lanes.width)
        case _:
            assert isinstance(step, Apply)
            operands = [evaluate(fn, expression, lanes, known, each) for each in step.operands]
            if step.function is m.convert:
                value = scalars.converted(operands[0], step.dtype)
            else:
                value = scalars.applied(step.function, *operands, attributes=step.attributes)
    known[position] = value
    return value
