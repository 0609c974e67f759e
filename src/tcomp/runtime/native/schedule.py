"""From expressions to launches of kernels: what is stored, where, and what is fused.

A matmul or a reduction is not launched when it is met. Its result is a view of a buffer that is
owed, and expressions grow on that like on any other. When one of them has to be stored, it becomes
the kernel's epilogue if it reads each owed element once. If not, the buffer is filled first. Either
way the kernel then goes back to where its op stood, so that its operands live no longer.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from tcomp.binary.model import Op
from tcomp.core.dtypes import Array, DType, Shape
from tcomp.runtime.native import packing
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.kernels.kernel import Kernel
from tcomp.runtime.native.kernels.loops import Loops, folds_along_lanes
from tcomp.runtime.native.kernels.transposing import Transposing
from tcomp.runtime.native.processors import Vectors
from tcomp.runtime.native.views import Buffer, View, Weight, memory_order

Producer = Callable[[Expression, View, View], Kernel]
"""From an epilogue, the view in it of what is produced, and where it goes. All have one shape."""


class Launch(NamedTuple):
    op: Op
    kernel: Kernel
    arguments: Sequence[View]
    is_spare_copy: bool = False
    """Whether it copies a whole buffer only in case that is read again: see `in_place`."""


class Check(NamedTuple):
    """The run stops here, for `test` to refuse the indices in that view or let them pass."""

    op: Op
    arguments: Sequence[View]
    test: Callable[[Array], object]


class Report(NamedTuple):
    """For a watcher: by now, an op's result is in that view."""

    op: Op
    arguments: Sequence[View]


Step = Launch | Check | Report


@dataclass(frozen=True)
class Plan:
    vectors: Vectors
    steps: Sequence[Step]
    operands: Sequence[View]
    results: Sequence[View]
    """Each is all of its buffer, in order, but for broadcasting. It may be an operand's buffer."""
    overwritten: frozenset[Buffer] = frozenset()
    """Those of the operands that it writes to."""


class Place(NamedTuple):
    time: int
    op: Op


class _Owed(NamedTuple):
    place: Place
    view: View
    producer: Producer


