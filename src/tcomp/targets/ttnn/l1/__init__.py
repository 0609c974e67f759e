"""The L1 that the library's kernels take on a core, beside the tensors that are there.

That is their circular buffers, and the shards and halos that last for one op. Many ops suit those
to the memory that is free, so each rule gives the least that its op can do with. The rules are for
ttnn 0.81.1; benchmarks/l1.py holds them to its mock device.
"""

from tcomp.targets.ttnn.l1 import compute, movement, related, window
from tcomp.targets.ttnn.l1.launch import Launch, Rule

__all__ = ["TABLES", "Launch", "kernel_bytes", "safe_bytes"]

_RULES = {
    f"ttnn.{op}": rule
    for op, rule in (movement.RULES | compute.RULES | window.RULES | related.RULES).items()
}
"""Any other op streams its tiles."""

TABLES: dict[str, Rule] = {"ttnn.upsample": window.interpolation_tables}
"""What an op keeps in L1-small while the device is open, if it cannot be told to use DRAM."""


def kernel_bytes(name: str, launch: Launch) -> int:
    """What the op takes of its fullest core while it runs."""
    if not (name.startswith("ttnn.") and launch.runs_on_cores):
        return 0
    if any(placement.shards for _, placement in launch.tensors()):
        # Kernels work on shards where they lie, in blocks that the op's config chooses.
        return 0 if name == "ttnn.to_memory_config" else compute.streaming(launch)
    return _RULES.get(name, compute.streaming)(launch)


def safe_bytes(name: str, launch: Launch) -> int:
    """What the compiler leaves room for. It is more where the library misjudges its own slices."""
    rule = window.UNSLICED.get(name.removeprefix("ttnn."))
    return rule(launch) if rule else kernel_bytes(name, launch)
