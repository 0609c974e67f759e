"""The ops of StableHLO that TTIR cannot say and linalg can. They come here in the host dialect.

No index is an error here: a slice is moved inside its operand, and a scatter drops what sticks out.
"""

from collections.abc import Sequence
from itertools import count
from math import prod

from xdsl.dialects.builtin import IndexType, IntegerType, Signedness, i64
from xdsl.ir import Operation, SSAValue

from tcomp import scalar
from tcomp.core.dtypes import DType
from tcomp.dialects import host, linalg
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo import Indexing
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Definition
from tcomp.transforms.linalg.building import Read, empty, extracted, generic, loop_counters, sliced
from tcomp.transforms.ttir.convert_to_linalg.elementwise import pointwise
from tcomp.transforms.ttir.convert_to_linalg.indexing import has_few_indices

_COMBINERS = {each.name: each for each in (m.add, m.multiply, m.maximum, m.minimum)}


def _start(s: Scalars, written: SSAValue, latest: int) -> SSAValue:
    """As an index from 0 to `latest`."""
    wide = i64 if linalg.is_signless(written.type) else IntegerType(64, Signedness.UNSIGNED)
    clamped = s.trace(lambda x: formulas.clip(x, 0, latest), s.cast(written, wide))
    return s.cast(clamped, IndexType())


def _if_own(
    s: Scalars, new: SSAValue, old: SSAValue, tests: Sequence[Sequence[SSAValue]]
) -> SSAValue:
    """`new`, if in each test an index into an update is the same as the nearest one inside it."""
    for own, nearest in tests:
        new = s.trace(lambda a, b, new, old: m.select(a == b, new, old), own, nearest, new, old)
    return new


def _dynamic_slice(op: host.DynamicSliceOp, emit: Emitter) -> SSAValue:
    shape, whole = op.spec.shape, op.source.shape

    def body(s: Scalars, *starts: SSAValue) -> SSAValue:
        indices = loop_counters(s, len(shape))
        for axis, start in enumerate(starts):
            if latest := whole[axis] - shape[axis]:
                indices[axis] = s.trace(m.add, _start(s, start, latest), indices[axis])
        return extracted(s, op.operand, indices)

    return pointwise(emit, op.start_indices, shape, linalg.element_of(op.operand), body)


def _dynamic_update_slice(op: host.DynamicUpdateSliceOp, emit: Emitter) -> SSAValue:
    """Each place reads the nearest element of the update, and keeps it if that is its own."""
    shape, sizes = op.spec.shape, shape_of(op.update)

    def body(s: Scalars, old: SSAValue, *starts: SSAValue) -> SSAValue:
        indices, tests = loop_counters(s, len(shape)), []
        for axis, start in enumerate(starts):
            if latest := shape[axis] - sizes[axis]:
                own = s.trace(m.subtract, indices[axis], _start(s, start, latest))
                indices[axis] = _start(s, own, sizes[axis] - 1)
                tests.append((own, indices[axis]))
        return _if_own(s, extracted(s, op.update, indices), old, tests)

    operands = [op.operand, *op.start_indices]
    return pointwise(emit, operands, shape, linalg.element_of(op.operand), body)


def _entries(emit: Emitter, indices: SSAValue, vector: int, across: Axes) -> list[Read]:
    """A tensor for each entry of the index vectors. `across` are the loops of the other axes."""
    whole = list(map(range, shape_of(indices)))
    if vector == len(whole):
        return [(indices, across)]
    cuts = ([*whole[:vector], range(at, at + 1), *whole[vector + 1 :]] for at in whole[vector])
    return [
        (sliced(emit, indices, cut), (*across[:vector], None, *across[vector:])) for cut in cuts
    ]


def _batches(how: Indexing) -> dict[int, int]:
    """For each batch axis of the operand, that of the indices, not counting their vectors' axis."""
    return {own: i - (i > how.vector) for own, i in zip(how.batch, how.index_batch, strict=True)}


