"""Writes to a KV cache, as a `tensor.scatter` of its rows. A runtime can do that in place."""

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.transforms.common.reshaping import permuted, reshaped
from tcomp.transforms.linalg.building import loop_counters
from tcomp.transforms.ttir.convert_to_linalg.elementwise import pointwise
from tcomp.transforms.ttir.convert_to_linalg.indexing import at_integers, checked

_USERS, _POSITIONS = 0, 2
"""A cache's axes are Users x Heads x Length x Width."""


def positions_from(emit: Emitter, start: SSAValue | None, count: int, cache: SSAValue) -> SSAValue:
    """So many from each start, or from 0, as Starts x Count. One outside the cache is an error."""
    starts = [] if start is None else [reshaped(emit, start, (spec_of(start).size, 1))]

    def body(s: Scalars, *first: SSAValue) -> SSAValue:
        nth = s.cast(s.add(linalg.IndexOp(1)), i64)
        return s.trace(m.add, s.cast(first[0], i64, first[0].type == i1), nth) if first else nth

    run = pointwise(emit, starts, (shape_of(starts[0])[0] if starts else 1, count), i64, body)
    return checked(emit, run, shape_of(cache)[_POSITIONS], "positions of the cache")


def _written(op: CacheWrite, emit: Emitter, rows: SSAValue, start: SSAValue | None) -> SSAValue:
    """`rows` is Users x Count x Heads x Width."""
    users, count = shape_of(rows)[:2]
    positions = positions_from(emit, start, count, op.written)

    def coordinate(position: Scalar, user: Scalar, which: Scalar) -> Scalar:
        return m.select(which == 0, user + plain(op.batch_offset), position)

    def body(s: Scalars, position: SSAValue) -> SSAValue:
        user, _, which = (s.cast(counter, i32) for counter in loop_counters(s, 3))
        return s.trace(coordinate, position, user, which)

    positions = reshaped(emit, positions, (*shape_of(positions), 1))
    places = pointwise(emit, [positions], (users, count, 2), i32, body)
    return emit(linalg.ScatterOp(rows, op.written, places, (_USERS, _POSITIONS)))


def _update_cache(op: ttir.UpdateCacheOp, emit: Emitter) -> SSAValue:
    return _written(op, emit, permuted(emit, op.input, (2, 0, 1, 3)), op.update_index)


def _fill_cache(op: ttir.FillCacheOp, emit: Emitter) -> SSAValue:
    return _written(op, emit, permuted(emit, op.input, (0, 2, 1, 3)), op.start)


RULES: dict[type[Operation], Rule] = {
    ttir.UpdateCacheOp: at_integers(2, _update_cache),
    ttir.FillCacheOp: _fill_cache,
}
