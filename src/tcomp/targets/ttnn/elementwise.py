"""The rows of elementwise ops."""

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
    return op.call(*op.operands, Code(f"ttnn.{dtype.numpy_name}") if op.on_device else dtype)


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
    Row("tanh", _FLOAT, numpy="np.tanh", activation=True),
    Row("leaky_relu", _FLOAT, lambda op: op.call(*op.operands, op.get("parameter"))),
    Row("abs", _SIGNED, numpy="np.abs"),
    Row("neg", _SIGNED, numpy="np.negative"),
    Row("logical_not", _SIGNED, numpy="np.logical_not"),
    Row("sign", _FLOAT, numpy="np.sign"),
    Row("floor", _FLOAT, numpy="np.floor"),
    Row("ceil", _FLOAT, numpy="np.ceil"),
    Row("isfinite", _FLOAT, numpy="np.isfinite"),
    Row("exp", _FLOAT, numpy="np.exp"),
    Row("expm1", _FLOAT, numpy="np.expm1"),
    Row("log", _FLOAT, numpy="np.log"),
    Row("log1p", _FLOAT, numpy="np.log1p"),
    Row("sqrt", _FLOAT, numpy="np.sqrt"),
    Row("rsqrt", _FLOAT),
    Row("cbrt", _FLOAT, numpy="np.cbrt"),
    Row("reciprocal", _FLOAT, numpy="np.reciprocal"),
    Row("sin", _FLOAT, numpy="np.sin"),
    Row("cos", _FLOAT, numpy="np.cos"),
    Row("tan", _FLOAT, numpy="np.tan"),
    Row("asin", _FLOAT, numpy="np.arcsin"),
    Row("acos", _FLOAT, numpy="np.arccos"),
    Row("atan", _FLOAT, numpy="np.arctan"),
    Row("asinh", _FLOAT, numpy="np.arcsinh"),
    Row("erf", _FLOAT),
    Row("erfc", _FLOAT),
    Row("add", _ARITHMETIC, numpy="np.add"),
    Row("subtract", _ARITHMETIC, numpy="np.subtract"),
    Row("multiply", _ARITHMETIC, numpy="np.multiply"),
    Row("maximum", _EXTREMUM, numpy="np.maximum"),
    Row("minimum", _EXTREMUM, numpy="np.minimum"),
    Row("divide", _FLOAT_PAIR),
    Row("atan2", _FLOAT_PAIR, numpy="np.arctan2"),
    Row("pow_tensor", _FLOAT_PAIR, library="ttnn.pow", numpy="power"),
    Row("remainder", _PAIR),
    Row("eq", _PAIR, numpy="np.equal"),
    Row("ne", _PAIR, numpy="np.not_equal"),
    Row("lt", _PAIR, numpy="np.less"),
    Row("le", _PAIR, numpy="np.less_equal"),
    Row("gt", _PAIR, numpy="np.greater"),
    Row("ge", _PAIR, numpy="np.greater_equal"),
    Row("logical_and", _PAIR, numpy="np.logical_and"),
    Row("logical_or", _PAIR, numpy="np.logical_or"),
    Row("logical_xor", _PAIR, numpy="np.logical_xor"),
    Row("bitwise_and", _BITS_PAIR, numpy="np.bitwise_and"),
    Row("bitwise_or", _BITS_PAIR, numpy="np.bitwise_or"),
    Row("bitwise_xor", _BITS_PAIR, numpy="np.bitwise_xor"),
    Row("bitwise_not", _BITS, numpy="np.bitwise_not"),
    Row("logical_left_shift", _BITS, numpy="np.left_shift"),
    Row("logical_right_shift", _BITS),
    Row("where", _PAIR, numpy="np.where", copies=True),
    Row("clamp_scalar", _SIGNED, _clamp_scalar, library="ttnn.clamp", numpy="clamp"),
    Row("clamp_tensor", Needs(SIGNED, shape_rule=_broadcasts), library="ttnn.clamp", numpy="clamp"),
    Row("bitcast_convert", _ANY_BITS, _bitcast, "ttnn.bitcast", "bitcast", copies=True),
    Row("typecast", Needs(STORABLE)),  # Scripts spell it with the other changes of form.
)
