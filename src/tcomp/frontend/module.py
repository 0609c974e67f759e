"""IR as a source: what `tcomp.parse` gives."""

from xdsl.dialects.builtin import ModuleOp

from tcomp.frontend import text


class Module:
    """Parsed and verified MLIR. `str` prints it in today's spelling.

    One with dynamic shapes is verified only when it is given its sizes.
    """

    def __init__(self, module: ModuleOp) -> None:
        self._module = module

    def __str__(self) -> str:
        return text.to_text(self._module)
