"""Make every type one chip's, and insert the collectives that this takes."""

from xdsl.dialects.builtin import ModuleOp

from tcomp.ir.passes import Pass


class Partition(Pass):
    name = "ttir-partition"

    def run(self, module: ModuleOp) -> None:
        pass
