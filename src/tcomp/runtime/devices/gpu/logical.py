"""What each packed tensor stands for. Only the ops that pack, unpack or repack it say so."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Shape

_REARRANGING = ("tensor.expand_shape", "tensor.collapse_shape", "linalg.transpose")


def logical_shapes(program: Program) -> dict[int, Shape]:
    """By tensor. Each has the shape that is stated nearest to it, among those of its elements."""
    shapes: dict[int, Shape] = {}
    neighbours = defaultdict[int, list[int]](list)
    for op in (*program.setup, *program.ops):
        shapes |= _stated(op, program)
        for tensor in (alike := _element_for_element(op)):
            neighbours[tensor] += alike
    pending = deque(shapes)
    while pending:
        for other in neighbours[tensor := pending.popleft()]:
            if other not in shapes:
                shapes[other] = shapes[tensor]
                pending.append(other)
    return shapes


def _stated(op: Op, program: Program) -> Iterator[tuple[int, Shape]]:
    match op.name:
        case "linalg.pack":
            yield op.results[0], program.tensors[op.operands[0]].spec.shape
        case "linalg.unpack":
            yield op.operands[0], program.tensors[op.results[0]].spec.shape
        case "tcomp.repack":
            yield from ((each, op.attributes["shape"]) for each in (*op.operands, *op.results))


def _element_for_element(op: Op) -> Sequence[int]:
    """Those of the op's tensors that have an element for each element of its result."""
    if op.name in _REARRANGING:
        return *op.operands, *op.results
    if op.name == "iree_codegen.inner_tiled":
        return op.operands[-1], *op.results
    if op.name != "linalg.generic" or op.attributes["reduced"]:
        return ()
    loops = {loop for loop, trips in enumerate(op.attributes["loops"]) if trips > 1}
    reads = zip(op.operands, op.attributes["maps"], strict=True)
    return *(tensor for tensor, indices in reads if loops <= {*indices}), *op.results
