"""TTNN's sorting."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.sorting import Sort, TopK


@irdl_op_definition
class SortOp(Sort):
    name = "ttnn.sort"
    TWIN: ClassVar = ttir.SortOp


@irdl_op_definition
class TopKOp(TopK):
    name = "ttnn.topk"
    TWIN: ClassVar = ttir.TopKOp
