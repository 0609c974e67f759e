"""Telling which values two programs have in common, whatever their layouts and their names."""

from collections.abc import Callable, Container, Mapping, Sequence
from enum import Enum, auto
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.checker.reference.arithmetic import Arithmetic
from tcomp.checker.reference.chips import PerChip, mapped, on
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.ports import distributed
from tcomp.checker.slicing import variable_values
from tcomp.core.dtypes import Array, Shape
from tcomp.ir.mesh import mesh_of
from tcomp.ir.types import spec_of

_CLOSE = 1e-6
"""Fingerprints match within this share of a value's mean magnitude."""
_MARGIN = 3
"""And within so many times what the rounding of constants moves them by."""
_MASK = 1e6
_WEIGHTS = np.random.default_rng(0).standard_normal(10007)

_SIZE, _RMS, _MEAN, _LEAST, _GREATEST, _ORDER = range(6)


def fingerprint(value: Array) -> Array:
    """Five figures that no permutation or repetition changes, and one that depends on the order.

    >>> x = np.array([[3, -4], [0, 5]])
    >>> fingerprint(x)[:5].round(2), np.allclose(fingerprint(x), fingerprint(x.T))
    (array([ 3.  ,  3.54,  1.  , -4.  ,  5.  ]), False)
    """
    x = value.astype(np.float64).ravel()
    if not np.abs(x).max() < _MASK:  # It would hide all else.
        x = np.arcsinh(np.nan_to_num(x, nan=-1e200, posinf=1e300, neginf=-1e300))
    order = x @ np.resize(_WEIGHTS, x.size) / x.size**0.5
    return np.array([np.abs(x).mean(), np.sqrt(x @ x / x.size), x.mean(), x.min(), x.max(), order])


class Match(Enum):
    SAME = auto()
    BLANK = auto()
    """All 0 or all 1 on both sides, as a dead activation is, and so perhaps by chance."""
    REARRANGED = auto()
    """The numbers of a value of the other program, in another shape or with the other sign."""
    SHUFFLED = auto()
    """Its numbers and its shape, in another order."""
    TERM = auto()
    """One chip's term of a sum that is such a value."""
    NONE = auto()


class Found(NamedTuple):
    """How near the other program comes to a value, and with which of its own."""

    how: Match
    twin: SSAValue | None = None
    proviso: str = ""


Matches = dict[SSAValue, Found]


class Side(NamedTuple):
    """One of two programs, and how to run it."""

    function: FuncOp
    inputs: Sequence[Array]
    arithmetic: Arithmetic
    nudged: Arithmetic | None = None
    """With its loose constants rounded another way, if it has any."""


class Fingerprints:
    """Those of one chip's values, as a row each, and how far each may rightly be off."""

    def __init__(
        self,
        found: Mapping[SSAValue, Array],
        nudged: Mapping[SSAValue, Array],
        variable: Container[SSAValue],
    ) -> None:
        self.values = list(found)
        self._rows = np.array(list(found.values())).reshape(-1, 6)
        self._slack = _CLOSE * np.maximum(self._rows[:, [_SIZE]], np.abs(self._rows))
        if nudged:
            moved = np.abs([nudged.get(value, row) - row for value, row in found.items()])
            self._slack += _MARGIN * np.maximum(moved, moved[:, [_SIZE]])
        self._is_variable = np.array([value in variable for value in self.values])

    @staticmethod
    def by_chip(side: Side, chips: int) -> list["Fingerprints"]:
        """For so many chips. On another mesh, only what is the same on all of them counts."""
        function, inputs, *arithmetics = side
        runs = [recorded(function, inputs, how, fingerprint) if how else {} for how in arithmetics]
        variable, is_own = variable_values(function), mesh_of(function).size == chips

        def on_chip(chip: int, run: Mapping[SSAValue, Any]) -> dict[SSAValue, Array]:
            rows = (
                (v, on(chip, x)) for v, x in run.items() if is_own or not isinstance(x, PerChip)
            )
            return {value: row for value, row in rows if row is not None}

        return [
            Fingerprints(on_chip(i, runs[0]), on_chip(i, runs[1]), variable) for i in range(chips)
        ]

    def matches(self, other: "Fingerprints") -> Matches:
        return {value: Found(*self._match(i, other)) for i, value in enumerate(self.values)}

    def _match(self, index: int, other: "Fingerprints") -> tuple[Match, SSAValue | None]:
        row, allowed = self._rows[index], self._slack[index] + other._slack
        may_match = other._is_variable == self._is_variable[index]

        def near(figures: Array) -> list[SSAValue]:
            close = np.abs(other._rows[:, : len(figures)] - figures) <= allowed[:, : len(figures)]
            return list(compress(other.values, close.all(1) & may_match))

        alike, shape = near(row[:_ORDER]), _squeezed(self.values[index])
        if alike and row[_LEAST] == row[_GREATEST]:
            return Match.BLANK if row[_LEAST] in (0, 1) else Match.SAME, alike[0]
        if same := near(row):
            return Match.SAME, same[0]
        if shuffled := [value for value in alike if _squeezed(value) == shape]:
            return Match.SHUFFLED, shuffled[0]
        negated = row[[_SIZE, _RMS, _MEAN, _GREATEST, _LEAST]] * [1, 1, -1, -1, -1]
        return next(((Match.REARRANGED, v) for v in alike or near(negated)), (Match.NONE, None))


def _squeezed(value: SSAValue) -> Shape:
    return tuple(size for size in spec_of(value).shape if size != 1)


def recorded(
    function: FuncOp,
    inputs: Sequence[Array],
    arithmetic: Arithmetic,
    keep: Callable[[Array], Array],
) -> dict[SSAValue, Any]:
    """What `keep` makes of each value, on each chip."""
    found: dict[SSAValue, Any] = {}

    def record(values: Sequence[SSAValue], arrays: Sequence[Any]) -> None:
        for value, x in zip(values, arrays, strict=True):
            has_elements = isinstance(x, np.ndarray | PerChip) and spec_of(value).size
            if has_elements and value not in found:  # A loop's first turn.
                found[value] = mapped(keep, x)

    class Recording(Run):
        def results(self, op: Operation) -> Sequence[Any]:
            results = super().results(op)
            if isinstance(op.parent_op(), FuncOp):
                record(op.results, results)
            return results

    record(function.args, distributed(function, inputs))
    Recording(arithmetic).held(function, inputs, ())
    return found
