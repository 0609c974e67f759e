"""A core's program: its ops, each bound once, run as a process that pauses at its FIFOs.

A memref is a numpy view of a tile's memory, in its stored type. A scalar is in its working type.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, TensorSpec, format_shape
from tcomp.core.errors import Error, Location, plural
from tcomp.runtime.devices.aie.array.processes import Port, Steps, Waiting
from tcomp.runtime.kernels import linalg
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.steps import bound

MAX_ITERATIONS = 2**20
"""Of all a core's loops together, from one release of an object to the next."""

PortName = tuple[int, bool]
"""The core's number for a FIFO, and whether it produces into it."""


class _Step(NamedTuple):
    run: Callable[..., Any]
    """From its operands to its results. One that `pauses` takes the `_Core` first, and yields."""
    pauses: bool
    operands: tuple[int, ...]
    results: tuple[int, ...]
    location: Location


class _Block:
    def __init__(self, program: Program) -> None:
        self.arguments = [port.tensor for port in program.inputs]
        self.yielded = [port.tensor for port in program.outputs]
        self.steps = [_bind(op, program) for op in program.ops]
        self.uses_fifos = any("fifo" in op.attributes for op in program.walk())


class CoreProgram:
    def __init__(self, program: Program) -> None:
        self._main = _Block(program)
        named = (op.attributes for op in program.walk() if "fifo" in op.attributes)
        self.ports = list(dict.fromkeys((given["fifo"], given["writes"]) for given in named))

    def run(self, ports: Mapping[PortName, Port], buffers: Sequence[Array]) -> Steps:
        return _Core(ports).block(self._main, buffers)


