"""Which tensors of some programs are one, and which of those are state.

State is what any of the programs changes, also where another only reads it. Two tensors are one
state if they are the same memory or have the same name, if that is a name of the user's.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, OutputSpec

from tcomp.core.errors import Error
from tcomp.frontend.torch.arrays import spec_of, to_numpy
from tcomp.frontend.torch.stored import Memory, has_values, inputs_of, stored_in
from tcomp.ir.dense import Elements, Elided


class Held(NamedTuple):
    """A tensor, as one program knows it."""

    program: str
    name: str
    tensor: torch.Tensor
    memory: Memory

    @property
    def is_nameless(self) -> bool:
        """An export numbers the literals, and the tensors that it finds in lists and objects."""
        return bool(re.fullmatch(r"(.*\.)?lifted_tensor_\d+", self.name))

    @property
    def label(self) -> str:
        """What it goes by among all the programs."""
        return f"{self.program}.{self.name}" if self.is_nameless else self.name

    def __str__(self) -> str:
        return f"'{self.name}' of {self.program}"


class State(NamedTuple):
    name: str
    initial: Elements


def changes_state(output: OutputSpec) -> bool:
    return output.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def groups_in(programs: Mapping[str, ExportedProgram]) -> Iterator[list[Held]]:
    """All of their tensors, with those together that a chain of names and memories links."""
    everything = [
        Held(program, name, tensor, Memory.of(tensor))
        for program in programs
        for name, tensor in stored_in(programs[program]).items()
    ]
    unvisited: dict[Hashable, list[Held]] = defaultdict(list)
    for held in everything:
        unvisited[held.label].append(held)
        unvisited[held.memory].append(held)
    for first in everything:
        group, links = {}, list[Hashable]([first.label])
        for link in links:
            for held in unvisited.pop(link, ()):
                group[held.program, held.name] = held
                links += [held.label, held.memory]
        if group:
            yield list(group.values())


class Sharing:
    """For programs in functional form. `elsewhere` names the state of other kinds of source.

    Those that were `loaded` from files share memory with no other.
    """

    def __init__(
        self,
        programs: Mapping[str, ExportedProgram],
        elsewhere: Collection[str] = (),
        loaded: Collection[str] = (),
    ) -> None:
        self._states: dict[tuple[str, str], State] = {}
        self._keys: dict[Memory, int] = {}
        changed, read = set[tuple[str, str]](), set[tuple[str, str]]()
        for key, program in programs.items():
            outputs = filter(changes_state, program.graph_signature.output_specs)
            changed |= {(key, output.target) for output in outputs}
            read |= {(key, role.target) for node, role in inputs_of(program).items() if node.users}
        groups = list(groups_in(programs))
        read |= changed
        used = [held for group in groups for held in group if held[:2] in read]
        for group in groups:
            writers = [held for held in group if held[:2] in changed]
            named = [*{held.name: held for held in group if held.name in elsewhere}.values()]
            if len(named) > 1:
                raise Error(f"{named[0]} is also {named[1]}, but another source keeps them apart")
            for held in writers if len(programs) > 1 else ():
                if held.is_nameless and held.program in loaded:
                    raise Error(
                        f"{held} is changed, and its file has no name by which other programs "
                        "could share it; register it as a buffer before the export"
                    )
            if first := next(iter(named + writers), None):
                _require_apart(group, writers, used)
                state = State(first.label, _initial(group))
                self._states |= {(held.program, held.name): state for held in group}

    def state(self, program: str, name: str) -> State | None:
        return self._states.get((program, name))

    def stand_in(self, tensor: torch.Tensor) -> Elided:
        """For a tensor with no values. Only those that are tied are equal."""
        return Elided(spec_of(tensor), self._keys.setdefault(Memory.of(tensor), len(self._keys)))


def _require_apart(group: Sequence[Held], writers: Sequence[Held], used: Sequence[Held]) -> None:
    """A write must reach just the tensors that it does in eager mode."""
    firsts: dict[str, Held] = {}
    for held in group:
        if (first := firsts.setdefault(held.program, held)).memory != held.memory:
            raise Error(
                f"{first} and {held} are two tensors, but another program's names make one "
                "state of them; rename one"
            )
    for writer in writers:
        for other in used:
            if other is writer or not other.memory.overlaps(writer.memory):
                continue
            if other.memory != writer.memory or other.program == writer.program:
                raise Error(
                    f"{writer} is changed, and overlaps {other}; keep one of them, "
                    "and take the other from it inside forward"
                )


def _initial(group: Sequence[Held]) -> Elements:
    def elements(held: Held) -> Elements:
        try:
            if has_values(held.tensor):
                return Elements(to_numpy(held.tensor))
            return Elided(spec_of(held.tensor), ("state", group[0].name))
        except Error as error:
            raise Error(f"'{held.name}': {error.message}") from None

    first, *others = group
    initial = elements(first)
    for other in (held for held in others if held.memory != first.memory):
        if (theirs := elements(other)).spec != initial.spec:
            difference = f"are {initial.spec} and {theirs.spec}"
        elif theirs != initial:
            difference = "start from different values"
        else:
            continue
        remedy = "make them equal before each export, or rename one to part them"
        raise Error(f"{first} and {other} are one state, but {difference}; {remedy}")
    return initial
