"""What a `device` means: whose kernels run a program, numpy's or generated ones, and where."""

import math
import re
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.core.errors import Error
from tcomp.runtime.native.gpu.device import Device
from tcomp.runtime.native.processors import INSTRUCTION_SETS, Vectors
from tcomp.runtime.weights import Shared
from tcomp.targets import ASSEMBLY, family_of

ON_THE_CPU = ("cpu", "numpy", "native", *(f"native:{name}" for name in INSTRUCTION_SETS))
_CUDA = re.compile(r"cuda(?::([0-9]{1,6}))?")

_WORTH_IT = {"cpu": 0.5e-3}
_WORTH_SIMULATING = 10e-3
"""Seconds that numpy would take for a run, from which LLVM is started for a family. That takes a
tenth of a second, which only a binary that was made for speed will soon win back."""
_SMALLEST = 1 << 13
"""Elements. On fewer, numpy takes microseconds."""
_FLOPS, _ELEMENTS = 50e9, 2e9
"""What numpy does in a second, roughly."""
_MOVES = ("ttnn.to_", "ttnn.from_", "ttnn.reshape", "ttnn.dealloc", "mesh.reduce")


@dataclass(frozen=True)
class Engine:
    worth: float = math.inf
    """A program is generated if numpy would take so many seconds."""
    smallest: int = _SMALLEST
    vectors: Vectors | None = None
    """None for the processor's best."""
    gpu: Device | None = None
    """What runs the kernels that are generated for `chip`, if not this processor's."""
    chip: str = ""
    shared: Shared = field(default_factory=Shared, compare=False)
    """The weights that the programs of one binary have in common."""

    @staticmethod
    def of(device: str, target: str) -> "Engine":
        if known_device(device) not in ON_THE_CPU:
            return Engine(gpu=_gpu(device, target), chip=target)
        if device == "numpy":
            return Engine()
        if device == "cpu":
            return Engine(_WORTH_IT.get(family_of(target), _WORTH_SIMULATING))
        return Engine(0, 0, required_vectors(device.partition(":")[2]))

    def vectors_for(self, program: Program) -> Vectors | None:
        """None if numpy's kernels are to run all of it."""
        if self.worth == math.inf or _seconds(program) < self.worth:
            return None
        return self.vectors or next(iter(_supported()), None)


NUMPY = Engine()


def is_cuda(device: str) -> bool:
    return bool(_CUDA.fullmatch(str(device)))


def known_device(device: str) -> str:
    if device not in (*ON_THE_CPU, "emulator") and not is_cuda(device):
        devices = ", ".join((*ON_THE_CPU, "emulator", "cuda", "cuda:N"))
        raise Error(f"unknown device {device!r}; the devices are {devices}")
    return device


def _gpu(device: str, target: str) -> Device:
    require_llvm()
    if cuda := _CUDA.fullmatch(device):
        driver = import_module("tcomp.runtime.devices.gpu.cuda")
        return cast(Device, driver.Cuda(int(cuda[1] or 0), target))
    if target not in ASSEMBLY:
        raise Error(
            f"the emulator runs the targets {', '.join(ASSEMBLY)}, and this is for {target}"
        )
    return cast(Device, import_module("tcomp.runtime.devices.gpu.emulator").Emulator())


def require_llvm() -> None:
    if find_spec("llvmlite") is None:
        raise Error("generated kernels need llvmlite, which is not installed")


def _supported() -> list[Vectors]:
    if find_spec("llvmlite") is None:
        return []
    from tcomp.runtime.native import jit

    return jit.supported()


def required_vectors(name: str = "") -> Vectors:
    """The best that this machine can run, or the one of that name."""
    require_llvm()
    if found := [each for each in _supported() if name in ("", each.name)]:
        return found[0]
    has = ", ".join(each.name for each in _supported()) or "none that tcomp generates code for"
    raise Error(f"this processor lacks {name or 'the vector instructions'}; it has {has}")


def _seconds(program: Program) -> float:
    """A program on stacks comes to about as much as on one chip, so both get the same kernels."""

    def cost(op: Op) -> float:
        specs = [program.tensors[t].spec for t in (*op.results, *op.operands) if t != ABSENT]
        sizes = [spec.size for spec in specs]
        if op.name.endswith(("matmul", "linear", "conv2d", "attention", "inner_tiled")):
            # Of MN, MK and KN, the product is the square of MNK.
            terms = math.sqrt(math.prod(sizes[:3]))
            if "transpose_a" in op.attributes and specs[1].rank > 1:  # Exact, also for a batch.
                terms = sizes[0] * specs[1].shape[-2 if op.attributes["transpose_a"] else -1]
            return 2 * terms / _FLOPS + sum(sizes) / _ELEMENTS
        return 0 if op.name.startswith(_MOVES) else max(sizes, default=0) / _ELEMENTS

    return sum(map(cost, program.ops))
