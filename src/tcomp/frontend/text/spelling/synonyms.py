"""TTNN's ops that are exactly others of its ops, read as those.

    ttnn.zeros {shape = 2x3}              ->      ttnn.full {shape = 2x3, fill_value = 0}
    ttnn.transpose {dim0 = 0, dim1 = 1}   ->      ttnn.permute {permutation = [1, 0]}

Each result keeps its declared type, and nothing else is made, so the memory stays as it was.
"""

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.sharding import ShardType
from tcomp.dialects.ttnn import arithmetic, creation, mesh, transformer
from tcomp.frontend.text.spelling.edits import SEGMENTS, become, respell
from tcomp.ir.attributes import boolean, i32, i32_array, i32_list, i64_array
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.verify import verify_op

_SYNONYMS = (
    creation.Uniform,
    arithmetic.TransposeOp,
    arithmetic.GlobalAvgPool2dOp,
    arithmetic.DropoutOp,
    mesh.MeshShardOp,
    transformer.RMSNormResidualOp,
)


def read_as_synonym(op: Signature) -> None:
    if isinstance(op, _SYNONYMS):
        verify_op(op)
    match op:
        case creation.Uniform():
            _read_as(op, ttnn.FullOp, shape=op.shape, fill_value=i32(op.FILL))
        case arithmetic.TransposeOp():
            _read_as(op, ttir.PermuteOp.TTNN, permutation=i64_array(op.permutation()))
        case arithmetic.GlobalAvgPool2dOp():
            _read_as(op, ttir.MeanOp.TTNN, dim_arg=i32_list((-3, -2)), keep_dim=boolean(True))
        case arithmetic.DropoutOp():
            _read_as(op, ttnn.AssignOp)
        case mesh.MeshShardOp() if op.shard_type.data is not ShardType.IDENTITY:
            _read_as_configured(op)
        case transformer.RMSNormResidualOp():
            Rewriter.replace_op(op, [], _add_and_normalize(op, Emitter.before(op)))


def _read_as(op: Signature, kind: type[Operation], **properties: Attribute) -> None:
    respell(op, list(op.properties), properties)
    become(op, kind)


def _read_as_configured(op: mesh.MeshShardOp) -> None:
    if op.to_shards:
        config = mesh.MapperConfigAttr(mesh.Arrangement(tuple(op.cuts())))
        _read_as(op, mesh.DistributeTensorOp, mapper_config=config)
    else:
        joining = mesh.joining(mesh_of(op), op.cuts(), op.spec.rank)
        _read_as(op, mesh.AggregateTensorOp, composer_config=mesh.ComposerConfigAttr(joining))


def _add_and_normalize(op: transformer.RMSNormResidualOp, emit: Emitter) -> list[SSAValue]:
    total = emit(ttir.AddOp.TTNN.create(operands=op.operands[:2], result_types=[op.sum.type]))
    segments = i32_array((1, op.weight is not None, 0))
    norm = ttnn.RMSNormOp.create(
        operands=[total, *op.operands[2:]],
        result_types=[op.output.type],
        properties={"epsilon": op.epsilon, SEGMENTS: segments},
    )
    return [emit(norm), total]
