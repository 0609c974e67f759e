"""Mark the arguments and results that callers pass or get for each chip."""

from xdsl.dialects.builtin import ModuleOp

from tcomp.ir.passes import Pass


class MarkPresharded(Pass):
    name = "ttir-mark-presharded"

    def run(self, module: ModuleOp) -> None:
        pass
