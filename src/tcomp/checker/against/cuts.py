"""Making a program on a mesh and its source agree on what callers pass and get.

A presharded port does not say how it was cut. If its counterpart in the source is a whole tensor,
that does: by its sharding, by the boundary next to it, or by its shape, if just one even cut fits.

    source     %w: tensor<8x8xf32> {wanted = rows on 1x2}
    compiled   %w: tensor<4x8xf32> {presharded}      ->      {sharding = rows on 1x2}
"""

from collections.abc import Iterable, Sequence
from itertools import product

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from tcomp.core.dtypes import Shape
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
from tcomp.layout.mesh import Mesh, MeshSharding


def align_arguments(compiled: FuncOp, original: FuncOp, theirs: Sequence[BlockArgument]) -> None:
    for i, (ours, whole) in enumerate(zip(compiled.args, theirs, strict=False)):
        marks, its_marks = argument_marks(compiled, i), argument_marks(original, whole.index)
        cutting = (op for op in users(whole) if isinstance(op, Boundary) and op.to_shards)
        if PRESHARDED in its_marks and PRESHARDED not in marks:
            mark_argument(original, whole.index, {PRESHARDED: None})
        is_open = PRESHARDED in marks and PRESHARDED not in its_marks
        if is_open and (cut := _cut(compiled, ours, whole, its_marks, cutting)):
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
            as_state = sharding_in(kept.get(i, {}))
            if cut := as_state or _cut(compiled, ours, whole, its_marks, joining):
                mark_result(compiled, i, _as_cut(cut, {}))
        elif PRESHARDED in its_marks and shape_of(whole) == outer_specs(compiled)[1][i].shape:
            mark_result(original, i, {PRESHARDED: None})


def _cut(
    compiled: FuncOp, local: SSAValue, whole: SSAValue, marks: Marks, boundaries: Iterable[Boundary]
) -> MeshSharding | None:
    """`whole` is the source's value, with its `marks` and the `boundaries` next to it."""
    mesh, shape, own = mesh_of(compiled), shape_of(local), sharding_in(marks)
    if not own and shape in (shape_of(whole), (*shape_of(whole), 1)):
        return MeshSharding.replicated(mesh, shape)
    said = [own, sharding_in(marks, WANTED), *(op.sharding(mesh_of(op)) for op in boundaries)]
    if cut := next((c for c in said if c and (c.mesh, c.local) == (mesh, shape)), None):
        return cut
    fitting = _even_cuts(mesh, own.shape if own else shape_of(whole), shape)
    return fitting.pop() if len(fitting) == 1 else None


def _even_cuts(mesh: Mesh, whole: Shape, local: Shape) -> set[MeshSharding]:
    """
    >>> len(_even_cuts(Mesh(2, 4), (8, 8), (8, 2))), len(_even_cuts(Mesh(2, 2), (8, 8), (8, 4)))
    (1, 2)
    """
    choices = product([None, *range(len(whole))], repeat=2)
    cuts = (MeshSharding.along(mesh, whole, dims) for dims in choices)
    return {cut for cut in cuts if {tuple(map(len, box)) for box in cut.boxes} == {local}}


def _as_cut(cut: MeshSharding, marks: Marks) -> dict[str, Attribute | None]:
    changes: dict[str, Attribute | None] = {PRESHARDED: None, SHARDING: ShardingAttr(cut)}
    if isinstance(initial := marks.get(INITIAL), DenseAttr):
        changes[INITIAL] = DenseAttr(Elements(cut.assemble(initial.data.array)))
    return changes
