"""The rows of elementwise ops. On the host, each is its function in `tcomp.scalar`."""

from tcomp.core.dtypes import DType, convert, format_shape
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn import needs
from tcomp.targets.ttnn.needs import FLOATS, SIGNED, WORDS, Attributes, Needs, Shapes
from tcomp.targets.ttnn.row import Call, Code, Row, Site


def _broadcasts(shapes: Shapes, _: Attributes) -> str | None:
    if needs.broadcasts_implicitly(shapes):
        return None
    listed = " with ".join(map(format_shape, shapes))
    return f"the device broadcasts along the last {needs.BROADCAST_AXES} axes only, not {listed}"


def _clamp_scalar(op: Site) -> Call:
    low, high = (convert(float(op.get(name)), op.result.dtype) for name in ("min", "max"))
    return op.call(*op.operands, low, high)


def _bitcast(op: Site) -> Call:
    dtype = op.result.dtype
    return op.call(
        *op.operands, Code(f"ttnn.{dtype.numpy_name}") if op.placement.on_device else dtype
    )


_FLOAT = Needs(FLOATS)
_SIGNED = Needs(SIGNED)
_ARITHMETIC = Needs((*WORDS, DType.U16), layout=None, shape_rule=_broadcasts)  # Observed.
_EXTREMUM = Needs(WORDS, layout=None, shape_rule=_broadcasts)  # Observed.
_PAIR = Needs(WORDS, shape_rule=_broadcasts)
_FLOAT_PAIR = Needs(FLOATS, shape_rule=_broadcasts)
_BITS = Needs((DType.I32, DType.U32), shape_rule=_broadcasts)
_BITS_PAIR = Needs((*_BITS.dtypes, DType.U16), shape_rule=_broadcasts)
_ANY_BITS = Needs((*WORDS, DType.U16), converts=True)
_TANH = {"variant": Code("ttnn.GeluVariant.Tanh")}

ROWS = (
    Row("relu", _SIGNED, activation=True),
    Row("relu6", _SIGNED, activation=True),
    Row("gelu", _FLOAT, activation=True),
    Row("gelu_tanh", _FLOAT, library="ttnn.gelu", device_only=_TANH, activation=True),
    Row("silu", _FLOAT, activation=True),
    Row("mish", _FLOAT, activation=True),
    Row("sigmoid", _FLOAT, activation=True),
    Row("hardsigmoid", _FLOAT, activation=True),
    Row("tanh", _FLOAT, activation=True),
    Row("leaky_relu", _FLOAT, lambda op: op.call(*op.operands, op.get("parameter"))),
    Row("abs", _SIGNED),
    Row("neg", _SIGNED),
    Row("logical_not", _SIGNED),
    Row("sign", _FLOAT),
    Row("floor", _FLOAT),
    Row("ceil", _FLOAT),
    Row("isfinite", _FLOAT),
    Row("exp", _FLOAT),
    Row("expm1", _FLOAT),
    Row("log", _FLOAT),
    Row("log1p", _FLOAT),
    Row("sqrt", _FLOAT),
    Row("rsqrt", _FLOAT),
    Row("cbrt", _FLOAT),
    Row("reciprocal", _FLOAT),
    Row("sin", _FLOAT),
    Row("cos", _FLOAT),
    Row("tan", _FLOAT),
    Row("asin", _FLOAT),
    Row("acos", _FLOAT),
    Row("atan", _FLOAT),
    Row("asinh", _FLOAT),
    Row("erf", _FLOAT),
    Row("erfc", _FLOAT),
    Row("add", _ARITHMETIC),
    Row("subtract", _ARITHMETIC),
    Row("multiply", _ARITHMETIC),
    Row("maximum", _EXTREMUM),
    Row("minimum", _EXTREMUM),
    Row("divide", _FLOAT_PAIR),
    Row("atan2", _FLOAT_PAIR),
    Row("pow_tensor", _FLOAT_PAIR, library="ttnn.pow"),
    Row("remainder", _PAIR),
    Row("eq", _PAIR),
    Row("ne", _PAIR),
    Row("lt", _PAIR),
    Row("le", _PAIR),
    Row("gt", _PAIR),
    Row("ge", _PAIR),
    Row("logical_and", _PAIR),
    Row("logical_or", _PAIR),
    Row("logical_xor", _PAIR),
    Row("bitwise_and", _BITS_PAIR),
    Row("bitwise_or", _BITS_PAIR),
    Row("bitwise_xor", _BITS_PAIR),
    Row("bitwise_not", _BITS),
    Row("logical_left_shift", _BITS),
    Row("logical_right_shift", _BITS),
    Row("where", _PAIR, copies=True),
    Row("clamp_scalar", _SIGNED, _clamp_scalar, library="ttnn.clamp", numpy="np.clip"),
    Row("clamp_tensor", Needs(SIGNED, shape_rule=_broadcasts), library="ttnn.clamp"),
    Row("bitcast_convert", _ANY_BITS, _bitcast, "ttnn.bitcast", "bitcast", copies=True),
    Row("typecast", Needs(STORABLE)),  # Scripts spell it with the other changes of form.
)
