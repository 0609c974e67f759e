"""The L1 that the library's kernels take on a core, beside the tensors that are there.

That is their circular buffers, and the shards and halos that last for one op. Many ops suit those
to the memory that is free, so each rule gives the least that its op can do with. The rules are for
ttnn 0.81.1; benchmarks/l1.py and l1_dumps.py hold them to its mock device.
"""

from functools import partial

from tcomp.targets.ttnn.l1 import compute, matmul, movement, related, sharded_window, window
from tcomp.targets.ttnn.l1.launch import CONFIG, Launch, Rule

__all__ = ["CONFIG", "TABLES", "Launch", "kernel_bytes", "safe_bytes"]

_RULES = {
    f"ttnn.{op}": rule
    for op, rule in (movement.RULES | compute.RULES | window.RULES | related.RULES).items()
}
"""Any other op streams its tiles."""

_TIED: dict[str, Rule] = {
    "ttnn.matmul": matmul.matmul,
    "ttnn.linear": matmul.matmul,
    "ttnn.conv2d": sharded_window.convolution,
    "ttnn.conv1d": lambda op: sharded_window.convolution(related.as_conv2d(op)),
    "ttnn.conv_transpose2d": sharded_window.transposed_convolution,
    "ttnn.max_pool2d": sharded_window.pool,
    "ttnn.avg_pool2d": window.averaging(sharded_window.pool),
    "ttnn.layer_norm": partial(compute.sharded_norm, moments=2),
    "ttnn.rms_norm": partial(compute.sharded_norm, moments=1),
}
"""For an op with a config, with shards, or beside tensors in L1. Our own layouts have none."""

_SHARDING = "ttnn.max_pool2d_with_indices", "ttnn.upsample"
"""Their rules count shards of the operand and of the result, which may be there already."""

TABLES: dict[str, Rule] = {
    "ttnn.upsample": window.interpolation_tables,
    "ttnn.conv2d": sharded_window.convolution_tables,
    "ttnn.max_pool2d": sharded_window.pool_tables,
    "ttnn.avg_pool2d": sharded_window.pool_tables,
}
"""What an op keeps in L1-small while the device is open, unless it is told to use DRAM."""


def kernel_bytes(name: str, launch: Launch) -> int:
    """What the op takes of its fullest core while it runs."""
    if not (name.startswith("ttnn.") and launch.runs_on_cores):
        return 0
    is_sharded = any(placement.shards for _, placement in launch.tensors())
    if name in _TIED and (is_sharded or launch.held or launch.config is not None):
        return _TIED[name](launch)
    if is_sharded and name == "ttnn.to_memory_config":
        return 0
    need = _RULES.get(name, compute.streaming)(launch)
    if is_sharded and name in _SHARDING:
        shards = (launch.l1_bytes(position) for position in (0, -1) if launch.shards(position))
        return max(need - sum(shards), compute.streaming(launch))
    return need


def safe_bytes(name: str, launch: Launch) -> int:
    """What the compiler leaves room for. It is more where the library misjudges its own slices."""
    rule = window.UNSLICED.get(name.removeprefix("ttnn."))
    return rule(launch) if rule else kernel_bytes(name, launch)
