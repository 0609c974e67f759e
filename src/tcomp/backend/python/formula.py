"""A formula of the `host` dialect as a Python function, which numpy applies to whole arrays.

(f32, f32) [gt(0, 1) : i1] -> (2)           def body(v0, v1):
                                                ...
                                    ->          v2 = cast(np.greater(v0, v1), bool)
                                                return [v2]
"""

from collections.abc import Sequence

import numpy as np

from tcomp.backend.python import spelling
from tcomp.backend.python.spelling import INDENT, call, filled, literal
from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import Error
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import Code

_COMPARISONS = {
    "eq": "np.equal",
    "ne": "np.not_equal",
    "lt": "np.less",
    "le": "np.less_equal",
    "gt": "np.greater",
    "ge": "np.greater_equal",
}
_IN_NUMPY = """abs negate:negative floor ceil round_nearest_even:rint sqrt cbrt square
    exponential:exp exponential_minus_one:expm1 log log_plus_one:log1p sine:sin cosine:cos tan
    asin:arcsin acos:arccos atan:arctan atan2:arctan2 sinh cosh tanh asinh:arcsinh acosh:arccosh
    atanh:arctanh is_finite:isfinite is_inf:isinf is_pos_inf:isposinf is_neg_inf:isneginf add
    subtract multiply maximum minimum select:where not:invert and:bitwise_and or:bitwise_or
    xor:bitwise_xor shift_left:left_shift imag convert:asarray"""
_IN_SUPPORT = """rsqrt logistic:sigmoid erf erfc divide power remainder:truncated_remainder
    round_nearest_afz:round_away popcnt:count_ones count_leading_zeros:leading_zeros
    shift_right_logical:logical_right_shift shift_right_arithmetic:arithmetic_right_shift"""
_IN_SCIPY = "erf_inv:erfinv zeta bessel_i1e:i1e"

_FUNCTIONS = {
    **spelling.renamed("np.", _IN_NUMPY),
    **spelling.renamed("", _IN_SUPPORT),
    **spelling.renamed("special.", _IN_SCIPY),
    **_COMPARISONS,
}
_EXPRESSIONS = {
    "sign": "np.where({0} == 0, {0}, np.sign({0}))",
    "clamp": "clamp({1}, {0}, {2})",
    "reduce_precision": "reduce_precision({0}, {1}, {2}, {dtype})",
    "lgamma": "np.where(np.isinf({0}), np.inf, special.gammaln({0}))",
    "digamma": "np.where({0} == 0, np.nan, special.digamma({0}))",
}
_ON_BITS = {
    "next_after": "np.nextafter({0}, {1})",
    "bitcast_convert": "{0}.view({dtype})",
    **{
        f"total_{name}": f"{np_}(ordinal({{0}}), ordinal({{1}}))"
        for name, np_ in _COMPARISONS.items()
    },
}
"""These need bf16 and f16 as they are stored."""


def define(name: str, formula: Attributes, operands: Sequence[Code]) -> tuple[str, Code]:
    """The function's definition, and the function with the op's `operands` that it reads bound."""
    dtypes = list(map(DType, formula["arguments"]))
    arguments = [Code(f"v{i}") for i in range(len(dtypes))]
    read = {}
    lines = [  # A reduction's body may be wider than its operands.
        f"{INDENT}{argument} = cast({argument}, {spelling.numpy_type(dtype)})"
        for argument, dtype in zip(arguments, dtypes, strict=True)
    ]
    for function, inputs, result, parameters in formula["steps"]:
        dtype = DType(result)
        if function == "operand":
            value = f"operand{parameters[0]}"
            read[value] = operands[parameters[0]]
        elif function == "constant":
            bits = np.array(parameters[0]).astype(f"i{dtype.itemsize}")
            value = literal(spelling.plain(bits.view(dtype.numpy)))
        else:
            typed = [(Code(f"v{i}"), dtypes[i]) for i in inputs]
            value = _step(function, typed, parameters, spelling.numpy_type(dtype))
        lines.append(f"{INDENT}v{len(dtypes)} = cast({value}, {spelling.numpy_type(dtype)})")
        dtypes.append(dtype)
    lines += filled("return [", [f"v{i}" for i in formula["results"]], "]")
    # A map passes all its operands, those that are bound included.
    text = "\n".join(
        [
            *filled(f"def {name}(", [*read, *arguments, *["*_"] * bool(read)], "):", indent=""),
            *lines,
        ]
    )
    return text, call("partial", name, *read.values()) if read else Code(name)


def _step(
    function: str, inputs: Sequence[tuple[Code, DType]], parameters: Shape, dtype: Code
) -> str:
    if function in _ON_BITS:
        names = (name for name, _ in inputs)
        return _ON_BITS[function].format(*names, dtype=dtype)
    wide = [spelling.widened(*each) for each in inputs]
    if function in _EXPRESSIONS:
        return _EXPRESSIONS[function].format(*wide, *parameters, dtype=dtype)
    if function not in _FUNCTIONS:
        raise Error(f"scripts have no function {function}")
    return call(_FUNCTIONS[function], *wide)
