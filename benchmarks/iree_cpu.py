"""Compiling and running with IREE on this machine's CPU."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from iree import runtime
from timing import THREADS

DEFAULT = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
TUNED = (
    *DEFAULT,
    "--iree-opt-data-tiling",
    "--iree-opt-experimental-early-data-tiling",
    "--iree-global-opt-use-im2col-for-convs",
)
"""Packed weights and microkernels, for convolutions too.

`--iree-opt-level=O3` gains nothing on ResNet-50, and fails to compile DistilBERT.
"""


def tool(name: str, *words: object) -> None:
    command = [Path(sys.executable).with_name(name), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr}")


@cache
def _config() -> runtime.Config:
    """Workers spin between dispatches, and buffers are reused. IREE does neither by default."""
    runtime.flags.parse_flags(
        f"--task_topology_max_group_count={THREADS}", "--task_worker_spin_us=1000"
    )
    driver = runtime.get_driver("local-task")
    return runtime.Config(device=driver.create_default_device(allocators=["caching"]))


def load(path: Path, function: str, arrays: list[np.ndarray]) -> Callable[[], np.ndarray]:
    """A call of the function, on arrays that are already on IREE's device."""
    config = _config()
    module = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, str(path)), config)
    arguments = [runtime.asdevicearray(config.device, array) for array in arrays]
    return lambda: module[function](*arguments).to_host()
