"""MLIR's ops on buffers: memrefs and their views, the loops around them, and affine indices."""

from xdsl.dialects.memref import AllocaOp as AllocaOp
from xdsl.dialects.memref import AllocOp as AllocOp
from xdsl.dialects.memref import DeallocOp as DeallocOp
from xdsl.dialects.scf import ForOp as ForOp
from xdsl.dialects.scf import IfOp as IfOp
from xdsl.dialects.scf import ReduceOp as ReduceOp
from xdsl.dialects.scf import YieldOp as YieldOp

from tcomp.dialects.buffers.indices import *
from tcomp.dialects.buffers.linalg_ext import *
from tcomp.dialects.buffers.loops import *
from tcomp.dialects.buffers.memory import *
from tcomp.dialects.buffers.views import *
from tcomp.dialects.collect import gather

Affine = gather("affine", globals())
LinalgExt = gather("iree_linalg_ext", globals())
MemRef = gather("memref", globals())
Scf = gather("scf", globals())
