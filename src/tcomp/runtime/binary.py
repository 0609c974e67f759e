"""A compiled binary, as users hold it. Nothing here needs the compiler."""

from numpy.typing import ArrayLike

from tcomp.binary.model import Package
from tcomp.binary.reader import read_file
from tcomp.binary.writer import write
from tcomp.core.dtypes import Array
from tcomp.core.files import PathLike, replacing
from tcomp.runtime.arguments import Function, conform, parameters, select
from tcomp.runtime.engine import Engine
from tcomp.runtime.footprint import require_room
from tcomp.runtime.machine import Runner, machine_for
from tcomp.runtime.summary import Summary, summarize


class Binary:
    """Programs that the target would accept and has room for. Get one from `compile` or `load`."""

    def __init__(self, package: Package, device: str = "cpu") -> None:
        self._package, self._device = package, device
        self._engine = Engine.of(device, package.target)
        self._ready: dict[tuple[int, bool], Runner] = {}
        with package.distrusted():
            self._usages = [machine_for(package, each).audit() for each in package.programs]
        for program, usage in zip(package.programs, self._usages, strict=True):
            usage.require_fit(program, package.target)

    def __reduce__(self) -> tuple[type["Binary"], tuple[Package, str]]:
        """A copy prepares its programs again: generated code and a GPU belong to this process."""
        return Binary, (self._package, self._device)

    def run(
        self, *arrays: ArrayLike, function: Function = None, strict: bool = False
    ) -> list[Array]:
        """Run one program, by name or number if there are several. The arrays stay as they are.

        With `strict`, tensors live in simulated device memory, in their real layouts. A GPU's own
        kernels have them so in any case.
        """
        strict = strict and not self._engine.gpu
        index = select([program.name for program in self._package.programs], function)
        program = self._package.programs[index]
        inputs = conform(arrays, parameters(program), program.location)
        with self._package.distrusted():
            if (index, strict) not in self._ready:
                require_room(program, has_arguments=True)
                machine = machine_for(self._package, program)
                self._ready[index, strict] = machine.prepare(strict, self._engine)
            return self._ready[index, strict](inputs)

    def to(self, device: str) -> "Binary":
        """The same programs, to run on `device`. This binary stays as it is.

        "cpu" is the default, with generated kernels where they pay. "numpy" has none, and "native"
        has them wherever there is one; "native:avx2" and the like choose the instructions too.
        "emulator" runs a GPU's kernels on this machine, and "cuda" or "cuda:N" on an NVIDIA GPU.
        """
        return Binary(self._package, device)

    def save(self, path: PathLike) -> None:
        """Write a `.tcb` file. If that fails, any file already there is left as it was."""
        with replacing(path) as file:
            write(self._package, file)

    def summary(self) -> Summary:
        """What `tcomp inspect --json` prints."""
        return summarize(self._package, self._usages)


def load(path: PathLike) -> Binary:
    """Open a `.tcb` file. The binary keeps its values, whatever then happens to the file."""
    return Binary(read_file(path))
