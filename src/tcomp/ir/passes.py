"""The base class of our passes. To xDSL, each is a `ModulePass` like any other."""

import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import dataclass_transform

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass_transform(frozen_default=True)
class Pass(ModulePass):
    """A subclass is a frozen dataclass, with no decorator. Its fields are the pass's options.

    With no docstring of its own, it is described by the first line of its module's.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = cls.__doc__ or (sys.modules[cls.__module__].__doc__ or "").partition("\n")[0]
        dataclass(frozen=True)(cls)

    @abstractmethod
    def run(self, module: ModuleOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)
