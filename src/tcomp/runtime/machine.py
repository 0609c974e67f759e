"""What the runtime needs of each family of targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module

from tcomp.binary.model import Package, Program
from tcomp.core.dtypes import Array
from tcomp.runtime.engine import Engine
from tcomp.runtime.usage import Usage
from tcomp.targets import family_of

Runner = Callable[[Sequence[Array]], list[Array]]
"""From a program's arguments, which it leaves as they are, to new arrays. Threads may share one."""


class Machine(ABC):
    """One program, on its package's target."""

    def __init__(self, package: Package, program: Program) -> None:
        self.package, self.program = package, program

    @abstractmethod
    def audit(self) -> Usage:
        """With no data, raise `Error` for what the target would refuse, but for lack of memory."""

    @abstractmethod
    def prepare(self, strict: bool, engine: Engine) -> Runner:
        """Do what is done once for a program that has passed its audit."""


def machine_for(package: Package, program: Program) -> Machine:
    family = import_module(f"tcomp.runtime.devices.{family_of(package.target)}")
    machine: Machine = family.MACHINE(package, program)
    return machine
