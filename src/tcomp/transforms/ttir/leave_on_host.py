"""Run on the host whatever TTIR a target has not taken for itself.

Needs: decomposed TTIR. Guarantees: no TTIR is left. The host has one set of kernels for every
target, and they are named as TTNN names them. Each op says why it is there: for the reason that
the pass which left it gave, or else for this pass's.

    ttir.argmax(%x)      ->      ttnn.argmax(%x) {tcomp.host = "gfx942 has no kernel for it"}
"""

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.movement import Reshape
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, between, rewrite
from tcomp.transforms.ttir.convert_to_ttnn import convert_to_ttnn

_NO_WORK = (Reshape, ttir.ConstantOp, ttir.FullOp, ttnn.ConstantOp, ttnn.FullOp, ttnn.GetDeviceOp)


class LeaveOnHost(Pass):
    name = "ttir-leave-on-host"

    reason: str = "the target has no kernel for it"
    ttir_names: bool = False
    """Record each op's TTIR name, for a target whose users know nothing of TTNN."""

    def run(self, module: ModuleOp) -> None:
        rewrite(module, self._convert)
        for op in (op for function in functions(module) for op in function.walk()):
            if op.dialect_name() in ("ttnn", "host"):
                explain(op, self.reason)

    def _convert(self, op: Operation, emit: Emitter) -> list[SSAValue] | None:
        """Some ops take several kernels. The last that does any work completes the op."""
        previous = op.prev_op
        results = convert_to_ttnn(op, emit)
        steps = between(previous, op)
        if not (working := [step for step in steps if not isinstance(step, _NO_WORK)]):
            return results
        if reason := op.attributes.get(ttnn.ON_HOST_BECAUSE):
            for step in working:
                step.attributes[ttnn.ON_HOST_BECAUSE] = reason
        if self.ttir_names:
            for step in steps:
                step.attributes[ttir.COMPLETES] = ArrayAttr([])
            name = ArrayAttr([StringAttr(op.name)])
            working[-1].attributes[ttir.COMPLETES] = op.attributes.get(ttir.COMPLETES, name)
        return results


def explain(op: Operation, reason: str) -> None:
    """Say why an op runs on the host, unless that has been said, or it does no work."""
    if not isinstance(op, _NO_WORK):
        op.attributes.setdefault(ttnn.ON_HOST_BECAUSE, StringAttr(reason))
