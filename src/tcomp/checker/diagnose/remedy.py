"""The flags that mend a degraded result. Each suggestion has been compiled and run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.compare.drift import RUINED
from tcomp.checker.diagnose.blame import Measure, ops_of
from tcomp.checker.reference.interpreter import first_op
from tcomp.checker.report import Cost
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.dtypes import DType, convert
from tcomp.core.errors import Error
from tcomp.core.options import Options
from tcomp.dialects.ops.creation import Creation
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import clone
from tcomp.pipelines.driver import lower
from tcomp.transforms.ttir.narrow_types import NARROWED
from tcomp.transforms.ttir.op_patterns import pattern_for

_KEEP, _WEIGHT = "--keep-f32", "--weight-dtype"
_EVERY_NAME = "**"
"""As a pattern, it overrides the choice for every weight, and `ttcore.weight_dtype` too."""

Flags = Sequence[tuple[str, str]]


def remedy(
    trial: Trial, measure: Measure, weights: Sequence[Cost], ops: Mapping[Operation, Cost]
) -> str:
    options = trial.compilation.options
    without = "compile without " + ("--dtype and --narrow" if options.dtype else "--narrow")
    if options.narrow and (wide := first_op(trial.source, trial.inputs, _needs_64_bits)):
        return f"{without}: {wide.name} at {location_of(wide)} needs 64-bit integers"
    for flags in _candidates(trial, weights, ops if options.dtype else {}):
        words = shlex.join(word for flag in flags for word in flag)
        progress.show(f"trying {words}")
        mended = _with(options, flags)
        with suppress(Error):
            package = lower(clone(trial.compilation.source), mended)
            run = trial.compilation.prepared(package, package.programs[trial.index])
            if (effect := measure(run(trial.inputs))) <= RUINED:
                return f"add {words} (the results then move by {effect:.1e})"
    return without if options.narrow else f"compile without {_WEIGHT}"


def _candidates(
    trial: Trial, weights: Sequence[Cost], ops: Mapping[Operation, Cost]
) -> Iterator[Flags]:
    """Ever more of the worst; then, if no few are to blame, whole kinds."""
    everything = ops_of(trial)
    suspects = [(cost.error, _WEIGHT, f"{cost.pattern}=bf16") for cost in weights]
    suspects += [(cost.error, _KEEP, pattern_for(op, everything)) for op, cost in ops.items()]
    ranked = list(dict.fromkeys((flag, name) for _, flag, name in sorted(suspects, reverse=True)))
    counts = {min(count, len(ranked)) for count in (1, 2, 3, 4, 6, 8, 12)} - {0}
    yield from (ranked[:count] for count in sorted(counts))
    broad: list[tuple[str, str]] = []
    for choice in ("bfp8", "bf16") if weights else ():
        yield (broad := [(_WEIGHT, f"{_EVERY_NAME}={choice}")])
    if ops:
        yield [*broad, *((_KEEP, name) for name in dict.fromkeys(op.name for op in ops))]
    if trial.compilation.options.dtype:
        yield [*broad, (_KEEP, "*")]


def _with(options: Options, flags: Flags) -> Options:
    kept = [value for flag, value in flags if flag == _KEEP]
    finer = dict(value.rsplit("=", 1) for flag, value in flags if flag == _WEIGHT)
    weights = {**options.weight_dtypes, **finer}
    return replace(options, keep_f32=[*options.keep_f32, *kept], weight_dtype=weights or None)


def _needs_64_bits(op: Operation, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    """Whether the op takes or gives a 64-bit integer which 32 bits do not hold."""
    pairs = zip(op.operands, operands, strict=True)
    given = (x for value, x in pairs if not isinstance(value.owner, Creation))
    for x in () if isinstance(op, Creation) else (*given, *results):
        dtype = DType.of(x.dtype) if isinstance(x, np.ndarray) else None
        if dtype in (DType.I64, DType.U64) and (convert(x, NARROWED[dtype]) != x).any():
            return True
    return False
