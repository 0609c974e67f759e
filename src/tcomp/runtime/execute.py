"""Running a program: a flat list of calls, each bound to its attributes once.

A call is generated code for a segment of several ops, or numpy's kernel for one. The latter writes
into its operand's buffer when nothing else can see that buffer again. Half of that is known here,
from last uses and from which kernels return views. The other half is numpy's `writeable` flag:
arguments, weights and broadcasts are read-only, and so is every view of them.
"""

import time
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.conversions import with_conversions
from tcomp.binary.model import ABSENT, Op, Program
from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error, located
from tcomp.runtime import kernels, weights
from tcomp.runtime.engine import NUMPY, Engine
from tcomp.runtime.kernels import bfp, host
from tcomp.runtime.kernels.kernel import Kernel, stored_as, working_type
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.watcher import TIMINGS, WATCHER, timing_ops

KERNELS = ChainMap(kernels.KERNELS, host.KERNELS, bfp.kernels)
"""Those that every target has, for its ops on the host."""

Values = list[Any]
"""An array or None for each tensor, and one more None at the end, where `ABSENT` points."""


class _Step(NamedTuple):
    op: Op
    call: Callable[..., Any]
    results: tuple[TensorSpec, ...]
    rounds: bool
    reusable: tuple[int, ...]
    """Operands of the result's type whose buffers are not read again."""
    dead: tuple[int, ...]


def computing(ops: Sequence[Op]) -> list[Op]:
    return [op for op in ops if op.name != "ttnn.deallocate"]


def require_kernels(program: Program, known: Mapping[str, Kernel] = KERNELS) -> None:
    for op in computing(list(program.walk())):
        kernel = known.get(op.name)
        if kernel is None or kernel.version != op.version:
            message = f"this tcomp has no kernel for version {op.version} of {op.name}"
            raise Error(message, op.location)
        given = dict.fromkeys(kernel.signature.parameters.keys() & {"result", "results"})
        try:
            if not kernel.binds:
                kernel.signature.bind(*op.operands, **op.keywords, **given)
        except TypeError as error:
            raise Error(f"{op.name} does not match its kernel: {error}", op.location) from None


class Executable:
    """A program whose weights are ready. Runs share nothing that they write."""

    def __init__(
        self, program: Program, known: Mapping[str, Kernel] = KERNELS, engine: Engine = NUMPY
    ) -> None:
        _keep_freed_memory()
        self._program = program = with_conversions(program)
        ops, outputs = computing(program.ops), {port.tensor for port in program.outputs}
        shared = weights.Shared() if WATCHER.get() else engine.shared
        loaded = set_up(program, known, shared)
        callees = partial(Executable, known=known, engine=engine)
        self._on_gpu = None
        if engine.gpu:
            from tcomp.runtime.native.gpu.segment import Segments

            self._on_gpu = Segments(program, ops, loaded, engine.gpu, engine.chip, shared)
            ops, known = self._on_gpu.ops, {**known, SEGMENT: self._on_gpu.kernel}
        elif vectors := engine.vectors_for(program):
            from tcomp.runtime.native.partition import partition
            from tcomp.runtime.native.segment import segment_kernel

            ops = partition(program, ops, loaded, known, vectors, engine.smallest, shared)
            known = {**known, SEGMENT: segment_kernel(ops)}
        self._loaded = _for_numpy(program, loaded, ops, known, shared)
        self._steps = _plan(program, ops, outputs, known, callees)
        self._inputs = [(p.tensor, working_type(program.spec(p).dtype)) for p in program.inputs]
        self._state = frozenset(i for i, port in enumerate(program.inputs) if port.state)

    def __call__(self, *inputs: Array, spare: int = 0) -> list[Array]:
        """Results in their working types. Those that are not read-only are new, and distinct.

        The first `spare` inputs are results of another call, and may be overwritten.
        """
        pairs = zip(self._results(inputs, range(spare)), self._program.outputs, strict=True)
        return [np.asarray(x, working_type(self._program.spec(port).dtype)) for x, port in pairs]

    def _results(self, inputs: Sequence[Array], owned: Collection[int]) -> list[Array]:
        """The inputs at the `owned` positions may be overwritten."""
        program, values, gpu = self._program, list(self._loaded), self._on_gpu
        for i, ((tensor, wide), array) in enumerate(zip(self._inputs, inputs, strict=True)):
            if gpu and tensor in gpu.unseen:
                continue
            working = np.asarray(array, wide if not gpu or tensor in gpu.for_numpy else None)
            is_lent = i not in owned and np.may_share_memory(working, array)
            values[tensor] = read_only(working) if is_lent else working
        if watcher := WATCHER.get():
            watcher.entered(program)
        with gpu.running(inputs, owned) if gpu else nullcontext(dict[str, Any]()) as resident:
            _execute(program, self._steps, values)
        given: Values = [resident.get(port.state, values[port.tensor]) for port in program.outputs]
        results = _distinct(given)
        if watcher:
            watcher.left(program, results)
        return results

    def run(self, inputs: Sequence[Any], *, in_place: bool = False) -> list[Any]:
        program, owned = self._program, self._state if in_place else ()
        results: list[Any] = []
        for x, port in zip(self._results(inputs, owned), program.outputs, strict=True):
            if not (in_place and port.state):
                x = convert(np.asarray(x), program.spec(port).dtype)
            elif self._on_gpu:
                results.append(x)
                continue
            results.append(x if _stands_alone(x) else np.array(x, order="C"))
        return results


