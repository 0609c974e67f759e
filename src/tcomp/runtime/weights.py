"""A weight stays in its narrow type, or in its blocks, until a kernel needs it wider."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcomp.binary.model import Op
from tcomp.binary.pages import release
from tcomp.core.blockfloat import Blocks
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.runtime.kernels import movement
from tcomp.runtime.kernels.kernel import Kernel, widened

Stored = Array | Blocks


def _is_narrow(weight: Any) -> bool:
    return isinstance(weight, np.ndarray) and weight.dtype.name in ("bfloat16", "float16")


def passed_on(
    op: Op, kernel: Kernel, call: Callable[..., Any], operands: Sequence[Any], result: TensorSpec
) -> Stored | None:
    """The op's result, if it only makes or moves such a weight."""
    if op.name == "bfp.constant":
        return Blocks(op.attributes["data"], result.shape, op.attributes["format"])
    if kernel.function is movement.constant:
        moved, is_kept = op.attributes["value"], True
    elif not (operands and (isinstance(moved := operands[0], Blocks) or _is_narrow(moved))):
        return None
    elif isinstance(moved, Blocks):
        is_same = kernel.function is movement.transfer or op.name == "ttnn.typecast"
        return (
            moved
            if is_same and result.dtype.holds(DType.BF16) and moved.shape == result.shape
            else None
        )
    elif op.name == "ttnn.typecast":
        is_kept = True
    elif is_kept := kernel.view and op.name != "ttnn.bitcast_convert":
        moved = np.asarray(call(*operands))
    if not (is_kept and _is_narrow(moved)):
        return None
    fits = widened(result.dtype) is DType.F32 and result.dtype.holds(DType.of(moved.dtype))
    return moved if fits and moved.shape == result.shape else None


def _elementwise(change: Callable[[Array], Array], x: Array) -> Array:
    """A broadcast stays one."""
    if all(x.strides):
        return change(x)
    return np.broadcast_to(change(x[(*(slice(None if s else 1) for s in x.strides), ...)]), x.shape)


def working(weight: Any) -> Any:
    """In the type that numpy's kernels take."""
    if isinstance(weight, Blocks):
        return weight.values()
    return _elementwise(lambda x: x.astype(np.float32), weight) if _is_narrow(weight) else weight


def narrowed(computed: Array, dtype: DType) -> Array:
    return (
        computed if widened(dtype) is dtype else _elementwise(lambda x: convert(x, dtype), computed)
    )


def let_go(weight: Stored | None) -> None:
    if weight is not None:
        release(weight.data if isinstance(weight, Blocks) else weight)
