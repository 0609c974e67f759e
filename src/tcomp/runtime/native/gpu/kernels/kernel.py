"""What a GPU kernel is, and how equal ones come to share their code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from hashlib import sha256
from typing import Any, Self

from tcomp.core.errors import Error
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.device import Entry
from tcomp.runtime.native.gpu.fetches import Destination, Element, mapped
from tcomp.runtime.native.gpu.vendors.amd import AMD
from tcomp.runtime.native.gpu.vendors.nvidia import Nvidia
from tcomp.runtime.native.gpu.vendors.thread import Thread
from tcomp.runtime.native.ir import ENTRY, Pointer
from tcomp.runtime.native.views import Buffer
from tcomp.targets import ASSEMBLY

MOST_PARAMETERS = 512
"""A kernel's parameters must fit 4 KiB."""


@dataclass(eq=False)
class Parameter(Buffer):
    position: int


_parameter = lru_cache(1 << 14)(Parameter)


@dataclass(frozen=True)
class Kernel(ABC):
    """It stores each element of `value`."""

    chip: str
    result: Destination
    value: Expression

    @property
    def vendor(self) -> type[Thread]:
        return vendor_of(self.chip)

    @property
    @abstractmethod
    def blocks(self) -> int: ...

    @property
    @abstractmethod
    def threads(self) -> int: ...

    @property
    def shared_bytes(self) -> int:
        return 0

    @abstractmethod
    def emit(self, fn: Thread) -> None: ...

    def mapped(self, change: Callable[[Element], Element]) -> Self:
        """With each element changed, however deep among its fields."""

        def changed(x: Any) -> Any:
            match x:
                case Element():
                    return change(x)
                case Destination():
                    return x._replace(element=change(x.element))
                case Expression():
                    return mapped(x, change)
            return tuple(map(changed, x)) if type(x) is tuple else x

        return replace(self, **{x.name: changed(getattr(self, x.name)) for x in fields(self)})

    def abstracted(self) -> tuple[Self, list[Buffer]]:
        """The same for every layer of a model, and the buffers that it takes: its result first."""
        positions: dict[Buffer, int] = {}

        def parameter(x: Element) -> Element:
            position = positions.setdefault(x.buffer, len(positions))
            return replace(x, buffer=_parameter(x.dtype, x.buffer.size, position))

        code = self.mapped(parameter)
        if len(positions) > MOST_PARAMETERS:
            raise Error(f"its kernel needs {len(positions)} tensors, and takes {MOST_PARAMETERS}")
        return code, list(positions)


def start_of(fn: Thread, element: Element) -> Pointer:
    """Of its buffer, in a kernel that has been abstracted."""
    assert isinstance(element.buffer, Parameter)
    return fn.argument(element.buffer.position, element.dtype)


def vendor_of(chip: str) -> type[Thread]:
    return Nvidia if ASSEMBLY[chip] == "ptx" else AMD


@lru_cache(1024)
def entry_of(kernel: Kernel, parameters: int) -> Entry:
    """For one that has been abstracted. Its name is its kind, and a hash of its text."""
    kernel.emit(fn := kernel.vendor(parameters, kernel.blocks, kernel.threads))
    launch = kernel.blocks, kernel.threads, kernel.shared_bytes
    digest = sha256(f"{kernel.chip} {launch} {fn.text(ENTRY)}".encode()).hexdigest()
    name = f"{type(kernel).__name__.lower()}_{digest[:16]}"
    return Entry(name, kernel.chip, fn.module(name), *launch)
