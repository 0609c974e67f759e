"""The arrays that a script keeps in a file beside it."""

import hashlib
import zipfile
from typing import BinaryIO

import numpy as np

from tcomp.backend.python.spelling import full
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.targets.ttnn.row import Call

_INLINE_ELEMENTS = 8
"""A constant this small is written out in the script."""


class Weights(dict[str, Array]):
    def spell(self, values: Array, spec: TensorSpec) -> Call:
        """A call that gives a constant. It is added, if it is too long for the script."""
        if values.size and not any(values.strides):
            return full(values[(0,) * values.ndim], spec)
        array = convert(values, spec.dtype).reshape(spec.shape)
        if array.size > _INLINE_ELEMENTS or not array.size:
            return Call("stored", self.add(array))
        return Call("np.array", array, spec.dtype)

    def add(self, array: Array) -> str:
        """The name comes from the contents: twins are stored once, and a stale file is noticed."""
        spec = TensorSpec.of(array)
        plain = np.asarray(array.view(np.uint16) if spec.dtype is DType.BF16 else array, order="C")
        name = f"{spec}-{hashlib.sha256(plain.data).hexdigest()[:16]}"
        self[name] = plain
        return name

    def write(self, file: BinaryIO) -> None:
        """As an .npz, which unlike numpy's own does not record the time."""
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in self.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array)
