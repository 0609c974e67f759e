"""MLIR's ops on buffers: memrefs and their views, the loops around them, and affine indices."""

from xdsl.dialects.memref import AllocaOp as AllocaOp
from xdsl.dialects.memref import AllocOp as AllocOp
from xdsl.dialects.memref import DeallocOp as DeallocOp
from xdsl.dialects.scf import ForOp as ForOp
from xdsl.dialects.scf import IfOp as IfOp
from xdsl.dialects.scf import ReduceOp as ReduceOp
from xdsl.dialects.scf import YieldOp as YieldOp
from xdsl.ir import Dialect

from tcomp.dialects.buffers import indices, linalg_ext, loops, memory
from tcomp.dialects.buffers.indices import *
from tcomp.dialects.buffers.loops import *
from tcomp.dialects.buffers.memory import *
from tcomp.dialects.buffers.views import *
from tcomp.dialects.collect import ops_named

# A subclass of an op of xDSL's has no name of its own, so it is listed.
Affine = Dialect("affine", [indices.ApplyOp])
LinalgExt = Dialect("iree_linalg_ext", [linalg_ext.OlderPackOp, linalg_ext.OlderUnpackOp])
MemRef = Dialect("memref", [*ops_named("memref", globals()), memory.LoadOp, memory.StoreOp])
Scf = Dialect("scf", [*ops_named("scf", globals()), loops.ParallelOp])
