"""Fuse each chain of parallel generics into one.

Guarantees: the same bits, since every scalar op keeps its type, and nothing is computed twice.
A generic that only copies (a transpose, a broadcast) goes into the maps of all that read it.

    %0 = generic ins(%b) { yield }, broadcasting
    %1 = generic ins(%x, %0) { addf }           ->      generic ins(%x, %b) { addf, maximumf }
    generic ins(%1) { maximumf }
"""

from collections.abc import Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tcomp.dialects import linalg
from tcomp.dialects.linalg import Axes, GenericOp
from tcomp.ir.definition import copied
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, replace_op, users
from tcomp.transforms.linalg.building import Read, is_parallel_generic, reads
from tcomp.transforms.linalg.labels import label, labels


class FuseElementwise(Pass):
    name = "linalg-fuse-elementwise-ops"

    max_inputs: int = 0
    """The most tensors that fusion may leave one generic to read; 0 for no limit."""

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            block = function.body.block
            for consumer in list(block.ops):
                _fold_copies(consumer)
            erase_unused(block.ops)
            order = {inner: position for position, inner in enumerate(block.ops)}
            for root in reversed(order):
                if root.parent is not None and is_parallel_generic(root):
                    _fuse(root, *_chain(root, order, self.max_inputs))
            erase_unused(block.ops)


def _is_producer(op: object) -> TypeGuard[GenericOp]:
    """Whether its one result is a function of its inputs alone, with an axis for each loop."""
    return (
        is_parallel_generic(op)
        and len(op.outputs) == 1
        and not op.body().args[-1].uses
        and None not in reads(op)[-1][1]
    )


def _loops(producer: GenericOp, axes: Axes) -> Axes:
    """The consumer's loop for each of the producer's, if it reads the result by `axes`."""
    written = reads(producer)[-1][1]
    return tuple(axes[written.index(loop)] for loop in range(len(written)))


def _inputs(op: GenericOp, loops: Axes) -> list[Read]:
    return [
        (value, tuple(None if loop is None else loops[loop] for loop in axes))
        for value, axes in reads(op)[: len(op.inputs)]
    ]


def _fold_copies(op: Operation) -> None:
    if not isinstance(op, GenericOp | linalg.Contraction) or not op.results:
        return
    if None in map(linalg.axes_of, op.maps()):
        return
    operands = before = reads(op)
    for position, (value, axes) in enumerate(before[: len(op.inputs)]):
        copy = value.owner
        if not _is_producer(copy) or len(copy.body().ops) > 1:
            continue
        if list(next(iter(copy.body().ops)).operands) != list(copy.body().args[:-1]):
            continue
        (read,) = _inputs(copy, _loops(copy, axes))
        # A reduction's loops must keep their bounds, and a matmul's their roles.
        if not op.reduced() or (len(read[1]) == len(axes) and {*read[1]} == {*axes}):
            operands = [*operands[:position], read, *operands[position + 1 :]]
    if operands == before:
        return
    values = [value for value, _ in operands]
    maps = [linalg.map_of(op.maps()[0].num_dims, axes) for _, axes in operands]
    if isinstance(op, GenericOp):
        op.operands, op.indexing_maps = values, linalg.syntax.maps_attribute(maps)
    else:
        folded = linalg.contraction_of(values[0], values[1], values[2], maps)
        folded.attributes |= op.attributes
        _replace(op, folded)


def _chain(
    root: GenericOp, order: dict[Operation, int], limit: int
) -> tuple[dict[GenericOp, Axes], list[Read]]:
    """The generics that only `root` needs, last first, each with its loops; and what they read."""
    chain: dict[GenericOp, Axes] = {root: tuple(range(len(root.iterator_types)))}
    inputs = list(dict.fromkeys(_inputs(root, chain[root])))
    seen: set[Operation] = set()
    # The last first: by then, all of a producer's users that can join the chain have.
    while pending := [
        op for value, _ in inputs if _is_producer(op := value.owner) and op not in seen
    ]:
        seen.add(producer := max(pending, key=order.__getitem__))
        read, *others = (read for read in inputs if read[0].owner is producer)
        outputs = (value for op in chain for value in op.outputs)
        if others or not chain.keys() >= {*users(read[0])} or read[0] in outputs:
            continue
        loops, at = _loops(producer, read[1]), inputs.index(read)
        wider = list(dict.fromkeys([*inputs[:at], *_inputs(producer, loops), *inputs[at + 1 :]]))
        if not limit or len(wider) <= max(limit, len(inputs)):
            chain[producer], inputs = loops, wider
    return chain, inputs


def _fuse(root: GenericOp, chain: dict[GenericOp, Axes], inputs: Sequence[Read]) -> None:
    if len(chain) == 1:
        return
    operands = [*inputs, *reads(root)[len(root.inputs) :]]
    body = Block(arg_types=(linalg.element_of(value) for value, _ in operands))
    elements: dict[Read, SSAValue] = dict(zip(inputs, body.args, strict=False))
    for op, loops in reversed(chain.items()):
        arguments = [*map(elements.__getitem__, _inputs(op, loops)), *body.args[len(inputs) :]]
        values: dict[SSAValue, SSAValue] = dict(zip(op.body().args, arguments, strict=False))
        *steps, end = op.body().ops
        for step in steps:
            body.add_op(new := _copy(step, values, loops))
            values[step.results[0]] = new.results[0]
        yielded = [values.get(value, value) for value in end.operands]
        if op is not root:
            written = reads(op)[-1][1]
            elements[op.results[0], tuple(loops[loop or 0] for loop in written)] = yielded[0]
    body.add_op(linalg.YieldOp(*yielded))
    maps = [linalg.map_of(len(root.iterator_types), axes) for _, axes in operands]
    fused = GenericOp([value for value, _ in inputs], root.outputs, maps, body)
    label(fused, labels(*reversed(chain)))
    _replace(root, fused)


def _copy(step: Operation, values: dict[SSAValue, SSAValue], loops: Axes) -> Operation:
    if not isinstance(step, linalg.IndexOp):
        return copied(step, values)
    loop = loops[step.loop]
    return linalg.ConstantOp.of(0, IndexType()) if loop is None else linalg.IndexOp(loop)


def _replace(old: Operation, new: Operation) -> None:
    Emitter.before(old).insert(new)
    replace_op(old, new.results)
