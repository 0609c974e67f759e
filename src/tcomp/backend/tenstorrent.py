"""TTNN and ttmetal to a `Package`."""

from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tcomp.backend.serialize import Distributions, Serializer
from tcomp.binary.model import Op, Package
from tcomp.core import blockfloat
from tcomp.ir.attributes import plain_properties
from tcomp.transforms.ttmetal.device import description_of


class _Serializer(Serializer):
    def op(self, op: Operation) -> Op:
        written = super().op(op)
        packs = op.name in ("ttnn.constant", "ttnn.typecast")
        if not packs or not (packing := self.tensors[written.results[0]].placement.packing):
            return written
        if op.name == "ttnn.typecast":
            return replace(written, name="bfp.round", attributes={"format": packing})
        data = blockfloat.pack(written.attributes["value"], packing)
        return replace(written, name="bfp.constant", attributes={"format": packing, "data": data})

    def attributes(self, op: Operation) -> dict[str, Any]:
        attributes = super().attributes(op)
        if op.name == "ttmetal.dispatch":
            steps = op.regions[0].ops
            attributes["work"] = tuple({"op": s.name, **plain_properties(s)} for s in steps)
        return attributes


def serialize(module: ModuleOp, distributions: Distributions) -> Package:
    name, figures = description_of(module)
    return replace(_Serializer.package(module, name, distributions), device=figures)
