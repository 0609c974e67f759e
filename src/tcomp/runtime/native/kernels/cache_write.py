"""Writing rows of a KV cache, at positions that are known only when the kernel runs."""

import math
from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import round_up
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.ir import Builder
from tcomp.runtime.native.kernels.evaluation import Lanes, evaluate
from tcomp.runtime.native.kernels.kernel import Kernel, pointers
from tcomp.runtime.native.kernels.nest import Loop, Split, in_vectors, loops_over, moved
from tcomp.runtime.native.views import View

_TASK = 1 << 12
"""Elements."""


@dataclass(frozen=True)
class CacheWrite(Kernel):
    """The result is ... x Users x Heads x Positions x Width, and keeps what is not written."""

    rows: Expression
    """... x Users x Heads x Rows x Width."""
    starts: View
    """Of that shape too: where each user's first row goes. They have been checked."""

    @cached_property
    def _split(self) -> Split:
        *leading, width = self.rows.shape
        return Split.of(math.prod(leading), _TASK // width)

    @property
    def tasks(self) -> int:
        return self._split.pieces

    @property
    def cycles(self) -> int:
        return math.prod(self.rows.shape) * (len(self.rows.steps) + 2) // 4

    def emit(self, fn: Builder) -> None:
        views = list(dict.fromkeys([self.starts, self.result, *self.rows.views]))
        arguments, own = pointers(fn, views), self._split.piece(fn, fn.task)
        along = Loop(self.rows.shape[-1], {view: view.strides[-1] for view in views})
        width = self.vectors.lanes
        for i in fn.range(own.length):
            at = moved(arguments, loops_over(views, range(len(self.rows.shape) - 1)), own.start + i)
            at[self.result] = at[self.result].at(at[self.starts].index() * self.result.strides[-2])
            for j, filled in in_vectors(fn, along.size, width, 0, round_up(along.size, width)):
                lanes = Lanes(along.moved(at, j), along.strides, width, filled)
                lanes.store(self.result, evaluate(fn, self.rows, lanes, {}))
