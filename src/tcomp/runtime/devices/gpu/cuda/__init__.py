"""Running generated kernels on an NVIDIA GPU, with nothing installed but its driver."""

from tcomp.runtime.devices.gpu.cuda.device import Cuda

__all__ = ["Cuda"]
