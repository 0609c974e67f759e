"""The ops of a block. xDSL makes several calls for each that it lists or adds."""

from xdsl.ir import Block, Operation


def ops_in(block: Block) -> list[Operation]:
    ops, op = [], block.first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


def link(op: Operation, block: Block, before: Operation | None = None) -> None:
    """Put a new op in a block, by default at its end."""
    assert op.parent is None and (before is None or before.parent is block)
    previous = before._prev_op if before else block._last_op
    op.parent, op._prev_op, op._next_op = block, previous, before
    if previous is None:
        block._first_op = op
    else:
        previous._next_op = op
    if before is None:
        block._last_op = op
    else:
        before._prev_op = op


def walk(root: Operation) -> list[Operation]:
    """It and all the ops inside it, each before those that it holds."""
    ops = [root]
    for block in (block for region in root.regions for block in region.blocks):
        for op in ops_in(block):
            ops += walk(op) if op.regions else (op,)
    return ops
