"""ttcore: what tt-mlir's dialects share.

Its other attributes (`shard_status`, `system_desc`, ...) describe a deployment and not
the computation; they are carried along as text.
"""

from tcomp.dialects.collect import gather
from tcomp.dialects.ops.attributes import ReduceTypeAttr as ReduceTypeAttr
from tcomp.dialects.ops.sharding import DirectionAttr as DirectionAttr
from tcomp.dialects.ops.sharding import ShardTypeAttr as ShardTypeAttr
from tcomp.dialects.ttcore.attributes import *
from tcomp.dialects.ttcore.control import *
from tcomp.dialects.ttcore.layout import *
from tcomp.dialects.ttcore.ops import *
from tcomp.ir.mesh import MeshesAttr as MeshesAttr

TTCore = gather("ttcore", globals())
