"""A source that is TTNN already, laid out by tt-mlir or by hand."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.ir.functions import functions
from tcomp.ir.types import is_tensor
from tcomp.ir.verify import error_at
from tcomp.transforms.ttnn.decompose_layouts import DecomposeLayouts


def is_laid_out(module: ModuleOp) -> bool:
    """Whether this is finished TTNN, which runs as it is written, mistakes included."""
    ops = [op for function in functions(module) for op in function.body.block.ops]
    tensors = {op: list(filter(is_tensor, (*op.operands, *op.results))) for op in ops}
    if not any(has_layout(value) for values in tensors.values() for value in values):
        return False
    for op, values in tensors.items():
        if (isinstance(op, TensorOp) and op.dialect_name() != "ttnn") or not all(
            map(has_layout, values)
        ):
            raise error_at(op, "once any tensor has a layout, all must, and all ops must be TTNN")
    return True


def finishing(module: ModuleOp) -> Iterator[ModulePass]:
    yield DecomposeLayouts()
