"""Rewriting one chip's program as a program on stacks.

An op whose operands are the same on every chip stays as it is. Any other follows its rule, or else
runs once for each chip. On a mesh of 1x2, where %x does not vary:

    %1 = matmul(%x, %w) : 4x8      ->      %1 = matmul(%x, %w) : 1x2x4x8
    %2 = all_reduce(%1) : 4x8              %2 = mesh.reduce(%1) : 1x1x4x8
    %3 = exp(%2) : 4x8                     %3 = exp(reshape(%2)) : 4x8
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.conversions import with_conversions
from tcomp.binary.model import ABSENT, Op, Port, Program
from tcomp.core.dtypes import Array
from tcomp.core.errors import located
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.runtime.frames import plain_frames
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.mesh.builder import Builder, Value, widest
from tcomp.runtime.mesh.collectives import COLLECTIVES, Receipt, receipts
from tcomp.runtime.mesh.kernels import entry, place, stacked
from tcomp.runtime.mesh.lockstep import Step, as_stacks, by_chip, step_for
from tcomp.runtime.mesh.rules import RULES, TRANSFERS
from tcomp.runtime.mesh.watching import Origin
from tcomp.runtime.steps import computing
from tcomp.runtime.watcher import WATCHER, watched_by

Chips = tuple[Mesh, ...]
"""For each port, the first two sizes of its stack."""


def after_exchange(found: Sequence[Receipt], mesh: Mesh, given: Mesh) -> Mesh:
    """A collective's result varies where the chips receive or keep different things."""
    return mesh.varying([(r.part, [place(s, mesh, given) for s in r.sources]) for r in found])


class Stacked(NamedTuple):
    program: Program
    outputs: Chips


class Stacker:
    """Rewrites a program, and those that it calls."""

    def __init__(self, mesh: Mesh, known: Mapping[str, Kernel]) -> None:
        self.mesh, self.known = mesh, known
        self.origins: dict[int, Origin] = {}
        """By the `id` of each stacked program."""
        self._done: dict[Hashable, Stacked] = {}

    def main(self, program: Program, inputs: Chips) -> Program:
        """Its results may come in any shape, which saves it a view of each cache."""
        return _Rewrite(self, program, inputs).finished(None).program

    def callee(self, program: Program, inputs: Chips, outputs: Chips | None = None) -> Stacked:
        """Its results vary at least as `outputs` say."""
        if (key := (id(program), inputs, outputs)) not in self._done:
            least = outputs or (ONE_CHIP,) * len(program.outputs)
            self._done[key] = _Rewrite(self, program, inputs).finished(least)
        return self._done[key]


