"""The arrays that a script keeps in a file beside it."""

import hashlib
import zipfile
from typing import BinaryIO

import numpy as np

from tcomp.core.dtypes import Array, DType, TensorSpec


class Weights(dict[str, Array]):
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
