"""Tenstorrent's `ttnn` library, as one `Row` for each op.

Signatures are those of ttnn 0.81.1. Needs marked "Observed" come from calling it; the rest follow
tt-mlir's lib/Dialect/TTNN/IR/TTNNWorkaroundsPass.cpp.
"""

from tcomp.targets.ttnn import (
    cache,
    collectives,
    contraction,
    elementwise,
    movement,
    reduction,
    window,
)
from tcomp.targets.ttnn.needs import Attributes

ROWS = {
    f"ttnn.{row.name}": row
    for family in (elementwise, movement, reduction, contraction, cache, window, collectives)
    for row in family.ROWS
}
"""By op name. Ops that only create a tensor or change its placement have no row."""

NEEDS = {name: row.needs for name, row in ROWS.items()}
IN_PLACE = {name for name, row in ROWS.items() if row.in_place} | {"ttnn.paged_update_cache"}


def has_spelling(name: str, attributes: Attributes) -> bool:
    """Whether a script can say this. What only tt-mlir writes is read and run, and has no row."""
    return name in ROWS and not (name.startswith("ttnn.conv") and "activation" in attributes)
