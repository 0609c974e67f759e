"""A Tenstorrent device as a built-in one, and the figures in which it differs.

They come from tt-mlir's system descriptors, from a binary, or from a file of TOML:

    base = "wormhole"
    grid = [7, 8]
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tcomp.core.errors import Error, Location, located
from tcomp.targets.system_desc import Chip, chips_in_ttsys, is_ttsys
from tcomp.targets.tenstorrent import DEVICES, Device, device_named

Description = tuple[str, dict[str, Any]]

_ALIASES = {"wormhole_b0": "wormhole"}
_FIGURES = [f.name for f in fields(Device) if f.name not in ("name", "chip", "counts_kernels")]
_MOST = {"grid": 64, "dram_channels": 64, "l1_size": 2**30}
_LONGEST_FILE = 2**24
_REMEDY = (
    f"use {', '.join(DEVICES)}, a .ttsys, or a .toml file such as: "
    'base = "wormhole", grid = [7, 8], on a line each'
)
_FIRST_RELEASE = {
    "wormhole": {"grid": (8, 8), "l1_base": 1_024, "dram_base": 1_024, "dram_end": 2**30},
    "blackhole": {"grid": (10, 13), "l1_base": 98_304, "dram_base": 64, "dram_end": 4_276_383_744},
}
"""Its binaries record only how their device differs from these, tt-mlir's built-in descriptors."""


def read_description(path: str) -> Description:
    """`path` is a file, or the name of a built-in device."""
    if (name := _ALIASES.get(path, path)) in DEVICES:
        return name, {}
    import tomllib  # A run never needs it.

    with located(Location(path)):
        try:
            with Path(path).open("rb") as file:
                data = file.read(_LONGEST_FILE)
            if is_ttsys(data) or Path(path).suffix == ".ttsys":
                return first_of(chips_in_ttsys(data))
            figures = tomllib.loads(data.decode("utf-8-sig"))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise Error(f"cannot read this as a device: {reason}; {_REMEDY}") from None
        if not figures:
            raise Error(f"this file describes no device; {_REMEDY}")
        name = str(figures.pop("base", "wormhole"))
        described(name, figures)
    return name, figures


def chips_in(path: str) -> int | None:
    """How many a system's file lists. None for TOML, which describes a chip."""
    read_description(path)  # It refuses a file that is neither.
    data = Path(path).read_bytes()
    return len(chips_in_ttsys(data)) if is_ttsys(data) else None


def first_of(system: Sequence[Chip]) -> Description:
    """The chip on which a runtime puts a program for one. It stands for all of a mesh's."""
    arch, figures = system[0]
    if (name := _ALIASES.get(arch, arch)) not in DEVICES:
        raise Error(f"the system's chips are {arch}, and tcomp knows wormhole and blackhole")
    try:
        described(name, figures)
    except Error as error:
        raise Error(f"the system descriptor is damaged: {error.message}") from None
    return name, figures


def described(name: str, figures: Mapping[str, Any]) -> Device:
    for key, value in figures.items():
        if key not in _FIGURES:
            raise Error(f"a device has no '{key}'; it has base, {', '.join(_FIGURES)}")
        numbers = value if key == "grid" and isinstance(value, list | tuple) else [value]
        least, most = 0 if key.endswith(("_base", "_small")) else 1, _MOST.get(key, 2**40)
        if len(numbers) != 1 + (key == "grid") or not all(
            type(number) is int and least <= number <= most for number in numbers
        ):
            what = "two whole numbers" if key == "grid" else "a whole number"
            raise Error(f"'{key}' must be {what} from {least} to {most:,}, got {value!r}")
        if key.endswith("_alignment") and (value < 8 or value & (value - 1)):
            raise Error(f"'{key}' must be a power of two, and 8 or more, got {value}")
    device = device_named(name)
    device = replace(device, **{**figures, "grid": tuple(figures.get("grid", device.grid))})
    if min(device.l1_capacity, device.dram_capacity) <= 0:
        raise Error("each memory must end after its base")
    return device


def figures_of(device: Device) -> dict[str, Any]:
    """What a binary records of its device, so that no later release can change its verdict."""
    return {key: getattr(device, key) for key in _FIGURES}


def recorded(name: str, figures: Mapping[str, Any]) -> Device:
    """The device that a binary was made for."""
    device = described(name, {**_FIRST_RELEASE.get(name, {}), "l1_small": 0, **figures})
    return replace(device, counts_kernels="l1_small" in figures)
