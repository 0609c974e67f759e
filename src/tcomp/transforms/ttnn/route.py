"""Making one axis the last, by way of no tensor with very short rows."""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import permuted, reshaped, unpermuted
from tcomp.transforms.ttir.axes import last, picked, squarest


class Route(NamedTuple):
    end: Shape
    steps: list[tuple[Shape, Shape]]
    """Each a shape to take, and the order to permute it by."""

    @staticmethod
    def of(shape: Shape, axis: int, split: bool) -> "Route":
        """With `split`, half of the axis stays behind at first to lengthen the rows.

        >>> Route.of((3, 600, 2), 1, split=False).shapes()
        [(3, 2, 600), (3, 600, 2), (3, 2, 600)]
        >>> Route.of((3, 600, 2), 1, split=True).shapes()
        [(3, 2, 600), (3, 24, 50), (3, 50, 24), (3, 25, 2, 24), (3, 2, 24, 25)]
        """
        end = picked(shape, last(axis, len(shape)))
        before, size, after = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        if 1 in (size, after):
            return Route(end, [])
        if not split:
            return Route(end, [((before, size, after), (0, 2, 1))])
        outer, inner = squarest(size)
        first = ((before, outer, inner * after), (0, 2, 1))
        return Route(end, [first, ((before, inner, after, outer), (0, 2, 3, 1))])

    def shapes(self) -> list[Shape]:
        passed = (side for shape, order in self.steps for side in (shape, picked(shape, order)))
        return [self.end, *passed]

    def there(self, emit: Emitter, value: SSAValue) -> SSAValue:
        for shape, order in self.steps:
            value = permuted(emit, reshaped(emit, value, shape), order)
        return reshaped(emit, value, self.end)

    def back(self, emit: Emitter, value: SSAValue) -> SSAValue:
        """With the elements in their first order, in a shape that is for the caller to set."""
        for shape, order in reversed(self.steps):
            value = unpermuted(emit, reshaped(emit, value, picked(shape, order)), order)
        return value
