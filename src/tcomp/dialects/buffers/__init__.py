"""MLIR's ops on buffers: memrefs and their views, the loops around them, and affine indices."""

from xdsl.dialects.memref import AllocaOp, AllocOp, DeallocOp
from xdsl.dialects.scf import ForOp, IfOp, ReduceOp, YieldOp
from xdsl.ir import Dialect

from tcomp.dialects.buffers.indices import ApplyOp
from tcomp.dialects.buffers.linalg_ext import OlderPackOp, OlderUnpackOp
from tcomp.dialects.buffers.loops import ForallOp, InParallelOp, Loop, ParallelOp
from tcomp.dialects.buffers.memory import CopyOp, GlobalOp, LoadOp, StoreOp
from tcomp.dialects.buffers.views import (
    AssumeAlignmentOp,
    CastOp,
    CollapseShapeOp,
    ExpandShapeOp,
    SubviewOp,
    ViewOp,
)

__all__ = [
    "AllocOp",
    "AllocaOp",
    "ApplyOp",
    "AssumeAlignmentOp",
    "CastOp",
    "CollapseShapeOp",
    "CopyOp",
    "DeallocOp",
    "ExpandShapeOp",
    "ForOp",
    "ForallOp",
    "GlobalOp",
    "IfOp",
    "InParallelOp",
    "LoadOp",
    "Loop",
    "ParallelOp",
    "ReduceOp",
    "StoreOp",
    "SubviewOp",
    "ViewOp",
    "YieldOp",
]

Affine = Dialect("affine", [ApplyOp])
LinalgExt = Dialect("iree_linalg_ext", [OlderPackOp, OlderUnpackOp])
MemRef = Dialect(
    "memref",
    [
        *(AllocOp, AllocaOp, DeallocOp, GlobalOp, CopyOp, LoadOp, StoreOp),
        *(SubviewOp, ExpandShapeOp, CollapseShapeOp, CastOp, AssumeAlignmentOp),
    ],
)
Scf = Dialect("scf", [ForOp, IfOp, YieldOp, ParallelOp, ReduceOp, ForallOp, InParallelOp])
