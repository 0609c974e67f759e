"""TTNN: one op for each call into Tenstorrent's `ttnn` library.

What the library demands of each op's operands is in `targets.ttnn_library`.
"""

from xdsl.ir import Dialect

from tcomp.dialects.collect import ops_named
from tcomp.dialects.ttnn import attributes
from tcomp.dialects.ttnn.attention import *
from tcomp.dialects.ttnn.bitwise import *
from tcomp.dialects.ttnn.contraction import *
from tcomp.dialects.ttnn.elementwise import *
from tcomp.dialects.ttnn.indexing import *
from tcomp.dialects.ttnn.memory import *
from tcomp.dialects.ttnn.movement import *
from tcomp.dialects.ttnn.reduction import *
from tcomp.dialects.ttnn.sorting import *
from tcomp.dialects.ttnn.unary import *
from tcomp.dialects.ttnn.window import *

ON_HOST_BECAUSE = "tcomp.host"
"""The attribute that marks an op as running on the host, and holds the reason."""

TTNN = Dialect(
    "ttnn",
    ops_named("ttnn", globals()),
    [attributes.BufferTypeAttr, attributes.DeviceType, attributes.LayoutAttr, attributes.ShapeAttr],
)
