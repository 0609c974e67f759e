"""The ops that a design takes the place of, kept as a function to check the design against."""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.dialects import linalg
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.aie.nests import tensor_inputs
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.linalg.building import empty


def outlined(
    name: str, ops: Sequence[linalg.Structured], inputs: Sequence[SSAValue], shape: Sequence[int]
) -> FuncOp:
    """It takes the first op's inputs in the shapes of `inputs`, and gives a result of `shape`."""
    block = Block(arg_types=[value.type for value in inputs])
    emit = Emitter(InsertPoint.at_end(block), ops[0].location)
    pairs = zip(tensor_inputs(ops[0]), block.args, strict=True)
    copies = {value: reshaped(emit, argument, shape_of(value)) for value, argument in pairs}

    def copy(op: Operation) -> SSAValue:
        for value in (value for inner in op.walk() for value in inner.operands):
            if value in copies or op.is_ancestor(value.owner):
                continue
            if isinstance(value.owner, linalg.ConstantOp | linalg.FillOp):
                copy(value.owner)
            else:  # A destination, whose values are not read.
                copies[value] = empty(emit, shape_of(value), linalg.element_of(value))
        emit.insert(twin := op.clone(copies))
        twin.attributes = {}
        return twin.results[0]

    results = [copy(op) for op in ops]
    emit.insert(done := ReturnOp(reshaped(emit, results[-1], shape)))
    function = FuncOp(name, (block.arg_types, done.operand_types), Region(block), "private")
    function.location = ops[0].location
    return function
