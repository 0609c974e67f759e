"""Device descriptions, as data."""

import os

from tcomp.core.errors import Error

CHIPS = ("wormhole", "blackhole")
"""Tenstorrent's, of which any mesh can be made."""
SYSTEMS = {"n300": (1, 2), "p300": (1, 2), "t3000": (1, 8), "galaxy": (8, 4)}
"""Tenstorrent's products of several chips, with their meshes."""

FAMILIES = {
    "tenstorrent": (*CHIPS, "n150", "p100", "p150", *SYSTEMS),
    "aie": ("npu1", "npu2"),
    "gpu": (
        *("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"),
        *("sm_80", "sm_90", "sm_90a"),
    ),
    "cpu": ("cpu",),
}
"""Each family has a module of its name in `pipelines` and in `runtime.devices`."""

ASSEMBLY = {
    **dict.fromkeys(("sm_80", "sm_90", "sm_90a"), "ptx"),
    **dict.fromkeys(("gfx942", "gfx90a"), "amdgcn"),
}
"""The GPUs that kernels are generated for, and in what language. The others are only simulated."""

TARGETS = {target: family for family, targets in FAMILIES.items() for target in targets}


def family_of(target: str) -> str:
    """`target` is a name, or a file that describes a Tenstorrent system."""
    if target in TARGETS:
        return TARGETS[target]
    if os.path.isfile(target):  # noqa: PTH113  This one takes any string without raising.
        return "tenstorrent"
    if target.endswith((".ttsys", ".toml")):
        raise Error(f"the target {target!r} is not a file")
    raise Error(
        f"unknown target {target!r}; the targets are {', '.join(TARGETS)}, or a path to a .ttsys"
    )
