"""TTNN and ttmetal to a `Package`."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tcomp.backend.serialize import Distributions, Serializer
from tcomp.binary.model import Package
from tcomp.dialects.ttnn import ON_HOST_BECAUSE
from tcomp.ir.attributes import plain, plain_properties
from tcomp.ir.walk import walk
from tcomp.targets.description import figures_of
from tcomp.targets.ttnn.l1 import CONFIG
from tcomp.transforms.ttmetal.device import device_of


class _Serializer(Serializer):
    def attributes(self, op: Operation) -> dict[str, Any]:
        attributes = super().attributes(op)
        if CONFIG in op.attributes and ON_HOST_BECAUSE not in op.attributes:
            attributes["config"] = plain(op.attributes[CONFIG])
        if op.name == "ttmetal.dispatch":
            steps = op.regions[0].ops
            attributes["work"] = tuple({"op": s.name, **plain_properties(s)} for s in steps)
        return attributes


def serialize(module: ModuleOp, distributions: Distributions) -> Package:
    device = device_of(module)
    serializer: type[Serializer] = _Serializer
    if any(op.dialect_name() in ("arith", "linalg", "tensor") for op in walk(module)):
        serializer = import_module("tcomp.backend.linalg").LinalgSerializer  # For hoisted code.
    package = serializer.package(module, device.name, distributions)
    return replace(package, device=figures_of(device))
