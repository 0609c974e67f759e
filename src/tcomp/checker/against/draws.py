"""Arguments for the cases that a source has, and that another compiler may have lost."""

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.binary.model import Program
from tcomp.checker.against.original import divides_integers
from tcomp.checker.coverage import Coverage
from tcomp.checker.edges import FROM_THE_END, drawn
from tcomp.checker.inputs import generate
from tcomp.checker.slicing import with_bodies
from tcomp.core.dtypes import Array, DType, saturated
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import BinaryPredicate
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.dataflow import Dataflow
from tcomp.transforms.ttir.weights import LAYERS

_HUGE = 2**10
_FEW, _REDRAWS = 8, 8
"""An argument of so few integers, such as a position, is drawn so many times more."""


def for_source(
    original: FuncOp, program: Program, first: Sequence[Array], seed: int
) -> Iterator[tuple[str, list[Array]]]:
    """A `relu6` that became `relu` needs values past 6, and an unshifted softmax far more."""
    coverage = Coverage(original, program, blank=[], of_ops=True)
    coverage.reaches_more(first)
    yield from coverage.draws(seed)
    signed = _compared_integers(original)
    has_few = coverage.is_small and any(spec_of(arg).size < _FEW for arg in signed)
    for number in range(_REDRAWS if has_few else bool(signed)):
        others = drawn(program, FROM_THE_END, [seed, number], ())
        both = zip(original.args, others, first, strict=True)
        arrays = [other if arg in signed else usual for arg, other, usual in both]
        if coverage.is_small or coverage.reaches_more(arrays):
            yield FROM_THE_END, arrays
    if scaling := _scaling_exponents(original):
        pairs = zip(original.args, generate(program, seed=seed), strict=True)
        yield "huge exponents", [_huge(x) if arg in scaling else x for arg, x in pairs]


def _compared_integers(function: FuncOp) -> set[SSAValue]:
    """The arguments that the program may expect to be negative, as it compares or divides them."""
    ops = list(with_bodies(function.body.ops))
    asking = (op for op in ops if isinstance(op, BinaryPredicate) or divides_integers(op))
    flow = Dataflow(ops, lambda value: is_tensor(value) and not spec_of(value).dtype.is_float)
    sources = flow.upstream((value for op in asking for value in op.operands), lambda _: True)
    return {arg for arg in function.args if arg in sources and not spec_of(arg).dtype.is_float}


def _huge(x: Array) -> Array:
    dtype = DType.of(x.dtype)
    return saturated(x.astype(np.float64) * _HUGE, dtype) if dtype.is_float else x


def _scaling_exponents(function: FuncOp) -> set[SSAValue]:
    """The arguments that are nearest to each `exp`. A norm or a clamp would undo earlier ones."""
    ops = list(with_bodies(function.body.ops))
    flow, arguments = Dataflow(ops), set[SSAValue](function.args)

    def weights(op: Operation) -> set[SSAValue]:
        return arguments & flow.before_moves([op.operands[1]])

    layers = {op: found for op in ops if isinstance(op, LAYERS) and (found := weights(op))}
    exponents = (op.input for op in ops if isinstance(op, ttir.ExpOp | ttir.SoftmaxOp))
    reached = flow.upstream(exponents, lambda op: op not in layers)
    nearest = (found for op, found in layers.items() if op.results[0] in reached)
    return (arguments & reached).union(*nearest)
