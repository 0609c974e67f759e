"""What the runtime needs of each family of targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from tcomp.binary.model import Package, Program
from tcomp.core.dtypes import Array
from tcomp.runtime.usage import Usage
from tcomp.targets import family_of

Runner = Callable[[Sequence[Array]], list[Array]]
"""From a program's arguments, which it leaves as they are, to new arrays. Threads may share one."""


class Machine(ABC):
    def __init__(self, target: str, figures: Mapping[str, Any] | None = None) -> None:
        self.target = target
        self.figures = figures or {}
        """Those in which the device differs from the target's."""

    @abstractmethod
    def audit(self, program: Program) -> Usage:
        """With no data, raise `Error` for what the target would refuse, but for lack of memory."""

    @abstractmethod
    def prepare(self, program: Program, strict: bool) -> Runner:
        """Do what is done once for a program that has passed its audit."""


def machine_for(package: Package) -> Machine:
    family = import_module(f"tcomp.runtime.devices.{family_of(package.target)}")
    machine: Machine = family.MACHINE(package.target, package.device)
    return machine
