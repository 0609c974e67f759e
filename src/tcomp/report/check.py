"""The outcome of a check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tcomp.dtypes import TensorSpec
from tcomp.errors import Location
from tcomp.golden.compare import Comparison, Verdict


class Output(NamedTuple):
    name: str
    spec: TensorSpec
    comparison: Comparison


@dataclass(frozen=True)
class ProgramReport:
    name: str
    location: Location
    outputs: Sequence[Output]

    @property
    def verdict(self) -> Verdict:
        """The worst of the outputs'. With none, nothing was compared."""
        verdicts = (output.comparison.verdict for output in self.outputs)
        return max(verdicts, key=list(Verdict).index, default=Verdict.INCONCLUSIVE)

    def __str__(self) -> str:
        lines = [f"  {name} ({spec}) {comparison}" for name, spec, comparison in self.outputs]
        return "\n".join(
            [f"{self.location}: @{self.name} {self.verdict}", *(lines or ["  it has no results"])]
        )


class Report:
    """`ok` if every result agreed with the reference. `str` says how well, or where not."""

    def __init__(self, programs: Sequence[ProgramReport]) -> None:
        self._programs = programs

    @property
    def ok(self) -> bool:
        return all(program.verdict is Verdict.PASS for program in self._programs)

    def __bool__(self) -> bool:
        """So that `assert tcomp.check(...)` can fail."""
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self._programs))

    __repr__ = __str__
