"""A parallel generic, rewritten to loop over the stored axes of its first output.

The body stays as it is. Each stored axis of an operand is one digit of one loop's counter, so its
new index is the output's axis that holds the same digit. That works only if the two split the loop
alike: an operand that does not is repacked first.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, SSAValue

from tcomp.dialects import linalg
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.ir.definition import copied
from tcomp.ir.rewrite import Emitter
from tcomp.layout.swizzle import Place
from tcomp.transforms.encoding.packed import Packed
from tcomp.transforms.linalg.building import reads
from tcomp.transforms.linalg.labels import label, labels

Digit = tuple[int | None, int, int]
"""A loop, a step and a size: `counter // step % size`. An axis that is read at 0 has no loop."""


def digits(places: Sequence[Place], axes: Axes) -> list[Digit]:
    return [(axes[axis], step, size) for axis, step, size in places]


def stored_map(operand: Sequence[Digit], output: Sequence[Digit]) -> Axes | None:
    """The output's stored axis for each of the operand's. None if they split some loop unalike.

    A vector of 64 is broadcast along the rows of a 64x128 matrix:

    >>> from tcomp.layout.swizzle import Packing
    >>> vector = Packing((0,), (16,), (0,), expand_shape=((2, 8),), permutation=(1, 0))
    >>> matrix = Packing((0, 1), (16, 64), (1, 0), ((2, 8), (4, 16)), permutation=(1, 3, 0, 2))

    The vector is stored as 4x8x2. For element i, those are i // 16, i % 8 and i // 8 % 2:

    >>> operand = digits(vector.places((64,)), axes=(0,))
    >>> operand
    [(0, 16, 4), (0, 1, 8), (0, 8, 2)]

    The matrix is stored as 2x4x8x16x2x4. Its outer order is (1, 0), so the tiles of loop 1 are
    counted first:

    >>> output = digits(matrix.places((64, 128)), axes=(0, 1))
    >>> output
    [(1, 64, 2), (0, 16, 4), (0, 1, 8), (1, 1, 16), (0, 8, 2), (1, 16, 4)]

    Looking up each digit needs no inverse of any permutation:

    >>> stored_map(operand, output)
    (1, 2, 4)
    """
    loops = {loop for loop, _, _ in operand}
    needed = {digit for digit in output if digit[0] in loops and digit[2] > 1}
    if needed != {digit for digit in operand if digit[0] is not None and digit[2] > 1}:
        return None
    unclaimed: list[Digit | None] = list(output)  # Digits of size 1 may repeat.
    found: list[int | None] = []
    for digit in operand:
        found.append(axis := unclaimed.index(digit) if digit in unclaimed else None)
        if axis is not None:
            unclaimed[axis] = None
    return tuple(found)


def can_swizzle(op: linalg.Structured) -> bool:
    if isinstance(op, linalg.GenericOp) and op.extracts():  # Padding would give it bad indices.
        return False
    if op.reduced() or None in map(linalg.axes_of, op.maps()):
        return False
    return all(None not in axes for _, axes in reads(op)[len(op.inputs) :])


def swizzled_generic(
    emit: Emitter, op: linalg.Structured, operands: Sequence[Packed]
) -> list[Packed]:
    """Each result is packed as its output was, if that agrees with the first."""
    count, all_axes = len(op.inputs), [axes for _, axes in reads(op)]
    lead, lead_axes = operands[count], all_axes[count]
    loops = digits(lead.packing.places(lead.shape), lead_axes)
    agreeing, maps = [], []
    for position, (operand, axes) in enumerate(zip(operands, all_axes, strict=True)):
        found = stored_map(digits(operand.packing.places(operand.shape), axes), loops)
        if found is None or (position >= count and (None in found or len(found) < len(loops))):
            in_lead = [None if a is None else lead_axes.index(a) for a in axes]
            matching = lead.packing.select(in_lead)
            operand = operand.stored_as(emit, matching)
            found = stored_map(digits(matching.places(operand.shape), axes), loops)
        assert found is not None
        agreeing.append(operand)
        maps.append(linalg.map_of(len(loops), found))
    values = [operand.value for operand in agreeing]
    emit.insert(new := linalg.GenericOp(values[:count], values[count:], maps, _body(op, loops)))
    label(new, labels(op))
    pairs = zip(agreeing[count:], new.results, strict=True)
    return [replace(output, value=result, zero_padded=False) for output, result in pairs]


def _body(op: linalg.Structured, loops: Sequence[Digit]) -> Block:
    """A copy, in which each old counter is put together from its digits."""
    old = op.body()
    new = Block(arg_types=old.arg_types)
    values: dict[SSAValue, SSAValue] = dict(zip(old.args, new.args, strict=True))
    s = Scalars(new)
    for step in old.ops:
        if not isinstance(step, linalg.IndexOp):
            new.add_op(copied(step, values))
            continue
        counter = s.constant(0, IndexType())
        for axis, (loop, weight, _) in enumerate(loops):
            if loop == step.loop:
                term = s("arith.muli", s.add(linalg.IndexOp(axis)), s.constant(weight, IndexType()))
                counter = s("arith.addi", counter, term)
        values[step.result] = counter
    return new