def _distinct(arrays: Sequence[Array]) -> list[Array]:
    """With a copy of each that may share memory with one before it."""
    if len({id(x) for x in arrays if getattr(x, "base", None) is None}) == len(arrays):
        return list(arrays)
    by_owner = defaultdict[int, list[Array]](list)
    distinct = []
    for array in arrays:
        related = by_owner[id(_owner(array))]
        is_shared = any(np.may_share_memory(array, other) for other in related)
        distinct.append(array.copy() if is_shared else array)
        related.append(array)
    return distinct


def _owner(x: Any) -> object:
    return x if getattr(x, "base", None) is None else _owner(x.base)


def _stands_alone(x: Array) -> bool:
    """Not if it is lent or out of order, nor if it would keep a larger array alive."""
    flags, base = x.flags, x.base
    is_part = isinstance(base, np.ndarray) and base.nbytes > x.nbytes
    return flags.writeable and flags.c_contiguous and not is_part


def set_up(
    program: Program, known: Mapping[str, Kernel], shared: weights.Shared | None = None
) -> Values:
    """The weights, each as narrow as its type. Those that `shared` has are not made again."""
    shared = shared or weights.Shared()
    needed = {port.tensor for port in program.outputs}
    needed.update(tensor for op in computing(program.ops) for tensor in op.operands)
    loaded: Values = [None] * (len(program.tensors) + 1)
    ready = {tensor for tensor in needed if shared.has(program, tensor)}
    for step in _plan(program, _but_for(computing(program.setup), ready, needed), needed, known):
        made = _load(program, step, known[step.op.name], [loaded[t] for t in step.op.operands])
        for tensor, weight in zip(step.op.results, made, strict=True):
            loaded[tensor] = weight
        for tensor in step.dead:
            loaded[tensor] = None
    for tensor in needed - {ABSENT}:
        loaded[tensor] = shared.take(program, tensor, loaded[tensor])
    return loaded


def _but_for(ops: Sequence[Op], ready: set[int], needed: set[int]) -> Sequence[Op]:
    """Without the ops that only lead to what is `ready`."""
    if not ready:
        return ops
    wanted, kept = needed - ready, []
    for op in reversed(ops):
        if not wanted.isdisjoint(op.results):
            wanted.update(op.operands)
            kept.append(op)
    return kept[::-1]