class _Rewrite:
    def __init__(self, stacker: Stacker, program: Program, inputs: Chips) -> None:
        self._stacker, self._mesh, self._builder = stacker, stacker.mesh, Builder(stacker.mesh)
        self._program = program = with_conversions(program)
        self._values: dict[int, Value] = {}
        self._finishers: dict[int, tuple[Op, list[Value]]] = {}
        for port, chips in zip(program.inputs, inputs, strict=True):
            shape, dtype = program.tensors[port.tensor].spec
            self._values[port.tensor] = Value(
                self._builder.new((*chips, *shape), dtype), chips, shape
            )

    def finished(self, least: Chips | None) -> Stacked:
        program, b, values = self._program, self._builder, self._values
        for op in computing(program.setup):
            self._rewrite(op)
        setup = b.finish()
        for op in computing(program.ops):
            self._rewrite(op)
        results = [values[port.tensor] for port in program.outputs]
        if least is not None:
            b.op = Op("return", (), (), {}, program.location)
            wide = [widest((x.chips, chips)) for x, chips in zip(results, least, strict=True)]
            results = [Value(b.stack(x, c), c, x.shape) for x, c in zip(results, wide, strict=True)]
        read = {tensor for op in program.ops for tensor in op.operands}
        new = Program(
            program.name,
            tuple(b.tensors),
            tuple(_inner(port, values[port.tensor]) for port in program.inputs),
            tuple(map(_inner, program.outputs, results)),
            setup,
            b.finish(),
            program.location,
            globals={values[t].tensor: n for t, n in program.globals.items() if t in read},
        )
        self._stacker.origins[id(new)] = Origin(new, program, self._finishers, results)
        return Stacked(new, tuple(x.chips for x in results))

    def _rewrite(self, op: Op) -> None:
        """The last op that this writes gives all the results, which is when a watcher is told."""
        b, count = self._builder, len(self._builder.ops)
        operands = [None if tensor == ABSENT else self._values[tensor] for tensor in op.operands]
        if op.name in TRANSFERS and not WATCHER.get():
            self._values[op.results[0]] = self._values[op.operands[0]]
            return
        b.op, b.chips = op, widest(x.chips for x in operands if x)
        b.results = [self._program.tensors[tensor].spec for tensor in op.results]
        with located(op.location):
            results = self._results(op, operands)
        if results and (len(b.ops) == count or b.ops[-1].results[0] != results[0].tensor):
            (x,), view = results, b.instead("ttnn.reshape", shape=results[0].stack_shape)
            results = b.give(view, [x.tensor], chips=[x.chips])
        self._values.update(zip(op.results, results, strict=True))
        self._finishers[id(b.ops[-1])] = op, results

    def _results(self, op: Op, operands: list[Any]) -> list[Value]:
        b = self._builder
        if op.name == "host.while":
            return self._loop(operands)
        if op.name == "host.case":
            return self._branch(*operands)
        if "chips" in op.attributes:
            attributes = dict(op.attributes)
            b.chips = Mesh(*attributes.pop("chips"))
            return b.give(replace(op, attributes=attributes), [])
        if b.chips == ONE_CHIP and op.name not in COLLECTIVES:
            return b.again([*map(b.plain, operands)], [spec.shape for spec in b.results])
        if op.name in RULES and (results := RULES[op.name](b, *operands)):
            return results
        return self._exchange(operands) if op.name in COLLECTIVES else self._for_each_chip(operands)

    def _for_each_chip(self, operands: Sequence[Value | None]) -> list[Value]:
        b, chips = self._builder, self._builder.chips
        shapes = [spec.shape for spec in b.results]
        each = [b.again([b.entry(x, *at) for x in operands], shapes) for at in np.ndindex(chips)]
        parts = [x.tensor for entries in zip(*each, strict=True) for x in entries]
        if not shapes:
            return []
        if len(shapes) == 1 and shapes[0]:
            joined = (chips.size * shapes[0][0], *shapes[0][1:])
            return b.give(b.instead("ttnn.concat", dim=0), parts, [joined])

        def join(*parts: Array) -> list[Array]:
            starts = range(0, len(parts), chips.size)
            return [stacked(parts[start : start + chips.size], chips) for start in starts]

        return b.give(b.instead("mesh.call", function=join), parts)

    def _exchange(self, operands: Sequence[Value | None]) -> list[Value]:
        """Any collective."""
        b, mesh = self._builder, self._mesh
        found = receipts(self._program, b.op, mesh)
        chips = after_exchange(found, mesh, b.chips)
        distinct = [found[row * mesh.columns + column] for row, column in np.ndindex(chips)]

        def exchange(*stacks: Array | None) -> list[Array]:
            def sent(chip: int) -> list[Array | None]:
                return [x if x is None else entry(x, chip, mesh) for x in stacks]

            return [stacked([each.result([*map(sent, each.sources)]) for each in distinct], chips)]

        op = b.instead("mesh.call", function=exchange)
        return b.give(op, [*map(b.stack, operands)], chips=[chips])

    def _loop(self, operands: Sequence[Value]) -> list[Value]:
        """What is carried varies if a step makes it vary, or if the number of steps does."""
        b, callee, given = self._builder, self._stacker.callee, self._builder.op.attributes
        inputs, count = tuple(x.chips for x in operands), len(b.results)
        while True:
            condition = callee(given["condition"], inputs)
            least = tuple(widest((chips, *condition.outputs)) for chips in inputs[:count])
            if (body := callee(given["body"], inputs, least)).outputs == inputs[:count]:
                break
            inputs = (*body.outputs, *inputs[count:])
        programs = {"condition": condition.program, "body": body.program}
        apart = self._apart(body.outputs)
        op = b.instead("mesh.while", **programs, limit=given["limit"], apart=apart)
        return b.give(op, [*map(b.stack, operands, inputs)], chips=body.outputs)

    def _branch(self, index: Value, *operands: Value) -> list[Value]:
        b, given = self._builder, self._builder.op.attributes["branches"]
        callee = partial(self._stacker.callee, inputs=tuple(x.chips for x in operands))
        each = zip(*(callee(branch).outputs for branch in given), strict=True)
        outputs = tuple(widest((index.chips, *chips)) for chips in each)
        branches = tuple(callee(branch, outputs=outputs).program for branch in given)
        op = b.instead("mesh.case", branches=branches, apart=self._apart(outputs))
        return b.give(op, [*map(b.stack, (index, *operands))], chips=outputs)

    def _apart(self, outputs: Chips) -> Callable[..., list[Array]]:
        """The loop or branch for chips that disagree, prepared when they first do."""
        mesh, how = self._mesh, (self._program, self._builder.op, self._mesh, self._stacker.known)
        step: Callable[[], Step] = cache(partial(step_for, *how, plain_frames))

        def run(*stacks: Array, **progress: int) -> list[Array]:
            with watched_by(None):
                results = as_stacks(step()(by_chip(stacks, mesh), **progress), mesh)
            return [x[:rows, :columns] for x, (rows, columns) in zip(results, outputs, strict=True)]

        return run


def _inner(port: Port, value: Value) -> Port:
    return replace(port, tensor=value.tensor, sharding=None, presharded=None)
