"""Shrinking a failing program to the fewest ops that still fail, and the earliest such.

This is delta debugging. Any set of ops can be tried alone, since the reference supplies correct
values for whatever they take from the others. It needs nothing of a target but a `Trial`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.checker.compare.arrays import Comparison, Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.diagnose.sharded import Shardings, keep_cuts, shardings_in
from tcomp.checker.reference.interpreter import Run, values_in
from tcomp.checker.slicing import extract, passed_to, sinks
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.array_files import write_arrays
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, plural
from tcomp.core.files import replacing, reporting
from tcomp.frontend.text import to_text
from tcomp.ir.functions import cone, functions_named_by, input_names, outputs_of, programs
from tcomp.ir.rewrite import clone
from tcomp.transforms.ttir.op_patterns import picks_any

_TRIALS = 400
_DIALECTS = {"bfp", "func", "host", "ttir"}


@dataclass(frozen=True)
class Reproducer:
    ops: Sequence[Operation]
    """As they stand in the source."""
    trial: Trial
    wrong: SSAValue
    own: Comparison
    accumulated: Comparison | None = None
    """Inside a loop or a branch, that of the outermost."""
    around: Sequence[Operation] = ()
    """The loops and branches that `ops` are in, innermost first."""

    @property
    def culprit(self) -> Operation:
        assert isinstance(self.wrong.owner, Operation)
        return self.wrong.owner

    def write(self, folder: Path, name: str) -> tuple[Path, Path | None]:
        """Beside any that are there already."""
        with reporting("create", folder):
            folder.mkdir(parents=True, exist_ok=True)
        stem = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:60]
        paths = (folder / f"{stem}.{number}.mlir" for number in count())
        source = next(
            path for path in paths if not (path.exists() or path.with_suffix(".npz").exists())
        )
        with replacing(source) as file:
            file.write(to_text(self.trial.compilation.source, locations=True).encode())
        if not self.trial.inputs:
            return source, None
        names = input_names(self.trial.source)
        arrays = source.with_suffix(".npz")
        write_arrays(str(arrays), dict(zip(names, self.trial.inputs, strict=True)))
        return source, arrays


def reduce(trial: Trial, strict: bool) -> Reproducer | None:
    """None if the source is not plain tensor ops, or if no part of it fails alone."""
    whole = trial.compilation
    shardings = cache(partial(shardings_in, whole))
    return _reduce(whole, trial.function(whole.rounded), trial.inputs, strict, shardings)


def _reduce(
    compilation: Compilation,
    function: FuncOp,
    inputs: Sequence[Array],
    strict: bool,
    shardings: Callable[[], Shardings],
) -> Reproducer | None:
    ops = cone(function, outputs_of(function))
    if not ops or not {op.dialect_name() for op in function.body.walk()} <= _DIALECTS:
        return None
    watched = [*function.args, *(result for op in ops for result in op.results)]
    correct = values_in(function, inputs, watched)
    search = _Search(compilation, function, correct, shardings(), strict)
    if (small := search.shrink(ops)) is None:
        return None
    whole = search.run(cone(function, [small.wrong]), [small.wrong])
    for body, arguments in _calls(small.culprit, search.correct):
        if inner := _reduce(compilation, body, arguments, strict, shardings):
            small = replace(inner, around=[*inner.around, small.culprit])
            break
    return replace(small, accumulated=whole.own if whole else None)


def _calls(op: Operation, correct: Mapping[SSAValue, Array]) -> list[tuple[FuncOp, list[Array]]]:
    """What a loop or a branch gives its bodies: on turns 1, 2, 4, 8 and so on, and on the last."""
    bodies, turns = functions_named_by(op), Counter[FuncOp]()
    calls: dict[tuple[FuncOp, int], list[Array]] = {}

    class Recording(Run):
        def call(self, function: FuncOp, arguments: Sequence[Array]) -> list[Array]:
            if function in bodies:
                turns[function] += 1
                calls[function, (turns[function] - 1).bit_length()] = list(arguments)
            return super().call(function, arguments)

    if bodies:
        with np.errstate(all="ignore"):
            Recording(values={value: correct[value] for value in op.operands}).results(op)
    return [(body, arguments) for (body, _), arguments in calls.items()]


@dataclass
class _Search:
    compilation: Compilation
    function: FuncOp
    correct: Mapping[SSAValue, Any]
    shardings: Shardings
    strict: bool

    def run(self, ops: Sequence[Operation], outputs: Sequence[SSAValue]) -> Reproducer | None:
        """With its first wrong result, or else its first. None if the part cannot be run alone."""
        module, given = extract(self.function, ops, outputs)
        keep_cuts(programs(module)[0], given, outputs, self.shardings)
        inputs = passed_to(programs(module)[0], (self.correct[value] for value in given))
        options = self.compilation.options
        kept = [pattern for pattern in options.keep_f32 if picks_any(ops, pattern)]
        # The part rounds its weights already, and is marked with how it is to be cut.
        options = replace(options, weight_dtype=None, keep_f32=kept, shard={})
        try:
            how = self.compilation.tolerance, self.compilation.device_for_parts
            part = Trial(Compilation(clone(module), options, *how), 0, inputs)
            report = part.run(self.strict, is_main=False)
            results = [output.comparison for output in report.outputs]
        except Exception as error:  # A user's pass may raise anything on a mere part.
            if isinstance(error, Error) or options.passes:
                return None
            raise
        at = next((i for i, result in enumerate(results) if result.verdict is Verdict.FAIL), 0)
        return Reproducer(ops, part, outputs[at], results[at])

    def shrink(self, ops: Sequence[Operation]) -> Reproducer | None:
        best, tried = None, set[frozenset[Operation]]()
        candidates = _smaller(ops)
        while len(tried) < _TRIALS and (part := next(candidates, None)) is not None:
            if (key := frozenset(part)) in tried:
                continue
            tried.add(key)
            progress.show(f"finding the fault: trying {plural(len(part), 'op')}")
            if failed := self._failing(part):
                best = failed
                needed = [op for op in cone(self.function, [failed.wrong]) if op in key]
                candidates = _smaller(part, first=needed)
        return best or self._failing(ops)

    def _failing(self, ops: Sequence[Operation]) -> Reproducer | None:
        tried = self.run(ops, sinks(ops)) if ops else None
        return tried if tried and tried.own.verdict is Verdict.FAIL else None


def _smaller(
    ops: Sequence[Operation], first: Sequence[Operation] = ()
) -> Iterator[Sequence[Operation]]:
    """Halves, the earlier first; then all but a stretch, for ever shorter stretches.

    A half comes with the constants that it uses, since a pass may treat those apart.
    """

    def with_constants(part: Sequence[Operation]) -> list[Operation]:
        used = {*part, *(value.owner for op in part for value in op.operands)}
        return [op for op in ops if op in used and (not op.operands or op in part)]

    size, half = len(ops), len(ops) // 2
    parts = [first, ops[:half], ops[half:], ops[size // 4 : size - size // 4]]
    yield from (part for part in map(with_constants, parts) if 0 < len(part) < size)
    stretch = max(size // 4, 1)
    while stretch and size > 1:
        for end in range(size, 0, -stretch):
            yield [*ops[: max(end - stretch, 0)], *ops[end:]]
        stretch //= 2
