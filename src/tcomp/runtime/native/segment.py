"""A plan made ready to run: its kernels compiled, its weights packed, its temporaries placed."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, takewhile
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, DType, Shape, round_up
from tcomp.core.errors import located
from tcomp.layout.allocator import Allocator
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.native import SEGMENT, jit, threads
from tcomp.runtime.native.kernels.kernel import Kernel as Generated
from tcomp.runtime.native.kernels.kernel import position
from tcomp.runtime.native.memory import LINE, Workspaces, address
from tcomp.runtime.native.schedule import Check, Launch, Plan, Step
from tcomp.runtime.native.views import Buffer, View, Weight
from tcomp.runtime.watcher import TIMINGS, WATCHER

_A_MODEL = 32 << 20
"""Bytes of tensors, from which the peak of memory matters more than the time to lower it."""
_WORTH_WAKING = 300_000
"""Cycles of work, below which a sleeping thread would arrive too late to help."""
_BESIDE = 4
"""Launches that are looked at, for those that the next need not wait for."""


def segment_kernel(ops: Sequence[Op]) -> Kernel:
    """For the segments among a program's ops, which take turns with its workspace.

    All the code is compiled now, so that LLVM and the weights are not in memory together.
    """
    steps = [step for op in ops if op.name == SEGMENT for step in op.attributes["plan"].steps]
    kernels = {step.kernel for step in steps if isinstance(step, Launch)}
    shared = {kernel: jit.compiled_kernel(kernel) for kernel in kernels}, Workspaces()
    threads.compiled()
    if sum(each.nbytes for each in {v.buffer for step in steps for v in step.arguments}) > _A_MODEL:
        jit.let_go()
    return Kernel(lambda op, program: Segment(op.attributes["plan"], program, *shared), binds=True)


class _Stage(NamedTuple):
    """Consecutive launches, or else consecutive steps for Python, which have no jobs."""

    jobs: Array
    is_parallel: bool
    steps: Sequence[Step]


class _Extent(NamedTuple):
    base: int
    start: int
    stop: int

    def overlaps(self, other: "_Extent") -> bool:
        return self.base == other.base and self.start < other.stop and other.start < self.stop


def _are_independent(a: Sequence[_Extent], b: Sequence[_Extent]) -> bool:
    """Of two launches, each of which writes the first of its arguments."""
    return not (any(map(a[0].overlaps, b)) or any(map(b[0].overlaps, a)))


class _Port(NamedTuple):
    """An operand or a result. Its memory is compact: it has size 1 where it is broadcast."""

    shape: Shape
    compact: Shape
    dtype: np.dtype[Any]
    is_overwritten: bool

    @staticmethod
    def of(view: View, is_overwritten: bool = False) -> "_Port":
        compact = tuple(size if view.varies(axis) else 1 for axis, size in enumerate(view.shape))
        return _Port(view.shape, compact, view.dtype.numpy, is_overwritten)

    def taken(self, x: Array) -> Array:
        shape, compact, dtype, is_overwritten = self
        if x.shape != shape or x.dtype != dtype:
            raise ValueError(f"an operand is {x.shape} of {DType.of(x.dtype)}, not as declared")
        if compact != shape:
            x = x[tuple(map(slice, compact))]
        flags = x.flags
        return x if flags.c_contiguous and (flags.writeable or not is_overwritten) else x.copy()

    def given(self, memory: Array) -> Array:
        if memory.shape == self.shape:
            return memory
        x = memory.reshape(self.compact)
        return x if self.compact == self.shape else np.broadcast_to(x, self.shape)


class Segment:
    """From its operands to new arrays. A run changes nothing here, so threads may share it.

    An operand that the plan overwrites counts as new if it is writeable, and is copied if not.
    """

    def __init__(
        self,
        plan: Plan,
        program: Program,
        code: Mapping[Generated, jit.Code],
        workspaces: Workspaces,
    ) -> None:
        self._plan, self._program, self._code, self._workspaces = plan, program, code, workspaces
        launches = [step for step in plan.steps if isinstance(step, Launch)]
        distinct = {launch.kernel: launch.kernel for launch in launches}
        kernels = [distinct[launch.kernel] for launch in launches]
        self._scratch = round_up(4 * max((k.scratch for k in distinct), default=0), LINE)
        self._places, self._arena = _placed(plan)
        self._operands = [_Port.of(view, view.buffer in plan.overwritten) for view in plan.operands]
        self._new = [_Port.of(x) for x in plan.results if x.buffer not in plan.overwritten]
        self._results = [(self._places[x.buffer][0] - 1, _Port.of(x)) for x in plan.results]

        views = [view for launch in launches for view in launch.arguments]
        self._bases = np.array([self._places[view.buffer][0] for view in views], np.intp)
        offsets = [self._places[v.buffer][1] + v.offset * v.dtype.itemsize for v in views]
        self._offsets = np.array(offsets, np.int64)
        self._jobs = threads.jobs(reversed([*self._last_to_first(launches, kernels)]))
        self._stages = list(self._staged())
        self._is_parallel = any(stage.is_parallel for stage in self._stages)

    def _last_to_first(
        self, launches: Sequence[Launch], kernels: Sequence[Generated]
    ) -> Iterator[threads.Job]:
        def extent(view: View) -> _Extent:
            base, start = self._places[view.buffer]
            return _Extent(base, start, start + view.buffer.nbytes)

        touched = [list(map(extent, launch.arguments)) for launch in launches]
        first, upcoming = sum(map(len, touched)), (0, 0, 0)
        for i, kernel in reversed(list(enumerate(kernels))):
            first, tasks = first - len(touched[i]), kernel.tasks
            if kernel.streamed:
                _, start, stop = touched[i][position(kernel.streamed)]
                upcoming = start, tasks, (stop - start) // tasks
            before = reversed(touched[max(i - _BESIDE, 0) : i])
            beside = len([*takewhile(partial(_are_independent, touched[i]), before)])
            code = self._code[kernel].address
            yield threads.Job(code, tasks, kernel.cycles // tasks, first, beside, *upcoming)

    def _staged(self) -> Iterator[_Stage]:
        start = 0
        for are_launches, group in groupby(self._plan.steps, lambda step: isinstance(step, Launch)):
            steps = list(group)
            jobs = self._jobs[start : (start := start + are_launches * len(steps))]
            cycles = sum(tasks * each for tasks, each in jobs[:, 1:3].tolist() if tasks > 1)
            yield _Stage(jobs, cycles > _WORTH_WAKING, steps)

    def __call__(self, *operands: Array) -> list[Array]:
        count = threads.count() if self._is_parallel else 1
        ports = list(map(_Port.taken, self._operands, operands))
        ports += [np.empty(port.compact, port.dtype) for port in self._new]
        with self._workspaces.borrowed(self._arena + count * self._scratch) as space:
            memories = [space, *ports]
            addresses = np.array([0, *map(address, memories)], np.int64)
            arguments = addresses[self._bases] + self._offsets
            scratch = space[self._arena :][: count * self._scratch].reshape(count, self._scratch)
            for jobs, is_parallel, steps in self._stages:
                if len(jobs):
                    rows = scratch if is_parallel else scratch[:1]
                    _launch(threads.Work(jobs, arguments, rows, (self, memories)), steps)
                else:
                    self._look(steps, memories)
        return [port.given(memories[i]) for i, port in self._results]

    def _look(self, steps: Sequence[Step], memories: Sequence[Array]) -> None:
        for step in steps:
            if isinstance(step, Check):
                with located(step.op.location):
                    step.test(self._read(step, memories))
            elif watcher := WATCHER.get():
                watcher.computed(self._program, step.op, [self._read(step, memories)])

    def _read(self, step: Step, memories: Sequence[Array]) -> Array:
        (view,) = step.arguments
        if isinstance(view.buffer, Weight):
            return view.over(view.buffer.data())
        base, offset = self._places[view.buffer]
        return view.over(memories[base - 1].reshape(-1)[offset:])


def _launch(work: threads.Work, launches: Sequence[Step]) -> None:
    if (timings := TIMINGS.get()) is None:
        threads.run(work)
        return
    for job, launch in zip(work.jobs, launches, strict=True):
        start = time.perf_counter()
        threads.run(work._replace(jobs=job[None]))
        timings.append((launch.op, time.perf_counter() - start))


def _placed(plan: Plan) -> tuple[dict[Buffer, tuple[int, int]], int]:
    """For each buffer a base and the bytes from it, and the size of the temporaries' arena.

    Base 0 is the address 0, for weights. Then come the arena, the operands and the new results.
    """
    ports = dict.fromkeys(view.buffer for view in (*plan.operands, *plan.results))
    places = {buffer: (base, 0) for base, buffer in enumerate(ports, 2)}
    ends = {view.buffer: step for step in plan.steps for view in step.arguments}
    weights = (buffer for buffer in ends if isinstance(buffer, Weight))
    for weight in sorted(weights, key=lambda each: -each.size):  # Temporaries then add the least.
        places[weight] = 0, weight.data().ctypes.data
    arena = Allocator(0, LINE)
    for step in plan.steps:
        buffers = dict.fromkeys(view.buffer for view in step.arguments)
        places |= {each: (1, arena.take(each.nbytes)) for each in buffers if each not in places}
        for buffer in buffers:
            if ends[buffer] is step and places[buffer][0] == 1:
                arena.release(places[buffer][1])
    return places, arena.end
