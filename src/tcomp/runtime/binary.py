"""A compiled binary, as users hold it. Nothing here needs the compiler."""

from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from tcomp.binary.model import Package
from tcomp.binary.reader import read_file
from tcomp.binary.writer import write
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.core.files import PathLike, replacing
from tcomp.runtime.arguments import Function
from tcomp.runtime.audit import audit
from tcomp.runtime.engine import Engine
from tcomp.runtime.footprint import require_room
from tcomp.runtime.machine import Runner, machine_for
from tcomp.runtime.session import Session
from tcomp.runtime.sizing import SMALLEST_SYSTEM, elsewhere, in_words
from tcomp.runtime.weights import Shared

if TYPE_CHECKING:
    from tcomp.runtime.summary import Summary


class Binary:
    """Programs that the target would accept and has room for. Get one from `compile` or `load`."""

    def __init__(self, package: Package, device: str = "cpu", shared: Shared | None = None) -> None:
        self._package, self._device = package, device
        shared = shared or Shared(package.programs)
        self._engine = replace(Engine.of(device, package.target), shared=shared)
        self._preparing = Lock()
        self._ready: dict[tuple[int, bool], Runner] = {}
        self._audit = audit(package)
        if not self._audit.fits:
            self._refuse()

    def _refuse(self) -> None:
        package = self._package
        if "context" in package.metadata:
            raise Error(in_words(self.summary()), package.programs[0].location)
        chips = f"each chip of {package.target}" if package.mesh.size > 1 else package.target
        try:
            for program, usage in zip(package.programs, self._audit.usages, strict=True):
                usage.require_fit(program, chips)
        except Error as error:
            if (system := package.metadata.get(SMALLEST_SYSTEM)) is None:
                raise
            advice = elsewhere(system, is_language_model=False)
            raise Error(f"{error.message}\n{advice}", error.location) from None

    def __reduce__(self) -> tuple[type["Binary"], tuple[Package, str]]:
        """A copy prepares its programs again: generated code and a GPU belong to this process."""
        return Binary, (self._package, self._device)

    def run(
        self, *arrays: ArrayLike, function: Function = None, strict: bool = False
    ) -> list[Array]:
        """Run one program, by name or number if there are several. The arrays stay as they are.

        Each run starts from the initial state. With `strict`, tensors live in simulated
        device memory, in their real layouts. A GPU's own kernels have them so in any case.
        """
        return self.session().run(*arrays, function=function, strict=strict)

    def session(self) -> Session:
        """A state of its own, which its runs keep on the device and update."""
        if not self._package.has_weights:
            raise Error(
                "this binary was compiled without weights, to be sized; "
                "to run the model, compile it with them"
            )
        return Session(self._package, self._prepared)

    def _prepared(self, index: int, strict: bool) -> Runner:
        program, strict = self._package.programs[index], strict and not self._engine.gpu
        with self._preparing:
            if (index, strict) not in self._ready:
                require_room(program, has_arguments=True)
                machine = machine_for(self._package, program)
                self._ready[index, strict] = machine.prepare(strict, self._engine)
            return self._ready[index, strict]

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
            write(self._package, file, short_paths=True)

    def summary(self) -> "Summary":
        """What `tcomp inspect --json` prints."""
        from tcomp.runtime.summary import summarize  # The estimate's rules would slow every load.

        return summarize(self._package, self._audit)


def load(path: PathLike) -> Binary:
    """Open a `.tcb` file. The binary keeps its values, whatever then happens to the file."""
    return Binary(read_file(path))
