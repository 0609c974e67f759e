"""Looking on as a program is prepared and run, without changing what it does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array


class Watcher(Protocol):
    """Arrays are in their working types, and may be overwritten once a call returns.

    On a mesh they are stacks, and nothing is told of a loop's or a branch's insides from the moment
    that the chips disagree on its condition.
    """

    def entered(self, program: Program) -> None:
        """A run starts, or a turn of a loop's body."""

    def computed(self, program: Program, op: Op, results: Sequence[Array]) -> None:
        """For each op of a run, and before any run for those of the setup."""

    def left(self, program: Program, results: Sequence[Array]) -> None: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    token = WATCHER.set(watcher)
    try:
        yield
    finally:
        WATCHER.reset(token)


TIMINGS: ContextVar[list[tuple[Op, float]] | None] = ContextVar("timings", default=None)


@contextmanager
def timing_ops() -> Iterator[list[tuple[Op, float]]]:
    """The seconds that each op takes, in any run inside.

    A loop's body counts as the loop, and ops that were fused count as one of them.
    """
    timings: list[tuple[Op, float]] = []
    token = TIMINGS.set(timings)
    try:
        yield timings
    finally:
        TIMINGS.reset(token)
