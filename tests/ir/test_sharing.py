"""What lets the work on one op serve for those like it, and our quicker versions of xDSL's ways."""

import gc
import weakref

import numpy as np
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import Block

import tcomp
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttir
from tcomp.frontend import text
from tcomp.frontend.source import Module
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.forms import Numbering
from tcomp.ir.rewrite import Emitter, replace_op, users
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.walk import link, ops_in


def block_of(*shapes):
    return Block(arg_types=[tensor_type(TensorSpec(shape, DType.F32)) for shape in shapes])


def test_equal_attributes_have_one_number_and_the_two_zeros_have_two():
    number = Numbering()
    assert [number(FloatAttr(x, f32)) for x in (0.0, -0.0, 0.0)] == [0, 1, 0]


def test_constants_that_differ_in_any_one_element_are_told_apart():
    weight, number = np.arange(100_000, dtype=np.float32), Numbering()
    arrays = [weight, weight[:], weight.copy(), np.where(weight == 1, 0, weight)]
    assert [number(DenseAttr(Elements(array))) for array in arrays] == [0, 0, 0, 1]


def test_a_type_is_inferred_again_for_other_operands_or_properties():
    a, b = block_of((2, 3), (3, 4)).args
    ops = [ttir.PermuteOp(x, order) for x in (a, b, a) for order in ((0, 1), (1, 0))]
    shapes = [spec_of(op.result).shape for op in ops]
    assert shapes == [(2, 3), (3, 2), (3, 4), (4, 3), (2, 3), (3, 2)]


def test_assigning_operands_moves_their_uses():
    a, b = block_of((2,), (2,)).args
    op = ttir.AddOp(a, a)
    operands = op.operands
    operands[0], operands[1] = b, b
    assert (op.lhs, op.rhs, users(a), users(b)) == (b, b, [], [op, op])
    op.operands = [a, b]
    assert (op.lhs, op.rhs, users(a), users(b)) == (a, b, [op], [op])


def test_ops_are_linked_as_xdsl_would_have_them():
    block = block_of((2,))
    first, second, third = (ttir.NegOp(*block.args) for _ in range(3))
    link(third, block)
    link(first, block, third)
    Emitter.before(third).insert(second)
    assert ops_in(block) == list(reversed(block.ops))[::-1] == [first, second, third]


def test_an_erased_op_does_not_wait_for_the_collector():
    block = block_of((2,))
    link(ttir.NegOp(*block.args), block)
    erased = weakref.ref(block.first_op)
    gc.disable()
    try:
        replace_op(erased(), block.args)
        assert erased() is None
    finally:
        gc.enable()


def test_a_constant_that_is_written_again_is_read_once_for_compiling():
    steps = "".join(
        f"%c{i} = stablehlo.constant dense<{number}> : tensor<f32>\n"
        f"%b{i} = stablehlo.broadcast_in_dim %c{i}, dims = [] : (tensor<f32>) -> tensor<4xf32>\n"
        f"%x{i + 1} = stablehlo.add %x{i}, %b{i} : tensor<4xf32>\n"
        for i, number in enumerate((1.0, 2.0, 1.0, 2.0, 1.0))
    )
    head = "#alias = 1 : i32\nfunc.func @main(%x0: tensor<4xf32>) -> tensor<4xf32> {\n"
    pieces = text.pieces_of(head + steps + "return %x5 : tensor<4xf32>\n}", "a.mlir")
    for verbatim, count in ((True, 5), (False, 2)):
        module = text.parse(pieces, verbatim=verbatim)
        assert sum(op.name == "stablehlo.broadcast_in_dim" for op in module.walk()) == count
        assert tcomp.interpret(Module(module), np.zeros(4, np.float32))[0].tolist() == [7] * 4
