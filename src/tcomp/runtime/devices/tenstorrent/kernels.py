"""The kernels that a program for Tenstorrent may need."""

from collections import ChainMap
from collections.abc import Mapping

from tcomp.binary.model import Program
from tcomp.runtime.execute import KERNELS
from tcomp.runtime.kernels.kernel import Kernel


def kernels_for(program: Program) -> Mapping[str, Kernel]:
    """linalg's are loaded only for a function that tt-mlir has hoisted and lowered to it."""
    if not any(op.name.startswith(("linalg.", "tensor.", "arith.")) for op in program.walk()):
        return KERNELS
    from tcomp.runtime.kernels import linalg

    return ChainMap(KERNELS, linalg.KERNELS)
