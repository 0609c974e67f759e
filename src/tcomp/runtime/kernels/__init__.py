"""The kernels, by op name."""

from tcomp.runtime.kernels import (
    attention,
    contraction,
    elementwise,
    indexing,
    movement,
    reduction,
    window,
)
from tcomp.runtime.kernels.kernel import Kernel

KERNELS: dict[str, Kernel] = {
    name: kernel
    for family in (attention, contraction, elementwise, indexing, movement, reduction, window)
    for name, kernel in family.kernels.items()
}
