"""linalg as whole-array numpy, for any target. `tcomp.backend.linalg` says how it is stored."""

from tcomp.runtime.kernels.linalg.generic import Generic
from tcomp.runtime.kernels.linalg.kernels import KERNELS

__all__ = ["KERNELS", "Generic"]
