"""How to draw each argument so that a run exercises the program.

Plain normal values would put indices out of range, variances below zero, and a deep network's
activations at infinity. So each op asks for an input distribution of its operands, and those
travel back through data movement to the arguments. The binary stores the outcome.
"""

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from tcomp.binary.model import STANDARD_NORMAL, Distribution, Family
from tcomp.core.dtypes import DType
from tcomp.dialects import host, ttir, ttnn
from tcomp.dialects.ops.attention import DecodeAttention, PrefillAttention
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ops.bitwise import Shift
from tcomp.dialects.ops.cache import FillCache, UpdateCache
from tcomp.dialects.ops.collectives import DistributedNorm
from tcomp.dialects.ops.contraction import Contraction, Linear
from tcomp.dialects.ops.convolution import Convolution
from tcomp.dialects.ops.creation import Constant, Full
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.indexing import AlongAxis, Embedding, SliceDynamic
from tcomp.dialects.ops.movement import Movement, Repeat, Reshape
from tcomp.dialects.ops.normalization import BatchNorm, GroupNorm, TrailingNorm
from tcomp.dialects.ops.reduction import Reducing, Scan
from tcomp.dialects.ttcore import Role, is_weight, role_of
from tcomp.dialects.ttnn.prepared import Preparation
from tcomp.ir.attributes import plain
from tcomp.ir.functions import input_names
from tcomp.ir.rewrite import users
from tcomp.ir.types import spec_of

ANY_INTEGER = Distribution(Family.INTEGERS, -10, 11)
_POSITIONS = Distribution(Family.INTEGERS, 0, 4096)
_POSITIVE = Distribution(Family.UNIFORM, 0.5, 1.5)
_SMALL = Distribution(Family.NORMAL, 0.0, 0.1)
_CONVERTING = (Typecast, ttnn.ToTensorSpecOp, Preparation)
_NEEDS_POSITIVE = (ttir.SqrtOp, ttir.RsqrtOp, ttir.LogOp, ttir.Log1pOp, ttir.ReciprocalOp)


def distributions(function: FuncOp) -> list[Distribution]:
    asked: dict[SSAValue, Distribution] = {}
    for op in reversed(function.body.block.ops):
        found = _asked_by(function, op, asked.get(op.result)) if isinstance(op, TensorOp) else ()
        for value, wanted in (
            [(op.input, _asserted(op))] if isinstance(op, host.AssertOp) else found
        ):
            asked[value] = min(asked.get(value, wanted), wanted, key=_laxity)
    return [
        _settle(function, argument, name, asked.get(argument))
        for argument, name in zip(function.args, input_names(function), strict=True)
    ]


def _laxity(wanted: Distribution) -> tuple[int, float]:
    """The stricter one wins: an index over a positive number, a small range over a large."""
    return -wanted.family, wanted.second


def _asserted(op: host.AssertOp) -> Distribution:
    if (bounds := plain(op.within)) is None:
        return _POSITIVE
    if spec_of(op.input).dtype.is_float:
        return Distribution(Family.UNIFORM, *bounds)
    return Distribution(Family.INTEGERS, bounds[0], min(bounds[1], bounds[0] + 2**16) + 1)


def _indices(count: int) -> Distribution:
    return Distribution(Family.INTEGERS, 0, max(count, 1))


def _weights(fan_in: int) -> Distribution:
    return Distribution(Family.NORMAL, 0.0, max(fan_in, 1) ** -0.5)


def _factors(count: int) -> Distribution:
    """So near 1 that the product of them all is neither 0 nor infinite."""
    return Distribution(Family.NORMAL, 1.0, max(count, 4) ** -0.5)


def _begins(op: SliceDynamic) -> Distribution:
    """The starts that leave room for the slice on every axis."""
    spans = [(count - 1) * step for count, step in zip(op.spec.shape, op.steps(), strict=True)]
    low = max(max(-span, 0) for span in spans)
    high = min(size - max(span, 0) for size, span in zip(shape_of(op.input), spans, strict=True))
    return Distribution(Family.INTEGERS, low, max(high, low + 1))