def _load(program: Program, step: _Step, kernel: Kernel, operands: Values) -> Values:
    op, watcher = step.op, WATCHER.get()

    def compute() -> Values:
        values: Any = dict(zip(op.operands, map(weights.working, operands), strict=True))
        _execute(program, [step._replace(dead=(), reusable=())], values)
        for operand in operands:
            weights.let_go(operand)
        pairs = zip(op.results, step.results, strict=True)
        return [weights.narrowed(values[tensor], spec.dtype) for tensor, spec in pairs]

    if len(step.results) != 1:
        return compute()
    with located(op.location):
        kept = weights.passed_on(op, kernel, step.call, operands, *step.results)
    if kept is not None:
        if watcher:
            watcher.computed(program, op, [weights.working(kept)])
        return [kept]
    if not watcher and weights.Deferred.suits(*step.results, kernel, operands):
        return [weights.Deferred(*step.results, lambda: compute()[0], operands)]
    return compute()


def _for_numpy(
    program: Program,
    loaded: Values,
    ops: Sequence[Op],
    known: Mapping[str, Kernel],
    shared: weights.Shared,
) -> Values:
    """The weights that `ops` read, as their kernels want them. `loaded` is left empty."""
    ready: Values = [None] * len(loaded)
    uses = [(t, known[op.name], i) for op in ops for i, t in enumerate(op.operands)]
    wide = {port.tensor for port in program.outputs}
    for op in ops:
        narrow = known[op.name].takes_narrow(op)
        wide.update(tensor for i, tensor in enumerate(op.operands) if i not in narrow)
    orders = {tensor: order for tensor, kernel, i in uses if (order := kernel.memory_order.get(i))}
    for tensor in wide.union(tensor for tensor, _, _ in uses):
        if (stored := loaded[tensor]) is None:
            continue
        how = tensor in wide, orders.get(tensor)
        make = partial(_as_operand, stored, *how)
        ready[tensor], loaded[tensor] = shared.form(shared.number(program, tensor), how, make), None
    loaded.clear()
    return ready


def _as_operand(stored: weights.Stored, is_wide: bool, order: Shape | None) -> Array:
    weight = weights.working(stored) if is_wide else weights.as_array(stored)
    if order:
        weight = np.ascontiguousarray(weight.transpose(order)).transpose(np.argsort(order))
    if weight is not stored:
        weights.let_go(stored)
    return read_only(weight)


def _keep_freed_memory() -> None:
    """Once a block this large has been freed, glibc keeps smaller ones for reuse.

    Otherwise each run may fault in fresh pages for every activation, a third of its time.
    """
    np.empty(31 << 20, np.uint8)


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def bound(
    program: Program,
    op: Op,
    known: Mapping[str, Kernel],
    prepare: Callable[[Program], object] | None = None,
) -> Callable[..., Any]:
    """The op's kernel, as a function of its operands. `prepare` readies the programs it calls."""
    kernel, specs = known[op.name], tuple(program.tensors[r].spec for r in op.results)
    if kernel.binds:
        with located(op.location):
            call: Callable[..., Any] = kernel.function(op, program)
        return call
    offered = {"result": specs[0] if specs else None, "results": specs}
    keywords = {name: offered[name] for name in offered.keys() & kernel.signature.parameters}
    prepare = prepare or partial(Executable, known=known)
    attributes = {name: _ready(value, prepare) for name, value in op.keywords.items()}
    return partial(kernel.function, **attributes, **keywords)


def _ready(value: Any, prepare: Callable[[Program], object]) -> Any:
    if type(value) is tuple:
        return tuple(_ready(each, prepare) for each in value)
    return prepare(value) if isinstance(value, Program) else value


