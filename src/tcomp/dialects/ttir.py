"""TTIR: tt-mlir's dialect of tensor ops, which knows nothing of any target."""

# A dialect is the sum of its families' files.
# ruff: noqa: F403

from tcomp.dialects.collect import gather
from tcomp.dialects.ops.attention import *
from tcomp.dialects.ops.binary import *
from tcomp.dialects.ops.bitwise import *
from tcomp.dialects.ops.cache import *
from tcomp.dialects.ops.collectives import *
from tcomp.dialects.ops.contraction import *
from tcomp.dialects.ops.convolution import *
from tcomp.dialects.ops.creation import *
from tcomp.dialects.ops.elementwise import *
from tcomp.dialects.ops.indexing import *
from tcomp.dialects.ops.movement import *
from tcomp.dialects.ops.normalization import *
from tcomp.dialects.ops.pooling import *
from tcomp.dialects.ops.reduction import *
from tcomp.dialects.ops.rows import *
from tcomp.dialects.ops.sharding import *
from tcomp.dialects.ops.sorting import *
from tcomp.dialects.ops.unary import *
from tcomp.dialects.ops.window import *

COMPLETES = "tcomp.completes"
"""The attribute by which a lowered op names the TTIR ops that it finishes, for the summary."""

TTIR = gather("ttir", globals())
