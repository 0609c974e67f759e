"""TTIR's sorting."""

from tcomp.dialects.ops.sorting import Sort, TopK
from tcomp.ir.definition import op_definition


@op_definition
class SortOp(Sort):
    name = "ttir.sort"


@op_definition
class TopKOp(TopK):
    name = "ttir.topk"
