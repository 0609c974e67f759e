"""A weight as the bytes that stand for it: row-major, or one element for a splat."""

import numpy as np

from tcomp.core.dtypes import Array, TensorSpec


def to_bytes(array: Array) -> memoryview:
    stored = array.flat[:1] if not any(array.strides) else array
    return np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data


def from_bytes(data: memoryview, spec: TensorSpec) -> Array:
    """A view of `data`."""
    values = np.frombuffer(data, spec.dtype.numpy)
    if values.size == spec.size:
        return values.reshape(spec.shape)
    return np.broadcast_to(values[0], spec.shape)
