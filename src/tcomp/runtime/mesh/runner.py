"""Running on a mesh, from what callers pass to what they get."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Port, Program
from tcomp.core.dtypes import Array, Shape, convert, unbroadcast
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.runtime.engine import Engine
from tcomp.runtime.execute import Executable
from tcomp.runtime.footprint import require_room
from tcomp.runtime.frames import Frames
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.mesh.kernels import kernels
from tcomp.runtime.mesh.lockstep import Lockstep, as_stacks, by_chip
from tcomp.runtime.mesh.stacking import Chips, Stacker
from tcomp.runtime.mesh.watching import translated
from tcomp.runtime.steps import is_zeros, owned

OnStacks = Callable[[Sequence[Array], bool], list[Array]]
"""A `Runner` whose arguments and results are stacks."""


class _Cut(NamedTuple):
    """How a port's stack comes from what callers see, and back."""

    sharding: MeshSharding | None
    presharded: Mesh | None
    chips: Mesh
    local: Shape

    @staticmethod
    def of(program: Program, port: Port) -> "_Cut":
        local = program.tensors[port.tensor].spec.shape
        return _Cut(port.sharding, port.presharded, port.chips, local)

    def stack(self, outer: Array) -> Array:
        """A view, where it can be. It does not vary along an axis that the caller has broadcast."""
        if self.presharded:
            rows, columns = unbroadcast(outer).shape[:2]
            return outer[:rows, :columns]
        if not self.sharding:
            return outer[None, None]
        if is_zeros(outer):
            return np.broadcast_to(outer.flat[0], (*self.chips, *self.local))
        return self.sharding.stack(outer)

    def fitted(self, stack: Array) -> Array:
        """Where the port has copies, the first chip decides."""
        rows, columns = self.chips
        if stack.shape[:2] == (rows, columns):
            return stack
        return np.broadcast_to(stack[:rows, :columns], (rows, columns, *self.local)).copy()

    def outer(self, stack: Array) -> Array:
        if self.sharding:
            return self.sharding.assemble(stack)
        return self.fitted(stack) if self.presharded else self.fitted(stack)[0, 0, ...]


class _Resident:
    """State between two runs, which stays cut. As an array, it is what callers see."""

    def __init__(self, stack: Array, cut: _Cut) -> None:
        self.stack, self.cut = stack, cut

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.cut.outer(self.stack), dtype, copy=copy)


class MeshRunner:
    """A `Runner`. It copies state that is not yet its own.

    Presharded arguments may be the same on every chip, so it is prepared for each way they vary.
    """

    def __init__(self, program: Program, prepare: Callable[[Chips], OnStacks]) -> None:
        self._program, self._prepare, self._preparing = program, prepare, Lock()
        self._inputs = [_Cut.of(program, port) for port in program.inputs]
        self._outputs = [_Cut.of(program, port) for port in program.outputs]
        self._ready: dict[Chips, OnStacks] = {}
        if all(port.state or not port.presharded for port in program.inputs):
            self._prepared(tuple(cut.chips for cut in self._inputs))

    def _prepared(self, inputs: Chips) -> OnStacks:
        with self._preparing:
            if inputs not in self._ready:
                self._ready[inputs] = self._prepare(inputs)
            return self._ready[inputs]

    def __call__(self, inputs: Sequence[Any], /, *, in_place: bool = False) -> list[Any]:
        program = self._program
        stacks = [
            _state(x, cut, in_place) if port.state else cut.stack(x)
            for x, port, cut in zip(inputs, program.inputs, self._inputs, strict=True)
        ]
        results = self._prepared(tuple(Mesh(*x.shape[:2]) for x in stacks))(stacks, in_place)
        return [
            _Resident(cut.fitted(x), cut) if in_place and port.state else cut.outer(x)
            for x, port, cut in zip(results, program.outputs, self._outputs, strict=True)
        ]


def _state(value: Any, cut: _Cut, in_place: bool) -> Array:
    if isinstance(value, _Resident) and value.cut == cut:
        return value.stack
    stack = np.broadcast_to(cut.stack(np.asarray(value)), (*cut.chips, *cut.local))
    return owned(stack) if in_place else stack


def on_stacks(
    program: Program, mesh: Mesh, known: Mapping[str, Kernel], engine: Engine
) -> MeshRunner:
    def prepare(inputs: Chips) -> OnStacks:
        stacker = Stacker(mesh, known)
        stacked = stacker.main(program, inputs)
        require_room(stacked, has_arguments=True)
        with translated(origins := stacker.origins):
            executable = Executable(stacked, ChainMap(kernels, known), engine)  # type: ignore[arg-type]
        shapes = [x.stack_shape for x in origins[id(stacked)].outputs]

        def run(stacks: Sequence[Array], in_place: bool) -> list[Array]:
            with translated(origins):
                results = executable.run(stacks, in_place=in_place)
            return [x.reshape(shape) for x, shape in zip(results, shapes, strict=True)]

        return run

    return MeshRunner(program, prepare)


def in_lockstep(
    program: Program, mesh: Mesh, known: Mapping[str, Kernel], frames: Frames
) -> MeshRunner:
    chips = Lockstep(program, mesh, known, frames)
    dtypes = [program.spec(port).dtype for port in program.outputs]

    def run(stacks: Sequence[Array], in_place: bool) -> list[Array]:
        return list(map(convert, as_stacks(chips(by_chip(stacks, mesh)), mesh), dtypes))

    return MeshRunner(program, lambda inputs: run)
