"""TTNN's ops that read or write at indices."""

from typing import ClassVar

from tcomp.dialects import ttir
from tcomp.dialects.ops.indexing import Gather, Scatter, SliceDynamic
from tcomp.ir.definition import op_definition


@op_definition
class GatherOp(Gather):
    name = "ttnn.gather"
    TWIN: ClassVar = ttir.GatherOp


@op_definition
class ScatterOp(Scatter):
    name = "ttnn.scatter"
    TWIN: ClassVar = ttir.ScatterOp


@op_definition
class SliceDynamicOp(SliceDynamic):
    name = "ttnn.slice_dynamic"
    TWIN: ClassVar = ttir.SliceDynamicOp
