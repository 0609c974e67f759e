"""TTNN's ops that read or write at indices."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.indexing import Gather, Scatter, SliceDynamic


@irdl_op_definition
class GatherOp(Gather):
    name = "ttnn.gather"
    TWIN: ClassVar = ttir.GatherOp


@irdl_op_definition
class ScatterOp(Scatter):
    name = "ttnn.scatter"
    TWIN: ClassVar = ttir.ScatterOp


@irdl_op_definition
class SliceDynamicOp(SliceDynamic):
    name = "ttnn.slice_dynamic"
    TWIN: ClassVar = ttir.SliceDynamicOp
