"""Where the framework's values and the reference's part ways."""

from collections import defaultdict

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation

from tcomp.checker.compare.arrays import Tolerance, Verdict, compare
from tcomp.checker.reference.chips import PerChip
from tcomp.checker.reference.interpreter import values_in
from tcomp.checker.report import place_and_origin
from tcomp.checker.trial import Trial
from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Location
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import users
from tcomp.ir.types import is_tensor


def first_difference(trial: Trial, result: int) -> tuple[Location | None, list[str]]:
    """The first of the framework's ops whose value no op from the same place gives.

    The last op of a place must match one whose value goes on to another place.
    """
    oracle = trial.oracle
    assert oracle is not None
    lines = ["the binary computes what was imported, so the fault is in the import"]
    if not (steps := list(oracle.steps(trial.inputs, result))):
        return None, lines
    ops = [op for op in trial.source.body.ops if op.results and is_tensor(op.results[0])]
    values = values_in(trial.source, trial.inputs, [op.results[0] for op in ops])
    ours = defaultdict[tuple[Location | None, TensorSpec], list[tuple[Operation, Array]]](list)
    for op, value in zip(ops, values.values(), strict=True):
        if not isinstance(value, PerChip):
            ours[location_of(op), TensorSpec.of(value)].append((op, value))
    last = {step.location: step for step in steps}
    for step in (step for step in steps if DType.of(step.value.dtype).is_float):
        name, place, theirs = step
        alike = ours[place, TensorSpec.of(theirs)]
        candidates = (x for op, x in alike if step is not last[place] or _is_handed_on(op))
        results = [compare(x, theirs, Tolerance()) for x in candidates]
        if results and all(each.verdict is Verdict.FAIL for each in results):
            lines.append(f"the first op to diverge is {name} at {place_and_origin(place)}")
            return place, [*lines, f"  {min(results, key=lambda each: each.error).detail}"]
    return None, lines


def _is_handed_on(op: Operation) -> bool:
    takers = users(op.results[0])
    return any(isinstance(user, ReturnOp) or user.location != op.location for user in takers)
