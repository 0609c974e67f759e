"""The L1 that the library's kernels take on a core, beside the tensors that are there."""

from tcomp.core.dtypes import round_up
from tcomp.targets.ttnn.l1.launch import Launch, Rule

__all__ = ["Launch", "kernel_bytes"]


def _pad(op: Launch) -> int:
    spec, _ = op.results[0]
    return 2 * round_up(spec.shape[-1] * spec.dtype.itemsize, op.device.dram_alignment)


_RULES: dict[str, Rule] = {"ttnn.pad": _pad}


def kernel_bytes(name: str, launch: Launch) -> int:
    return _RULES[name](launch) if name in _RULES else 0
