"""Kernels for the `host` dialect: what TTIR cannot say."""

from tcomp.runtime.kernels.host import control, formula, indexing, numerics, random_bits, reduction
from tcomp.runtime.kernels.kernel import Kernel

KERNELS: dict[str, Kernel] = {
    name: kernel
    for family in (control, formula, indexing, numerics, random_bits, reduction)
    for name, kernel in family.kernels.items()
}
