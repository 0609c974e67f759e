"""Rewriting TTIR's older spellings as today's, before they are verified.

    %0 = tensor.empty() : T
    %1 = "ttir.add"(%a, %b, %0) <{operandSegmentSizes = array<i32: 2, 1>}> : (T, T, T) -> T

becomes

    %1 = "ttir.add"(%a, %b) : (T, T) -> T
"""

import math
from collections.abc import Mapping, Sequence
from importlib import import_module

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner, ReduceTypeAttr
from tcomp.dialects.ops.base import Signature, shape_of
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ops.reduction import Reduction
from tcomp.frontend.text.spelling import retired
from tcomp.frontend.text.spelling.edits import SEGMENTS, integers, respell
from tcomp.ir.attributes import boolean, i32_array, i64_array
from tcomp.ir.dense import DenseAttr, Elements, Elided
from tcomp.ir.rewrite import Emitter, erase_unused, rebuilt, replace_op
from tcomp.ir.types import is_plain, spec_of, tensor_type
from tcomp.ir.verify import operand_range
from tcomp.transforms.common.reshaping import cast, reshaped, scalar, sliced


def upgrade_ttir(op: Signature, written: Mapping[str, Attribute]) -> None:
    if op.parent is None:  # It was in the body of a general scatter.
        return
    count = len(op.operands)
    (_drop_destination if len(op.results) == 1 else _drop_destinations)(op, written)
    respell(op, ["operand_constraints"], {})
    match op:
        case _ if _is_general(op, written):
            # Only now, so that other texts do not wait for StableHLO to be defined.
            import_module("tcomp.frontend.text.spelling.general").upgrade_general(op, written)
        case ttir.BroadcastOp() if "dimension" in written:
            _upgrade_axis_map(op, integers(written["dimension"]))
        case ttir.BroadcastOp() if repeats := integers(written.get("broadcast_dimensions")):
            respell(op, [], {"broadcast_dimensions": i64_array(repeats)})
        case ttir.ConstantOp() if isinstance(value := written.get("value"), DenseAttr):
            convert_value(op, value.data)
        case ttir.ScatterOp() if "scatter_reduce_type" not in written:
            respell(op, [], {"scatter_reduce_type": ReduceTypeAttr(Combiner.REPLACE)})
        case ttir.BatchNormInferenceOp() if "training" in written:
            if written["training"] != boolean(False):
                raise op.error("with training = true it is a training op, which is not supported")
            respell(op, ["training"], {})
        case ttir.ScaledDotProductAttentionOp():
            if len(segments := integers(op.properties.get(SEGMENTS))) == 4:  # Before sinks.
                respell(op, [], {SEGMENTS: i32_array((*segments, 0))})
            if segments[3:4] == (1,) and len(op.operands) > 3:
                _add_boolean_mask(op)
        case Reduction() if len(op.operands) < count and written.get("keep_dim") != boolean(True):
            _upgrade_scalar(op, written.get("dim_arg"))
        case ttir.DotGeneralOp():
            _upgrade_scalar(op, written.get("contract_dims_lhs"))
        case ttir.RandOp():
            respell(op, ["dtype"], {})
        case retired.FillOp():
            _upgrade_fill(op, written)
        case retired.RotaryEmbeddingOp():
            _spell_out_rotation(op)
        case retired.CompositeOp():
            _call_decomposition(op, written)
        case retired.OptimizationBarrierOp():
            _pass_through(op)


def _is_general(op: Signature, written: Mapping[str, Attribute]) -> bool:
    """Today's gather and scatter have the names of the general ones."""
    if isinstance(op, ttir.GatherOp | ttir.ScatterOp):
        return "index_vector_dim" in written
    return isinstance(op, retired.General)


def _drop_destination(op: Signature, written: Mapping[str, Attribute]) -> None:
    """Until late 2025, each op took a last operand to write its result into."""
    if len(op.operands) <= max(operand_range(op)[0], 1):
        return
    *operands, last = op.operands
    segments, definition = integers(written.get(SEGMENTS)), op.get_irdl_definition()
    has_segments = SEGMENTS in definition.properties
    announced = len(segments) > len(definition.operands) if has_segments else segments[1:] == (1,)
    if last.type != op.results[0].type or not (announced or isinstance(last.owner, ttir.EmptyOp)):
        return
    op.operands = operands
    respell(op, [SEGMENTS], {SEGMENTS: i32_array(segments[:-1])} if has_segments else {})
    if isinstance(last.owner, ttir.EmptyOp) and not last.uses:
        Rewriter.erase_op(last.owner)


def _drop_destinations(op: Signature, written: Mapping[str, Attribute]) -> None:
    """An op with several results took one for each. `max_pool2d_with_indices` still may."""
    if not op.results or (count := len(op.operands) - len(op.results)) < 1:
        return
    operands, destinations = op.operands[:count], op.operands[count:]
    empties = [each.owner for each in destinations if isinstance(each.owner, ttir.EmptyOp)]
    if len(empties) == len(destinations) or isinstance(op, ttir.MaxPool2dWithIndicesOp):
        op.operands = operands
        respell(op, [SEGMENTS], {})
        erase_unused(empties)


