"""Rewriting TTIR's older spellings as today's, before they are verified.

    %0 = tensor.empty() : T
    %1 = "ttir.add"(%a, %b, %0) <{operandSegmentSizes = array<i32: 2, 1>}> : (T, T, T) -> T

becomes

    %1 = "ttir.add"(%a, %b) : (T, T) -> T
"""

from collections.abc import Mapping, Sequence
from importlib import import_module

import numpy as np
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from tcomp.core.dtypes import convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Signature, shape_of
from tcomp.frontend.text.spelling import retired
from tcomp.frontend.text.spelling.edits import integers, respell
from tcomp.ir.attributes import i32_array, i64_array
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.ir.verify import operand_range

_SEGMENTS = "operandSegmentSizes"


def upgrade_ttir(op: Signature, written: Mapping[str, Attribute]) -> None:
    if op.parent is None:  # It was in the body of a general scatter.
        return
    _drop_destination(op, written)
    respell(op, ["operand_constraints"], {})
    match op:
        case _ if _is_general(op, written):
            # Only now, so that other texts do not wait for StableHLO to be defined.
            import_module("tcomp.frontend.text.spelling.general").upgrade_general(op, written)
        case ttir.BroadcastOp() if dims := integers(written.get("dimension")):
            _upgrade_axis_map(op, dims)
        case ttir.BroadcastOp() if repeats := integers(written.get("broadcast_dimensions")):
            respell(op, [], {"broadcast_dimensions": i64_array(repeats)})
        case ttir.ConstantOp() if isinstance(value := written.get("value"), DenseAttr):
            _convert_value(op, value.data)


def _is_general(op: Signature, written: Mapping[str, Attribute]) -> bool:
    """Today's gather and scatter have the names of the general ones."""
    if isinstance(op, ttir.GatherOp | ttir.ScatterOp):
        return "index_vector_dim" in written
    return isinstance(op, retired.ConvolutionOp | retired.PoolingOp)


def _drop_destination(op: Signature, written: Mapping[str, Attribute]) -> None:
    """Until late 2025, each op took a last operand to write its result into."""
    if isinstance(op, ttir.MaxPool2dWithIndicesOp) and len(op.operands) == 3:
        op.operands = op.operands[:1]  # This one still may, for both of its results.
    if isinstance(op, retired.PoolingOp) and len(op.operands) == 2 * len(op.results):
        op.operands, destinations = op.operands[: len(op.results)], op.operands[len(op.results) :]
        erase_unused(each.owner for each in destinations if isinstance(each.owner, ttir.EmptyOp))
    if len(op.operands) <= max(operand_range(op)[0], 1) or len(op.results) != 1:
        return
    *operands, last = op.operands
    segments, definition = integers(written.get(_SEGMENTS)), op.get_irdl_definition()
    has_segments = _SEGMENTS in definition.properties
    announced = len(segments) > len(definition.operands) if has_segments else segments[1:] == (1,)
    if last.type != op.results[0].type or not (announced or isinstance(last.owner, ttir.EmptyOp)):
        return
    op.operands = operands
    respell(op, [_SEGMENTS], {_SEGMENTS: i32_array(segments[:-1])} if has_segments else {})
    if isinstance(last.owner, ttir.EmptyOp) and not last.uses:
        Rewriter.erase_op(last.owner)


def _convert_value(op: ttir.ConstantOp, elements: Elements) -> None:
    """A constant's value may be written in another element type than its result has."""
    if len(op.results) == 1 and elements.spec.dtype is not op.spec.dtype:
        values = np.broadcast_to(convert(elements.stored, op.spec.dtype), elements.spec.shape)
        respell(op, ["value"], {"value": DenseAttr(Elements(values))})


def _upgrade_axis_map(op: ttir.BroadcastOp, dims: Sequence[int]) -> None:
    """In 2024 a broadcast named the result's axis for each of the operand's, as StableHLO does."""
    if len(op.operands) != 1 or len(op.results) != 1:
        return
    shape, result = shape_of(op.input), op.spec.shape
    if len(dims) != len(shape) or list(dims) != sorted(set(dims) & set(range(len(result)))):
        raise op.error(f"dimension {list(dims)} must map each input axis to a later result axis")
    aligned = tuple(shape[dims.index(axis)] if axis in dims else 1 for axis in range(len(result)))
    if aligned != shape:
        op.operands = [Emitter.before(op)(ttir.ReshapeOp(op.input, aligned))]
    repeats = (after if before == 1 else 1 for before, after in zip(aligned, result, strict=True))
    respell(op, ["dimension"], {"broadcast_dimensions": i64_array(repeats)})
