"""Say where the ops that compute on memrefs run: on the core or the host that holds their buffers.

Needs: no copies but DMAs. Guarantees: nothing but a DMA reaches from one memory to another, and
each op that the host runs is marked.

    linalg.fill ins(%x : f32) outs(%a : memref<8xf32, 2>)     ->     unchanged: a core runs it
    linalg.fill ins(%x : f32) outs(%a : memref<8xf32, 1>)     ->     refused
"""

from xdsl.dialects.builtin import ModuleOp, StringAttr

from tcomp.core.errors import located
from tcomp.dialects import buffers, linalg, ttnn
from tcomp.dialects.buffers.views import memory_space
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.types import is_memref
from tcomp.ir.verify import error_at

_HOST, _CORE = 0, 2


class PlaceCompute(Pass):
    name = "amdaie-place-compute"

    def run(self, module: ModuleOp) -> None:
        for op in module.walk():
            if not isinstance(op, linalg.Structured | buffers.LoadOp | buffers.StoreOp):
                continue
            with located(location_of(op)):
                spaces = {memory_space(value.type) for value in filter(is_memref, op.operands)}
            if spaces == {_HOST}:
                op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr("its buffers are the host's")
            elif spaces - {_CORE}:
                raise error_at(
                    op,
                    f"its buffers must all be a core's (memory space {_CORE}) or all the host's "
                    f"({_HOST}), but are in {sorted(spaces)}; copy them there first",
                )
