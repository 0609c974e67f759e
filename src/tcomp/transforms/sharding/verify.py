"""Refuse the ops that contradict their module's mesh."""

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import located
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.passes import Pass
from tcomp.ir.walk import walk


class VerifyMesh(Pass):
    name = "ttir-verify-mesh"

    def run(self, module: ModuleOp) -> None:
        for op in walk(module):
            if isinstance(op, MeshOp):
                with located(location_of(op)):
                    op.verify_on(mesh_of(op))
