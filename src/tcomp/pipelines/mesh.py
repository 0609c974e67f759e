"""Which mesh a source is compiled for: the one that is asked for, the system's, or its own."""

import warnings

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tcomp.core.errors import Error, plural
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
    holders = [op for op in (module, *outline(module)) if declared_mesh(op)]
    own = _own_mesh(holders)
    mesh = _chosen(module, own, options)
    if own not in (None, mesh):
        if per_chip := _first_per_chip(module):
            raise error_at(
                per_chip,
                f"it is written for each chip of a {own} mesh, and "
                f"{_asked(options)} is {'one chip' if mesh == ONE_CHIP else mesh}",
            )
        if mesh.size == own.size:
            move_wishes(module, mesh)
        elif drop_wishes(module):
            _say_unsharded(module, own, mesh, options)
    for holder in [*holders, module] if mesh != ONE_CHIP else holders:
        set_mesh(holder, mesh)
    if mesh == ONE_CHIP:
        drop_wishes(module)
        if options.shard:
            raise Error(
                f"--shard cuts tensors over several chips, and {_asked(options)} is one; "
                f"use --mesh, or one of {', '.join(SYSTEMS)}"
            )
    if not (holders or options.mesh or mesh.size > 1):
        _refuse_collectives(module)
    VerifyMesh().run(module)
    if mesh == ONE_CHIP:
        _drop_exchanges(module)
    MarkPresharded().run(module)
    if mesh != ONE_CHIP:
        plan(module, mesh, options.shard)
    return module


def can_spread(module: ModuleOp) -> bool:
    """Whether it says itself how several chips are to share it."""
    return bool(own_plan(module)) or any(map(declared_mesh, (module, *outline(module))))


def _own_mesh(holders: list[Operation]) -> Mesh | None:
    meshes = {declared_mesh(holder): holder for holder in holders}
    meshes.pop(ONE_CHIP, None)
    if len(meshes) > 1:
        first, second, *_ = meshes
        message = f"a binary is for one mesh, and this source has {first} and {second}"
        raise Error(message, location_of(meshes[second]))
    return next(iter(meshes), None)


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


def _first_per_chip(module: ModuleOp) -> Operation | None:
    return next((op for op in walk(module) if isinstance(op, MeshOp)), None)


def _refuse_collectives(module: ModuleOp) -> None:
    """Alone in its group, a chip would get a result that nobody meant."""
    for op in walk(module):
        if isinstance(op, Collective) or (isinstance(op, Boundary) and len({*op.sides()}) > 1):
            raise error_at(op, "it needs a mesh, and the source declares none; give --mesh RxC")


def _drop_exchanges(module: ModuleOp) -> None:
    """A chip that is alone gets what it gave."""
    for op in list(walk(module)):
        is_copy = isinstance(op, Boundary) or (isinstance(op, Collective) and op.groups(ONE_CHIP))
        if is_copy and not isinstance(op, DistributedNorm):
            Rewriter.replace_op(op, [], op.operands[:1])


def _asked(options: Options) -> str:
    return "--mesh" if options.mesh else options.target or "the target"


def _say_unsharded(module: ModuleOp, own: Mesh, mesh: Mesh, options: Options) -> None:
    found = f"the source is sharded over {own.size} chips ({own})"
    there = f"{_asked(options)} is {plural(mesh.size, 'chip')}"
    if mesh != ONE_CHIP:
        raise Error(
            f"{found}, and {there}; use --target wormhole --mesh {own}", location_of(module)
        )
    warnings.warn(f"{found}, but {there}: it runs whole on one chip, unsharded", stacklevel=1)
