"""Kernels for the `host` dialect: what TTIR cannot say.

Scripts get a copy of the kernels in `indexing`, `numerics` and `reduction`, without their
decorators. So those keep to the rules of `backend/python/support`, and use of tcomp only the names
that a script defines for itself.
"""

from tcomp.runtime.kernels.host import control, formula, indexing, numerics, random_bits, reduction
from tcomp.runtime.kernels.kernel import Kernel

KERNELS: dict[str, Kernel] = {
    name: kernel
    for family in (control, formula, indexing, numerics, random_bits, reduction)
    for name, kernel in family.kernels.items()
}
