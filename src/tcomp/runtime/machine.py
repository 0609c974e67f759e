"""What the runtime needs of each family of targets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol

from tcomp.binary.model import Package, Program
from tcomp.runtime.engine import Engine
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets import family_of


class Runner(Protocol):
    """From a program's arguments, which it leaves as they are, to new arrays. Threads may share it.

    With `in_place`, the inputs that are state are the runner's to overwrite. It may give the next
    state in any form that `np.asarray` reads, and is handed that form in the next run.
    """

    def __call__(self, inputs: Sequence[Any], /, *, in_place: bool = False) -> list[Any]: ...


class Machine(ABC):
    """One program, on its package's target."""

    def __init__(self, package: Package, program: Program) -> None:
        self.package, self.program = package, program

    @abstractmethod
    def audit(self) -> Usage:
        """With no data, raise `Error` for what the target would refuse, but for lack of memory."""

    def occupied(self, held: Allocation) -> dict[str, int]:
        """What a weight or a piece of state takes of each of the target's memories."""
        return {"dram": held.stored_bytes}

    @abstractmethod
    def prepare(self, strict: bool, engine: Engine) -> Runner:
        """Do what is done once for a program that has passed its audit."""


def machine_for(package: Package, program: Program) -> Machine:
    family = import_module(f"tcomp.runtime.devices.{family_of(package.target)}")
    machine: Machine = family.MACHINE(package, program)
    return machine
