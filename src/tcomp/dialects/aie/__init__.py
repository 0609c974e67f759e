"""mlir-aie's `aie` and `aiex` dialects, at the level of object FIFOs.

The verifiers here check that a design makes sense. Whether the hardware has the descriptors,
channels and memory for it is checked when its binary is loaded.
"""

from xdsl.ir import Dialect

from tcomp.dialects.aie import fifos
from tcomp.dialects.aie.device import *
from tcomp.dialects.aie.fifos import *
from tcomp.dialects.aie.sequence import *
from tcomp.dialects.collect import ops_named

AIE = Dialect("aie", ops_named("aie", globals()), [fifos.ObjectFifoType, fifos.SubviewType])
AIEX = Dialect("aiex", ops_named("aiex", globals()))
