"""The things that run at once on an array, and the order in which the simulator runs them.

It runs the host, and any other process only while one that is running waits for it. So it does
the least that the design's own synchronization forces. A design that counts on more having
happened, as by reusing a descriptor that it has not waited for, fails here every time. Cores that
loop for ever stop with the host, and a deadlock is a chain of waits that nothing can shorten.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, Location


class Blocked(NamedTuple):
    what: str
    on: "Process | None"
    """The one process that can end the wait, if the design has it."""
    location: Location


Steps = Iterator[Blocked | None]
"""A process gives None as soon as it has done anything that another might be waiting for."""
T = TypeVar("T")
Waiting = Generator[Blocked | None, None, T]
"""Steps that end in a value."""

MAX_TURNS = 2**20
"""How often the array's processes may wake one another while no byte moves to or from the host."""


@dataclass(eq=False)
class Process:
    name: str
    steps: Steps = field(default_factory=lambda: iter(()))
    ended: bool = False
    talks_to_host: bool = False


def run(host: Process) -> None:
    running: list[Process] = [host]
    waits: list[Blocked] = []
    turns = 0
    while not host.ended:
        process = running[-1]
        if blocked := next(process.steps, _ENDED):
            if blocked is _ENDED:
                process.ended = True
            else:
                waits.append(blocked)
                if blocked.on is None or blocked.on.ended or blocked.on in running:
                    raise _stuck("deadlock", running, waits)
                running.append(blocked.on)
                continue
        turns = 0 if process.talks_to_host else turns + 1
        if turns > MAX_TURNS:
            problem = f"{MAX_TURNS:,} steps, which is the limit, moved nothing for the host"
            raise _stuck(problem, running, waits)
        if waits:
            running.pop()
            waits.pop()


_ENDED = Blocked("", None, Location(""))


def _stuck(problem: str, running: list[Process], waits: list[Blocked]) -> Error:
    lines = [f"{problem}:"]
    for process, (what, other, location) in zip(running, waits, strict=False):
        source = "nothing in the design" if other is None else other.name
        ended = ", which has ended" if other and other.ended else ""
        lines.append(f"  {location}: {process.name} waits for {what} from {source}{ended}")
    return Error("\n".join(lines), waits[0].location)


@dataclass(eq=False)
class Port:
    """One process's place in a pool. It counts the objects that it has released.

    A reader may hold an object once every writer has released it, and a writer once every reader
    has released what was in its place before.
    """

    fifo: str
    objects: list[Array]
    writes: bool
    peers: "list[Port]"
    """The pool's writers for a reader, and its readers for a writer."""
    process: Process
    released: int = 0
    held: int = 0

    def acquire(self, count: int, location: Location) -> Steps:
        needed = self.released + count - (len(self.objects) if self.writes else 0)
        while needed > 0 and not self.peers:
            yield self._blocked(count, None, location)
        for peer in self.peers:
            while peer.released < needed:
                yield self._blocked(count, peer.process, location)
        self.held = max(self.held, count)

    def object(self, index: int) -> Array:
        return self.objects[(self.released + index) % len(self.objects)]

    def release(self, count: int) -> None:
        self.released += count
        self.held -= count

    def _blocked(self, count: int, on: Process | None, location: Location) -> Blocked:
        objects = "an object" if count == 1 else f"{count} objects"
        return Blocked(f"{'room for ' * self.writes}{objects} of @{self.fifo}", on, location)
