"""The kernels, by op name."""

from tcomp.runtime.kernels import (
    attention,
    contraction,
    elementwise,
    indexing,
    movement,
    prepared,
    reduction,
    rows,
    window,
)
from tcomp.runtime.kernels.kernel import Kernel

_FAMILIES = (
    attention,
    contraction,
    elementwise,
    indexing,
    movement,
    prepared,
    reduction,
    rows,
    window,
)

KERNELS: dict[str, Kernel] = {
    name: kernel for family in _FAMILIES for name, kernel in family.kernels.items()
}
