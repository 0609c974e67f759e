"""The L1 that the library's kernels take on a core, beside the tensors that are there.

That is their circular buffers, and the shards and halos that last for one op. Many ops suit those
to the memory that is free, so each rule gives the least that its op can do with. The rules are for
ttnn 0.81.1; benchmarks/l1.py holds them to its mock device.
"""

from tcomp.targets.ttnn import ROWS
from tcomp.targets.ttnn.l1 import compute, movement, window
from tcomp.targets.ttnn.l1.launch import Launch, Rule

__all__ = ["TABLES", "Launch", "kernel_bytes", "table_bytes"]

_RULES: dict[str, Rule] = {
    **dict.fromkeys(ROWS, compute.streaming),
    **{
        f"ttnn.{name}": rule
        for part in (movement, compute, window)
        for name, rule in part.RULES.items()
    },
}

TABLES: dict[str, Rule] = {"ttnn.upsample": window.interpolation_tables}
"""The ops that cannot be told to keep the tables of their halos in DRAM."""


def kernel_bytes(name: str, launch: Launch) -> int:
    """What the op takes of its fullest core while it runs."""
    if name not in _RULES or not _runs_on_cores(launch):
        return 0
    if any(placement.shards for _, placement in launch.tensors()):
        # Kernels work on shards where they lie, in blocks that the op's config chooses.
        return 0 if name == "ttnn.to_memory_config" else compute.streaming(launch)
    return _RULES[name](launch)


def table_bytes(name: str, launch: Launch) -> int:
    """What the op takes of L1-small, and keeps for as long as the device is open."""
    return TABLES[name](launch) if name in TABLES and _runs_on_cores(launch) else 0


def _runs_on_cores(launch: Launch) -> bool:
    tensors = launch.tensors()
    has_work = bool(launch.results) and all(spec.size for spec, _ in tensors)
    return has_work and tensors[0][1].on_device
