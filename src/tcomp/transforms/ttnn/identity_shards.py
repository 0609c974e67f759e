"""The `mesh_shard`s of type `identity` in older TTNN, which move nothing.

Their whole side is a port that is cut already. Only its type pretends otherwise, so a chip never
holds that much. The port and its other forms get one chip's type, and the mark of how it is cut.

    @f(%w : 64x32) {                                @f(%w : 32x32 {tcomp.sharding = ...}) {
      %0 = to_device(%w) : 64x32            ->        %0 = to_device(%w) : 32x32
      %1 = mesh_shard(%0) : 32x32 }                 }
"""

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.errors import located
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttcore import SHARD_MARKS, is_presharded
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.dialects.ttnn.mesh import MeshShardOp, earlier_forms, later_forms
from tcomp.ir.functions import mark_argument, mark_result, result_marks, return_of
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import SHARDING, ShardingAttr, mesh_of
from tcomp.ir.rewrite import retype, users
from tcomp.ir.types import spec_of, tensor_type
from tcomp.layout.mesh import MeshSharding


def to_ports(function: FuncOp) -> None:
    """For a program with no calls."""
    if not (ops := [op for op in function.body.ops if isinstance(op, MeshShardOp)]):
        return
    mesh, cuts = mesh_of(function), dict[SSAValue, MeshSharding]()
    for op in ops:
        with located(location_of(op)):
            op.verify_on(mesh)
        if not (sharding := op.sharding(mesh)).is_replicated:
            cuts |= dict.fromkeys(_whole_side(op, sharding), sharding)
    for i, value in enumerate(return_of(function).operands):
        if value in cuts:
            mark_result(function, i, {SHARDING: ShardingAttr(cuts[value])})
        elif is_presharded(result_marks(function, i)) and mesh.size > 1:
            copies = MeshSharding.replicated(mesh, shape_of(value))  # Its op was folded away.
            mark_result(function, i, {SHARDING: ShardingAttr(copies)})
    for argument in function.args:  # Any other is a copy, though it is called presharded.
        cut = ShardingAttr(cuts[argument]) if argument in cuts else None
        mark_argument(function, argument.index, {**dict.fromkeys(SHARD_MARKS), SHARDING: cut})
    for value, sharding in cuts.items():
        retype(value, _local_type(value, sharding))
    for op in ops:
        _forward(op)
    function.update_function_type()


def _whole_side(op: MeshShardOp, sharding: MeshSharding) -> list[SSAValue]:
    *_, first = earlier_forms(op.input) if op.to_shards else (op.result,)
    if op.to_shards and not isinstance(first, BlockArgument):
        raise op.error("of type identity it cuts nothing, so its operand must be an argument")
    forms = later_forms(first)
    for user in (user for form in forms for user in users(form)):
        if isinstance(user, MeshShardOp) and user.to_shards:
            is_alike = user.sharding(sharding.mesh) == sharding
        else:
            is_alike = isinstance(user, ReturnOp | ttnn.DeallocateOp) or _gives(user, forms)
        if not is_alike:
            raise op.error(
                f"of type identity, no chip holds its whole {spec_of(first)}, which {user.name} "
                f"takes at {location_of(user)}"
            )
    return forms


def _gives(op: Operation, values: list[SSAValue]) -> bool:
    return bool(op.results) and op.results[0] in values


def _local_type(value: SSAValue, sharding: MeshSharding) -> TensorType:
    spec = spec_of(value)._replace(shape=sharding.local)
    return placed_type(spec, placement_of(value)) if has_layout(value) else tensor_type(spec)


def _forward(op: MeshShardOp) -> None:
    """Its two tensors were one buffer, which is now freed once, after the last use of either."""
    value, block = op.input, op.parent
    assert block is not None
    Rewriter.replace_op(op, [], [value])
    takers = set(users(value))
    uses = [user for user in block.ops if user in takers]
    frees = [user for user in uses if isinstance(user, ttnn.DeallocateOp)]
    is_handed_on = any(
        isinstance(user, ReturnOp) or (isinstance(user, CacheWrite) and user.written is value)
        for user in uses
    )
    if frees and not is_handed_on:
        kept = next((free for free in frees if free.retained), frees[-1])
        Rewriter.insert_op(kept.clone(), InsertPoint.after(uses[-1]))
    for free in frees:
        Rewriter.erase_op(free)
