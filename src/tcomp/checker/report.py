"""The outcome of a check."""

import glob
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from tcomp.checker.compare.arrays import Comparison, Verdict
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Location
from tcomp.core.paths import is_personal, without_folders

EVERY_LAYER = ".*."
"""In a weight's name, in place of a layer's number."""
_STATES_SHOWN = 3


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
    is_state: bool = False

    def __str__(self) -> str:
        name = f"state '{self.name}'" if self.is_state else self.name
        return f"{name} ({self.spec}) {self.comparison}"


def _of_state(outputs: Sequence[Output]) -> list[str]:
    """A model has dozens of caches. The first to go wrong are the news, or else the least exact."""
    if len(outputs) <= _STATES_SHOWN:
        return list(map(str, outputs))
    if wrong := [output for output in outputs if not output.comparison.ok]:
        shown = sorted(wrong, key=lambda out: -out.comparison.verdict.severity)[:_STATES_SHOWN]
    else:
        shown = [max(outputs, key=lambda output: output.comparison.error)]
    rest = Counter(output.comparison.verdict for output in outputs if output not in shown)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in rest.items())
    return [*map(str, shown), f"the rest of the state: {tally}"]


def place_and_origin(place: Location | None) -> str:
    """
    >>> place_and_origin(Location("a.mlir", 3, 1, "add.7"))
    'a.mlir:3:1 (add.7)'
    >>> place_and_origin(Location("a.mlir", 3, 1, "jit(f)/mlp/add at net.py:9:4"))
    'mlp (a.mlir:3:1, from net.py:9:4)'
    """
    if not (place and (more := place.provenance)):
        return str(place)
    if place.module:
        return f"{place.module} ({place.shortened().position}, from {more})"
    return f"{place} ({more})"


class Cost(NamedTuple):
    """What holding one weight, or one op's values, in a narrower type adds to an error."""

    name: str
    dtype: str
    location: Location | None
    error: float

    @property
    def pattern(self) -> str:
        """That which picks the weight in an option."""
        return EVERY_LAYER.join(map(glob.escape, self.name.split(EVERY_LAYER)))

    def __str__(self) -> str:
        place = self.location
        if place and place.module == self.name:
            place = replace(place, origin="")
        name = without_folders(self.name)
        return f"{self.error:.1e}  {name}  {self.dtype}  {place_and_origin(place)}"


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
    session_fault: str | None = None
    """Where a session first differs from the same binary with its state passed by hand."""

    @property
    def verdict(self) -> Verdict:
        """The worst of the outputs'. With none, nothing was compared."""
        if self.a_pass_failed or self.session_fault:
            return Verdict.FAIL
        verdicts = (output.comparison.verdict for output in self.outputs)
        return max(verdicts, key=lambda each: each.severity, default=Verdict.INCONCLUSIVE)

    def __str__(self) -> str:
        lines = [str(output) for output in self.outputs if not output.is_state]
        lines += _of_state([output for output in self.outputs if output.is_state])
        lines = lines or ["it has no results"]
        if self.session_fault:
            lines = [
                self.session_fault,
                "with its state passed by hand:",
                *map("  {}".format, lines),
            ]
        lines += [f"oracles: {' and '.join(self.oracles)}", *self.notes]
        return "\n  ".join([f"{self._heading}: @{self.name} {self.verdict}", *lines])

    def passed_on(self) -> str:
        """With nobody's folders, not even in the command that reproduces it."""
        return without_folders(str(replace(self, location=self.location.shortened())))

    @property
    def _heading(self) -> str:
        """Of several files with one name, the folder tells which this is."""
        place = self.location
        return (place.shortened() if is_personal(place.file) else place).position


class Accuracy(NamedTuple):
    """A language model's, on a text, beside that of transformers' own."""

    tokens: int
    top1_agreement: float
    perplexity: float
    reference_perplexity: float
    verdict: Verdict
    reason: str

    @property
    def perplexity_change(self) -> float:
        return self.perplexity / self.reference_perplexity - 1

    @property
    def gist(self) -> str:
        return f"Beside transformers' own model, the text's score is {self.verdict}."

    def __str__(self) -> str:
        lines = [
            f"the text of {self.tokens:,} tokens {self.verdict}",
            *filter(None, [self.reason]),
            f"top-1 agreement with transformers: {self.top1_agreement:.1%}",
            f"perplexity: {self.perplexity:.2f}, and transformers' {self.reference_perplexity:.2f} "
            f"({self.perplexity_change:+.2%})",
        ]
        return "\n  ".join(lines)


class Report:
    """`ok` if every result is right, and precise enough. `str` says how well, or where not."""

    def __init__(self, programs: Sequence[ProgramReport], text: Accuracy | None = None) -> None:
        self._programs, self._text = programs, text
        self._parts: list[ProgramReport | Accuracy] = [*programs, *filter(None, [text])]

    @property
    def ok(self) -> bool:
        return all(part.verdict is Verdict.PASS for part in self._parts)

    @property
    def top1_agreement(self) -> float | None:
        """With `text`, the share of its tokens after which transformers' first choice is ours."""
        return self._text.top1_agreement if self._text else None

    @property
    def perplexity(self) -> float | None:
        """With `text`, the binary's."""
        return self._text.perplexity if self._text else None

    @property
    def perplexity_change(self) -> float | None:
        """With `text`, from transformers' own: 0.01 is a rise of 1%."""
        return self._text.perplexity_change if self._text else None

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
        return "\n".join(map(str, self._parts))

    __repr__ = __str__


class Findings(NamedTuple):
    report: ProgramReport
    errors: Mapping[int, Sequence[float]]
    """By the op's position, and then by chip."""


class Remark(NamedTuple):
    """What a check found beside its programs' reports, such as a text's score."""

    verdict: Verdict
    gist: str
    """One sentence."""
    text: str
