"""Between numpy's arrays and the library's tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_dtypes import bfloat16

if TYPE_CHECKING:
    import ttnn  # type: ignore[import-not-found]

    WEIGHTS = Path()

Array = np.ndarray[Any, Any]
Ints = Sequence[int]

L1_SMALL = 1 << 15
"""Convolution, pooling and collectives keep tables in the small part of L1, by default empty."""


def cast(values: Any, dtype: Any) -> Array:
    """Floats become integers toward zero, saturating, with NaN as 0."""
    array = np.asarray(values)
    if np.dtype(dtype).kind not in "iu" or array.dtype.kind in "biu":
        return array.astype(dtype, copy=False)
    wide, limits = np.nan_to_num(array.astype(np.float64)), np.iinfo(dtype)
    result = np.array(wide, dtype)
    result[wide >= limits.max] = limits.max
    result[wide <= limits.min] = limits.min
    return result


def cast_each(values: Sequence[Any], *dtypes: Any) -> list[Array]:
    return [cast(each, dtype) for each, dtype in zip(values, dtypes, strict=True)]


def bitcast(x: Array, dtype: Any) -> Any:
    return x.view(dtype)


def widen(array: Array) -> Array:
    """bf16 and f16 as f32, so that an op rounds once, at its end."""
    return array.astype(np.float32) if array.dtype in (bfloat16, np.float16) else array


def stored(name: str) -> Array:
    with np.load(WEIGHTS) as file:
        if name not in file:
            raise ValueError(f"{WEIGHTS} was not written with this script: it has no {name}")
        array: Array = file[name]
    return array.view(bfloat16) if "bf16" in name else array  # numpy's files cannot say bf16.


def host_tensor(array: Array, dtype: Any, layout: Any, **mapper: Any) -> Any:
    plain = np.require(widen(array), requirements=["C", "WRITEABLE"])
    return ttnn.Tensor(tensor=plain, data_type=dtype, layout=layout, **mapper)


def upload(array: Array, device: Any, dtype: Any, layout: Any, memory_config: Any = None) -> Any:
    tensor = host_tensor(array, dtype, layout)
    return ttnn.to_device(tensor, device, memory_config or ttnn.DRAM_MEMORY_CONFIG)


def host_array(tensor: Any) -> Array:
    if tensor.dtype in (ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat4_b):  # to_numpy() cannot.
        return np.asarray(ttnn.to_dtype(tensor, ttnn.float32).to_numpy(), bfloat16)
    return np.asarray(tensor.to_numpy())


def download(tensor: Any) -> Array:
    """On a mesh, the first chip's."""
    return host_array(ttnn.get_device_tensors(ttnn.from_device(tensor))[0])


def block_rounded(array: Array, dtype: Any) -> Array:
    return host_array(host_tensor(array.astype(np.float32), dtype, ttnn.TILE_LAYOUT))
