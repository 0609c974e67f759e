"""What the runtime needs of each family of targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module

from tcomp.binary.model import Program
from tcomp.dtypes import Array
from tcomp.runtime.usage import Usage
from tcomp.targets import family_of

Runner = Callable[[Sequence[Array]], list[Array]]
"""From a program's arguments, which it leaves as they are, to new arrays. Threads may share one."""


class Machine(ABC):
    def __init__(self, target: str) -> None:
        self.target = target

    @abstractmethod
    def audit(self, program: Program) -> Usage:
        """With no data, raise `Error` for what the target would refuse, but for lack of memory."""

    @abstractmethod
    def prepare(self, program: Program, strict: bool) -> Runner:
        """Do what is done once for a program that has passed its audit."""


def machine_for(target: str) -> Machine:
    machine: Machine = import_module(f"tcomp.runtime.{family_of(target)}").MACHINE(target)
    return machine
