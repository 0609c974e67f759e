"""A program as a flat list of calls, each bound to its attributes once.

A call is generated code for a segment of several ops, or numpy's kernel for one. The latter writes
into its operand's buffer when nothing else can see that buffer again. Half of that is known here,
from last uses and from which kernels return views. The other half is numpy's `writeable` flag:
arguments, weights and broadcasts are read-only, and so is every view of them.
"""

import mmap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.core.dtypes import Array, DType, TensorSpec, convert, unbroadcast
from tcomp.core.errors import located
from tcomp.core.limits import require_memory
from tcomp.runtime.kernels.kernel import Kernel, stored_as, working_type
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.watcher import TIMINGS, WATCHER, timing_ops

Values = list[Any]
"""An array or None for each tensor, and one more None at the end, where `ABSENT` points."""
Prepare = Callable[[Program], object]
"""Readies a program that an op calls, such as a loop's body."""

_LARGE = 1 << 16
"""Bytes."""


class Step(NamedTuple):
    op: Op
    call: Callable[..., Any]
    results: tuple[TensorSpec, ...]
    rounds: bool
    reusable: tuple[int, ...]
    """Operands of the result's type whose buffers are not read again."""
    dead: tuple[int, ...]


def computing(ops: Sequence[Op]) -> list[Op]:
    return [op for op in ops if op.name != "ttnn.deallocate"]


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def is_zeros(array: Array) -> bool:
    """Whether it is one zero, broadcast."""
    return unbroadcast(array).size == 1 and not any(array.flat[:1].tobytes())


def owned(array: Array) -> Array:
    """A copy for runs to overwrite.

    Zeros take no memory until they are. numpy's would come in huge pages, so that the first token
    cleared most of a long cache.
    """
    working = working_type(DType.of(array.dtype))
    size = array.size * working.itemsize
    if size < _LARGE or not is_zeros(array):
        return np.array(array, working, order="C")
    require_memory(size, "a session's state")
    return np.ndarray(array.shape, working, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def bound(
    program: Program,
    op: Op,
    known: Mapping[str, Kernel],
    prepare: Prepare | None = None,
) -> Callable[..., Any]:
    """The op's kernel, as a function of its operands."""
    kernel, specs = known[op.name], tuple(program.tensors[r].spec for r in op.results)
    if kernel.binds:
        with located(op.location):
            call: Callable[..., Any] = kernel.function(op, program)
        return call
    offered = {"result": specs[0] if specs else None, "results": specs}
    keywords = {name: offered[name] for name in offered.keys() & kernel.signature.parameters}
    attributes = {name: _ready(value, prepare) for name, value in op.keywords.items()}
    return partial(kernel.function, **attributes, **keywords)


def _ready(value: Any, prepare: Prepare | None) -> Any:
    if type(value) is tuple:
        return tuple(_ready(each, prepare) for each in value)
    return prepare(value) if prepare and isinstance(value, Program) else value


def plan(
    program: Program,
    ops: Sequence[Op],
    kept: set[int],
    known: Mapping[str, Kernel],
    prepare: Prepare | None = None,
) -> list[Step]:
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
            Step(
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


def follow(program: Program, steps: Sequence[Step], values: Values) -> None:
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


def _run(steps: Sequence[Step], values: Values) -> None:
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
