"""Telling a wrong index from one that chose between values that only rounding sets apart."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.signatures.elementwise import Typecast
from tcomp.dialects.signatures.movement import Reshape
from tcomp.dialects.signatures.reduction import ArgMax
from tcomp.dialects.signatures.sorting import Ranking
from tcomp.dtypes import Array
from tcomp.ir.types import spec_of
from tcomp.reference.reduction import candidates

Chooser = ArgMax | Ranking


def chooser_behind(value: SSAValue) -> Chooser | None:
    """The op that gave `value` as indices into floats, if one did."""
    while isinstance(op := value.owner, Typecast | Reshape | ttir.SqueezeOp | ttir.UnsqueezeOp):
        value = op.input
    if isinstance(op, Chooser) and value is op.results[-1] and op.operand_dtype().is_float:
        return op
    return None


def near_ties(op: Chooser, chosen: Array, values: Array, samples: Sequence[Array]) -> Array | None:
    """Where the index in `chosen` is that of a value that rounding could have put in its place."""
    if not 0 < chosen.size == spec_of(op.results[-1]).size:
        return None
    places, count = _places(op), op.count()
    index = chosen.astype(np.int64).ravel()[places]
    rows, *others = (_rows(op, x.astype(np.float64)) for x in (values, *samples))
    with np.errstate(invalid="ignore"):
        noise = np.nan_to_num(np.abs(np.stack(others) - rows), posinf=0).max(axis=(0, 2))
        ordered = np.sort(rows)
        descending = isinstance(op, ArgMax) or op.is_descending()
        wanted = (ordered[:, ::-1] if descending else ordered)[:, : index.shape[1]]
        gap = np.abs(np.take_along_axis(rows, index % count, 1) - wanted)
    ties = np.empty(chosen.size, bool)
    ties[places] = (index == index % count) & (gap < 2 * noise[:, None])
    return ties.reshape(chosen.shape) & ~repeats(op, chosen)


def repeats(op: Chooser, chosen: Array) -> Array:
    """All of each row that names one candidate twice, which no rounding explains."""
    places, found = _places(op), np.empty(chosen.size, bool)
    index = chosen.astype(np.int64).ravel()[places]
    found[places] = ~np.diff(np.sort(index)).all(1, keepdims=True)
    return found.reshape(chosen.shape)


def _places(op: Chooser) -> Array:
    spec = spec_of(op.results[-1])
    return _rows(op, np.arange(spec.size).reshape(spec.shape), of_result=True)


def _rows(op: Chooser, x: Array, of_result: bool = False) -> Array:
    """A row for each set of candidates: in the input the candidates, in the result those chosen."""
    if isinstance(op, Ranking):
        return np.moveaxis(x, op.along(), -1).reshape(-1, x.shape[op.along()])
    return x.reshape(-1, 1) if of_result else candidates(op, x).reshape(-1, op.count())
