"""The ops of StableHLO that TTIR cannot say and linalg can. They come here in the host dialect.

StableHLO moves each slice until it lies inside its operand, so no index here is ever out of range.
"""

from xdsl.dialects.builtin import IndexType, IntegerType, Signedness, i64
from xdsl.ir import Operation, SSAValue

from tcomp import scalar
from tcomp.dialects import host, linalg
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.transforms.linalg.building import empty, extracted, generic, loop_counters, sliced
from tcomp.transforms.ttir.convert_to_linalg.elementwise import pointwise


def _start(s: Scalars, written: SSAValue, latest: int) -> SSAValue:
    """As an index from 0 to `latest`."""
    wide = i64 if linalg.is_signless(written.type) else IntegerType(64, Signedness.UNSIGNED)
    clamped = s.trace(lambda x: formulas.clip(x, 0, latest), s.cast(written, wide))
    return s.cast(clamped, IndexType())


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

    def if_own(new: Scalar, old: Scalar, own: Scalar, nearest: Scalar) -> Scalar:
        return m.select(own == nearest, new, old)

    def body(s: Scalars, old: SSAValue, *starts: SSAValue) -> SSAValue:
        indices, tests = loop_counters(s, len(shape)), []
        for axis, start in enumerate(starts):
            if latest := shape[axis] - sizes[axis]:
                own = s.trace(m.subtract, indices[axis], _start(s, start, latest))
                indices[axis] = _start(s, own, sizes[axis] - 1)
                tests.append((own, indices[axis]))
        value = extracted(s, op.update, indices)
        for test in tests:
            value = s.trace(if_own, value, old, *test)
        return value

    operands = [op.operand, *op.start_indices]
    return pointwise(emit, operands, shape, linalg.element_of(op.operand), body)


def _gather(op: host.GatherOp, emit: Emitter) -> SSAValue:
    how, shape, whole = op.indexing, op.spec.shape, op.source.shape
    loops, given = tuple(range(len(shape))), list(map(range, shape_of(op.start_indices)))
    across: list[int | None] = [loop for loop in loops if loop not in how.window]
    """For each axis of the indices, its loop."""
    entries = [op.start_indices]
    if how.vector < len(given):
        across.insert(how.vector, None)
        before, after = given[: how.vector], given[how.vector + 1 :]
        cuts = ([*before, range(entry, entry + 1), *after] for entry in given[how.vector])
        entries = [sliced(emit, op.start_indices, cut) for cut in cuts]
    windows = dict(zip(how.spanned(len(whole)), how.window, strict=True))
    batches = zip(how.batch, how.index_batch, strict=True)
    walked = windows | {axis: across[theirs] or 0 for axis, theirs in batches}

    def body(s: Scalars, *starts: SSAValue) -> SSAValue:
        counters, zero = loop_counters(s, len(shape)), s.constant(0, IndexType())
        indices = [counters[walked[axis]] if axis in walked else zero for axis in range(len(whole))]
        for axis, start in zip(how.indexed, starts, strict=False):
            if latest := whole[axis] - (shape[windows[axis]] if axis in windows else 1):
                indices[axis] = s.trace(m.add, _start(s, start, latest), indices[axis])
        return extracted(s, op.operand, indices)

    output = empty(emit, shape, linalg.element_of(op.operand)), loops
    return generic(emit, len(loops), [(entry, tuple(across)) for entry in entries], output, body)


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
    host.MapOp: _map,
}
