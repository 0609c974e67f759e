"""Block floats by their definition, in float64 and with no bit operations."""

import numpy as np

from tcomp.core.dtypes import Array

_DIGITS = {"bfp8": 7, "bfp4": 3}
_GROUP = 16


def rounded(values: Array, format: str) -> Array:
    """Each run of 16 along the last axis keeps the binary digits that its largest value has.

    >>> rounded(np.array([6.3, -1.4, 0.3]), "bfp4")
    array([ 6., -1.,  0.])
    """
    digits, rows = _DIGITS[format], np.atleast_1d(values).astype(np.float32).astype(np.float64)
    width = rows.shape[-1]
    padded = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -width % _GROUP)])
    groups = padded.reshape(-1, _GROUP)
    sizes = np.where(np.abs(groups) < 2.0**-126, 0, np.abs(groups))
    largest = sizes.max(axis=1, keepdims=True, initial=0)
    scale = 2.0 ** np.frexp(largest)[1]
    truncated = (
        np.floor(sizes / scale * 2**24) / 2**24
    )  # To f32's digits first, as the library does.
    kept = np.minimum(np.rint(truncated * 2**digits), 2**digits - 1) / 2**digits * scale
    kept = np.where(np.isfinite(largest), kept, np.where(np.isfinite(sizes), 0, sizes))
    signed: Array = np.copysign(kept, groups) + 0
    return signed.reshape(padded.shape)[..., :width].reshape(values.shape)