def _plan(
    program: Program,
    ops: Sequence[Op],
    kept: set[int],
    known: Mapping[str, Kernel],
    prepare: Callable[[Program], object] | None = None,
) -> list[_Step]:
    liveness = Liveness(ops, is_view=lambda op: known[op.name].view)
    liveness.keep(kept)
    steps = []
    for index, op in enumerate(ops):
        kernel = known[op.name]
        results = tuple(program.tensors[tensor].spec for tensor in op.results)
        operands = {
            tensor: program.tensors[tensor].spec for tensor in op.operands if tensor != ABSENT
        }
        buffers = list(map(liveness.buffer, operands))
        reusable = tuple(
            tensor
            for tensor, operand in operands.items()
            if "out" in kernel.signature.parameters
            and (operand,) == results
            and liveness.buffer_end(tensor) == index
            and buffers.count(liveness.buffer(tensor)) == 1
            and (kernel.reuses_any or (tensor == op.operands[0] and op.operands.count(tensor) == 1))
        )
        unchanged = kernel.view or len(_data_types(operands.values(), results)) == 1
        steps.append(
            _Step(
                op,
                bound(program, op, known, prepare),
                results,
                rounds=not (kernel.exact and unchanged),
                reusable=reusable,
                dead=liveness.dying(index),
            )
        )
    return steps


def _data_types(operands: Iterable[TensorSpec], results: Iterable[TensorSpec]) -> set[DType]:
    """Beside floats, integers are indices."""
    taken = {spec.dtype for spec in operands}
    return ({dtype for dtype in taken if dtype.is_float} or taken) | {s.dtype for s in results}


def _execute(program: Program, steps: Sequence[_Step], values: Values) -> None:
    watcher, timings = WATCHER.get(), TIMINGS.get()
    if not watcher and timings is None:
        _run(steps, values)
        return
    for step in steps:
        if step.op.name == SEGMENT:  # It reports on its own ops.
            _run([step], values)
        elif watcher:
            _run([step._replace(dead=())], values)
            watcher.computed(program, step.op, [values[tensor] for tensor in step.op.results])
            for tensor in step.dead:
                values[tensor] = None
        elif timings is not None:
            with timing_ops():
                start = time.perf_counter()
                _run([step], values)
                timings.append((step.op, time.perf_counter() - start))


def _takes_result(x: Array) -> bool:
    """Not if no two elements are adjacent, as in a column: some of numpy's loops then go wrong.

    In numpy 2.4, `negative` of every fourth f32 into itself reads consecutive elements.
    """
    axes = zip(x.shape, x.strides, strict=True)
    return x.flags.writeable and (
        x.flags.c_contiguous or any(size > 1 and stride == x.itemsize for size, stride in axes)
    )


def _run(steps: Sequence[_Step], values: Values) -> None:
    with np.errstate(all="ignore"):
        for step in steps:
            operands = [values[tensor] for tensor in step.op.operands]
            spare = step.reusable and [values[t] for t in step.reusable if _takes_result(values[t])]
            with located(step.op.location):
                result = step.call(*operands, out=spare[0]) if spare else step.call(*operands)
            if step.op.name == SEGMENT:
                for tensor, item in zip(step.op.results, result, strict=True):
                    values[tensor] = item
            elif isinstance(result, tuple | list):
                for tensor, spec, item in zip(step.op.results, step.results, result, strict=True):
                    values[tensor] = finished(step.op, item, spec, step.rounds)
            elif step.results:
                values[step.op.results[0]] = finished(step.op, result, step.results[0], step.rounds)
            for tensor in step.dead:
                values[tensor] = None


def finished(op: Op, computed: Any, spec: TensorSpec, rounds: bool = True) -> Array:
    """What a kernel gave, as a value of the declared type."""
    result, working = np.asarray(computed), working_type(spec.dtype)
    assert result.shape == spec.shape, f"{op.name} at {op.location} gave {result.shape}, not {spec}"
    if result.dtype != working:
        return stored_as(result, spec.dtype)
    if rounds and working.itemsize > spec.dtype.itemsize:
        if not result.flags.writeable:
            return stored_as(result, spec.dtype)
        result[...] = convert(result, spec.dtype)
    return result