def _are_indices(op: TensorOp, of_result: Distribution) -> bool:
    return of_result.family is Family.INTEGERS and not op.spec.dtype.is_float


def _before_offsets(op: TensorOp, indices: Distribution) -> Iterator[tuple[SSAValue, Distribution]]:
    """The starts from which all of `start + arange(n)` are such indices."""
    for start, offsets in (op.operands, op.operands[::-1]):
        if isinstance(source := _origin(offsets).owner, Constant) and source.spec.size:
            added = source.value.data.stored
            low, high = max(indices.first - int(added.min()), 0), indices.second - int(added.max())
            if low < high:
                yield start, Distribution(Family.INTEGERS, low, high)


def _alike(function: FuncOp, op: TensorOp, of_result: Distribution) -> list[SSAValue]:
    """The operands to draw as the result should be, also through a norm that was folded."""
    if op.PRECISION is Precision.COPIES or isinstance(op, _CONVERTING):
        return [value for i, value in enumerate(op.operands) if op.is_data(i)]
    adds_epsilon = op.meaning is ttir.AddOp and of_result == _POSITIVE
    scales = op.meaning is ttir.MultiplyOp and of_result.family is Family.NORMAL
    if not (adds_epsilon or scales):
        return []
    weights = [value for value in op.operands if _is_parameter(function, value)]
    return weights if len(weights) == 1 and shape_of(weights[0]) == op.spec.shape else []


def _asked_by(
    function: FuncOp, op: TensorOp, of_result: Distribution | None
) -> Iterator[tuple[SSAValue, Distribution]]:
    if of_result and (alike := _alike(function, op, of_result)):
        yield from ((value, of_result) for value in alike)
        if op.PRECISION is Precision.ROUNDS:
            return
    operands = op.tensor_operands()
    match op:
        case Embedding():
            yield op.input, _indices(shape_of(op.weight)[-2])
        case UpdateCache():
            yield op.update_index, _indices(op.spec.shape[2])
        case FillCache() if op.start is not None:
            yield op.start, _indices(op.spec.shape[2] - shape_of(op.input)[2] + 1)
        case PrefillAttention():
            yield op.start, _indices(shape_of(op.key)[2] - op.spec.shape[2] + 1)
        case AlongAxis():
            yield operands[1], _indices(shape_of(operands[0])[op.along()])
        case SliceDynamic():
            yield op.begins, _begins(op)
        case ttir.IndexedRows():
            yield operands[1], _indices(min(plain(op.sizes)))
        case DecodeAttention() if op.cur_pos_tensor is not None:
            yield op.cur_pos_tensor, _indices(shape_of(op.key)[2])
        case _ if op.meaning is ttir.AddOp and of_result and _are_indices(op, of_result):
            yield from _before_offsets(op, of_result)
        case Shift():
            yield op.rhs, _indices(op.operand_dtype().bits)
        case Reducing() if op.meaning is ttir.ProdOp:
            yield op.input, _factors(op.count())
        case Scan() if op.meaning is ttir.CumProdOp:
            yield op.input, _factors(op.spec.shape[plain(op.dim)])
        case Contraction() | ttir.DotGeneralOp():
            yield operands[1], _weights(op.depth())
            if isinstance(op, Linear) and op.bias is not None:
                yield op.bias, _SMALL
        case Convolution() | ttir.AlongAxes():
            yield operands[1], _weights(op.fan_in())
            yield from ((bias, _SMALL) for bias in operands[2:])
        case TrailingNorm() | GroupNorm():
            yield from (
                (v, wanted) for v, wanted in ((op.weight, _POSITIVE), (op.bias, _SMALL)) if v
            )
        case DistributedNorm():
            parameters = ((op.operand("weight"), _POSITIVE), (op.operand("bias"), _SMALL))
            yield from ((value, wanted) for value, wanted in parameters if value)
        case BatchNorm():
            yield from zip(op.statistics(), (_POSITIVE, _SMALL, _SMALL, _POSITIVE), strict=True)
        case _ if op.meaning in _NEEDS_POSITIVE or (
            op.meaning is ttir.PowOp and not _is_whole(operands[1])
        ):
            yield operands[0], _POSITIVE
        case _ if op.meaning in (ttir.AsinOp, ttir.AcosOp):
            yield operands[0], Distribution(Family.UNIFORM, -1.0, 1.0)
        case _ if op.meaning in (ttir.MultiplyOp, ttir.AddOp):
            # Large biases would drown the signal from earlier layers, and with it their faults.
            wanted = _POSITIVE if op.meaning is ttir.MultiplyOp else _SMALL
            yield from ((value, wanted) for value in operands if _is_parameter(function, value))


