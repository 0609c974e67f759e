"""A linalg op on tensors, seen as a loop nest that the array can run."""

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.core.errors import byte_size
from tcomp.dialects import linalg
from tcomp.ir.definition import copied
from tcomp.ir.types import is_tensor, spec_of
from tcomp.targets.aie import CORE, HOST_BYTES
from tcomp.transforms.aie.mapping import Nest, Operand
from tcomp.transforms.linalg.building import reads

TYPES = (DType.F32, DType.BF16, DType.I8, DType.I16, DType.I32)

NO_DESIGN = "the array has no design for it"
NO_REDUCTIONS = "the array runs no reduction but a matmul"


def lacks_type(dtype: DType) -> str:
    return f"the array takes {', '.join(TYPES)}, not {dtype}"


def obstacle(op: linalg.Structured) -> str | None:
    """Why the op cannot run on the array, if it cannot."""
    inputs, body = tensor_inputs(op), op.body()
    if op.reduced() and not linalg.roles_of(op):
        return NO_REDUCTIONS
    if len(op.outputs) > 1:
        return f"a design has one result, and this has {len(op.outputs)}"
    if not 0 < len(inputs) <= CORE.channels:
        return f"a core reads 1 or {CORE.channels} tensors, and this reads {len(inputs)}"
    types = [linalg.scalar_dtype(value) for value in (*inputs, *op.outputs)]
    types += [
        t for step in body.ops for v in step.results if (t := linalg.scalar_dtype(v)).is_float
    ]
    if other := next((dtype for dtype in types if dtype not in TYPES), None):
        return lacks_type(other)
    if not all(op.loops()):
        return "it has no elements"
    # The audit refuses such a program. Its design could take millions of descriptors first.
    if (size := sum(spec_of(value).nbytes for value in {*inputs, *op.results})) > HOST_BYTES:
        return f"its tensors take {byte_size(size)}, and shims reach {byte_size(HOST_BYTES)}"
    if None in map(linalg.axes_of, op.maps()) or any(map(_takes_a_corner, reads(op))):
        return "its indices are not plain loop counters"
    if isinstance(op, linalg.GenericOp) and op.extracts():
        return "a core holds only tiles, and this reads a tensor at any index"
    if any(isinstance(step, linalg.IndexOp) for step in body.ops):
        return "a core does not know where in the tensor its tile lies"
    used = {v for step in body.ops for v in step.operands if not body.is_ancestor(v.owner)}
    scalars = used | {value for value in op.inputs if not is_tensor(value)}
    if not all(isinstance(value.owner, linalg.ConstantOp) for value in scalars):
        return "it takes a scalar that is not a constant"
    return None


def _takes_a_corner(read: tuple[SSAValue, linalg.Axes]) -> bool:
    pairs = zip(read[1], linalg.extents(read[0]), strict=True)
    return any(loop is None and size > 1 for loop, size in pairs)


def tensor_inputs(op: linalg.Structured) -> list[SSAValue]:
    """What must be sent to the cores: an elementwise op may read its output's old value too."""
    return [op.operands[position] for position in _sent(op)]


def _sent(op: linalg.Structured) -> list[int]:
    reads_output = not op.reduced() and op.body().args[-1].uses
    count = len(op.inputs) + bool(reads_output)
    return [position for position in range(count) if is_tensor(op.operands[position])]


def nest_of(op: linalg.Structured) -> Nest:
    """With no loop of one trip, and one loop for any run of them that the operands keep together.

    `a[i, j, k] + b[k]` on 2x3x4 has loops of 6 and 4, and reads `a` as 6x4.
    """
    sizes, every = op.loops(), reads(op)
    operands = [every[position] for position in (*_sent(op), -1)]
    lists = [[a for a in axes if a is not None and sizes[a] > 1] for _, axes in operands]
    # Every core needs a parallel loop to have a share of, and a matmul needs its reduction.
    if not lists[-1]:
        lists[0].insert(0, len(sizes))
        lists[-1].append(len(sizes))
    if not (reduced := [loop for loop in op.reduced() if sizes[loop] > 1]) and op.reduced():
        reduced = [op.reduced()[0]]
        lists[0], lists[1] = lists[0] + reduced, reduced + lists[1]

    runs: list[list[int]] = []
    for loop in (*lists[-1], *reduced):
        if runs and all(_follows(loop, runs[-1][-1], axes) for axes in lists):
            runs[-1].append(loop)
        else:
            runs.append([loop])
    numbers = {run[0]: number for number, run in enumerate(runs)}
    *inputs, output = (
        Operand(tuple(numbers[a] for a in axes if a in numbers), spec_of(value).dtype)
        for axes, (value, _) in zip(lists, operands, strict=True)
    )
    loops = tuple(math.prod((*sizes, 1)[loop] for loop in run) for run in runs)
    return Nest(loops, tuple(inputs), output)


def _follows(loop: int, before: int, axes: Sequence[int]) -> bool:
    if loop in axes and before in axes:
        return axes.index(loop) == axes.index(before) + 1
    return loop not in axes and before not in axes


def closed_body(op: linalg.Structured) -> Block:
    """An elementwise op's body on an element of each of `tensor_inputs` and one of its output.

    It has its own copy of each constant that the op takes from outside.
    """
    old, sent = op.body(), _sent(op)
    body = Block(arg_types=[old.args[position].type for position in (*sent, -1)])
    values: dict[SSAValue, SSAValue] = {old.args[p]: body.args[i] for i, p in enumerate(sent)}
    given: dict[SSAValue, SSAValue] = dict(zip(old.args, op.operands, strict=True))
    for step in old.ops:
        for value in (value for value in step.operands if value not in values):
            maker = given.get(value, value).owner
            assert isinstance(maker, Operation)
            body.add_op(constant := maker.clone())
            values[value] = constant.results[0]
        body.add_op(copied(step, values))
    return body
