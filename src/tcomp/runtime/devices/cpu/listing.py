"""The LLVM IR of a binary's kernels, for `--emit llvm`."""

from collections.abc import Iterator

from tcomp.binary.model import Package, Program
from tcomp.runtime.devices.cpu import KERNELS
from tcomp.runtime.engine import required_vectors
from tcomp.runtime.execute import loaded_weights
from tcomp.runtime.native import SEGMENT, comment
from tcomp.runtime.native.kernels.kernel import Kernel
from tcomp.runtime.native.partition import partition
from tcomp.runtime.native.processors import Vectors
from tcomp.runtime.native.schedule import Launch
from tcomp.runtime.steps import computing
from tcomp.runtime.weights import Shared


def listing(package: Package) -> str:
    """One module. Comments say what each program launches, in order, and what numpy runs."""
    vectors, names = required_vectors(), dict[Kernel, str]()
    lines = [line for each in package.programs for line in _outline(each, vectors, names)]
    return "\n".join([*lines, *(kernel.text(name) for kernel, name in names.items())])


def _outline(program: Program, vectors: Vectors, names: dict[Kernel, str]) -> Iterator[str]:
    weights = loaded_weights(program, KERNELS)
    ops = partition(program, computing(program.ops), weights, KERNELS, vectors, 0, Shared())
    yield comment(";", f"@{program.name}, for {vectors.name}:")
    for op in ops:
        if op.name != SEGMENT:
            yield comment(";", f"  numpy: {op.name} at {op.location}")
        for step in op.attributes["plan"].steps if op.name == SEGMENT else ():
            if not isinstance(step, Launch):
                yield comment(";", f"  numpy checks the indices of {step.op.name}")
                continue
            name = names.setdefault(
                step.kernel, f"{type(step.kernel).__name__.lower()}{len(names)}"
            )
            yield comment(
                ";", f"  @{name} x {step.kernel.tasks}: {step.op.name} at {step.op.location}"
            )
    yield ""
    for called in (each for op in ops for each in op.programs):
        yield from _outline(called, vectors, names)
