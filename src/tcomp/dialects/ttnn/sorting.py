"""TTNN's sorting."""

from typing import ClassVar

from tcomp.dialects import ttir
from tcomp.dialects.ops.sorting import Sort, TopK
from tcomp.ir.definition import op_definition


@op_definition
class SortOp(Sort):
    name = "ttnn.sort"
    TWIN: ClassVar = ttir.SortOp


@op_definition
class TopKOp(TopK):
    name = "ttnn.topk"
    TWIN: ClassVar = ttir.TopKOp
