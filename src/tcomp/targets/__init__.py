"""Device descriptions, as data."""

from tcomp.core.errors import Error

FAMILIES = {
    "tenstorrent": ("wormhole", "blackhole", "n150", "p100", "p150"),
    "aie": ("npu1", "npu2"),
    "gpu": ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80"),
    "cpu": ("cpu",),
}
"""Each family has a module of its name in `pipelines` and in `runtime.devices`."""

TARGETS = {target: family for family, targets in FAMILIES.items() for target in targets}


def family_of(target: str) -> str:
    if target not in TARGETS:
        raise Error(f"unknown target {target!r}; the targets are {', '.join(TARGETS)}")
    return TARGETS[target]
