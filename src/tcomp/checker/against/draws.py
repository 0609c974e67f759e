"""Arguments for the cases that a source has, and that another compiler may have lost."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp

from tcomp.binary.model import Program
from tcomp.checker.coverage import Coverage
from tcomp.checker.edges import FROM_THE_END, HUGE, drawn
from tcomp.checker.slicing import with_bodies
from tcomp.core.dtypes import Array
from tcomp.dialects import ttir


def for_source(
    original: FuncOp, program: Program, first: Sequence[Array], seed: int
) -> Iterator[tuple[str, list[Array]]]:
    """A `relu6` that became `relu` needs values past 6, and an unshifted softmax far more."""
    coverage = Coverage(original, program, blank=[], of_ops=True)
    coverage.reaches_more(first)
    yield from coverage.draws(seed)
    if coverage.reaches_more(negative := drawn(program, FROM_THE_END, [seed], ())):
        yield FROM_THE_END, negative
    if any(isinstance(op, ttir.ExpOp | ttir.SoftmaxOp) for op in with_bodies(original.body.ops)):
        yield HUGE, drawn(program, HUGE, [seed], ())
