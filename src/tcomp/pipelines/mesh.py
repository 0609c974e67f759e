"""Which mesh a source is compiled for: the one that is asked for, the system's, or its own."""

import warnings
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tcomp.core.errors import Error
from tcomp.core.options import Options
from tcomp.dialects.ops.collectives import Collective, DistributedNorm, MeshOp
from tcomp.dialects.ops.sharding import Boundary
from tcomp.ir.functions import outline
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import declared_mesh, set_mesh
from tcomp.ir.verify import error_at
from tcomp.ir.walk import walk
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.targets import CHIPS, SYSTEMS, TARGETS, family_of
from tcomp.targets.description import chips_in
from tcomp.transforms.sharding.plan import own_plan, plan
from tcomp.transforms.sharding.presharded import MarkPresharded
from tcomp.transforms.sharding.verify import VerifyMesh
from tcomp.transforms.sharding.wishes import drop_wishes, move_wishes


def on_mesh(module: ModuleOp, options: Options) -> ModuleOp:
    """`module`, changed so that it declares the mesh and says how it is to be cut. Idempotent."""
    declared = {op: own for op in (module, *outline(module)) if (own := declared_mesh(op))}
    mesh = _chosen(module, _own_mesh(declared), options)
    for holder, own in declared.items():
        if own not in (mesh, ONE_CHIP):
            _refit(holder, own, mesh, options)
        set_mesh(holder, mesh)
    if mesh == ONE_CHIP:
        _settle_one_chip(module, options, is_meant=bool(declared or options.mesh))
        return module
    set_mesh(module, mesh)
    VerifyMesh().run(module)
    MarkPresharded().run(module)
    plan(module, mesh, options.shard)
    if not (declared or options.shard or own_plan(module) or _first_per_chip(module)):
        message = f"nothing is cut, so each of the {mesh.size} chips does it all; see --shard"
        warnings.warn(message, stacklevel=1)
    return module


def can_spread(module: ModuleOp) -> bool:
    """Whether it says itself how several chips are to share it."""
    return bool(own_plan(module)) or any(map(declared_mesh, (module, *outline(module))))


def _own_mesh(declared: Mapping[Operation, Mesh]) -> Mesh | None:
    """Of several, one that a module is written for, since the others may yet be reshaped."""
    several = [holder for holder, mesh in declared.items() if mesh != ONE_CHIP]
    return next((declared[op] for op in (*filter(_first_per_chip, several), *several)), None)


def _chosen(module: ModuleOp, own: Mesh | None, options: Options) -> Mesh:
    target, asked = options.target, Mesh.of(options.mesh) if options.mesh else None
    if target is None:
        return asked or own or ONE_CHIP
    is_file = target not in TARGETS
    count = chips_in(target) if is_file else None
    if target in CHIPS or (is_file and not count):
        return asked or (own if own and _first_per_chip(module) else ONE_CHIP)
    if count:  # A program may take a part of a system.
        if asked and asked.size > count:
            raise Error(f"--mesh {asked} is {asked.size} chips, and {target} has {count}")
        known = (Mesh(*shape) for shape in SYSTEMS.values() if Mesh(*shape).size == count)
        whole = next(known, Mesh.of([count])) if own or options.shard or own_plan(module) else None
        return asked or (own if own and own.size <= count else whole or ONE_CHIP)
    system = Mesh(*SYSTEMS.get(target, ()))
    if asked and asked.size != system.size:
        more = f"; for any mesh, use {' or '.join(CHIPS)}" * (family_of(target) == "tenstorrent")
        raise Error(f"--mesh {asked} is {asked.size} chips, and {target} has {system.size}{more}")
    return asked or (own if own and own.size == system.size else system)


def _first_per_chip(module: Operation) -> Operation | None:
    return next((op for op in walk(module) if isinstance(op, MeshOp)), None)


def _refit(module: Operation, own: Mesh, mesh: Mesh, options: Options) -> None:
    """Shardings go to any mesh of as many chips, and are dropped for one chip."""
    if options.mesh or options.target:
        asked = "--mesh" if options.mesh else options.target
        there = f"{asked} is {'one chip' if mesh == ONE_CHIP else mesh}"
        systems = (name for name, shape in SYSTEMS.items() if Mesh(*shape).size == own.size)
        remedy = f"use --target {next(systems, 'wormhole')} --mesh {own}"
    else:
        there, remedy = f"another part for {mesh}", "a binary has one mesh, so give each a file"
    if per_chip := _first_per_chip(module):
        message = f"this is written for each chip of a {own} mesh, and {there}; {remedy}"
        raise Error(message, location_of(per_chip))
    if mesh.size == own.size:
        move_wishes(module, mesh)
    elif drop_wishes(module):
        found = f"the source is sharded over {own.size} chips ({own})"
        if mesh != ONE_CHIP:
            raise Error(f"{found}, and {there}; {remedy}", location_of(module))
        warnings.warn(f"{found}, but {there}: it runs whole on one chip, unsharded", stacklevel=1)


def _settle_one_chip(module: ModuleOp, options: Options, is_meant: bool) -> None:
    """A chip that is alone gets what it gave. Unless that `is_meant`, a mesh was forgotten."""
    if options.shard:
        raise Error(
            f"--shard cuts tensors over several chips, and {options.target or 'the target'} is "
            f"one; use --mesh, or one of {', '.join(SYSTEMS)}"
        )
    drop_wishes(module)
    exchanges = [op for op in walk(module) if isinstance(op, Boundary | Collective)]
    for op in exchanges:
        if not is_meant and (isinstance(op, Collective) or len({*op.sides()}) > 1):
            raise error_at(op, "it needs a mesh, and the source declares none; give --mesh RxC")
    VerifyMesh().run(module)
    for op in exchanges:
        is_copy = isinstance(op, Boundary) or op.groups(ONE_CHIP)
        if is_copy and not isinstance(op, DistributedNorm):
            Rewriter.replace_op(op, [], op.operands[:1])
