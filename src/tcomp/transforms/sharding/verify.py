"""Refuse the ops that contradict their module's mesh.

An op's own verifier cannot know the size of a group, so it takes such a size as it is declared.

    all_gather(%x : 32x64) along axis 1 of 2x4 : 32x128     ->      error: it gives 32x256
"""

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import located
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.passes import Pass
from tcomp.ir.walk import walk


class VerifyMesh(Pass):
    name = "ttir-verify-mesh"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            mesh = mesh_of(function)
            for op in walk(function):
                if isinstance(op, MeshOp):
                    with located(location_of(op)):
                        op.verify_on(mesh)
