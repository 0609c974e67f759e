"""Running a program chip by chip. All of them finish an op before any starts the next.

Any subset of the chips can run, so they may take different branches and leave a loop at different
steps. A collective that joins a running chip to one that is not would hang a device.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tcomp.binary.conversions import with_conversions
from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, located
from tcomp.layout.mesh import Mesh
from tcomp.runtime.frames import Frame, Frames
from tcomp.runtime.kernels.host.control import branch_of, require_within
from tcomp.runtime.kernels.kernel import Kernel, working_type
from tcomp.runtime.mesh.collectives import COLLECTIVES, Receipt, receipts
from tcomp.runtime.mesh.kernels import entry, stacked
from tcomp.runtime.steps import bound, computing, finished
from tcomp.runtime.watcher import WATCHER

ByChip = Mapping[int, Sequence[Any]]
"""Arrays for each chip that is running."""
Step = Callable[..., ByChip]


class Lockstep:
    """A watcher hears only of what all the chips do together."""

    def __init__(
        self, program: Program, mesh: Mesh, known: Mapping[str, Kernel], frames: Frames
    ) -> None:
        self._program = program = with_conversions(program)
        self._mesh = mesh
        self._steps = {
            id(op): step_for(program, op, mesh, known, frames)
            for op in computing((*program.setup, *program.ops))
        }
        new_frame = frames(program, [], program.setup)
        self._loaded = {chip: new_frame(None) for chip in range(mesh.size)}
        self._follow(program.setup, self._loaded)
        self._new_frame = frames(program, [port.tensor for port in program.inputs], program.ops)

    def __call__(self, inputs: ByChip) -> ByChip:
        program, watcher = self._program, len(inputs) == self._mesh.size and WATCHER.get()
        frames = {chip: self._new_frame(self._loaded[chip]) for chip in sorted(inputs)}
        for chip, frame in frames.items():
            for port, x in zip(program.inputs, inputs[chip], strict=True):
                working = working_type(program.tensors[port.tensor].spec.dtype)
                frame.write(port.tensor, np.asarray(x, working))
        if watcher:
            watcher.entered(program)
        self._follow(program.ops, frames)
        results = _read(frames, [port.tensor for port in program.outputs])
        if watcher:
            watcher.left(program, as_stacks(results, self._mesh))
        return results

    def _follow(self, ops: Sequence[Op], frames: Mapping[int, Frame]) -> None:
        watcher = len(frames) == self._mesh.size and WATCHER.get()
        for op in ops:
            if {frame.takes_care_of(op) for frame in frames.values()} != {True}:
                specs = [self._program.tensors[tensor].spec for tensor in op.results]
                with located(op.location), np.errstate(all="ignore"):
                    for chip, results in self._steps[id(op)](_read(frames, op.operands)).items():
                        for tensor, spec, x in zip(op.results, specs, results, strict=True):
                            frames[chip].write(tensor, finished(op, x, spec))
            if watcher and id(op) in self._steps:
                watcher.computed(
                    self._program, op, as_stacks(_read(frames, op.results), self._mesh)
                )


def _read(frames: Mapping[int, Frame], tensors: Sequence[int]) -> ByChip:
    return {chip: list(map(frame.read, tensors)) for chip, frame in frames.items()}


def by_chip(stacks: Sequence[Array], mesh: Mesh) -> ByChip:
    return {chip: [entry(x, chip, mesh) for x in stacks] for chip in range(mesh.size)}


def as_stacks(arrays: ByChip, mesh: Mesh) -> list[Array]:
    each = zip(*(arrays[chip] for chip in range(mesh.size)), strict=True)
    return [stacked(entries, mesh) for entries in each]


def step_for(
    program: Program, op: Op, mesh: Mesh, known: Mapping[str, Kernel], frames: Frames
) -> Step:
    """From the operands of the chips that run `op`, to their results."""
    callee, given = partial(Lockstep, mesh=mesh, known=known, frames=frames), op.attributes
    if op.name == "host.while":
        condition, body = callee(given["condition"]), callee(given["body"])
        return partial(_loop, condition, body, given["limit"], len(op.results))
    if op.name == "host.case":
        return partial(_branch, list(map(callee, given["branches"])))
    if op.name in COLLECTIVES:
        return partial(_exchange, op, receipts(program, op, mesh))
    if "chips" in given:
        return partial(_constant, program, op, mesh, known[op.name])
    return partial(_each, bound(program, op, known))


def _each(kernel: Callable[..., Any], operands: ByChip) -> ByChip:
    given = {chip: kernel(*own) for chip, own in operands.items()}
    return {chip: x if isinstance(x, tuple | list) else [x] for chip, x in given.items()}


def _constant(program: Program, op: Op, mesh: Mesh, kernel: Kernel, running: ByChip) -> ByChip:
    attributes, spec = op.keywords, program.tensors[op.results[0]].spec
    spec = spec._replace(shape=(*attributes.pop("chips"), *spec.shape))
    stack = kernel.function(**attributes, result=spec)
    return {chip: [entry(stack, chip, mesh)] for chip in running}


def _exchange(op: Op, receipts: Sequence[Receipt], operands: ByChip) -> ByChip:
    for chip, receipt in enumerate(receipts):
        for source in receipt.sources:
            if (chip in operands) != (source in operands):
                waiting, gone = (chip, source) if chip in operands else (source, chip)
                raise Error(
                    f"chip {waiting} would wait for ever in {op.name}: chip {gone} has left the "
                    "loop or taken another branch; chips that exchange data must agree on both"
                )
    return {
        chip: [receipts[chip].result([operands[source] for source in receipts[chip].sources])]
        for chip in operands
    }


def _loop(
    condition: Lockstep, body: Lockstep, limit: int, count: int, operands: ByChip, steps: int = 0
) -> ByChip:
    """The first `count` operands are carried."""
    values = running = dict(operands)
    while running := {chip: values[chip] for chip, (holds,) in condition(running).items() if holds}:
        require_within(steps, limit)
        running = {chip: [*new, *values[chip][count:]] for chip, new in body(running).items()}
        values, steps = values | running, steps + 1
    return {chip: own[:count] for chip, own in values.items()}


def _branch(branches: Sequence[Lockstep], operands: ByChip) -> ByChip:
    takers: dict[int, dict[int, Sequence[Array]]] = {}
    for chip, (index, *rest) in operands.items():
        takers.setdefault(branch_of(index, len(branches)), {})[chip] = rest
    return {chip: own for i, given in takers.items() for chip, own in branches[i](given).items()}
