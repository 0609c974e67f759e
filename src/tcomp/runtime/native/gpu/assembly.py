"""Kernels as PTX or AMDGCN: one module, which the vendor's assembler takes whole."""

from collections.abc import Sequence

import llvmlite

from tcomp.runtime.native import cache, jit
from tcomp.runtime.native.gpu.device import Entry
from tcomp.targets import ASSEMBLY

_PTX = {"sm_80": 70, "sm_90": 80, "sm_90a": 80}
"""The oldest ISA that has what we use of each, so that old drivers take it too."""


def processor(chip: str) -> jit.Processor:
    if ASSEMBLY[chip] == "ptx":
        return jit.Processor("nvptx64-nvidia-cuda", chip, f"+ptx{_PTX[chip]}")
    return jit.Processor("amdgcn-amd-amdhsa", chip, "")


def assembly(entries: Sequence[Entry], chip: str = "") -> str:
    """They are all for one chip, which need be given only if there are none."""
    target, modules = processor(chip or entries[0].chip), {each.name: each.ir for each in entries}
    key = "\n".join((llvmlite.__version__, *target, *modules.values()))
    if (text := cache.find(key)) is None:
        cache.keep(key, text := jit.assembly(list(modules.values()), target).encode())
    return text.decode()
