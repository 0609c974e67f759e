"""How a source's values are cut on a mesh, so that a part of it is cut as it is in the whole.

Only a few values have marks, and the rest follow from those. So a copy of the source gets a probe
on each value, a constraint that leaves every dimension open, and the partitioner's own propagation
says what reaches it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.binary.model import Program
from tcomp.checker.compilation import Compilation
from tcomp.checker.slicing import per_chip_values
from tcomp.dialects import ttir
from tcomp.ir.attributes import i64_array
from tcomp.ir.functions import functions, mark_argument, mark_result, programs, return_of
from tcomp.ir.mesh import (
    OPEN_DIMS,
    WANTED,
    ShardingAttr,
    argument_port,
    mesh_of,
    result_port,
    sharding_in,
)
from tcomp.ir.rewrite import Emitter, clone
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.pipelines.common import simplifying
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.sharding.control import unshare_bodies
from tcomp.transforms.sharding.cuts import Cuts, boxed, cuts_of, is_whole, sharding_of
from tcomp.transforms.sharding.propagation import Propagation

Shardings = Mapping[SSAValue, Cuts]


def shardings_in(compilation: Compilation) -> Shardings:
    """Of the whole values in `compilation.rounded`, but for the constants that have no mark."""
    source, mesh = compilation.rounded, compilation.package.mesh
    if mesh.size == 1:
        return {}
    copy, found, probes = clone(source), dict[SSAValue, Cuts](), dict[SSAValue, SSAValue]()
    own, bodies = _per_chip(copy), set[FuncOp]()
    for program, lowered in zip(programs(copy), programs(compilation.lowered), strict=True):
        _fix_ports(program, lowered, own)
    for value, twin in list(zip(_values(source), _values(copy), strict=True)):
        if isinstance(op := value.owner, ttir.Constant):
            if mark := sharding_in(op.attributes, WANTED):
                found[value] = cuts_of(mark)
        elif twin not in own and is_tensor(twin) and spec_of(twin).rank:
            probes[value] = _probed(twin, mesh)
    for step in simplifying():
        step.apply(Context(), copy)
    for program in programs(copy):
        unshare_bodies(program, bodies)
    plan = Propagation(programs(copy), mesh, _per_chip(copy))
    for value, probe in probes.items():
        if isinstance(op := probe.owner, Operation) and op in plan.splits:
            found[value] = plan.have(op.operands[0])
    return found


def _values(module: ModuleOp) -> Iterator[SSAValue]:
    for function in functions(module):
        yield from function.args
        yield from (result for op in function.body.ops for result in op.results)


def _per_chip(module: ModuleOp) -> set[SSAValue]:
    return {value for program in programs(module) for value in per_chip_values(program)}


def _fix_ports(program: FuncOp, lowered: FuncOp, own: set[SSAValue]) -> None:
    """As the binary has them."""
    for values, port, mark in (
        (program.args, argument_port, mark_argument),
        (return_of(program).operands, result_port, mark_result),
    ):
        for i, value in enumerate(values):
            if value not in own and (sharding := port(lowered, i).sharding):
                mark(program, i, {WANTED: ShardingAttr(sharding)})


def _probed(value: SSAValue, mesh: Mesh) -> SSAValue:
    owner, shape, uses = value.owner, spec_of(value).shape, list(value.uses)
    is_made = isinstance(owner, Operation)
    point = InsertPoint.after(owner) if is_made else InsertPoint.at_start(owner)  # type: ignore[arg-type]
    probe = ttir.ShardingConstraintOp(value, MeshSharding.replicated(mesh, shape))
    probe.attributes[OPEN_DIMS] = i64_array(range(len(shape)))
    Emitter(point, (owner if is_made else value).location)(probe)  # type: ignore[union-attr]
    for use in uses:
        use.operation.operands[use.index] = probe.result
    return probe.result


def keep_cuts(
    part: FuncOp, given: Sequence[SSAValue], outputs: Sequence[SSAValue], shardings: Shardings
) -> None:
    """Marks its ports like the values that they stand for, unless none of those is cut."""
    mesh = mesh_of(part)
    if all(is_whole(shardings.get(value, ())) for value in (*given, *outputs)):
        return
    for values, mark in ((given, mark_argument), (outputs, mark_result)):
        for i, value in enumerate(values):
            if cuts := shardings.get(value):
                mark(part, i, {WANTED: ShardingAttr(sharding_of(boxed(cuts), mesh))})
    for argument, value in zip(part.args, given, strict=True):
        if (cuts := shardings.get(value)) and cuts != boxed(cuts):
            _interleave(argument, sharding_of(cuts, mesh), part)


def _interleave(argument: SSAValue, digits: MeshSharding, part: FuncOp) -> None:
    """No port can say such a cut, but a constraint can, on a shape with a dimension a digit."""
    uses, emit = list(argument.uses), Emitter(InsertPoint.at_start(part.body.block), part.location)
    cut = emit(ttir.ShardingConstraintOp(reshaped(emit, argument, digits.shape), digits))
    merged = reshaped(emit, cut, spec_of(argument).shape)
    for use in uses:
        use.operation.operands[use.index] = merged


def is_cut_as_in(part: Program, whole: Program) -> bool:
    """False if it takes a shard of a size that the whole never holds.

    The optimizer and the partitioner see more of the whole, so they may part or fuse a value first.
    """
    sizes = {tensor.spec.size for tensor in whole.tensors}
    return all(math.prod(port.sharding.local) in sizes for port in part.inputs if port.sharding)
