"""mlir-aie's `aie` and `aiex` dialects, at the level of object FIFOs.

The verifiers here check that a design makes sense. Whether the hardware has the descriptors,
channels and memory for it is checked when its binary is loaded.
"""

from tcomp.dialects.aie.device import *
from tcomp.dialects.aie.fifos import *
from tcomp.dialects.aie.sequence import *
from tcomp.dialects.collect import gather

AIE = gather("aie", globals())
AIEX = gather("aiex", globals())
