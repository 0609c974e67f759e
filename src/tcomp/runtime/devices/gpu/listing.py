"""The assembly of a binary's kernels, for `--emit ptx` and `--emit amdgcn`."""

from collections.abc import Iterator

from tcomp.binary.model import Package, Program
from tcomp.runtime.devices.gpu import KERNELS
from tcomp.runtime.execute import loaded_weights
from tcomp.runtime.native import SEGMENT, comment
from tcomp.runtime.native.gpu.assembly import assembly
from tcomp.runtime.native.gpu.device import Entry
from tcomp.runtime.native.gpu.memory import weights_of
from tcomp.runtime.native.gpu.partition import partition
from tcomp.runtime.steps import computing
from tcomp.targets import ASSEMBLY


def listing(package: Package) -> str:
    """One module. Comments say what each program launches, in order, and what the host runs."""
    chip, entries = package.target, list[Entry]()
    lines = [line for each in package.programs for line in _outline(each, chip, entries)]
    marker = "//" if ASSEMBLY[chip] == "ptx" else ";"
    return "\n".join([*(comment(marker, line) for line in lines), "", assembly(entries, chip)])


def _outline(program: Program, chip: str, entries: list[Entry]) -> Iterator[str]:
    weights = weights_of(program, loaded_weights(program, KERNELS))
    ops = partition(program, computing(program.ops), weights, chip)
    yield f"@{program.name}, for {chip}:"
    for op in ops:
        if op.name != SEGMENT:
            yield f"  host: {op.name} at {op.location}"
            continue
        for launch in op.attributes["plan"].launches:
            entries.append(entry := launch.entry)
            grid = f"<<<{entry.blocks}, {entry.threads}, {entry.shared_bytes}>>>"
            yield f"  {entry.name}{grid}: {launch.op.name} at {launch.op.location}"
    for called in (each for op in ops for each in op.programs):
        yield from _outline(called, chip, entries)
