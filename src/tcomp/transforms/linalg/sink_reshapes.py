"""Move the expansion of a matmul's result past the parallel generics that follow it.

Needs: fused generics. Guarantees: the same bits. The generics then have the matmul's shape, so they
can be fused with its bias and stay in its layout, and a matmul after them finds its matrix ready.

    %0 = expand_shape %matmul : 98x64 into 2x7x7x64
    %1 = generic ins(%0) { maximumf }       ->      %1 = generic ins(%matmul) { maximumf }
    matmul(collapse_shape %1 : 98x64, %w)           matmul(%1, %w)
"""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg
from tcomp.dialects.encoding import encoding_of
from tcomp.dialects.linalg import Axes, GenericOp
from tcomp.ir.definition import copied
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.transforms.linalg.building import Read, empty, is_parallel_generic, reads
from tcomp.transforms.linalg.labels import label, labels

Runs = Sequence[Axes]
"""For each new loop, the old ones that it joins. Those of one trip are left out."""


class SinkReshapes(Pass):
    name = "iree-dispatch-creation-sink-reshapes"

    def run(self, module: ModuleOp) -> None:
        products: set[SSAValue] = set()
        """The results of matmuls, and of the parallel generics after them."""

        def sink(op: Operation, emit: Emitter) -> SSAValue | None:
            if isinstance(op, linalg.CollapseShapeOp):
                return _unexpanded(op.source, linalg.extents(op.result))
            if isinstance(op, linalg.Contraction):
                products.update(op.results)
            if not is_parallel_generic(op):
                return None
            if not products.isdisjoint(op.inputs):
                products.update(op.results)
            for value, axes in reads(op):
                if (
                    isinstance(last := value.owner, linalg.ExpandShapeOp)
                    and last.source in products
                ):
                    return _joined(op, emit, _runs((value, axes), last.groups))
            return None

        rewrite(module, sink)


def _unexpanded(value: SSAValue, shape: Shape) -> SSAValue | None:
    op = value.owner
    is_undone = isinstance(op, linalg.ExpandShapeOp) and linalg.extents(op.source) == shape
    return op.operands[0] if isinstance(op, Operation) and is_undone else None


def _runs(read: Read, groups: Sequence[Shape]) -> Runs:
    shape, axes = linalg.extents(read[0]), read[1]
    return [tuple(axes[axis] for axis in group if shape[axis] != 1) for group in groups]


def _grouping(read: Read, runs: Runs) -> dict[int, list[int]] | None:
    """For each new loop that an operand has, the axes that it joins. None if it parts a run.

    The axes of size 1 go with their neighbours.
    """
    shape, axes = linalg.extents(read[0]), read[1]
    long = [axis for axis, size in enumerate(shape) if size != 1]
    groups: dict[int, list[int]] = {}
    end = 0
    while long:
        for number, run in enumerate(runs):
            if run == tuple(axes[axis] for axis in long[: len(run)]):
                last, long = long[len(run) - 1], long[len(run) :]
                groups[number] = list(range(end, end := last + 1 if long else len(shape)))
                break
        else:
            return None
    return groups


def _joined(op: GenericOp, emit: Emitter, runs: Runs) -> SSAValue | None:
    """`op` with a loop for each run, and its result expanded again."""
    counts = any(isinstance(step, linalg.IndexOp) for step in op.body().ops)
    if counts or len(op.results) > 1 or any(map(encoding_of, op.operands)):
        return None
    if not all(runs) or not all(op.loops()) or any(None in run for run in runs):
        return None
    groupings = [each for read in reads(op) if (each := _grouping(read, runs)) is not None]
    if len(groupings) < len(op.operands) or len(groupings[-1]) < len(runs):
        return None
    *inputs, output = (
        _collapsed(emit, value, list(groups.values()))
        for value, groups in zip(op.operands, groupings, strict=True)
    )
    body = Block(arg_types=op.body().arg_types)
    values: dict[SSAValue, SSAValue] = dict(zip(op.body().args, body.args, strict=True))
    body.add_ops(copied(step, values) for step in op.body().ops)
    maps = [linalg.map_of(len(runs), groups) for groups in groupings]
    result = emit(joined := GenericOp(inputs, [output], maps, body))
    label(joined, labels(op))
    if result.type == op.results[0].type:
        return result
    return emit(linalg.ExpandShapeOp(result, list(groupings[-1].values()), op.results[0].type))


def _collapsed(emit: Emitter, value: SSAValue, groups: Sequence[Sequence[int]]) -> SSAValue:
    old, element = linalg.extents(value), linalg.element_of(value)
    if (shape := tuple(math.prod(old[axis] for axis in group) for group in groups)) == old:
        return value
    if isinstance(value.owner, linalg.EmptyOp):
        return empty(emit, shape, element)
    collapse = linalg.CollapseShapeOp
    return _unexpanded(value, shape) or emit(
        collapse(value, groups, linalg.tensor_of(element, shape))
    )
