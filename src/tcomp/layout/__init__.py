"""The index algebra behind every layout, copy and DMA descriptor. It knows no IR.

A `Layout` says where each element of a tensor is stored. `plan_copy` turns two layouts into pairs
of `Access`es, which are at once DMA descriptors and numpy views, and `legalize` fits an access to
a DMA engine. `Storage` builds Tenstorrent's layouts, and `plan_reads` moves data between them.
Offsets, sizes and strides count elements throughout.
"""

from tcomp.core.dtypes import TILE, ceil_div, round_up
from tcomp.layout.access import Access, Copy, row_major_strides
from tcomp.layout.allocator import Allocator
from tcomp.layout.banks import gather, scatter
from tcomp.layout.descriptors import DescriptorLimits
from tcomp.layout.execution import execute, view
from tcomp.layout.legalization import legalize
from tcomp.layout.maps import Digit, IndexMap, Layout
from tcomp.layout.noc import MAX_READS, Read, execute_reads, plan_reads
from tcomp.layout.planner import Plan, Stage, direct_copies, plan_copy, stream
from tcomp.layout.tenstorrent import LinearMap, Storage, collapse

__all__ = [
    "MAX_READS",
    "TILE",
    "Access",
    "Allocator",
    "Copy",
    "DescriptorLimits",
    "Digit",
    "IndexMap",
    "Layout",
    "LinearMap",
    "Plan",
    "Read",
    "Stage",
    "Storage",
    "ceil_div",
    "collapse",
    "direct_copies",
    "execute",
    "execute_reads",
    "gather",
    "legalize",
    "plan_copy",
    "plan_reads",
    "round_up",
    "row_major_strides",
    "scatter",
    "stream",
    "view",
]
