"""Elementwise kernels: the functions of `tcomp.scalar`, and the ops that need to know a type."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcomp import scalar
from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.runtime.kernels.kernel import Kernel, Kernels, stored_as
from tcomp.scalar.function import Accuracy, Function
from tcomp.targets.ttnn import ROWS
from tcomp.targets.ttnn.activations import Activation, call_of

kernels = Kernels()

_BLOCK = 1 << 15
"""Elements at a time for a function of many steps, so that its temporaries stay in cache."""


def _of_ufunc(ufunc: np.ufunc) -> Callable[..., Any]:
    if ufunc.nin == 1:
        return lambda x, *, out=None: ufunc(x, out=out)
    return lambda a, b, *, out=None: ufunc(a, b, out=out)


def _in_blocks(function: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(*operands: Array, out: Array | None = None, **attributes: Any) -> Array:
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        modes: Any = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
        blocks: Any = np.nditer([*operands, out], flags, modes, buffersize=_BLOCK)
        with blocks:
            for *sources, target in blocks:
                target[...] = function(*sources, **attributes)
            result: Array = blocks.operands[-1]
        return result

    own = inspect.signature(function).parameters.values()
    out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
    kernel.__signature__ = inspect.Signature([*own, out])  # type: ignore[attr-defined]
    return kernel


def _kernel(function: Function) -> Kernel:
    run, exact = function.on_arrays, function.accuracy is Accuracy.EXACT
    if isinstance(run, np.ufunc):
        return Kernel(_of_ufunc(run), exact, reuses_any=True)
    if function.takes_out or (function.numpy and function.accuracy is not Accuracy.APPROXIMATE):
        return Kernel(run, exact, reuses_any=True)
    return Kernel(_in_blocks(run), exact)


kernels.update(
    (name, _kernel(function))
    for mnemonic, function in scalar.BY_TTNN_OP.items()
    if (name := f"ttnn.{mnemonic}") in ROWS
)


kernels["ttnn.round"] = _kernel(scalar.primitives.round_nearest_even)
kernels["ttnn.mulhi"] = _kernel(scalar.primitives.mulhi)
kernels["ttnn.bitwise_right_shift"] = Kernel(_of_ufunc(np.right_shift), exact=True)


@kernels.add("pow_scalar")
def pow_scalar(x: Array, *, rhs: float) -> Any:
    return scalar.primitives.power(x, np.asarray(rhs).astype(x.dtype))


@kernels.add("reduce_precision")
def reduce_precision(
    x: Array, *, exponent_bits: int, mantissa_bits: int, result: TensorSpec
) -> Any:
    return scalar.primitives.reduce_precision(
        convert(x, result.dtype), exponent_bits, mantissa_bits
    )


def activate(x: Array, activation: str) -> Any:
    """In place."""
    if (kernel := kernels.get(f"ttnn.{activation}")) is None:
        raise Error(f"there is no activation {activation!r}")
    return kernel.function(x, out=x)


@kernels.add("binary_ng")
def fused_binary(
    a: Array,
    b: Array,
    *,
    function: str,
    input_tensor_a_activations: Sequence[Activation],
    input_tensor_b_activations: Sequence[Activation],
    activations: Sequence[Activation],
) -> Array:
    def chain(x: Array, activations: Sequence[Activation]) -> Array:
        for name, numbers in map(call_of, activations):
            given = scalar.BY_OP[name](
                x, *np.array(numbers, x.dtype if x.dtype.kind == "f" else None)
            )
            x = np.asarray(given, x.dtype)
        return x

    if (kernel := kernels.get(f"ttnn.{function}")) is None:
        raise Error(f"there is no function {function!r}")
    a, b = chain(a, input_tensor_a_activations), chain(b, input_tensor_b_activations)
    return chain(np.asarray(kernel.function(a, b), np.result_type(a, b)), activations)


@kernels.add("clamp_scalar", exact=True)
def clamp_scalar(
    x: Array, *, min: float, max: float, result: TensorSpec, out: Array | None = None
) -> Any:
    low, high = (stored_as(float(bound), result.dtype) for bound in (min, max))
    return scalar.formulas.clip(x, low, high, out=out)


@kernels.add("typecast", exact=True, view=True)
def typecast(x: Array, *, result: TensorSpec) -> Array:
    return stored_as(x, result.dtype)


@kernels.add("bitcast_convert", exact=True, view=True, binds=True)
def bitcast(op: Op, program: Program) -> Callable[[Array], Array]:
    """Bound, since an array of f32 does not tell whether it stands for bf16 or for f16."""
    source, target = (program.tensors[t].spec.dtype for t in (op.operands[0], op.results[0]))
    if source.bits != target.bits:
        raise Error(f"{op.name}: {source} and {target} are not equally wide")
    return lambda x: stored_as(convert(x, source).view(target.numpy), target)
