"""IREE's dialects for data tiling, and the one op of our own that goes with them."""

from tcomp.dialects.collect import gather
from tcomp.dialects.encoding.attributes import *
from tcomp.dialects.encoding.mma import *
from tcomp.dialects.encoding.ops import *

IREE_ENCODING = gather("iree_encoding", globals())
IREE_CODEGEN = gather("iree_codegen", globals())
IREE_GPU = gather("iree_gpu", globals())
TCOMP = gather("tcomp", globals())
