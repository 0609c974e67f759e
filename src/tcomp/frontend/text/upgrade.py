"""Rewriting tt-mlir's older spellings as today's, before they are verified.

    %0 = tensor.empty() : T
    %1 = "ttir.add"(%a, %b, %0) <{operandSegmentSizes = array<i32: 2, 1>}> : (T, T, T) -> T

becomes

    %1 = "ttir.add"(%a, %b) : (T, T) -> T
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.rewriter import Rewriter

from tcomp.core.dtypes import convert
from tcomp.core.errors import located
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attention
from tcomp.dialects.ops.attributes import ShapeAttr
from tcomp.dialects.ops.base import Signature, shape_of
from tcomp.dialects.ops.window import Windowed
from tcomp.ir.attributes import i32_array, i64_array, plain
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.syntax import registered_op
from tcomp.ir.verify import operand_range
from tcomp.ir.walk import walk

_RENAMED = {
    "tensor.empty": "ttir.empty",
    "ttir.batch_norm": "ttir.batch_norm_inference",
    "ttir.clamp": "ttir.clamp_scalar",
    "ttir.power": "ttir.pow",
    "ttir.select": "ttir.index_select",
    "ttir.slice": "ttir.slice_static",
}
_TUNING = (
    "applied_shard_scheme",
    "compute_config",
    "conv2d_config",
    "conv2d_slice_config",
    "matmul_program_config",
    "program_config",
)
_BY_TANH: dict[type[Operation], type[Operation]] = {
    ttir.GeluOp: ttir.GeluTanhOp,
    ttnn.GeluOp: ttnn.GeluTanhOp,
}
_BLIND_IS_NAN = "tcomp.blind_is_nan"
_SEGMENTS = "operandSegmentSizes"
_ONE_FOR_EACH_SIDE = {
    "kernel": ("height", "width"),
    "stride": ("height", "width"),
    "dilation": ("height", "width"),
    "padding": ("top", "left", "bottom", "right"),
}


def _current(name: str) -> str:
    return f"ttcore.{name[3:]}" if name.startswith("tt.") else _RENAMED.get(name, name)


class RenamingContext(Context):
    """Knows old names too. Keeps unknown attributes as text, but knows no unknown op."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        spellings = (_current(name), f"func.{name}", f"builtin.{name}")
        return next(filter(None, (registered_op(self, each) for each in spellings)), None)

    # An unknown one must keep the name that it was written with.

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        found = super().get_optional_attr(_current(name))
        return super().get_optional_attr(name) if _is_unknown(found) else found

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        found = super().get_optional_type(_current(name))
        return super().get_optional_type(name) if _is_unknown(found) else found


def _is_unknown(attribute: type[Attribute] | None) -> bool:
    return attribute is None or issubclass(attribute, UnregisteredAttr)


def upgrade(module: ModuleOp) -> None:
    for function in functions(module):
        if function.arg_attrs:
            function.arg_attrs = ArrayAttr(
                DictionaryAttr({_current(key): value for key, value in entry.data.items()})
                for entry in function.arg_attrs
            )
        for op in walk(function):
            if isinstance(op, Signature):
                with located(location_of(op)):
                    _upgrade_op(op)
        for op in walk(function):
            if isinstance(op, ttir.EmptyOp) and len(op.results) == 1:
                _restore_empty(op)
            elif isinstance(op, OpaqueOp):
                op.add_captures()


def downgrade(module: ModuleOp) -> ModuleOp:
    """For printing, in place: what tt-mlir has no word for, as attributes that it lets pass."""
    exact = {by_tanh: gelu for gelu, by_tanh in _BY_TANH.items()}
    for op in walk(module):
        if type(op) in exact:
            op.attributes["approximate"] = StringAttr("tanh")
            _become(op, exact[type(op)])
        elif isinstance(op, Attention) and op.blind_is_nan is not None:
            op.attributes[_BLIND_IS_NAN] = op.properties.pop("blind_is_nan")
        elif isinstance(op, OpaqueOp):
            op.drop_captures()
    return module


def _restore_empty(op: ttir.EmptyOp) -> None:
    """`tensor.empty` is read as TTIR's, which it is not if linalg uses it or encodes it."""
    theirs = ("linalg", "tensor", "iree_codegen", "iree_encoding")
    encoded = isinstance(t := op.result.type, TensorType) and t.encoding.name.startswith("iree_")
    if encoded or any(user.dialect_name() in theirs for user in users(op.result)):
        empty = import_module("tcomp.dialects.linalg").EmptyOp.create(result_types=op.result_types)
        op.result.replace_all_uses_with(Emitter.before(op)(empty))
        Rewriter.erase_op(op)


