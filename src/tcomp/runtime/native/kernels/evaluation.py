"""An expression's steps as vectors, at one place in a loop."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from tcomp.runtime.native import scalars
from tcomp.runtime.native.expressions import Apply, Constant, Expression, Step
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


class Loader(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def load(self) -> Callable[..., Vector]:
        """From a view, or from a fetch and its operands."""


def evaluate(
    fn: Builder, expression: Expression, lanes: Loader, known: dict[int, Vector], position: int = -1
) -> Vector:
    """The step at `position`. `known` gains all that is worked out, and must have any fold."""
    position %= len(expression.steps)
    pending = [position]
    while pending:
        step = expression.steps[pending[-1]]
        sources = getattr(step, "operands", ())
        if pending[-1] in known:
            pending.pop()
        elif missing := [each for each in sources if each not in known]:
            pending += reversed(missing)
        else:
            known[pending.pop()] = _value(fn, step, lanes, [known[each] for each in sources])
    return known[position]


def _value(fn: Builder, step: Step, lanes: Loader, operands: list[Vector]) -> Vector:
    if isinstance(step, Constant):
        return fn.constant(step.number, step.dtype, lanes.width)
    if not isinstance(step, Apply):
        return lanes.load(step, *operands)
    if step.function is m.convert:
        return scalars.converted(operands[0], step.dtype)
    return scalars.applied(step.function, *operands, attributes=step.attributes)
