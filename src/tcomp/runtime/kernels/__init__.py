"""The kernels, by op name."""

from tcomp.runtime.kernels import (
    attention,
    contraction,
    convolution,
    elementwise,
    indexing,
    movement,
    partial_norms,
    prepared,
    reduction,
    rows,
    transformer,
    window,
)
from tcomp.runtime.kernels.kernel import Kernel

_FAMILIES = (
    attention,
    contraction,
    convolution,
    elementwise,
    indexing,
    movement,
    partial_norms,
    prepared,
    reduction,
    rows,
    transformer,
    window,
)

KERNELS: dict[str, Kernel] = {
    name: kernel for family in _FAMILIES for name, kernel in family.kernels.items()
}
