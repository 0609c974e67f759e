"""The kernels, by op name."""

from tcomp.runtime.kernels import contraction, elementwise, movement, reduction, window
from tcomp.runtime.kernels.kernel import Kernel

KERNELS: dict[str, Kernel] = {
    name: kernel
    for family in (contraction, elementwise, movement, reduction, window)
    for name, kernel in family.kernels.items()
}
