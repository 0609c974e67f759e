"""The collectives that are no single call of the library, as other ops of TTIR.

distributed_rms_norm(%x)      ->      %x * rsqrt(all_reduce(mean(%x * %x)) / chips + epsilon)
all_reduce(%x : i32)          ->      sum(all_gather(%x : 1x...), dim 0)
"""

from xdsl.ir import SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.collectives import (
    Collective,
    CollectivePermute,
    Combining,
    DistributedNorm,
    ReduceScatter,
)
from tcomp.ir.attributes import plain
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped, scalar, widened


def lower_collective(op: Collective, emit: Emitter) -> SSAValue | None:
    """None if its twin will do."""
    mesh = mesh_of(op)
    op.verify_on(mesh)
    if isinstance(op, CollectivePermute):
        return None
    count = len(op.groups(mesh)[0])
    if isinstance(op, DistributedNorm):
        return _norm(op, emit, count)
    if count == 1:  # The library refuses a chip that is alone.
        return op.input if mesh.size > 1 else None
    if isinstance(op, Combining) and op.reduce_type.data is Combiner.SUM:
        return None if op.spec.dtype.is_float else _integer_sum(op, emit, count)
    return None


def _integer_sum(op: Combining, emit: Emitter, count: int) -> SSAValue:
    """The library's collectives add only floats."""
    axis, one = plain(op.cluster_axis), reshaped(emit, op.input, (1, *shape_of(op.input)))
    total = emit(ttir.SumOp(emit(ttir.AllGatherOp(one, 0, axis, count)), [0], False))
    if isinstance(op, ReduceScatter):
        return emit(ttir.MeshPartitionOp(total, op.dimension(), axis, count))
    return total


def _norm(op: DistributedNorm, emit: Emitter, count: int) -> SSAValue:
    """The variance is of what is centred already, since a mean of squares less a square cancels."""
    x = widened(emit, cast(emit, op.input, op.compute_dtype()))

    def operand(name: str) -> SSAValue | None:
        value = op.operand(name)
        return None if value is None else cast(emit, value, spec_of(x).dtype)

    def mean(terms: SSAValue) -> SSAValue:
        own = emit(ttir.MeanOp(terms, [spec_of(terms).rank - 1], True))
        total = emit(ttir.AllReduceOp(own, plain(op.cluster_axis))) if count > 1 else own
        return emit(ttir.DivOp(total, scalar(emit, count, total))) if count > 1 else total

    if (residual := operand("residual")) is not None:
        x = emit(ttir.AddOp(x, residual))
    if isinstance(op, ttir.DistributedLayerNormOp):
        x = emit(ttir.SubtractOp(x, mean(x)))
    variance = mean(emit(ttir.MultiplyOp(x, x)))
    stable = emit(ttir.AddOp(variance, scalar(emit, plain(op.epsilon), variance)))
    x = emit(ttir.MultiplyOp(x, emit(ttir.RsqrtOp(stable))))
    for name, kind in (("weight", ttir.MultiplyOp), ("bias", ttir.AddOp)):
        if (value := operand(name)) is not None:
            x = emit(kind(x, value))
    return x
