"""A watcher hears of the binary's own programs and ops, with stacks for their results."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array
from tcomp.runtime.mesh.builder import Value
from tcomp.runtime.watcher import WATCHER, Watcher, watched_by


class Origin(NamedTuple):
    stacked: Program
    program: Program
    finishers: Mapping[int, tuple[Op, Sequence[Value]]]
    """By the `id` of the stacked op that finishes it: each of the program's, and its results."""
    outputs: Sequence[Value]


def translated(origins: Mapping[int, Origin]) -> AbstractContextManager[None]:
    """Inside, the stacked programs with those `id`s may be prepared and run."""
    watcher = WATCHER.get()
    return watched_by(watcher and _Translator(watcher, origins))


class _Translator(NamedTuple):
    watcher: Watcher
    origins: Mapping[int, Origin]

    def entered(self, program: Program) -> None:
        self.watcher.entered(self.origins[id(program)].program)

    def computed(self, program: Program, op: Op, results: Sequence[Array]) -> None:
        origin = self.origins[id(program)]
        if id(op) in origin.finishers:
            own, values = origin.finishers[id(op)]
            self.watcher.computed(origin.program, own, _stacks(results, values))

    def left(self, program: Program, results: Sequence[Array]) -> None:
        origin = self.origins[id(program)]
        self.watcher.left(origin.program, _stacks(results, origin.outputs))


def _stacks(arrays: Sequence[Array], values: Sequence[Value]) -> list[Array]:
    return [x.reshape(value.stack_shape) for x, value in zip(arrays, values, strict=True)]
