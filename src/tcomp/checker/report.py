"""The outcome of a check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tcomp.checker.compare.arrays import Comparison, Verdict
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Location


class Question(StrEnum):
    IMPORTED = "was the model imported right?"
    FAITHFUL = "does it compute what its source does?"
    COMPILED = "was it compiled right?"
    ROUNDED = "does each kernel round as its type says?"
    PRECISE = "is the precision good enough?"


class Output(NamedTuple):
    name: str
    spec: TensorSpec
    comparison: Comparison
    question: Question
    """That whose answer was the worst, or else the last."""


def place_and_origin(place: Location | None) -> str:
    return f"{place} ({place.origin})" if place and place.origin else str(place)


class Cost(NamedTuple):
    """What holding one weight, or one op's values, in a narrower type adds to an error."""

    name: str
    dtype: str
    location: Location | None
    error: float

    def __str__(self) -> str:
        return f"{self.error:.1e}  {self.name}  {self.dtype}  {place_and_origin(self.location)}"


class Ranking(NamedTuple):
    total: float
    weights: Sequence[Cost]
    ops: Sequence[Cost]
    remedy: str | None


@dataclass(frozen=True)
class ProgramReport:
    name: str
    location: Location
    outputs: Sequence[Output]
    oracles: Sequence[str]
    notes: Sequence[str] = ()
    a_pass_failed: bool = False
    culprit: Location | None = None
    ranking: Ranking | None = None

    @property
    def verdict(self) -> Verdict:
        """The worst of the outputs'. With none, nothing was compared."""
        if self.a_pass_failed:
            return Verdict.FAIL
        verdicts = (output.comparison.verdict for output in self.outputs)
        return max(verdicts, key=lambda each: each.severity, default=Verdict.INCONCLUSIVE)

    def __str__(self) -> str:
        lines = [f"  {name} ({spec}) {comparison}" for name, spec, comparison, _ in self.outputs]
        lines = lines or ["  it has no results"]
        lines += [f"  {note}" for note in (f"oracles: {' and '.join(self.oracles)}", *self.notes)]
        return "\n".join([f"{self.location}: @{self.name} {self.verdict}", *lines])


class Report:
    """`ok` if every result is right, and precise enough. `str` says how well, or where not."""

    def __init__(self, programs: Sequence[ProgramReport]) -> None:
        self._programs = programs

    @property
    def ok(self) -> bool:
        return all(program.verdict is Verdict.PASS for program in self._programs)

    @property
    def weights(self) -> dict[str, float]:
        """Under `weight_dtype`, the error that each weight adds to the results, worst first."""
        costs = (cost for p in self._programs if p.ranking for cost in p.ranking.weights)
        worst_last = {cost.name: cost.error for cost in sorted(costs, key=lambda cost: cost.error)}
        return dict(sorted(worst_last.items(), key=lambda item: -item[1]))

    def __bool__(self) -> bool:
        """So that `assert tcomp.check(...)` can fail."""
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self._programs))

    __repr__ = __str__


class Findings(NamedTuple):
    report: ProgramReport
    errors: Mapping[int, float]
    """By the op's position."""
