"""A source that is TTNN already, laid out by tt-mlir or by hand."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from tcomp.core.dtypes import format_shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.convolution import FlatConvolution
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.dialects.ttnn.prepared import Preparation
from tcomp.ir.functions import functions, programs
from tcomp.ir.types import is_tensor
from tcomp.ir.verify import error_at
from tcomp.transforms.ttir.dataflow import Dataflow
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
    for function in programs(module):
        _require_unprepared_ports(function)
    yield DecomposeLayouts()


def _require_unprepared_ports(function: FuncOp) -> None:
    """Our prepared weights have their padding elsewhere than the device's, so none may be seen."""
    flow = Dataflow(function.body.ops)

    def origins(value: SSAValue) -> list[object]:
        return [each.owner for each in flow.before_moves([value])]

    for op in function.body.ops:
        if isinstance(op, FlatConvolution) and op.is_prepared():
            if any(isinstance(maker, Block | Constant) for maker in origins(op.weight)):
                raise op.error(
                    f"its weight, {format_shape(shape_of(op.weight))}, was prepared outside this "
                    f"program, in an order that only the library knows; pass it as "
                    f"{format_shape(op.unprepared_shape())}"
                )
        elif isinstance(op, ReturnOp):
            for maker in (maker for value in op.operands for maker in origins(value)):
                if isinstance(maker, Preparation):
                    raise maker.error("only a convolution can read its result, which is returned")
