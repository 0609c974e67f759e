"""Kernels for the `host` dialect: what TTIR cannot say."""

from tcomp.runtime.kernels.kernel import Kernel

KERNELS: dict[str, Kernel] = {}
