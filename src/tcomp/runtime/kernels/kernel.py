"""What a kernel is: a numpy function whose signature is its op's.

Operands are positional and attributes are keywords. A kernel may also ask for `result`, the type
that it must produce (`results`, if it gives a sequence of none or several), and for `out`, a dead
operand's buffer that it may overwrite. An attribute that is a program comes as a function.

bf16 and f16 tensors are held as f32 arrays whose values have been rounded, so that kernels see only
types that BLAS and numpy's vector loops are fast at. Scripts get a copy of the kernels for their
ops on the host, so those keep to what numpy 1 has too.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np

from tcomp.core.dtypes import Array, DType, Shape, convert

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    exact: bool = False
    """Whether it gives only values of its operands' type, so that they need no rounding."""
    view: bool = False
    """Whether the result may share memory with the first operand. If not, it must be new."""
    reuses_any: bool = False
    """Whether `out` may be any operand. If not, it is the first, and no other."""
    memory_order: Mapping[int, Shape] = field(default_factory=dict)
    """For some operands, the order of axes in which a weight is best stored."""
    takes_narrow: Callable[[Any], Collection[int]] = lambda op: ()
    """An op's operands that may be weights still in bf16 or f16, since little of each is read."""
    binds: bool = False
    """Whether `function` is called once, with the op and its program, and gives what is run."""
    version: int = 1

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


class Kernels(dict[str, Kernel]):
    def __init__(self, dialect: str = "ttnn") -> None:
        self._dialect = dialect

    def add(self, *names: str, **traits: Any) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.update({f"{self._dialect}.{name}": Kernel(function, **traits) for name in names})
            return function

        return register


def widened(dtype: DType) -> DType:
    return DType.F32 if dtype in (DType.BF16, DType.F16) else dtype


def working_type(dtype: DType) -> np.dtype[Any]:
    return widened(dtype).numpy


def stored_as(values: Any, dtype: DType) -> Array:
    """`values` rounded to `dtype`, in its working type."""
    values = np.asarray(values)
    is_mask = dtype is DType.BF16 and values.dtype.kind in "biu" and not (values >> 1).any()
    if is_mask:  # The device holds one in bf16, which is not worth the import of ml_dtypes.
        return convert(values, DType.F32)
    return convert(values, dtype).astype(working_type(dtype), copy=False)


def blocks(count: int, length: int, most: int) -> list[tuple[slice, slice]]:
    """A `count` x `length` grid in blocks of up to `most` cells: whole rows, or runs within one."""
    step = max(most, 1)
    if rows := step // length:
        return [(slice(n, n + rows), slice(None)) for n in range(0, count, rows)]
    starts = product(range(count), range(0, length, step))
    return [(slice(n, n + 1), slice(start, start + step)) for n, start in starts]


def lowest(dtype: np.dtype[Any]) -> Any:
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def highest(dtype: np.dtype[Any]) -> Any:
    return np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max