def _upgrade_op(op: Signature) -> None:
    # Before MLIR had properties, everything was an attribute.
    written = {**op.attributes, **op.properties}
    if op.name.startswith("ttir."):
        _drop_destination(op, written)
        _replace(op, ["operand_constraints"], {})
    else:
        _drop_tuning(op, written)
    match op:
        case ttir.GeluOp() | ttnn.GeluOp() if written.get("approximate") == StringAttr("tanh"):
            _replace(op, ["approximate"], {})
            _become(op, _BY_TANH[type(op)])
        case Attention() if _BLIND_IS_NAN in written:
            _replace(op, [_BLIND_IS_NAN], {"blind_is_nan": written[_BLIND_IS_NAN]})
        case ttir.BroadcastOp() if dims := _integers(written.get("dimension")):
            _upgrade_axis_map(op, dims)
        case ttir.BroadcastOp() if repeats := _integers(written.get("broadcast_dimensions")):
            _replace(op, [], {"broadcast_dimensions": i64_array(repeats)})
        case ttnn.RepeatOp() if repeats := _integers(written.get("shape")):
            _replace(op, ["shape"], {"repeat_dims": ShapeAttr(repeats)})
        case ttir.ConstantOp() if isinstance(value := written.get("value"), DenseAttr):
            _convert_value(op, value.data)
        case Windowed():
            for name, sides in _ONE_FOR_EACH_SIDE.items():
                keys = [f"{name}_{side}" for side in sides]
                if all(isinstance(written.get(key), IntegerAttr) for key in keys):
                    _replace(op, keys, {name: i32_array(plain(written[key]) for key in keys)})


def _drop_destination(op: Signature, written: Mapping[str, Attribute]) -> None:
    """Until late 2025, each op took a last operand to write its result into."""
    if isinstance(op, ttir.MaxPool2dWithIndicesOp) and len(op.operands) == 3:
        op.operands = op.operands[:1]  # This one still may, for both of its results.
    if len(op.operands) <= max(operand_range(op)[0], 1) or len(op.results) != 1:
        return
    *operands, last = op.operands
    segments, definition = _integers(written.get(_SEGMENTS)), op.get_irdl_definition()
    has_segments = _SEGMENTS in definition.properties
    announced = len(segments) > len(definition.operands) if has_segments else segments[1:] == (1,)
    if last.type != op.results[0].type or not (announced or isinstance(last.owner, ttir.EmptyOp)):
        return
    op.operands = operands
    _replace(op, [_SEGMENTS], {_SEGMENTS: i32_array(segments[:-1])} if has_segments else {})
    if isinstance(last.owner, ttir.EmptyOp) and not last.uses:
        Rewriter.erase_op(last.owner)


def _become(op: Operation, kind: type[Operation]) -> None:
    new = kind.create(
        operands=op.operands,
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
    )
    new.location = op.location
    Rewriter.replace_op(op, new)


def _drop_tuning(op: Signature, written: Mapping[str, Attribute]) -> None:
    """These choose how the device computes a result. One that names an activation changes it."""
    _replace(op, [key for key in _TUNING if "activation" not in str(written.get(key))], {})


def _convert_value(op: ttir.ConstantOp, elements: Elements) -> None:
    """A constant's value may be written in another element type than its result has."""
    if len(op.results) == 1 and elements.spec.dtype is not op.spec.dtype:
        values = np.broadcast_to(convert(elements.stored, op.spec.dtype), elements.spec.shape)
        _replace(op, ["value"], {"value": DenseAttr(Elements(values))})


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
    _replace(op, ["dimension"], {"broadcast_dimensions": i64_array(repeats)})


def _integers(attribute: Attribute | None) -> tuple[int, ...]:
    values: Any = plain(attribute) if isinstance(attribute, ArrayAttr | DenseArrayBase) else ()
    return values if all(isinstance(value, int) for value in values) else ()


def _replace(op: Operation, old: Sequence[str], new: Mapping[str, Attribute]) -> None:
    for key in old:
        op.attributes.pop(key, None)
        op.properties.pop(key, None)
    op.properties.update(new)
