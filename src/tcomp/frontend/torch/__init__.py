"""PyTorch's exported programs, read from ATen into TTIR.

`program` and `piecewise` bring a program into functional form, `importer` walks it, and the other
modules hold the rules, one family of ATen ops to each.
"""

from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import Error, located
from tcomp.frontend.oracle import Oracle


def load(source: Any) -> ModuleOp:
    """`source` is an `ExportedProgram`, or the path of one that `torch.export.save` wrote."""
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise Error(
            f"reading a PyTorch program needs torch ({error}): pip install 'tcomp[torch]'"
        ) from None
    from tcomp.frontend.torch.archive import obtain
    from tcomp.frontend.torch.importer import RULES, to_ttir
    from tcomp.frontend.torch.program import functional, require_pure, require_static

    program, whole = obtain(source)
    with located(whole):
        require_static(program)
        program = functional(program, RULES)
        require_pure(program, whole)
    return to_ttir(program, whole)


def oracle(source: Any) -> Oracle:
    from tcomp.frontend.torch.archive import obtain
    from tcomp.frontend.torch.eager import eager

    return eager(*obtain(source))
