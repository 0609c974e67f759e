"""What a generated kernel is, and how equal ones come to share their code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from tcomp.core.dtypes import DType
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.ir import ENTRY, Builder, Pointer
from tcomp.runtime.native.processors import Vectors
from tcomp.runtime.native.views import Buffer, View

Pointers = dict[View, Pointer]
"""Where each view has got to, in a loop."""


@dataclass(frozen=True)
class OnViews:
    def mapped(self, change: Callable[[View], View]) -> Self:
        """With each view changed, however deep among its fields."""
        changed = {
            name: change(value) if isinstance(value, View) else value.mapped(change)
            for name in self.__dataclass_fields__
            if isinstance(value := getattr(self, name), View | Expression | OnViews)
        }
        return replace(self, **changed)


@dataclass(frozen=True)
class Kernel(OnViews, ABC):
    """Its work comes in tasks, which threads may take in any order. They write no element twice."""

    vectors: Vectors
    result: View

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    @abstractmethod
    def cycles(self) -> int:
        """A rough cost of all the tasks."""

    @property
    def scratch(self) -> int:
        """The f32 elements that each thread needs for itself."""
        return 0

    @property
    def streamed(self) -> View | None:
        """The weights that its tasks read in turn, each its own part and once."""
        return None

    @abstractmethod
    def emit(self, fn: Builder) -> None:
        """Write one task."""

    def text(self, name: str = ENTRY) -> str:
        self.emit(fn := Builder())
        return fn.text(name)

    def abstracted(self) -> tuple[Self, list[View]]:
        """The same for every layer of a model, and the views that it then takes as arguments."""
        positions: dict[View, int] = {}

        def parameter(view: View) -> View:
            number = positions.setdefault(view, len(positions))
            return View(_parameter(number, view.dtype), view.shape, view.strides)

        return self.mapped(parameter), list(positions)


@dataclass(eq=False)
class _Parameter(Buffer):
    position: int


@cache
def _parameter(position: int, dtype: DType) -> _Parameter:
    return _Parameter(dtype, 0, position)


def position(view: View) -> int:
    """Among the arguments of a kernel that has been abstracted."""
    assert isinstance(view.buffer, _Parameter)
    return view.buffer.position


def pointers(fn: Builder, views: Iterable[View]) -> Pointers:
    """To the first element of each, for a kernel that has been abstracted."""
    return {view: fn.argument(position(view), view.dtype) for view in views}
