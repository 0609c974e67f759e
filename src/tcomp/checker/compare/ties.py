"""Judging an index by the value that it chooses, so that a near tie may go either way."""

import numpy as np
from xdsl.ir import SSAValue

from tcomp.checker.reference.reduction import candidates
from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Reshape
from tcomp.dialects.ops.reduction import ArgMax
from tcomp.dialects.ops.sorting import Ranking
from tcomp.ir.types import spec_of

Chooser = ArgMax | Ranking


def chooser_behind(value: SSAValue) -> Chooser | None:
    """The op that gave `value` as indices, if one did."""
    while isinstance(op := value.owner, Typecast | Reshape | ttir.SqueezeOp | ttir.UnsqueezeOp):
        value = op.input
    is_index = isinstance(op, Chooser) and value is op.results[-1] and spec_of(value).size > 0
    return op if is_index and isinstance(op, Chooser) else None


def chosen(op: Chooser, indices: Array, values: Array) -> Array:
    """Those of the op's input `values` that `indices` name.

    They are infinite in a row with an index that is out of range or repeated.
    """
    index = indices.astype(np.int64).ravel()[places := _places(op)]
    taken = np.take_along_axis(_rows(op, values.astype(np.float64)), index % op.count(), 1)
    valid = (index == index % op.count()).all(1) & np.diff(np.sort(index)).all(1)
    found = np.empty(indices.size)
    found[places] = np.where(valid[:, None], taken, np.inf)
    return found.reshape(indices.shape)


def standing(op: Chooser, actual: Array, expected: Array, values: Array) -> tuple[Array, Array]:
    """What two sets of indices choose, without an offset that a row's candidates share.

    Among scores from 1000 to 1001, the lowest is within 0.1% of the best, and is no near tie.
    """
    got, wanted = (chosen(op, indices, values) for indices in (actual, expected))
    places, offsets = _places(op), np.empty(expected.size)
    with np.errstate(all="ignore"):
        middle = np.median(_rows(op, values.astype(np.float64)), 1, keepdims=True)
        best = np.nan_to_num(wanted.ravel()[places], posinf=0, neginf=0)
        is_shared = np.abs(best - middle).sum(1) < np.abs(best).sum(1)  # Or it is a mask's.
    offsets[places] = np.where(is_shared[:, None], middle, 0)
    return got - offsets.reshape(got.shape), wanted - offsets.reshape(got.shape)


def _places(op: Chooser) -> Array:
    """For each row, where its indices are in the flattened result."""
    spec = spec_of(op.results[-1])
    return _rows(op, np.arange(spec.size).reshape(spec.shape), of_result=True)


def _rows(op: Chooser, x: Array, of_result: bool = False) -> Array:
    """A row for each set of candidates: in the input the candidates, in the result those chosen."""
    if isinstance(op, Ranking):
        return np.moveaxis(x, op.along(), -1).reshape(-1, x.shape[op.along()])
    return x.reshape(-1, 1) if of_result else candidates(op, x).reshape(-1, op.count())
