"""Some steps of a binary's programs, from the source's initial state.

The state is passed by hand, under the source's names, so each step is a pure function whose
arguments can be put to the reference. A real session takes the same steps alongside.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tcomp.backend.globals import initial_state
from tcomp.checker.compilation import Compilation
from tcomp.checker.coverage import is_small
from tcomp.checker.reference.interpreter import interpret
from tcomp.checker.stateful.interface import State, interface_of, with_state
from tcomp.checker.stateful.witness import Departure, Witness
from tcomp.core import progress
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.ir.functions import programs
from tcomp.runtime.binary import Binary

Arguments = Mapping[int, Array]
"""What a caller passes, by place among the inputs."""


class Step(NamedTuple):
    number: int
    """From 1."""
    inputs: list[Array]


@dataclass
class Record:
    taken: list[str] = field(default_factory=list)
    """The name of each step's program."""
    steps: dict[int, list[Step]] = field(default_factory=dict)
    """By program, those to question: all of a small one's, and the last of a large one's."""
    refusals: dict[int, Error] = field(default_factory=dict)
    """By program, why the source first refused a step."""
    departure: tuple[int, Departure] | None = None
    """The first, and after how many steps."""


class Walk:
    def __init__(self, compilation: Compilation, strict: bool) -> None:
        self._compilation, self._strict = compilation, strict
        self._functions = programs(compilation.source)
        self.interfaces = list(map(interface_of, self._functions))
        self._pure = Binary(compilation.package, compilation.device)
        self._witness = Witness(compilation.stored, self.interfaces, compilation.device, strict)
        self._initial = initial_state(self._functions)
        self.state: State = self._initial
        self._first: tuple[int, Arguments, list[Array]] | None = None
        self._stopped: set[int] = set()
        """The programs that stop where the source does not. The questions will say why."""
        self.record = Record()
        self._notice(self._witness.holds(self.state))

    def step(self, index: int, choices: Iterable[Arguments]) -> bool:
        """On the first of `choices` that the source accepts, if it accepts any."""
        record, interface = self.record, self.interfaces[index]
        progress.show(f"step {len(record.taken) + 1}: running @{interface.name}")
        for given in () if index in self._stopped else choices:
            inputs = with_state(interface, given, self.state)
            try:
                held = self._compilation.as_held(index, inputs)
                results = self._pure.run(*held, function=index, strict=self._strict)
            except Error:
                if refusal := _refusal(self._compilation, index, inputs):
                    record.refusals.setdefault(index, refusal)
                    continue
                self._took(index, inputs)
                self._stopped.add(index)
                return False
            self._took(index, inputs)
            pairs = zip(interface.outputs, results, strict=True)
            self.state = {**self.state, **{port.state: x for port, x in pairs if port.state}}
            self._first = self._first or (index, given, results)
            self._notice(self._witness.step(index, given, results, self.state))
            return True
        return False

    def finished(self) -> Record:
        if self._first:
            self._notice(self._witness.apart(*self._first, self.state))
            self._notice(self._witness.reset(self._initial))
        return self.record

    def _took(self, index: int, inputs: list[Array]) -> None:
        record = self.record
        record.taken.append(self.interfaces[index].name)
        earlier = record.steps.get(index, []) if is_small(self._functions[index]) else []
        record.steps[index] = [*earlier, Step(len(record.taken), inputs)]

    def _notice(self, departures: Iterable[Departure]) -> None:
        """They are looked for lazily, so a session that has departed is left alone."""
        if not self.record.departure and (first := next(iter(departures), None)):
            self.record.departure = len(self.record.taken), first


def _refusal(compilation: Compilation, index: int, inputs: Sequence[Array]) -> Error | None:
    try:
        interpret(programs(compilation.source)[index], inputs)
    except Error as error:
        return error
    return None