class Schedule:
    place: Place
    """Of the op that is being lowered."""

    def __init__(self, vectors: Vectors, packer: packing.Packer) -> None:
        self.vectors, self.packer = vectors, packer
        self._steps: list[tuple[int, Step]] = []
        self._written: dict[Buffer, int] = {}
        self._owed: dict[Buffer, _Owed] = {}
        self._previews: dict[Buffer, Buffer] = {}
        self._checked: dict[Hashable, View] = {}

    @property
    def op(self) -> Op:
        return self.place.op

    def steps(self) -> list[Step]:
        return [step for _, step in sorted(self._steps, key=itemgetter(0))]

    # Starting work

    def launch(
        self, kernel: Kernel, place: Place | None = None, is_spare_copy: bool = False
    ) -> None:
        code, arguments = kernel.abstracted()
        for view in arguments:
            if not view.is_inside:
                raise ValueError(f"{self.op.name} reaches outside a buffer, at {view[1:]}")
            self._fill(view.buffer)
        (time, op), (result, *read) = place or self.place, arguments
        time = max([time, *(self._written.get(view.buffer, 0) for view in read)])
        self._written[result.buffer] = max(time, self._written.get(result.buffer, 0))
        self._steps.append((time, Launch(op, code, arguments, is_spare_copy)))

    def owe(self, shape: Shape, dtype: DType, producer: Producer) -> Expression:
        view = View.new(shape, dtype)
        self._owed[view.buffer] = _Owed(self.place, view, producer)
        return Expression.of(view)

    def reduce(self, value: Expression, axes: Sequence[int], shape: Shape) -> Expression:
        """`value` has folds along `axes`. `shape` is its own, or has size 1 there."""
        strides = max(value.views, key=_extent).strides if value.views else value.shape
        reduced = tuple(axis for axis in memory_order(strides) if axis in axes)
        along_lanes = folds_along_lanes(value, reduced, (vectors := self.vectors).lanes)

        def producer(epilogue: Expression, own: View, result: View) -> Kernel:
            own, result = own.broadcast(value.shape), result.broadcast(value.shape)
            whole = epilogue.broadcast(value.shape).substituted(own, value)
            return Loops(vectors, result, whole, reduced, along_lanes)

        return self.owe(shape, value.dtype, producer)

    # Storing

    def store(self, value: Expression, result: View) -> None:
        if value.shape != result.shape or value.dtype is not result.dtype:
            raise ValueError(f"{self.op.name} gives {value.shape}, not {result.shape}")
        owed = [view for view in value.views if view.buffer in self._owed]
        for view in owed[:-1]:
            self._fill(view.buffer)
        if not (owed and owed[-1].buffer in self._owed and self._fuse(value, owed[-1], result)):
            turning = Transposing(self.vectors, result, value)
            self.launch(turning if turning.pays else Loops(self.vectors, result, value))

    def stored(self, value: Expression, order: Sequence[int] | None = None) -> View:
        """In memory. With `order`, its axes lie densely in that order, outermost first."""
        view, whole = value.view, View.new(value.shape, value.dtype, order)
        if view and view.dtype is value.dtype and (order is None or _lie_alike(view, whole)):
            self._fill(view.buffer)
            return view
        if order is not None:
            self.store(value, whole)
            return whole
        compact = value.compact()
        order = memory_order(max(compact.views, key=_extent).strides) if compact.views else None
        self.store(compact, view := View.new(compact.shape, value.dtype, order))
        return view.broadcast(value.shape)

    def copied(self, value: Expression) -> View:
        """In a new buffer, to be written to. If it is stored and not read again, that is free."""
        view, copy = value.view, View.new(value.shape, value.dtype)
        if view and view.is_whole and view.dtype is copy.dtype:
            self.launch(Loops(self.vectors, copy, value), is_spare_copy=True)
        else:
            self.store(value, copy)
        return copy

    def checked(self, indices: Expression, test: Callable[..., object], *limits: Hashable) -> View:
        """As i64, once `test(indices, *limits)` has passed them, which is as soon as they exist.

        They are a copy, since another thread could change an argument after the test.
        """
        if (key := (indices, test, limits)) not in self._checked:
            self._checked[key] = view = View.new(indices.shape, DType.I64)
            self.launch(Loops(self.vectors, view, indices.converted(DType.I64)), Place(0, self.op))
            check = Check(self.op, [view], lambda values: test(values, *limits))
            self._steps.append((self._written[view.buffer], check))
        return self._checked[key]

    def settled(self, value: Expression) -> Expression:
        """The same, in a form that costs nothing to use again."""
        if value.computes:
            return Expression.of(self.stored(value))
        if value.view:
            self._fill(value.view.buffer)
        return value

    def meeting(self, operands: Sequence[Expression]) -> list[Expression]:
        """Only one kernel can take in what they go on to, so what any other owes is paid now."""

        def latest(value: Expression) -> int:
            owed = (self._owed.get(view.buffer) for view in value.views)
            return max((each.place.time for each in owed if each), default=-1)

        last = max(map(latest, operands))
        return [self.settled(x) if 0 <= latest(x) < last else x for x in operands]

    def reshaped(self, value: Expression, shape: Shape) -> Expression:
        if reshaped := value.reshaped(shape):
            return reshaped
        return self.reshaped(Expression.of(self.stored(value, range(len(value.shape)))), shape)

    def broadcast(self, value: Expression, shape: Shape) -> Expression:
        """Nothing is computed twice."""
        grows = any(map(int.__ne__, (1,) * (len(shape) - len(value.shape)) + value.shape, shape))
        return (self.settled(value) if grows else value).broadcast(shape)

    def arranged(self, value: Expression, order: Shape) -> Expression:
        """As `stored`, but a weight is copied once, and stays narrow."""
        if value.view and isinstance(value.view.buffer, Weight):
            return Expression.of(packing.arranged(value.view, order))
        return Expression.of(self.stored(value, order))

    def report(self, value: Expression) -> None:
        """Work out `value` on the side, so that watching a run changes none of its kernels."""
        for buffer in {view.buffer for view in value.views} & self._owed.keys() - {*self._previews}:
            _, view, producer = self._owed[buffer]
            self._previews[buffer] = (preview := View.new(view.shape, view.dtype)).buffer
            self.launch(producer(Expression.of(view), view, preview))

        def previewed(view: View) -> View:
            is_owed = view.buffer in self._owed
            return view._replace(buffer=self._previews[view.buffer]) if is_owed else view

        report = Report(self.op, [self.stored(value.mapped(previewed))])
        self._steps.append((self.place.time, report))

    def _fill(self, buffer: Buffer) -> None:
        if owed := self._owed.pop(buffer, None):
            self.launch(owed.producer(Expression.of(owed.view), owed.view, owed.view), owed.place)

    def _fuse(self, value: Expression, view: View, result: View) -> bool:
        """Turn `value` and `result` so that `view` is the owed buffer in its own shape."""
        owed, order = self._owed[view.buffer], memory_order(view.strides)
        if not view.permuted(order).is_whole:
            return False
        shape = owed.view.shape
        epilogue, turned = (
            value.permuted(order).reshaped(shape),
            result.permuted(order).reshaped(shape),
        )
        if epilogue and turned:
            own = next(each for each in epilogue.views if each.buffer is view.buffer)
            self.launch(owed.producer(epilogue, own, turned), owed.place)
        return bool(epilogue and turned)


def _extent(view: View) -> tuple[int, int]:
    return sum(map(view.varies, range(len(view.shape)))), len(view.reach)


def _lie_alike(a: View, b: View) -> bool:
    return all(x == y for size, x, y in zip(a.shape, a.strides, b.strides, strict=True) if size > 1)
