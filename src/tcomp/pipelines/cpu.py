"""From TTIR or linalg to the ops that `runtime/native` generates code for.

Matmuls, convolutions, attention, softmax and norms stay whole. Loops are fused and weights are
packed only when the binary is run, since that depends on the processor that runs it.
"""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.cpu import CPUSerializer
from tcomp.core.options import Options
from tcomp.pipelines.common import Backend, check_lowered, optimizing, simplifying
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.common.hoist_constants import HoistConstants
from tcomp.transforms.ttir.convert_to_ttnn import ConvertTTIRToTTNN
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile
from tcomp.transforms.ttnn.fold_broadcasts import FoldBroadcasts

_PROFILE = Profile(dict.fromkeys(Fused, ANY_TYPE))


class _CPU(Backend):
    passes = ()
    serializer = CPUSerializer

    def default_target(self, module: ModuleOp) -> str:
        return "cpu"

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        yield from simplifying()
        if options.optimize:
            yield from optimizing(_PROFILE)
        yield ConvertTTIRToTTNN()
        if options.optimize:
            yield FoldBroadcasts()
            yield CommonSubexpressions()
            yield HoistConstants()
        check_lowered(module, options.fallback, options)


BACKEND = _CPU()