def _add_boolean_mask(op: Signature) -> None:
    """As in PyTorch, and in tt-mlir's golden, it says which keys are seen."""
    query, _, _, mask, *_ = op.operands
    if is_plain(mask) and spec_of(mask).dtype is DType.BOOL and spec_of(query).dtype.is_float:
        emit = Emitter.before(op)
        seen, hidden = (scalar(emit, number, query) for number in (0, -math.inf))
        op.operands[3] = emit(ttir.WhereOp(mask, seen, hidden))


def _upgrade_scalar(op: Signature, summed: Attribute | None) -> None:
    """Until mid-2025 TTIR had no scalars, and what removed every axis gave a vector of one."""
    if [shape_of(result) for result in op.results] != [(1,)]:
        return
    if summed is None or all(spec_of(x).rank == len(integers(summed)) for x in op.operands):
        emit, scalar = Emitter.before(op), spec_of(op.results[0])._replace(shape=())
        replace_op(op, reshaped(emit, emit(rebuilt(op, op.operands, tensor_type(scalar))), (1,)))


def convert_value(op: Constant, elements: Elements) -> None:
    """A constant's value may be written in another element type than its result has."""
    if len(op.results) != 1 or elements.spec.dtype is op.spec.dtype:
        return
    if isinstance(elements, Elided):
        elements = Elided(elements.spec._replace(dtype=op.spec.dtype), elements.key)
    else:
        values = convert(elements.stored, op.spec.dtype)
        elements = Elements(np.broadcast_to(values, elements.spec.shape))
    respell(op, ["value"], {"value": DenseAttr(elements)})


def _upgrade_fill(op: retired.FillOp, written: Mapping[str, Attribute]) -> None:
    """A constant, whose one operand is its destination."""
    if len(op.results) != 1 or not isinstance(value := written.get("value"), DenseAttr):
        raise op.error("needs 1 result, and a value that is a dense constant")
    constant = ttir.ConstantOp.create(result_types=op.result_types, properties={"value": value})
    replace_op(op, Emitter.before(op)(constant))
    convert_value(constant, value.data)


def _spell_out_rotation(op: retired.RotaryEmbeddingOp) -> None:
    """`x * cos + concat(-second half, first half) * sin`, along the last axis."""
    if len(op.operands) != 3 or len(op.results) != 1:
        raise op.error("takes an input, its cosines and its sines, and gives 1 result")
    (x, cos, sin), emit, result = op.operands, Emitter.before(op), spec_of(op.results[0])
    if result.rank != 4 or (width := result.shape[3]) % 2 or shape_of(x) != result.shape:
        raise op.error(f"needs 4 axes and an even width, got {spec_of(x)} -> {result}")
    first, second = (sliced(emit, x, 3, range(at, at + width // 2)) for at in (0, width // 2))
    turned = emit(ttir.ConcatOp([emit(ttir.NegOp(second)), first], 3))
    rotated = emit(ttir.AddOp(emit(ttir.MultiplyOp(x, cos)), emit(ttir.MultiplyOp(turned, sin))))
    if shape_of(rotated) != result.shape:
        raise op.error(f"{spec_of(cos)} and {spec_of(sin)} must broadcast to {result}")
    replace_op(op, cast(emit, rotated, result.dtype))


def _pass_through(op: Signature) -> None:
    if tuple(op.operand_types) != tuple(op.result_types):
        takes, gives = (", ".join(map(str, side)) for side in (op.operand_types, op.result_types))
        raise op.error(f"on one device it gives what it takes, got ({takes}) -> ({gives})")
    Rewriter.replace_op(op, [], op.operands)


def _call_decomposition(op: retired.CompositeOp, written: Mapping[str, Attribute]) -> None:
    if not isinstance(callee := written.get("decomposition"), SymbolRefAttr):
        raise op.error("needs a decomposition, which names a function")
    call = CallOp(callee, op.operands, op.result_types)
    call.location = op.location
    Rewriter.replace_op(op, call)


def _upgrade_axis_map(op: ttir.BroadcastOp, dims: Sequence[int]) -> None:
    """In 2024 a broadcast named the result's axis for each of the operand's, as StableHLO does."""
    if len(op.operands) != 1 or len(op.results) != 1:
        return
    shape, result = shape_of(op.input), op.spec.shape
    if not dims and shape == (1,) and result:  # A scalar.
        dims = [0]
    if len(dims) != len(shape) or list(dims) != sorted(set(dims) & set(range(len(result)))):
        raise op.error(f"dimension {list(dims)} must map each input axis to a later result axis")
    aligned = tuple(shape[dims.index(axis)] if axis in dims else 1 for axis in range(len(result)))
    if aligned != shape:
        op.operands = [Emitter.before(op)(ttir.ReshapeOp(op.input, aligned))]
    repeats = (after if before == 1 else 1 for before, after in zip(aligned, result, strict=True))
    respell(op, ["dimension"], {"broadcast_dimensions": i64_array(repeats)})
