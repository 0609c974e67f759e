"""From TTIR or linalg to a GPU's matrix units."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from tcomp.backend.gpu import GPUSerializer
from tcomp.core.options import Options
from tcomp.ir.functions import functions
from tcomp.pipelines.common import Backend, check_lowered, optimizing, simplifying
from tcomp.targets.gpu import DEFAULT, GPUS
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.common.hoist_constants import HoistConstants
from tcomp.transforms.encoding.materialize import MaterializeEncodings
from tcomp.transforms.encoding.resolve import ResolveEncodings, check_encoded_ops, described_gpu
from tcomp.transforms.encoding.set_encoding import SetEncodings
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.linalg.sink_reshapes import SinkReshapes
from tcomp.transforms.ttir.convert_to_linalg import ConvertTTIRToLinalg
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile

# Not attention, which would only be spelt out again.
_PROFILE = Profile({fused: ANY_TYPE for fused in Fused if fused is not Fused.ATTENTION})


class _GPU(Backend):
    passes = (
        ConvertTTIRToLinalg,
        FuseElementwise,
        SinkReshapes,
        SetEncodings,
        ResolveEncodings,
        MaterializeEncodings,
    )
    serializer = GPUSerializer

    def default_target(self, module: ModuleOp) -> str:
        described = (gpu.name for gpu in map(described_gpu, functions(module)) if gpu)
        return next((name for name in described if name in GPUS), DEFAULT)

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        check_encoded_ops(module)
        yield from simplifying()
        if options.optimize:
            yield from optimizing(_PROFILE)
        yield ConvertTTIRToLinalg(target)
        if options.optimize:
            yield FuseElementwise()
            yield SinkReshapes()
            yield FuseElementwise()

        yield SetEncodings(propagate=options.optimize, target=target)
        yield MaterializeEncodings(target, guard_padding=True)
        if options.optimize:
            yield CommonSubexpressions()
        yield LeaveOnHost(f"{target} has no kernel for it", ttir_names=True)
        if until is None:  # The linalg stage stays one function, as IREE would write it.
            yield HoistConstants(expand=True)
        check_lowered(module, options.fallback)

    def specialize(self, module: ModuleOp, target: str) -> None:
        ResolveEncodings(target).run(module)

    def weights(self, function: FuncOp) -> list[int]:
        """linalg does not tell weights from inputs, and a launch needs both in memory."""
        if any(op.dialect_name() == "linalg" for op in function.body.block.ops):
            return list(range(len(function.args)))
        return super().weights(function)


BACKEND = _GPU()