class _Core:
    def __init__(self, ports: Mapping[PortName, Port]) -> None:
        self._ports = ports
        self._values: dict[int, Any] = {}
        self._iterations = 0
        self._enclosing_trips = 1

    def block(self, block: _Block, arguments: Sequence[Any]) -> Waiting[list[Any]]:
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        for run, pauses, operands, results, location in block.steps:
            given = [values[number] for number in operands]
            try:
                computed = (yield from run(self, *given)) if pauses else run(*given)
            except Error as error:
                error.location = error.location or location
                raise
            if results:
                values.update(zip(results, computed, strict=True))
        return [values[number] for number in block.yielded]

    def call(self, *arguments: Any, blocks: Sequence[_Block]) -> Waiting[list[Any]]:
        return self.block(blocks[0], arguments)

    def branch(self, condition: Any, *, blocks: Sequence[_Block]) -> Waiting[list[Any]]:
        taken = blocks[:1] if condition else blocks[1:]
        return (yield from self.block(taken[0], ())) if taken else []

    def loop(self, *operands: Any, blocks: Sequence[_Block]) -> Waiting[list[Any]]:
        (start, stop, step), carried = map(int, operands[:3]), list(operands[3:])
        if step < 1:
            raise Error(f"scf.for: a step must be positive, got {step}")
        (body,), outside, counter = blocks, self._enclosing_trips, operands[0].dtype
        # A loop that uses no FIFO is judged before it starts, so that its refusal is quick.
        self._enclosing_trips *= 1 if body.uses_fifos else -((start - stop) // step)
        for index in range(start, stop, step):
            self._iterations += 1
            if max(self._iterations, self._enclosing_trips) > MAX_ITERATIONS:
                raise Error(
                    f"scf.for: a core may run {MAX_ITERATIONS:,} iterations before it releases an "
                    "object, and this runs more; a linalg op does a whole tile in one step"
                )
            carried = yield from self.block(body, [np.array(index, counter), *carried])
        self._enclosing_trips = outside
        return carried

    def acquire(self, *, op: Op, spec: TensorSpec) -> Waiting[list[Any]]:
        port, count = (
            self._ports[op.attributes["fifo"], op.attributes["writes"]],
            op.attributes["count"],
        )
        if count > len(port.objects):
            raise Error(
                f"deadlock: {port.process.name} waits for {count} objects of @{port.fifo} at once, "
                f"and its depth there is {len(port.objects)}"
            )
        yield from port.acquire(count, op.location)
        return [[port.object(i).view(spec.dtype.numpy).reshape(spec.shape) for i in range(count)]]

    def release(self, *, fifo: int, writes: bool, count: int) -> Steps:
        port = self._ports[fifo, writes]
        if count > port.held:
            objects = plural(count, "object")
            raise Error(
                f"{port.process.name} releases {objects} of @{port.fifo}, but holds {port.held}"
            )
        port.release(count)
        self._iterations = 0
        yield None


_CONTROL: dict[str, Callable[..., Any]] = {
    "scf.for": _Core.loop,
    "scf.if": _Core.branch,
    "func.call": _Core.call,
}


def _bind(op: Op, program: Program) -> _Step:
    specs = [program.tensors[number].spec for number in (*op.operands, *op.results)]
    run: Callable[..., Any] | None = None
    if op.name in _CONTROL:
        run = partial(_CONTROL[op.name], blocks=list(map(_Block, op.attributes["blocks"])))
    elif op.name == "aie.objectfifo.acquire":
        run = partial(_Core.acquire, op=op, spec=specs[-1])
    elif op.name == "aie.objectfifo.release":
        run = partial(_Core.release, **op.attributes)
    return _Step(run or _plain(op, program, specs), bool(run), op.operands, op.results, op.location)


def _plain(op: Op, program: Program, specs: Sequence[TensorSpec]) -> Callable[..., Any]:
    """An op that never pauses. `specs` are its operands', then its results'."""
    match op.name:
        case "aie.objectfifo.subview.access":
            return lambda objects: [objects[op.attributes["index"]]]
        case "linalg.generic":
            return _structured(op, specs)
        case "memref.alloc" | "memref.alloca":
            return lambda: [np.zeros(specs[-1].shape, specs[-1].dtype.numpy)]
        case "memref.dealloc":
            return lambda buffer: []
        case "memref.load":
            working = working_type(specs[-1].dtype)
            return lambda buffer, *at: [np.array(buffer[_index(buffer, at)], working)]
        case "memref.store":
            return lambda value, buffer, *at: buffer.__setitem__(_index(buffer, at), value)
        case "memref.copy":
            return lambda source, target: np.copyto(target, source)
        case "memref.subview":
            return partial(_subview, op.attributes["slices"], specs[-1])
        case (
            "memref.expand_shape"
            | "memref.collapse_shape"
            | "memref.cast"
            | "memref.assume_alignment"
        ):
            return partial(_subview, (), specs[-1])
    if op.name not in linalg.KERNELS or op.version != 1:
        raise Error(
            f"this tcomp cannot run version {op.version} of {op.name} on a core", op.location
        )
    scalar = bound(program, op, linalg.KERNELS)
    if not op.operands:
        constant = [scalar()]
        return lambda: constant
    return lambda *operands: [scalar(*operands)]


def _structured(op: Op, specs: Sequence[TensorSpec]) -> Callable[..., None]:
    generic, types = linalg.Generic(op.attributes), [working_type(spec.dtype) for spec in specs]

    def run(*operands: Array) -> None:
        results = generic(*map(np.asarray, operands, types))
        for output, result in zip(op.attributes["outputs"], results, strict=True):
            operands[output][...] = result

    return run


def _index(buffer: Array, subscripts: Sequence[Any]) -> tuple[int, ...]:
    at = tuple(map(int, subscripts))
    for index, size in zip(at, buffer.shape, strict=True):
        if not 0 <= index < size:
            raise Error(f"{list(at)} is out of bounds for {format_shape(buffer.shape)}")
    return at


def _subview(slices: Sequence[int], spec: TensorSpec, source: Array, *varying: Any) -> list[Array]:
    """`slices` has a start, a size and a step for each axis, with -1 for the next operand."""
    operands, view = iter(varying), source
    numbers = iter([int(next(operands)) if number == -1 else number for number in slices])
    for axis, (start, size, step) in enumerate(zip(numbers, numbers, numbers, strict=True)):
        if start < 0 or step < 1 or start + (size - 1) * step >= source.shape[axis]:
            raise Error(
                f"{size} elements from {start} by steps of {step} leave axis {axis} "
                f"of {format_shape(source.shape)}"
            )
        view = view[(slice(None),) * axis + (slice(start, start + size * step, step),)]
    view = view.reshape(spec.shape)
    if view.size and not np.may_share_memory(view, source):
        raise Error("only contiguous axes can be collapsed")
    return [view]
