"""The reference interpreter: textbook formulas in float64, on IR that no optimization has touched.

It shares no arithmetic with the runtime, so that the two do not share mistakes either.
"""

from tcomp.checker.reference import (
    contraction,
    elementwise,
    indexing,
    mesh,
    movement,
    partial_norms,
    prepared,
    reduction,
    transformer,
    window,
)
from tcomp.checker.reference.rule import Rule

_FAMILIES = (
    contraction,
    elementwise,
    indexing,
    mesh,
    movement,
    partial_norms,
    prepared,
    reduction,
    transformer,
    window,
)

RULES: dict[type, Rule] = {op: rule for family in _FAMILIES for op, rule in family.rules.items()}
"""By TTIR op. A TTNN op follows its twin's rule."""
