"""The arrays that users hold, as numpy's. No framework is imported for it."""

import sys
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error


def as_array(given: Any) -> Array:
    """A numpy array, a PyTorch tensor, a JAX array or nested lists, with no copy if none is needed.

    Pairs of bytes are bf16: that is how `np.load` gives back what `np.save` wrote of it.
    """
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(given, torch.Tensor):
            if given.dtype is not torch.bfloat16:
                return np.asarray(given.numpy(force=True))
            given = given.detach().resolve_neg().view(torch.int16).numpy(force=True).view("V2")
        array = np.asarray(given)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Error(str(error).partition("\n")[0]) from None
    return array.view(DType.BF16.numpy) if array.dtype == "V2" else array


def widens(array: Array, dtype: DType) -> bool:
    """Whether `dtype` holds every value of the array's type, and both are floats or neither is.

    >>> [widens(np.ones(1, own), DType.F32) for own in ("f2", "f4", "f8", "u1")]
    [True, True, False, False]
    """
    try:
        own = DType.of(array.dtype)
    except Error:
        return False
    return own.is_float == dtype.is_float and dtype.holds(own)
