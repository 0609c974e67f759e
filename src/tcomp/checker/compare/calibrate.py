"""Comparing results with the reference's, where rounding can add up over many steps.

Most results agree at once. For the others the reference runs again with errors of the size that
correct kernels make, as often as it takes to explain the difference, up to a limit.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from xdsl.ir import Operation

from tcomp.checker.compare.arrays import Calibration, Comparison, Tolerance, Verdict, compare
from tcomp.checker.reference.arithmetic import UNROUNDED, Arithmetic, Noise
from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error

_USUAL_PAIRS, _LOUDER_PAIRS = 4, 4
_FEW = 16
"""So few wrong values, or 1% of them, may be chance, and get the runs with more noise."""


def noisy(
    base: Arithmetic, size: float, inside: Mapping[Operation, DType] | None = None
) -> Iterator[Arithmetic]:
    for seed in range(_USUAL_PAIRS + _LOUDER_PAIRS):
        for sign in (1, -1):
            louder = 1 if seed < _USUAL_PAIRS else 3
            yield replace(base, noise=Noise(seed, sign, size * louder, inside or {}))


def fused(size: float) -> tuple[Arithmetic, Arithmetic]:
    """Rounding only at the end, as a fused kernel may: without noise, and with."""
    return UNROUNDED, next(noisy(UNROUNDED, size))


class Expectation:
    """What some results should be. Its runs of the reference serve every comparison."""

    def __init__(
        self,
        evaluate: Callable[[Arithmetic], Sequence[Array]],
        arithmetic: Arithmetic,
        others: Iterable[Arithmetic],
    ) -> None:
        """`others` are the other correct ways to round, in the order in which to try them."""
        self._evaluate, self._others = evaluate, iter(others)
        self.values = evaluate(arithmetic)
        self.samples: list[Sequence[Array]] = []

    def compare(self, index: int, actual: Array, floor: Calibration) -> Comparison:
        def against(samples: Sequence[Sequence[Array]]) -> Comparison:
            calibration = floor._replace(samples=[sample[index] for sample in samples])
            return compare(actual, self.values[index], Tolerance(), calibration)

        return self.settled(against, actual.size)

    def settled(
        self, against: Callable[[Sequence[Sequence[Array]]], Comparison], size: int
    ) -> Comparison:
        """The comparison of `size` values, with as many samples as make a difference."""
        count, result = 0, against([])
        while result.verdict is Verdict.FAIL and result.wrong and self._sample(count := count + 2):
            before, result = result, against(self.samples[:count])
            hopeless = count > 2 and 2 * result.wrong > before.wrong
            if result.wrong > max(_FEW, size / 100) and (hopeless or count >= 2 * _USUAL_PAIRS):
                break
        return result

    def _sample(self, count: int) -> bool:
        while len(self.samples) < count:
            if (arithmetic := next(self._others, None)) is None:
                return False
            try:
                self.samples.append(self._evaluate(arithmetic))
            except Error:  # The noise has pushed an index out of range, say.
                self.samples.append(self.values)
        return True
