"""TTIR's sorting."""

from xdsl.irdl import irdl_op_definition

from tcomp.dialects.signatures.sorting import Sort, TopK


@irdl_op_definition
class SortOp(Sort):
    name = "ttir.sort"


@irdl_op_definition
class TopKOp(TopK):
    name = "ttir.topk"
