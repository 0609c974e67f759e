"""The functions that the library can fuse into another op, by tt-mlir's names for them."""

from typing import NamedTuple


class Fused(NamedTuple):
    function: str
    """By the name of its op in TTIR, or else in StableHLO."""
    parameters: int = 0
    """How many are passed on after the operand. If none, any that are written choose a method."""
    constants: tuple[float, ...] = ()
    """Operands that are always the same."""


_NAMED_ALIKE = """
    abs acos asin asinh atan bitwise_not cbrt ceil cos erf erfc exp exp2 expm1 floor gelu
    gelu_tanh hardsigmoid log log10 log1p log2 mish neg relu relu6 rsqrt sigmoid sign silu sin sqrt
    square tan tanh
""".split()  # noqa: SIM905

FUSED = {
    **{name: Fused(name) for name in _NAMED_ALIKE},
    **{f"{name}z": Fused(name, constants=(0,)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"unary_{name}": Fused(name, 1) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "Lez": Fused("le", constants=(0,)),
    "round": Fused("round_nearest_even"),
    "abs_int32": Fused("abs"),
    "recip": Fused("reciprocal"),
    "is_finite": Fused("isfinite"),
    "logical_not_unary": Fused("logical_not"),
    "leaky_relu": Fused("leaky_relu", 1),
    "power": Fused("pow", 1),
    "add_unary_sfpu": Fused("add", 1),
    "sub_unary_sfpu": Fused("subtract", 1),
    "mul_unary_sfpu": Fused("multiply", 1),
    "div_unary_sfpu": Fused("div", 1),
}

Activation = tuple[str, *tuple[float, ...]]
"""A name in `FUSED`, and its parameters."""


def call_of(activation: Activation) -> tuple[str, tuple[float, ...]]:
    """The function, and what it takes after the tensor.

    >>> call_of(("gtz",)), call_of(("power", 3.0)), call_of(("gelu", 1.0))
    (('gt', (0,)), ('pow', (3.0,)), ('gelu', ()))
    """
    fused = FUSED[activation[0]]
    return fused.function, (*activation[1:][: fused.parameters], *fused.constants)
