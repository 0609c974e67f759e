"""Kinds of arguments that reach the edges of an op's definition. Each changes an ordinary draw."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcomp.backend.distributions import ANY_INTEGER
from tcomp.binary.model import STANDARD_NORMAL, Distribution, Family, Program
from tcomp.checker.inputs import NONE_KEPT, Kept, generate
from tcomp.core.dtypes import Array, DType, saturated

FAR = 100
"""Past this, `exp` overflows in f32."""
DIVISORS = ANY_INTEGER._replace(first=1)


class Draw(NamedTuple):
    values: Array
    """In float64."""
    how: Distribution
    landmarks: Sequence[float]
    """The numbers that the program compares with."""
    random: np.random.Generator

    @property
    def is_free(self) -> bool:
        """Weights keep their scale, or a deep network would overflow; indices keep their range."""
        if self.how.family is Family.INTEGERS:
            return self.how.second == ANY_INTEGER.second
        return self.how == STANDARD_NORMAL or (
            self.how.family is Family.UNIFORM and self.how.first > 0
        )


def _ties(draw: Draw) -> Any:
    few = np.array([0, 0, 1, -1, 2, -2, 0.5, *draw.landmarks])
    if draw.how.family is Family.NORMAL:
        return draw.random.choice(few, draw.values.shape) if draw.is_free else draw.values
    high = np.inf if draw.is_free else draw.how.second
    few = few[(few >= draw.how.first) & (few < high)]
    return draw.random.choice(few, draw.values.shape) if few.size else draw.values


def _large(draw: Draw) -> Any:
    reach = 4 * max((FAR, *map(abs, draw.landmarks))) if draw.is_free else 1
    return draw.values * reach ** draw.random.random(draw.values.shape)


def _from_the_end(draw: Draw) -> Any:
    """Indices as they are, counted back from the end, and 0. A divisor only changes its sign."""
    if draw.how == DIVISORS:
        return draw.values * draw.random.choice([-1, 1], draw.values.shape)
    if draw.how.family is not Family.INTEGERS or draw.is_free or draw.how.second <= 2:
        return draw.values
    choices = (draw.values, draw.values - draw.how.second, np.zeros(()))
    return np.choose(draw.random.integers(3, size=draw.values.shape), choices)


def _small(draw: Draw) -> Any:
    """Whole rows of them, so that a variance comes down to its epsilon."""
    reach = 1e-7 if draw.is_free and draw.how.family is not Family.INTEGERS else 1
    return draw.values * reach ** _for_each_row(draw)


def _for_each_row(draw: Draw) -> Array:
    return np.asarray(draw.random.random((*draw.values.shape[:-1], 1)[: draw.values.ndim]))


def _zeros(draw: Draw) -> Any:
    """Whole rows of them, which a matmul turns into zeros again."""
    return np.where((_for_each_row(draw) < 0.5) & (draw.how.first <= 0), 0, draw.values)


def _positive(draw: Draw) -> Any:
    return np.abs(draw.values) + draw.is_free


def _not_finite(draw: Draw) -> Any:
    values = draw.values.copy()
    if draw.how == STANDARD_NORMAL and values.size:
        for special in draw.random.permutation([np.inf, -np.inf, np.nan]):
            values.flat[draw.random.integers(values.size)] = special
    return values


KINDS: dict[str, Callable[[Draw], Any]] = {
    "ties": _ties,
    "large values": _large,
    "zeros": _zeros,
    "positive values": _positive,
    "infinities and NaN": _not_finite,
    "small values": _small,
}
FROM_THE_END = "other indices"
"""On these a kernel does nothing new, but two spellings of one program may part."""


def drawn(
    program: Program, kind: str, seed: list[int], landmarks: Sequence[float], kept: Kept = NONE_KEPT
) -> list[Array]:
    random = np.random.default_rng(seed)
    change = _from_the_end if kind == FROM_THE_END else KINDS[kind]
    arrays = generate(program, seed=int(random.integers(2**31)), kept=kept)
    for place, (x, port) in enumerate(zip(arrays, program.inputs, strict=True)):
        if place not in kept:
            draw = Draw(x.astype(np.float64), port.distribution, landmarks, random)
            arrays[place] = saturated(change(draw), DType.of(x.dtype))
    return arrays
