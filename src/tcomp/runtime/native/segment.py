"""A plan made ready to run: its kernels compiled, its weights packed, its temporaries placed."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, DType, round_up
from tcomp.layout.allocator import Allocator
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.native import SEGMENT, jit, threads
from tcomp.runtime.native.kernels.kernel import Kernel as Generated
from tcomp.runtime.native.memory import LINE, Workspaces
from tcomp.runtime.native.partition import Plan
from tcomp.runtime.native.schedule import Launch, Report
from tcomp.runtime.native.views import Buffer, View, Weight
from tcomp.runtime.watcher import TIMINGS, WATCHER

_A_MODEL = 32 << 20
"""Bytes of tensors, from which the peak of memory matters more than the time to lower it."""
_WORTH_WAKING = 300_000
"""Cycles of work, below which a sleeping thread would arrive too late to help."""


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


class Segment:
    """From its operands to new arrays. A run changes nothing here, so threads may share it."""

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

        views = [view for launch in launches for view in launch.arguments]
        self._bases = np.array([self._places[view.buffer][0] for view in views], np.intp)
        offsets = [self._places[v.buffer][1] + v.offset * v.dtype.itemsize for v in views]
        self._offsets = np.array(offsets, np.int64)
        starts = np.cumsum([0, *(len(launch.arguments) for launch in launches)])
        self._jobs = threads.jobs(
            threads.Job(
                self._code[kernel].address, kernel.tasks, kernel.cycles // kernel.tasks, start
            )
            for kernel, start in zip(kernels, starts, strict=False)
        )
        self._is_parallel = sum(k.cycles for k in kernels if k.tasks > 1) > _WORTH_WAKING

    def __call__(self, *operands: Array) -> list[Array]:
        plan, count = self._plan, threads.count() if self._is_parallel else 1
        given = list(map(_as_buffer, operands, plan.operands))
        results = [np.empty(_compact(view), view.dtype.numpy) for view in plan.results]
        with self._workspaces.borrowed(self._arena + count * self._scratch) as space:
            memories = [space, *given, *results]
            addresses = np.array([0, *(memory.ctypes.data for memory in memories)], np.int64)
            work = threads.Work(
                self._jobs,
                arguments=addresses[self._bases] + self._offsets,
                scratch=space[self._arena :][: count * self._scratch].reshape(count, self._scratch),
                held=(self, memories),
            )
            if WATCHER.get() or TIMINGS.get() is not None:
                self._step_through(work, memories)
            else:
                threads.run(work)
        pairs = zip(results, plan.results, strict=True)
        return [x if x.shape == view.shape else np.broadcast_to(x, view.shape) for x, view in pairs]

    def _step_through(self, work: threads.Work, memories: Sequence[Array]) -> None:
        watcher, timings, jobs = WATCHER.get(), TIMINGS.get(), iter(work.jobs)
        for step in self._plan.steps:
            if isinstance(step, Launch):
                start = time.perf_counter()
                threads.run(work._replace(jobs=next(jobs)[None]))
                if timings is not None:
                    timings.append((step.op, time.perf_counter() - start))
            elif watcher:
                watcher.computed(self._program, step.op, [self._read(step, memories)])

    def _read(self, report: Report, memories: Sequence[Array]) -> Array:
        (view,) = report.arguments
        if isinstance(view.buffer, Weight):
            return view.over(view.buffer.data())
        base, offset = self._places[view.buffer]
        return view.over(memories[base - 1].reshape(-1)[offset:])


def _placed(plan: Plan) -> tuple[dict[Buffer, tuple[int, int]], int]:
    """For each buffer a base and the bytes from it, and the size of the temporaries' arena.

    Base 0 is the address 0, for weights. Then come the arena, the operands and the results.
    """
    ports = enumerate((*plan.operands, *plan.results), 2)
    places = {view.buffer: (base, 0) for base, view in ports}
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


def _compact(view: View) -> tuple[int, ...]:
    return tuple(size if view.varies(axis) else 1 for axis, size in enumerate(view.shape))


def _as_buffer(operand: Array, view: View) -> Array:
    if (operand.shape, operand.dtype) != (view.shape, view.dtype.numpy):
        raise ValueError(
            f"an operand is {operand.shape} of {DType.of(operand.dtype)}, not as declared"
        )
    return np.ascontiguousarray(operand[tuple(slice(size) for size in _compact(view))])
