"""Checking the programs that have state: the questions at their steps, and then the session."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tcomp.binary.globals import state_ports
from tcomp.checker.compare.arrays import Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.coverage import ending_loops, is_small
from tcomp.checker.examination import Examination, Origin, examine, noted, pursued, small_integers
from tcomp.checker.inputs import generate, require_seed
from tcomp.checker.stateful.interface import interface_of
from tcomp.checker.stateful.positions import Positions
from tcomp.checker.stateful.walk import Arguments, Record, Step, Walk
from tcomp.checker.trial import Trial
from tcomp.core.dtypes import Array
from tcomp.core.errors import CheckFailed, Error, plural
from tcomp.ir.functions import programs
from tcomp.runtime.arguments import passed

_TURNS = (1, 2)
"""Each program runs once, and then each twice: so after another, and after itself."""


class Examiner:
    """Checks the programs of one compilation, with state or without."""

    def __init__(
        self, compilation: Compilation, *, strict: bool = False, init: str = "randn", seed: int = 0
    ) -> None:
        self._compilation, self._strict, self._init, self._seed = compilation, strict, init, seed
        self._functions = programs(compilation.source)
        self.interfaces = list(map(interface_of, self._functions))

    def examine(self, index: int, arrays: Sequence[Array] | None = None) -> Examination:
        """`arrays` are a caller's, in the program's types. With none, arguments are drawn."""
        if not state_ports(self.interfaces[index]):
            compilation, strict, seed = self._compilation, self._strict, self._seed
            return examine(compilation, index, arrays, strict=strict, init=self._init, seed=seed)
        record = self._in_turn if arrays is None else self._repeated(index, arrays)
        if index not in record.steps:
            raise record.refusals[index]
        examination = self._questioned(index, record, Origin.of(arrays, self._init))
        if record.departure is None or examination.report.verdict is Verdict.FAIL:
            return examination
        count, (what, comparison) = record.departure
        when = f"at {_place(count, record)}" if count else "as a session starts"
        fault = f"{when}, {what} {comparison}"
        return examination._replace(report=replace(examination.report, session_fault=fault))

    def _repeated(self, index: int, arrays: Sequence[Array]) -> Record:
        """A cache that was passed is passed once. After that, the session has it."""
        interface, walk = self.interfaces[index], Walk(self._compilation, self._strict)
        given = dict(zip(passed(interface, len(arrays)), arrays, strict=True))
        for _ in range(sum(_TURNS)):
            walk.step(index, [given])
            given = {i: given[i] for i in passed(interface)}
            if not walk.record.taken:
                break
        return walk.finished()

    @cached_property
    def _in_turn(self) -> Record:
        walk, cursor = Walk(self._compilation, self._strict), 0
        stateful = [i for i, interface in enumerate(self.interfaces) if state_ports(interface)]
        order = (index for count in _TURNS for index in stateful for _ in range(count))
        for number, index in enumerate(order):
            if walk.step(index, self._choices(index, number, cursor, walk)):
                cursor += self._positions.advance(index)
        return walk.finished()

    @cached_property
    def _positions(self) -> Positions:
        """Under `--against` the original has a say: its compiler may have lost a position."""
        originals = self._compilation.originals
        forms = [
            [function, *(original.function for original in originals[i : i + 1])]
            for i, function in enumerate(self._functions)
        ]
        return Positions(forms, self._compilation.package.programs)

    def _choices(self, index: int, number: int, cursor: int, walk: Walk) -> Iterator[Arguments]:
        interface, program = self.interfaces[index], self._compilation.package.programs[index]
        state = {i: walk.state[port.state] for i, port in enumerate(interface.inputs) if port.state}
        seed = require_seed(self._seed) + number
        random = np.random.default_rng(seed)
        inputs = usual = generate(program, self._init, seed, state)
        places, is_drawn = passed(interface), self._init == "randn"
        for placed in self._positions.choices(index, cursor, random) if is_drawn else [{}]:
            inputs = [placed.get(i, x) for i, x in enumerate(usual)]
            if is_drawn:
                inputs = ending_loops(self._functions[index], program, inputs, seed, state | placed)
            inputs = self._compilation.admitted(index, inputs)
            yield {i: inputs[i] for i in places}
        if is_drawn and (small := small_integers([inputs[i] for i in places])):
            yield dict(zip(places, small, strict=True))

    def _questioned(self, index: int, record: Record, origin: Origin) -> Examination:
        """The worst of its steps, or else the last. From that, the search for cases goes on."""
        steps, at_each = record.steps[index], []
        for step in steps:
            last = self._asked(index, step)
            at_each.append(_with_note(last, f"this is {_place(step.number, record)}"))
            if last.report.verdict is Verdict.FAIL:
                return at_each[-1]
            last.trial.let_go()
        numbers = ", ".join(str(step.number) for step in steps)
        note = f"followed {_course(record.taken)}; the questions were asked at {numbers}"
        if origin is Origin.DRAWN and (filled := self._filled(index, last.trial)):
            if filled.report.verdict is Verdict.FAIL:
                return _with_note(filled, "the session's steps passed; this state was drawn")
            note += ", and of a state that was drawn"
        kept = {i: last.trial.inputs[i] for i in self._positions.fixed(index)}
        report = noted(last.report, [note])
        last = pursued(last.trial, report, origin, self._strict, self._seed, kept)
        return max([last, *at_each], key=lambda each: each.report.verdict.severity)

    def _asked(self, index: int, step: Step) -> Examination:
        trial = Trial(self._compilation, index, step.inputs)
        try:
            report = trial.run(self._strict)
        except CheckFailed:
            raise
        except Error:
            if (report := trial.stopped()).verdict is not Verdict.FAIL:
                raise
        return Examination(report, trial, trial)

    def _filled(self, index: int, last: Trial) -> Examination | None:
        """What a few steps do not reach: full caches, and their last positions.

        No session may ever have such a state, so it says nothing of the precision. A large program
        is spared its framework, which takes most of a trial's runs of the reference.
        """
        random, positions = np.random.default_rng(self._seed), self._positions
        usual = generate(last.program, seed=self._seed)
        for placed in positions.choices(index, positions.last(index), random, counters_too=True):
            inputs = [placed.get(i, x) for i, x in enumerate(usual)]
            inputs = ending_loops(last.source, last.program, inputs, self._seed, placed)
            trial = Trial(self._compilation, index, self._compilation.admitted(index, inputs))
            if not is_small(trial.source):
                trial.oracle = None
            try:
                return Examination(trial.run(self._strict, is_main=False), trial, last)
            except Error:  # The program refuses these arguments.
                continue
        return None


def _course(taken: Sequence[str]) -> str:
    names = f" ({', '.join(taken)})" * (len(set(taken)) > 1)
    return f"a session for {plural(len(taken), 'step')}{names}"


def _place(number: int, record: Record) -> str:
    names = f" ({', '.join(record.taken[:number])})" * (len(set(record.taken)) > 1)
    return f"step {number} of a session{names}"


def _with_note(examination: Examination, note: str) -> Examination:
    return examination._replace(report=noted(examination.report, [note]))
