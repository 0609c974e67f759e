"""`chlo.scan` as a `stablehlo.while` that carries a count, the outputs so far, and the rest."""

import numpy as np
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.dialects import stablehlo
from tcomp.dialects.ops.base import resized
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of, tensor_type

_COUNT = TensorSpec((), DType.I32)


def _made(
    emit: Emitter, kind: type[Operation], spec: TensorSpec, *operands: SSAValue, **named: Attribute
) -> SSAValue:
    return emit(kind.create(operands=operands, result_types=[tensor_type(spec)], properties=named))


def _filled(emit: Emitter, value: int, spec: TensorSpec = _COUNT) -> SSAValue:
    elements = Elements(np.broadcast_to(convert(value, spec.dtype), spec.shape))
    return _made(emit, stablehlo.ConstantOp, spec, value=DenseAttr(elements))


def scan_as_loop(op: stablehlo.ScanOp) -> None:
    emit = Emitter.before(op)
    state = [_filled(emit, 0), *(_filled(emit, 0, spec) for spec in op.stacked()), *op.inits]
    if not op.length():
        Rewriter.replace_op(op, [], state[1:])
        return
    types = [value.type for value in state]
    condition, body = Block(arg_types=types), Block(arg_types=types)
    for block, build in ((condition, _goes_on), (body, _step)):
        inside = Emitter(InsertPoint.at_end(block), op.location)
        inside.insert(stablehlo.ReturnOp.create(operands=build(op, inside, *block.args)))
    regions = [Region(condition), Region(body)]
    emit.insert(
        loop := stablehlo.WhileOp.create(operands=state, result_types=types, regions=regions)
    )
    Rewriter.replace_op(op, [], loop.results[1:])


def _goes_on(op: stablehlo.ScanOp, emit: Emitter, count: SSAValue, *_: SSAValue) -> list[SSAValue]:
    operands, below = (count, _filled(emit, op.length())), stablehlo.Direction("LT")
    return [
        _made(emit, stablehlo.CompareOp, stablehlo.PREDICATE, *operands, comparison_direction=below)
    ]


def _step(op: stablehlo.ScanOp, emit: Emitter, count: SSAValue, *state: SSAValue) -> list[SSAValue]:
    axis, stacks, at, zero = plain(op.dimension), len(op.stacked()), count, _filled(emit, 0)
    if plain(op.is_reverse):
        at = _made(emit, stablehlo.SubtractOp, _COUNT, _filled(emit, op.length() - 1), count)

    def slice_of(whole: SSAValue) -> tuple[TensorSpec, list[SSAValue]]:
        shape, dtype = spec_of(whole)
        starts = [at if i == axis else zero for i in range(len(shape))]
        return TensorSpec(resized(shape, axis, 1), dtype), starts

    arguments = []
    for whole, argument in zip(op.inputs, op.body.block.args, strict=False):
        spec, starts = slice_of(whole)
        sizes = i64_array(spec.shape)
        part = _made(emit, stablehlo.DynamicSliceOp, spec, whole, *starts, slice_sizes=sizes)
        arguments.append(_made(emit, stablehlo.ReshapeOp, spec_of(argument), part))
    end = op.body.block.last_op
    assert end is not None
    Rewriter.inline_block(op.body.block, emit.point, [*arguments, *state[stacks:]])
    results = list(end.operands)
    Rewriter.erase_op(end)
    for i, whole in enumerate(state[:stacks]):
        spec, starts = slice_of(whole)
        part = _made(emit, stablehlo.ReshapeOp, spec, results[i])
        results[i] = _made(
            emit, stablehlo.DynamicUpdateSliceOp, spec_of(whole), whole, part, *starts
        )
    return [_made(emit, stablehlo.AddOp, _COUNT, count, _filled(emit, 1)), *results]