def _origin(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, TensorOp) and len(op.tensor_operands()) == 1:
        if op.PRECISION is not Precision.COPIES and not isinstance(op, Typecast):
            break
        value = op.operands[0]
    return value


def _is_whole(value: SSAValue) -> bool:
    """Whether `value` is a whole-number constant, to which any base may be raised."""
    source = _origin(value).owner
    if isinstance(source, Constant):
        values = source.value.data.stored.astype(float)
        return bool((values == values.round()).all())
    return isinstance(source, Full) and float(source.element()).is_integer()


def _is_parameter(function: FuncOp, value: SSAValue) -> bool:
    origin = _origin(value)
    return isinstance(origin, BlockArgument) and is_weight(function, origin.index)


def _settle(
    function: FuncOp, argument: BlockArgument, name: str, wanted: Distribution | None
) -> Distribution:
    spec = spec_of(argument)
    if wanted and wanted.family is Family.INTEGERS:
        return wanted
    if spec.dtype.is_float:
        # Exporters lift a model's scalar literals into arguments. Most are a 1, as in `1 - mask`.
        is_literal = spec.size == 1 and role_of(function, argument.index) is Role.CONSTANT
        return Distribution(Family.NORMAL, 1.0, 0.0) if is_literal else wanted or STANDARD_NORMAL
    if spec.dtype is DType.BOOL or "mask" in name or _becomes_mask(argument):
        return _indices(2)
    if _becomes_angle(argument):
        return _POSITIONS
    if wanted == _POSITIVE or not spec.dtype.is_signed:
        return ANY_INTEGER._replace(first=int(wanted == _POSITIVE))
    return ANY_INTEGER


def _becomes_angle(value: SSAValue) -> bool:
    """Whether integers are positions in a rotary embedding, whose faults show at long ones."""
    seen, pending = {value}, [value]
    while pending:
        for op in users(pending.pop()):
            if isinstance(op, TensorOp) and op.meaning in (ttir.SinOp, ttir.CosOp):
                return True
            if isinstance(op, TensorOp) and op.result not in seen and _scales(op):
                seen.add(op.result)
                pending.append(op.result)
    return False


def _scales(op: TensorOp) -> bool:
    if isinstance(op, Contraction | ttir.DotGeneralOp):
        return op.depth() <= 4  # A position for each axis, at most.
    arithmetic = (ttir.AddOp, ttir.SubtractOp, ttir.MultiplyOp, ttir.DivOp)
    return op.meaning in arithmetic or (isinstance(op, Movement | Typecast) and op.SELECTOR is None)


def _becomes_mask(value: SSAValue) -> bool:
    """Whether integers are broadcast and then taken as floats, as attention masks are."""
    pending = [(value, False)]
    while pending:
        value, is_broadcast = pending.pop()
        for op in users(value):
            if isinstance(op, Typecast) and is_broadcast and op.spec.dtype.is_float:
                return True
            if isinstance(op, Reshape | Repeat):
                pending.append((op.result, is_broadcast or isinstance(op, Repeat)))
    return False
