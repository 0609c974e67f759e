"""The questions that a check asks, for one program on one set of arguments.

Each is asked where its answer is sharp; docs/checking.md says what each guarantees.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import count

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tcomp.checker import imported
from tcomp.checker.against.fingerprints import Side
from tcomp.checker.against.pair import Pair
from tcomp.checker.compare.arrays import (
    VACUOUS,
    Comparison,
    Verdict,
    closeness,
    compare,
    worst,
)
from tcomp.checker.compare.calibrate import Expectation
from tcomp.checker.compare.drift import drift
from tcomp.checker.compilation import Compilation
from tcomp.checker.copies import Stacks, whole_results
from tcomp.checker.declared import Declared
from tcomp.checker.equivalence import LOSSLESS
from tcomp.checker.kernels import Fault, KernelCheck, expectation_of, floor_for
from tcomp.checker.reference.interpreter import interpret
from tcomp.checker.report import Output, ProgramReport, Question
from tcomp.core import progress
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import CheckFailed, Error, Location
from tcomp.frontend.hf import PREFIX
from tcomp.frontend.oracle import CannotRun
from tcomp.ir.functions import cone, outputs_of, programs
from tcomp.ir.locations import location_of
from tcomp.ir.state import hidden_results, states
from tcomp.ir.types import is_memref, spec_of
from tcomp.runtime.binary import Binary
from tcomp.runtime.engine import is_cuda
from tcomp.runtime.watcher import watched_by


class Trial:
    """One program on one set of arguments. What the reference has worked out is kept."""

    def __init__(self, compilation: Compilation, index: int, inputs: Sequence[Array]) -> None:
        self.compilation, self.index = compilation, index
        self.program = compilation.package.programs[index]
        self.source = self.function(compilation.source)
        self._states = states(self.source)
        self.inputs = self._widened(inputs, (each.argument.index for each in self._states))
        self.held = compilation.as_held(index, inputs)
        """The same, as the binary and the IR with settled types take them."""
        self.oracle = compilation.oracles.get(self.source.sym_name.data)
        self.results: list[Array] = []
        """The binary's, once it has run."""
        self._oracles, self._notes = ["the float64 reference"], list[str]()
        self.pair: Pair | None = None
        """Under `--against`, the source beside the one that it was compiled from."""
        if compilation.originals:
            self.pair = Pair(self.source, compilation.originals[index], self.inputs)
            self._oracles.append(str(location_of(self.pair.original)))

    def _widened(self, arrays: Sequence[Array], places: Iterable[int]) -> list[Array]:
        """With the state, which is at `places`, in the types that the source has for it."""
        pairs = zip(places, self._states, strict=True)
        dtypes = {place: spec_of(state.argument).dtype for place, state in pairs}
        return [convert(x, dtypes[i]) if i in dtypes else x for i, x in enumerate(arrays)]

    def function(self, module: ModuleOp) -> FuncOp:
        return programs(module)[self.index]

    @cached_property
    def declared(self) -> Declared:
        progress.show("running the reference")
        return Declared(self.source, self.inputs)

    @cached_property
    def lossless(self) -> Expectation:
        return LOSSLESS.expectation(self.source, self.inputs)

    @cached_property
    def unrounded(self) -> Expectation:
        return self.compilation.same_types.expectation(
            self.function(self.compilation.typed), self.held
        )

    def run(self, strict: bool, is_main: bool = True) -> ProgramReport:
        """Run the binary and ask every question, up to the first that it fails.

        Unless `is_main`, the arguments are made to be extreme, and say nothing of the precision.
        """
        progress.show(f"running @{self.program.name}")
        answers: dict[Question, list[Comparison]] = {}
        fault = self._run_binary(strict)
        self.results = self._widened(self.results, (each.result for each in self._states))
        for question, answer in self._answers(fault, strict, is_main):
            answers[question] = answer
            if any(each.verdict is Verdict.FAIL for each in answer):
                break
        return self._report(answers)

    def let_go(self) -> None:
        """Of the runs without rounding, which hold every cache in float64."""
        for name in ("lossless", "unrounded"):
            vars(self).pop(name, None)

    def stopped(self) -> ProgramReport:
        """What can be asked if the binary gives no results: whether the passes are to blame."""
        return self._report({Question.COMPILED: self._compiled})

    def _report(self, answers: Mapping[Question, Sequence[Comparison]]) -> ProgramReport:
        outputs, hidden = [], hidden_results(self.source)
        held = {each.result: each.name for each in self._states if each.result in hidden}
        for i, port in enumerate(self.program.outputs):
            question = max(reversed(list(answers)), key=lambda q: answers[q][i].verdict.severity)
            spec = self.program.spec(port)
            outputs.append(
                Output(held.get(i, port.name), spec, answers[question][i], question, i in held)
            )
        return ProgramReport(self.program.name, self._place, outputs, self._oracles, self._notes)

    @property
    def _place(self) -> Location:
        """A pretrained model's programs are exports, which have no file to be known by."""
        place, metadata = self.program.location, self.compilation.stored.metadata
        name = metadata.get("model") or metadata.get("folder")
        return Location(f"{PREFIX}{name}") if name and not place.line else place

    def _answers(
        self, fault: Fault | None, strict: bool, is_main: bool
    ) -> Iterator[tuple[Question, list[Comparison]]]:
        oracle, tolerance = self.oracle, self.compilation.tolerance
        # Frameworks and compilers disagree with themselves on how infinite arguments propagate.
        is_defined = is_main or all(np.isfinite(x).all() for x in self.inputs)
        if tolerance.is_explicit and self.pair:
            answer = self._within_tolerance(strict, self.pair if is_defined else None)
            yield Question.FAITHFUL, answer
        elif tolerance.is_explicit:
            yield Question.COMPILED, self._within_tolerance(strict)
        elif self.is_op_by_op:
            yield Question.ROUNDED, self._of_kernels(fault)
            yield Question.COMPILED, self._compiled
        else:
            yield Question.COMPILED, self.as_a_whole(self.results)
        if oracle and is_defined:
            try:
                answer = imported.against(oracle, self.declared, tolerance)
            except CannotRun as reason:
                self._notes.append(f"{oracle.name} is no oracle here: {reason}")
            else:
                self._oracles.append(oracle.name)
                yield Question.IMPORTED, answer
        indices = range(len(self.results))
        if not self.pair:
            yield Question.PRECISE, [self._precise(i, is_main) for i in indices]
        elif is_defined:
            if not tolerance.is_explicit:
                yield Question.FAITHFUL, list(map(self.pair.faithful, indices, self.results))
            precise = partial(self.pair.precise, judge=is_main, pcc=tolerance.pcc)
            yield Question.PRECISE, list(map(precise, indices, self.results))

    @property
    def is_op_by_op(self) -> bool:
        """Not if the binary writes into buffers: its ops then give no values to look at."""
        function = self.function(self.compilation.lowered)
        values = (*function.args, *(result for op in function.body.ops for result in op.results))
        on_metal = any(op.dialect_name() == "ttmetal" for op in function.body.ops)
        return bool(function.get_return_op()) and not (on_metal or any(map(is_memref, values)))

    def _run_binary(self, strict: bool) -> Fault | None:
        if self.is_op_by_op and not self.compilation.tolerance.is_explicit:
            return self.run_op_by_op(strict)
        self.results = self._ran(strict)
        return None

    def _ran(self, strict: bool) -> list[Array]:
        unprepared = Binary(self.compilation.package, self.compilation.device)
        return unprepared.run(*self.held, function=self.index, strict=strict)

    def run_op_by_op(self, strict: bool) -> Fault | None:
        """The first kernel that does not round as its type says."""
        compilation = self.compilation
        lowered, on_cuda = self.function(compilation.lowered), is_cuda(compilation.device)
        with watched_by(check := KernelCheck(lowered, self.held, on_cuda)):
            try:
                self.results = self._ran(strict)
            except Error as error:
                if check.fault is None:
                    raise
                message = f"{check.fault}; after that, {error.message}"
                raise CheckFailed(f"FAILED: {message}", location_of(check.fault.op)) from None
        is_generated = compilation.engine.gpu or (compilation.is_generated and not strict)
        if is_generated and check.fault is None:
            # Unwatched, its buffers lie elsewhere and a GPU's ops are fused. It must give the same.
            self.results = self._ran(strict)
        return check.delivered(self.results)

    def _of_kernels(self, fault: Fault | None) -> list[Comparison]:
        function = self.function(self.compilation.lowered)
        right = Comparison(Verdict.PASS, "no kernel that leads to it is wrong")
        if fault is None:
            return [right] * len(self.results)
        wrong = replace(fault.comparison, detail=str(fault))
        follows = [fault.outermost in cone(function, [value]) for value in outputs_of(function)]
        return [wrong if after or not any(follows) else right for after in follows]

    def equivalent(self, module: ModuleOp, is_settled: bool) -> list[Comparison]:
        """Compares a stage of the compilation, from before or after the types were settled."""
        function, whole = self.function(module), whole_results(self.source)
        if not is_settled:
            return LOSSLESS.compare(self.lossless, function, self.inputs, whole)
        return self.compilation.same_types.compare(self.unrounded, function, self.held, whole)

    def side(self, module: ModuleOp, is_settled: bool) -> Side:
        """A stage, as `equivalent` runs it."""
        function, how = (
            self.function(module),
            self.compilation.same_types if is_settled else LOSSLESS,
        )
        return Side(function, self.held if is_settled else self.inputs, how.arithmetic(function))

    @cached_property
    def _compiled(self) -> list[Comparison]:
        compilation, count = self.compilation, len(self.program.outputs)
        progress.show("running the IR without rounding")
        try:
            _ = self.unrounded, compilation.is_lossy and self.lossless
        except Error as error:
            detail = f"without rounding, the source itself stops: {error.message}"
            return [Comparison(Verdict.INCONCLUSIVE, detail)] * count
        try:
            answers = [self.equivalent(compilation.lowered, is_settled=True)]
            if compilation.is_lossy:
                answers.append(self.equivalent(compilation.typed, is_settled=False))
        except Error as error:
            detail = f"the compiled program stops where the source does not: {error.message}"
            return [Comparison(Verdict.FAIL, detail, np.inf)] * count
        return list(map(worst, zip(*answers, strict=True)))

    def as_a_whole(self, results: Sequence[Array]) -> list[Comparison]:
        """Against the reference's run of the whole, for results whose steps cannot be seen."""
        function = self.function(self.compilation.typed)
        expectation = expectation_of(partial(interpret, function, self.held), results)
        return [expectation.compare(i, x, floor_for(x)) for i, x in enumerate(results)]

    def _within_tolerance(self, strict: bool, pair: Pair | None = None) -> list[Comparison]:
        compilation, tolerance = self.compilation, self.compilation.tolerance
        if compilation.is_lossy and not pair:
            expected = interpret(self.function(compilation.rounded), self.inputs)
        else:
            expected = list((pair or self).declared.results)
        results = list(map(pair.as_original, count(), self.results)) if pair else self.results
        answers = [compare(*each, tolerance) for each in zip(results, expected, strict=True)]
        if compilation.package.mesh.size == 1:
            return answers
        with watched_by(stacks := Stacks(self.function(compilation.lowered))):
            self._ran(strict)
        whole = whole_results(pair.original if pair else self.source)
        return [
            stacks.judged(i, answer, expected[i], tolerance, i in whole)
            for i, answer in enumerate(answers)
        ]

    def _precise(self, index: int, judge: bool) -> Comparison:
        """The result itself, against the source's. Every step on the way to it was right."""
        actual, is_lossy = self.results[index], self.compilation.is_lossy
        expected = None
        is_near_enough = not is_lossy or not (judge or self.compilation.tolerance.pcc)
        if is_near_enough and "unrounded" in vars(self):  # It saves a run.
            expected = convert(self.unrounded.values[index], DType.of(actual.dtype))
        if expected is None or (judge and drift(actual, expected, in_parts=False).ruins):
            expected = self.declared.results[index]
            if judge and (moved := self.declared.drift(index, actual, is_lossy)).ruins:
                if is_lossy:
                    return Comparison(Verdict.DEGRADED, moved.description, moved.share)
                if not self.compilation.tolerance.is_explicit:
                    return Comparison(Verdict.INCONCLUSIVE, f"{VACUOUS}: {moved.description}")
        return closeness(actual, expected, self.compilation.tolerance.pcc)