def _gather(op: host.GatherOp, emit: Emitter) -> SSAValue:
    how, shape, whole = op.indexing, op.spec.shape, op.source.shape
    loops = tuple(range(len(shape)))
    across = tuple(loop for loop in loops if loop not in how.window)
    windows = dict(zip(how.spanned(len(whole)), how.window, strict=True))
    walked = windows | {axis: across[i] for axis, i in _batches(how).items()}

    def body(s: Scalars, *starts: SSAValue) -> SSAValue:
        counters, zero = loop_counters(s, len(shape)), s.constant(0, IndexType())
        indices = [counters[walked[axis]] if axis in walked else zero for axis in range(len(whole))]
        for axis, start in zip(how.indexed, starts, strict=False):
            if latest := whole[axis] - (shape[windows[axis]] if axis in windows else 1):
                indices[axis] = s.trace(m.add, _start(s, start, latest), indices[axis])
        return extracted(s, op.operand, indices)

    inputs = _entries(emit, op.start_indices, how.vector, across)
    output = empty(emit, shape, linalg.element_of(op.operand)), loops
    return generic(emit, len(loops), inputs, output, body)


def _combiner(op: host.ScatterOp) -> Definition | None:
    if len(op.results) > 1:
        return None
    if (body := op.bodies.data[0].data).results == (1,):
        return lambda old, new: new
    (name,) = body.combiners() or [""]
    is_plain = set(body.dtypes()) == {spec_of(op.results[0]).dtype} - {DType.BOOL}
    return _COMBINERS.get(name) if is_plain else None


def _scatter(op: host.ScatterOp, emit: Emitter) -> SSAValue | None:
    """Each place goes through the index vectors, and takes its part of each window on it."""
    if not (combine := _combiner(op)) or not (how := op.indexing).indexed:
        return None
    (x, indices, updates), shape = op.data(3), shape_of(op.results[0])
    rank, given = len(shape), shape_of(updates)
    listing = [axis for axis in range(len(given)) if axis not in how.window]
    batches, reduced = {i: axis for axis, i in _batches(how).items()}, count(rank)
    across = tuple(batches[i] if i in batches else next(reduced) for i in range(len(listing)))
    loops = dict(zip(listing, across, strict=True))
    if not has_few_indices(op, prod(given[axis] for axis in listing if loops[axis] >= rank)):
        return None
    windows = dict(zip(how.spanned(rank), how.window, strict=True))

    def body(s: Scalars, *elements: SSAValue) -> SSAValue:
        (*starts, old), counters = elements, loop_counters(s, depth)
        own, tests = counters[:rank], []
        for axis, start in zip(how.indexed, starts, strict=True):
            start = start if linalg.is_signless(start.type) else _start(s, start, shape[axis])
            own[axis] = s.trace(m.subtract, own[axis], start)
        at = {axis: counters[loop] for axis, loop in loops.items()}
        for axis in (axis for axis in range(rank) if axis not in how.batch):
            size, nearest = given[windows[axis]] if axis in windows else 1, own[axis]
            if axis in how.indexed or size < shape[axis]:
                tests.append((own[axis], nearest := _start(s, own[axis], size - 1)))
            if axis in windows:
                at[windows[axis]] = nearest
        new = extracted(s, updates, [at[axis] for axis in sorted(at)])
        return _if_own(s, s.trace(combine, old, new), old, tests)

    depth, inputs = next(reduced), _entries(emit, indices, how.vector, across)
    return generic(emit, depth, inputs, (x, tuple(range(rank))), body)


def _map(op: host.MapOp, emit: Emitter) -> SSAValue | None:
    """One function of floats that the math dialect has, such as rounding."""
    (arguments, steps, results), (shape, dtype) = op.bodies.data[0].data, spec_of(op.results[0])
    inputs = tuple(range(len(arguments)))
    if [step.operands for step in steps] != [inputs] or results != (len(inputs),):
        return None
    function = scalar.BY_NAME.get(steps[0].function)
    if not (function and {*arguments} == {dtype} and dtype.is_float):
        return None
    if function is m.convert or not linalg.spelling_of(function, dtype):
        return None
    operands, element = op.data(len(inputs)), linalg.element_of(op.results[0])
    return pointwise(emit, operands, shape, element, lambda s, *xs: s.trace(function, *xs))


RULES: dict[type[Operation], Rule] = {
    host.DynamicSliceOp: _dynamic_slice,
    host.DynamicUpdateSliceOp: _dynamic_update_slice,
    host.GatherOp: _gather,
    host.ScatterOp: _scatter,
    host.MapOp: _map,
}
