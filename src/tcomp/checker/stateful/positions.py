"""The integers that say where a step writes its caches, drawn so that the steps follow on.

Drawn at random, they would overrun a cache, write one row twice, or leave all that a query sees
empty. So a cursor moves through the caches, and three kinds of integers are set by it:

    a position   an argument that leads to a write's index    the cursor, the next, and so on
    a counter    state that does                               as the last step left it
    a length     any other argument that leads to a counter    near the end of what is written
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.binary.model import Distribution, Family, Program
from tcomp.checker.slicing import with_bodies
from tcomp.core.dtypes import Array, TensorSpec, saturated
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.cache import FillCache, UpdateCache
from tcomp.dialects.ops.indexing import Scatter
from tcomp.dialects.ops.rows import RowsScatter
from tcomp.dialects.ttnn.transformer import PagedUpdateCacheOp
from tcomp.ir.attributes import plain
from tcomp.ir.functions import outputs_of
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.dataflow import Dataflow

_MASK = Distribution(Family.INTEGERS, 0, 2)
_SPARE = 2
"""The rows that a length leaves, for the steps that go on from it."""


class _Write(NamedTuple):
    cache: SSAValue
    position: SSAValue | None
    rows: int
    extent: int


def _write_of(op: Operation) -> _Write | None:
    match op:
        case UpdateCache() | PagedUpdateCacheOp():
            return _Write(op.operands[0], op.operands[2], 1, op.spec.shape[2])
        case FillCache():
            return _Write(op.cache, op.start, shape_of(op.input)[2], op.spec.shape[2])
        case Scatter() if op.scatter_reduce_type.data is Combiner.REPLACE:
            rows, extent = (shape_of(value)[op.along()] for value in (op.index, op.input))
            return _Write(op.input, op.index, rows, extent)
        case RowsScatter() if op.reduce.data is Combiner.REPLACE:
            axes = zip(plain(op.windows), plain(op.sizes), strict=True)
            return _Write(op.table, op.indices, *max(axes, key=lambda axis: axis[1] - axis[0]))
    return None


def _counts(value: SSAValue) -> bool:
    return is_tensor(value) and spec_of(value).dtype.numpy.kind in "iu"


class Positions:
    """For the programs of one source, by their numbers."""

    def __init__(self, forms: Sequence[Sequence[FuncOp]], programs: Sequence[Program]) -> None:
        """Each program's forms have the same arguments and results. The first marks its state."""
        self._programs, self._states = programs, [states(each[0]) for each in forms]
        self._writes = defaultdict[int, list[_Write]](list)
        self._caches, self._counters = set[str](), set[str]()
        self._positions, self._lengths = (defaultdict[int, set[int]](set) for _ in range(2))
        stateful = [(i, form) for i, each in enumerate(forms) if self._states[i] for form in each]
        for index, function in stateful:
            self._find_writes(index, function)
        for index, function in stateful:
            counters = (state for state in self._states[index] if state.name in self._counters)
            following = [outputs_of(function)[state.result] for state in counters]
            lengths = self._arguments(index, _leading_to(function, following))
            self._lengths[index] |= lengths - self._positions[index]

    def _find_writes(self, index: int, function: FuncOp) -> None:
        ops, own = list(with_bodies(function.body.ops)), self._states[index]
        flow, writes = Dataflow(ops), []
        names = {function.args[state.argument.index]: state.name for state in own}
        for write in filter(None, map(_write_of, ops)):
            if written := flow.before_moves([write.cache]) & names.keys():
                self._caches.update(name for arg, name in names.items() if arg in written)
                writes.append(write)
        leading = _leading_to(function, [write.position for write in writes if write.position])
        self._counters.update(state.name for state in own if state.argument.index in leading)
        self._positions[index] |= self._arguments(index, leading)
        self._writes[index] += writes

    def _arguments(self, index: int, places: set[int]) -> set[int]:
        """Those that a caller draws, and that are no masks."""
        ports, held = self._programs[index].inputs, self._held(index)
        return {i for i in places if i not in held and ports[i].distribution != _MASK}

    def _held(self, index: int) -> dict[int, str]:
        return {state.argument.index: state.name for state in self._states[index]}

    def _spec(self, index: int, place: int) -> TensorSpec:
        return self._programs[index].spec(self._programs[index].inputs[place])

    def _rows(self, index: int) -> int:
        lengths = (self._spec(index, i).shape[-1:] for i in self._positions[index])
        return max([1, *(write.rows for write in self._writes[index]), *chain(*lengths)])

    def _extent(self, index: int) -> int:
        writes = self._writes[index] or [write for each in self._writes.values() for write in each]
        return max(1, min((write.extent for write in writes), default=1))

    def advance(self, index: int) -> int:
        """How far a step moves the cursor. One that goes by a counter keeps its own."""
        from_zero = any(write.position is None for write in self._writes[index])
        return self._rows(index) if self._positions[index] or from_zero else 0

    def last(self, index: int) -> int:
        """The furthest cursor that leaves room for a step."""
        return max(self._extent(index) - self._rows(index), 0)

    def choices(
        self, index: int, cursor: int, random: np.random.Generator, counters_too: bool = False
    ) -> Iterator[dict[int, Array]]:
        """Values for the inputs that the cursor sets, the likeliest to be accepted first.

        A length may count from the first row or from this step's, and a position may be scaled on
        its way to the index. Only a run can tell, so the later choices are ever more modest.
        """
        held = self._held(index).items() if counters_too else ()
        positions = self._positions[index] | {i for i, name in held if name in self._counters}
        rows, start = self._rows(index), min(cursor, self.last(index)) * bool(positions)
        taken = {
            i: random.integers(rows // 2, rows - _SPARE, self._spec(index, i).shape, endpoint=True)
            if rows > 2 * _SPARE
            else np.ones(self._spec(index, i).shape, int)
            for i in self._lengths[index]
        }
        for first in (start >> halved for halved in range(start.bit_length() + 1)):
            placed = {i: _run(first, self._spec(index, i), self._extent(index)) for i in positions}
            for offset in dict.fromkeys((first * bool(taken), 0)):
                yield self._typed(index, placed | {i: offset + n for i, n in taken.items()})
        if taken:
            yield self._typed(index, placed | {i: np.ones_like(n) for i, n in taken.items()})

    def _typed(self, index: int, values: Mapping[int, Array]) -> dict[int, Array]:
        return {i: saturated(x, self._spec(index, i).dtype) for i, x in values.items()}

    def fixed(self, index: int) -> set[int]:
        """The inputs that a search for an op's other cases must leave as they are.

        A cache is one: attention need not read a row that no query sees, be it NaN.
        """
        held = (i for i, name in self._held(index).items() if name in self._caches | self._counters)
        return {*self._positions[index], *self._lengths[index], *held}


def _leading_to(function: FuncOp, values: Sequence[SSAValue]) -> set[int]:
    """The places of the arguments that `values` are worked out from, in integers alone."""
    flow = Dataflow(with_bodies(function.body.ops), _counts)
    sources = flow.upstream(filter(_counts, values), lambda _: True)
    return {argument.index for argument in function.args if argument in sources}


def _run(first: int, spec: TensorSpec, extent: int) -> Array:
    """Positions that follow one another along the last axis.

    >>> from tcomp.core.dtypes import DType
    >>> _run(5, TensorSpec((2, 3), DType.I64), extent=7).tolist()
    [[5, 6, 0], [5, 6, 0]]
    """
    steps = np.arange(spec.shape[-1]) if spec.shape else 0
    return np.broadcast_to((first + steps) % extent, spec.shape).copy()
