"""Composites, tuples, loops and branches.

The regions of a loop or a branch become private functions, which are compiled like any other. What
they use from around them becomes arguments:

    stablehlo.while(%i = %zero) cond {... %n ...} do {...}

    host.while(%zero, %n) <{condition = @main_while_0, body = @main_while_1}>
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    SymbolRefAttr,
    TupleType,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.core.errors import Error
from tcomp.dialects import host, stablehlo
from tcomp.ir.dense import DenseAttr
from tcomp.ir.functions import add_function, functions, return_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.verify import verify_op
from tcomp.ir.walk import ops_in, walk
from tcomp.transforms.common.inline import Inline
from tcomp.transforms.stablehlo.scan import scan_as_loop
from tcomp.transforms.stablehlo.tenstorrent import from_composite

_CHLO = {op.name: op for op in stablehlo.CHLO.operations}


def unwrap(module: ModuleOp) -> None:
    """Leave no composite, scan or tuple, and no `arith` constant."""
    ops = walk(module)
    for op in ops:
        if isinstance(op, stablehlo.ScanOp):
            scan_as_loop(op)
        elif op.name == "arith.constant" and isinstance(op.properties["value"], DenseAttr):
            _replace(op, stablehlo.ConstantOp, value=op.properties["value"])
    if composites := [op for op in ops if isinstance(op, stablehlo.CompositeOp)]:
        for composite in composites:
            _expand(composite)
        Inline().run(module)
    if any(isinstance(op, stablehlo.TupleOp) for op in ops):
        for function in functions(module):
            _drop_tuples(function)


def _like(op: Operation, kind: type[Operation], **properties: Attribute) -> Operation:
    return kind.create(
        operands=op.operands,
        result_types=op.result_types,
        properties=properties,
        location=op.location,
    )


def _replace(op: Operation, kind: type[Operation], **properties: Attribute) -> None:
    Rewriter.replace_op(op, _like(op, kind, **properties))


def _expand(op: stablehlo.CompositeOp) -> None:
    """`jax.export` wraps CHLO's ops in composites. One that names no op is a call of its body."""
    if (results := from_composite(op, Emitter.before(op))) is not None:
        Rewriter.replace_op(op, [], results)
        return
    given = op.composite_attributes
    properties = given.data if isinstance(given, DictionaryAttr) else {}
    if (kind := _CHLO.get(op.label.data)) is not None:
        trial = _like(op, kind, **properties)
        try:
            verify_op(trial)
        except Error:
            trial.erase()
        else:
            Rewriter.replace_op(op, trial)
            return
    _replace(op, CallOp, callee=op.decomposition)


def _drop_tuples(function: FuncOp) -> None:
    """A returned tuple becomes several results."""

    def leaves(value: SSAValue) -> list[SSAValue]:
        if not isinstance(value.owner, stablehlo.TupleOp):
            return [value]
        return [leaf for part in value.owner.operands for leaf in leaves(part)]

    for op in walk(function):
        if isinstance(op, stablehlo.GetTupleElementOp):
            whole = op.operand.owner
            assert isinstance(whole, stablehlo.TupleOp), "no other op gives a tuple"
            Rewriter.replace_op(op, [], [whole.operands[op.index.value.data]])
    done = return_of(function)
    if any(isinstance(type_, TupleType) for type_ in done.operand_types):
        done.operands = [leaf for value in done.operands for leaf in leaves(value)]
        function.res_attrs = None
        function.update_function_type()
    for op in list(function.walk(reverse=True)):
        if isinstance(op, stablehlo.TupleOp):
            Rewriter.erase_op(op)


def outline(function: FuncOp) -> None:
    """Turn its loops and branches, and those inside them, into the host's."""
    for op in ops_in(function.body.block):
        if not isinstance(op, stablehlo.WhileOp | stablehlo.Branching):
            continue
        used = (value for inner in op.walk() if inner is not op for value in inner.operands)
        outer = [value for value in dict.fromkeys(used) if not op.is_ancestor(value.owner)]
        copied = [value.owner for value in outer if _is_splat(value)]
        passed = [value for value in outer if not _is_splat(value)]
        names = [_function_for(op, region, function, passed, copied) for region in op.regions]
        op.operands = [*op.operands, *passed]
        if isinstance(op, stablehlo.WhileOp):
            _replace(op, host.WhileOp, condition=names[0], body=names[1])
        else:  # As an index, false is 0 and true 1.
            order = names[::-1] if isinstance(op, stablehlo.IfOp) else names
            _replace(op, host.CaseOp, branches=ArrayAttr(order))


def _is_splat(value: SSAValue) -> bool:
    return isinstance(value.owner, stablehlo.Constant) and value.owner.value.data.is_splat


def _function_for(
    op: Operation,
    region: Region,
    caller: FuncOp,
    passed: Sequence[SSAValue],
    copied: Sequence[Operation | Block],
) -> SymbolRefAttr:
    inputs = [*region.block.args, *passed]
    block = Block(arg_types=[value.type for value in inputs])
    values: dict[SSAValue, SSAValue] = dict(zip(inputs, block.args, strict=True))
    *body, end = region.block.ops
    block.add_ops(
        [inner.clone(values) for inner in (*copied, *body) if isinstance(inner, Operation)]
    )
    block.add_op(ReturnOp(*(values[value] for value in end.operands)))
    function = add_function(caller, op.name.partition(".")[2], block, op.location)
    outline(function)
    return SymbolRefAttr(function.sym_name)
