"""tcomp: a tensor compiler for tile-based accelerators.

The names below load on first use, so that running a binary never imports the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tcomp.core.errors import Error

if TYPE_CHECKING:
    from tcomp.api import check, compile, inspect, interpret, parse
    from tcomp.frontend.aie import Design
    from tcomp.frontend.graph import Graph
    from tcomp.frontend.graph.tensor import Tensor
    from tcomp.frontend.hf import pretrained
    from tcomp.runtime.binary import Binary, load
    from tcomp.runtime.generation import generate
    from tcomp.runtime.session import Session

__all__ = [
    "Binary",
    "Design",
    "Error",
    "Graph",
    "Session",
    "Tensor",
    "check",
    "compile",
    "generate",
    "inspect",
    "interpret",
    "load",
    "parse",
    "pretrained",
]

_HOMES = {
    "Binary": "runtime.binary",
    "Design": "frontend.aie",
    "Graph": "frontend.graph",
    "Session": "runtime.session",
    "Tensor": "frontend.graph.tensor",
    "check": "api",
    "compile": "api",
    "generate": "runtime.generation",
    "inspect": "api",
    "interpret": "api",
    "load": "runtime.binary",
    "parse": "api",
    "pretrained": "frontend.hf",
}
_SUBMODULES = ("testing", "tiling")


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return import_module(f"tcomp.{name}")
    if name in _HOMES:
        return getattr(import_module(f"tcomp.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tcomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
