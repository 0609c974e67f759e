"""Making a program on a mesh and its source agree on what callers pass and get.

A presharded port does not say how it was cut. If its counterpart in the source is a whole tensor,
that does: by its sharding, or by the boundary next to it. Otherwise each chip has a copy.

    source     %w: tensor<8x8xf32> {wanted = rows on 1x2}
    compiled   %w: tensor<4x8xf32> {presharded}      ->      {sharding = rows on 1x2}
"""

from collections.abc import Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.sharding import Boundary
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import (
    Marks,
    argument_marks,
    mark_argument,
    mark_result,
    outputs_of,
    result_marks,
)
from tcomp.ir.mesh import (
    PRESHARDED,
    SHARDING,
    WANTED,
    ShardingAttr,
    mesh_of,
    outer_specs,
    sharding_in,
)
from tcomp.ir.rewrite import users
from tcomp.ir.state import INITIAL, states
from tcomp.layout.mesh import MeshSharding


def align_arguments(compiled: FuncOp, original: FuncOp, theirs: Sequence[BlockArgument]) -> None:
    for i, (ours, whole) in enumerate(zip(compiled.args, theirs, strict=False)):
        marks, its_marks = argument_marks(compiled, i), argument_marks(original, whole.index)
        cutting = (op for op in users(whole) if isinstance(op, Boundary) and op.to_shards)
        if PRESHARDED in its_marks and PRESHARDED not in marks:
            mark_argument(original, whole.index, {PRESHARDED: None})
        elif PRESHARDED in marks and PRESHARDED not in its_marks:
            cuts = _cuts(original, whole, its_marks, cutting)
            if cut := _cut(compiled, ours, cuts):
                mark_argument(compiled, i, _as_cut(cut, marks))


def align_results(compiled: FuncOp, original: FuncOp) -> None:
    """A state's next value is cut as its argument is."""
    kept = {s.result: argument_marks(compiled, s.argument.index) for s in states(compiled)}
    pairs = zip(outputs_of(compiled), outputs_of(original), strict=False)
    for i, (ours, whole) in enumerate(pairs):
        marks, its_marks = result_marks(compiled, i), result_marks(original, i)
        joining = [op for op in [whole.owner] if isinstance(op, Boundary) and not op.to_shards]
        if PRESHARDED in marks and PRESHARDED in kept.get(i, ()):
            continue
        if PRESHARDED in marks and PRESHARDED not in its_marks:
            cuts = _cuts(original, whole, its_marks, joining)
            if cut := sharding_in(kept.get(i, {})) or _cut(compiled, ours, cuts):
                mark_result(compiled, i, _as_cut(cut, {}))
        elif PRESHARDED in its_marks and shape_of(whole) == outer_specs(compiled)[1][i].shape:
            mark_result(original, i, {PRESHARDED: None})


def _cuts(
    original: FuncOp, value: SSAValue, marks: Marks, boundaries: Iterable[Boundary]
) -> list[MeshSharding]:
    """Those that the source suggests, the likeliest first."""
    mesh = mesh_of(original)
    if own := sharding_in(marks):
        return [own]
    wanted = filter(None, [sharding_in(marks, WANTED)])
    beside = (op.sharding(mesh) for op in boundaries)
    return [*wanted, *beside, MeshSharding.replicated(mesh, shape_of(value))]


def _cut(compiled: FuncOp, local: SSAValue, cuts: Sequence[MeshSharding]) -> MeshSharding | None:
    mesh, shape = mesh_of(compiled), shape_of(local)
    if cuts[-1].is_replicated and shape in (cuts[-1].shape, (*cuts[-1].shape, 1)):
        return MeshSharding.replicated(mesh, shape)
    return next((cut for cut in cuts if (cut.mesh, cut.local) == (mesh, shape)), None)


def _as_cut(cut: MeshSharding, marks: Marks) -> dict[str, Attribute | None]:
    changes: dict[str, Attribute | None] = {PRESHARDED: None, SHARDING: ShardingAttr(cut)}
    if isinstance(initial := marks.get(INITIAL), DenseAttr):
        changes[INITIAL] = DenseAttr(Elements(cut.assemble(initial.data.array)))
    return changes
