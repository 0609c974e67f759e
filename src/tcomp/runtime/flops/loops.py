"""How often a loop's body runs, where that is known with no data."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tcomp.binary.model import ABSENT, Op, Port, Program
from tcomp.core.dtypes import Array, ceil_div
from tcomp.core.errors import Error
from tcomp.runtime import execute
from tcomp.runtime.kernels import linalg

_KERNELS = {**execute.KERNELS, **linalg.KERNELS}


def steps_in(start: int, stop: int, step: int) -> int:
    return max(ceil_div(stop - start, step), 0) if step > 0 else 0


def unrolled(ops: Iterable[Op]) -> Iterator[tuple[Op, int]]:
    """Each op, and how often it runs. On memrefs, a body stands between a loop and its yield."""
    runs = [1]
    for op in ops:
        if "ranges" in op.attributes:
            known = (each for each in op.attributes["ranges"] if all(len(n) == 1 for n in each))
            runs.append(runs[-1] * math.prod(steps_in(*(n for (n,) in each)) for each in known))
        elif op.name == "scf.yield":
            runs.pop()
        else:
            yield op, runs[-1]


def trips(loop: Op, program: Program) -> int:
    """Of a `host.while`. If they depend on data, they are taken as 1."""
    return 1 if (count := known_trips(loop, program)) is None else count


def known_trips(loop: Op, program: Program) -> int | None:
    """Of a `host.while` that counts from constants, as a scan does.

    The scalars that decide when it ends are stepped on their own, until it does.
    """
    condition, body = loop.attributes["condition"], loop.attributes["body"]
    verdict, deciding = [condition.outputs[0].tensor], set[int]()
    needed = _arguments_for(condition, verdict)
    while needed is not None and needed != deciding:
        deciding = needed
        carried = [position for position in deciding if position < len(body.outputs)]
        further = _arguments_for(body, [body.outputs[position].tensor for position in carried])
        needed = None if further is None else deciding | further
    starts = [loop.operands[position] for position in deciding]
    if needed is None or _arguments_for(program, starts) != set():
        return None
    carried = [position for position in deciding if position < len(body.outputs)]
    try:
        goes_on = _function(condition, verdict)
        step = _function(body, [body.outputs[position].tensor for position in carried])
        state = dict(zip(deciding, _function(program, starts)({}), strict=True))
        for count in range(loop.attributes["limit"]):
            if not goes_on(state)[0]:
                return count
            state.update(zip(carried, step(state), strict=True))
    except Error:  # The run will report it.
        return None
    return int(loop.attributes["limit"])


def _ops_for(program: Program, wanted: Sequence[int]) -> list[Op]:
    needed, ops = set(wanted), []
    for op in reversed((*program.setup, *program.ops)):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            ops.append(op)
    return ops[::-1]


def _arguments_for(program: Program, wanted: Sequence[int]) -> set[int] | None:
    """The positions of those that go into `wanted`. None unless it is all work on scalars."""
    ops = _ops_for(program, wanted)
    used = {*wanted, *(tensor for op in ops for tensor in op.operands)} - {ABSENT}
    if any(op.programs or op.name not in _KERNELS for op in ops):
        return None
    if any(program.tensors[tensor].spec.size != 1 for tensor in used):
        return None
    return {position for position, port in enumerate(program.inputs) if port.tensor in used}


def _function(program: Program, wanted: Sequence[int]) -> Callable[[dict[int, Array]], list[Array]]:
    """From the arguments that go into `wanted`, by position."""
    ports = tuple(Port("", tensor, program.location) for tensor in wanted)
    positions = sorted(_arguments_for(program, wanted) or ())
    inputs, ops = tuple(program.inputs[i] for i in positions), tuple(_ops_for(program, wanted))
    part = replace(program, inputs=inputs, outputs=ports, setup=(), ops=ops, residents=())
    run = execute.Executable(part, _KERNELS).run
    return lambda arguments: run([arguments[position] for position in positions])
