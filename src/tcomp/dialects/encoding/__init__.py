"""IREE's dialects for data tiling, and the one op of our own that goes with them."""

from xdsl.ir import Dialect

from tcomp.dialects.encoding.attributes import *
from tcomp.dialects.encoding.attributes import EncodingAttr, IdentityAttr, LayoutAttr, ResolverAttr
from tcomp.dialects.encoding.mma import *
from tcomp.dialects.encoding.mma import InnerTiledOp, MMALayoutAttr, MMASemanticsAttr
from tcomp.dialects.encoding.ops import *
from tcomp.dialects.encoding.ops import RepackOp, SetEncodingOp, UnsetEncodingOp

IREE_ENCODING = Dialect(
    "iree_encoding", [SetEncodingOp, UnsetEncodingOp], [EncodingAttr, IdentityAttr, LayoutAttr]
)
IREE_CODEGEN = Dialect("iree_codegen", [InnerTiledOp])
IREE_GPU = Dialect("iree_gpu", [], [MMALayoutAttr, MMASemanticsAttr, ResolverAttr])
TCOMP = Dialect("tcomp", [RepackOp])
