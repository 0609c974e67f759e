"""Shardings become marks and constraints, and manual computations are inlined between boundaries.

Needs: shardings that are spelt out, and no calls. Guarantees: nothing of Shardy's is left but
constants, and each module that is for several chips declares its mesh.

    %1 = sdy.manual_computation(%0) ... (%x: 4x8) {         %x = ttir.shard %0 : 8x8 -> 4x8
      %y = stablehlo.negate %x                        ->    %y = stablehlo.negate %x
      sdy.return %y                                         %1 = ttir.unshard %y : 4x8 -> 8x8
    }

Inside another, the operand is already each chip's own, so it is sliced and gathered instead.
"""

import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.dtypes import Array, Shape, format_shape
from tcomp.core.errors import Error, located
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo import TensorSharding
from tcomp.ir.attributes import i64_array
from tcomp.ir.functions import (
    argument_marks,
    functions,
    is_public,
    mark_argument,
    mark_result,
    result_marks,
    return_of,
)
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import OPEN_DIMS, PRESHARDED, WANTED, ShardingAttr, mesh_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.ir.walk import ops_in, walk
from tcomp.layout.mesh import ONE_CHIP, Groups, Mesh, MeshSharding, pieces
from tcomp.transforms.sharding.collectives import all_gather
from tcomp.transforms.stablehlo import collectives, gspmd
from tcomp.transforms.stablehlo.annotations import SHARDY, constrain, said_of, said_where_made
from tcomp.transforms.stablehlo.meshes import grid_of, settle_mesh

_LOCAL_TYPES = ("ttcore.shard_status", "ttcore.local_shape", "ttcore.runtime_tensor_sharding")
"""tt-xla's word on what its own runtime passes. In StableHLO, the type beside them is whole."""
_REPLICAS = "<replicas>"
"""Stands for the axis of a program's replicas, which is manual from the start."""


def convert(module: ModuleOp, whole: Collection[FuncOp]) -> None:
    """`whole` are the functions whose ports are StableHLO's, and not yet one chip's."""
    scopes: dict[Operation | None, list[FuncOp]] = defaultdict(list)
    for function in functions(module):
        scopes[function.parent_op()].append(function)
    for scope, own in scopes.items():
        if isinstance(scope, ModuleOp):
            with located(location_of(scope)):
                _Converter(scope, own, whole).run()
    for op in walk(module):
        if isinstance(op, stablehlo.MeshOp):
            Rewriter.erase_op(op)


def boxes(mesh: Mesh, tiles: Array, shape: Shape) -> MeshSharding:
    """From chips that are laid out as `TensorSharding.tiles` has them.

    >>> print(boxes(Mesh(1, 2), np.array([1, 0]).reshape(2, 1, 1), (5,)))
    1x2, 5, [3:5], [0:3]
    """
    sharding = MeshSharding.replicated(mesh, shape)
    places = np.unravel_index(np.argsort(tiles, axis=None), tiles.shape)
    for dim, size in enumerate(shape):
        if size and (count := tiles.shape[dim]) > 1:
            parts = pieces(size, count)
            sharding = sharding.cut(dim, [parts[i] for i in places[dim]])
    return sharding


def groups_along(tiles: Array, axis: int) -> Groups:
    return tuple(map(tuple, np.moveaxis(tiles, axis, -1).reshape(-1, tiles.shape[axis]).tolist()))


class _Converter:
    """For the functions of one module."""

    def __init__(self, module: ModuleOp, own: Sequence[FuncOp], whole: Collection[FuncOp]) -> None:
        self.functions, self.ops = own, [op for function in own for op in walk(function)]
        self.programs = [each for each in own if each in whole and is_public(each)]
        self.mesh = settle_mesh(module, self.ops) if self.programs else mesh_of(module)
        self.grid = grid_of(module)
        self.unheeded: dict[str, Operation] = {}
        """Why a sharding is not followed, and the first place of each reason."""

    def run(self) -> None:
        is_per_chip = self.grid.replicas > 1 or self._is_partitioned_already()
        manual = frozenset([_REPLICAS] * is_per_chip)
        self._spread_within_groups()
        for program in self.programs:
            with located(location_of(program)):
                self._ports(program, manual)
        for function in self.functions:
            self._block(function.body.block, manual)
        for reason, op in self.unheeded.items():
            warnings.warn(f"{location_of(op)}: {reason}", stacklevel=1)

    def _is_partitioned_already(self) -> bool:
        """Then it has collectives, and no boundary that they could be inside of."""
        exchanges = (stablehlo.Collective, stablehlo.PartitionIdOp)
        return (
            self.mesh != ONE_CHIP
            and any(isinstance(op, exchanges) for op in self.ops)
            and not any(map(_is_boundary, self.ops))
        )

    def _ports(self, function: FuncOp, manual: frozenset[str]) -> None:
        sides = (
            (function.args, argument_marks, mark_argument),
            (return_of(function).operands, result_marks, mark_result),
        )
        for values, marks_of, mark in sides:
            for index, value in enumerate(values):
                marks = marks_of(function, index)
                changes: dict[str, Attribute | None] = {
                    key: None for key in (SHARDY, *_LOCAL_TYPES) if key in marks
                }
                if cut := self._wanted(function, value, said_of(marks), manual):
                    changes[WANTED] = ShardingAttr(cut)
                if manual:
                    changes[PRESHARDED] = UnitAttr()
                if changes:
                    mark(function, index, changes)

    def _block(self, block: Block, manual: frozenset[str]) -> None:
        for op in ops_in(block):
            if isinstance(op, stablehlo.Computation):
                self._block(op.body.block, manual | set(op.manual))
                with located(location_of(op)):
                    self._inline(op, manual)
            elif isinstance(op, stablehlo.Sharded):
                with located(location_of(op)):
                    Rewriter.replace_op(op, [], [self._constraint(op, manual)])
            elif isinstance(op, stablehlo.CustomCallOp) and _is_boundary(op):
                with located(location_of(op)):
                    Rewriter.replace_op(op, [], self._boundary(op, manual))
            else:
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._block(inner, manual)

    def _tiles(self, sharding: TensorSharding, rank: int) -> Array:
        """Of chips. Each replica has a copy, and so has every chip if the mesh is of one."""
        tiles = sharding.tiles(rank)
        if tiles.size == 1:
            return np.arange(self.mesh.size).reshape(*tiles.shape[:-1], -1)
        firsts = np.arange(self.grid.replicas) * self.grid.partitions
        return (tiles[..., None] + firsts).reshape(*tiles.shape[:-1], -1)

    def _wanted(
        self, op: Operation, value: SSAValue, said: TensorSharding | None, manual: frozenset[str]
    ) -> MeshSharding | None:
        """None if it asks for nothing, or for what cannot be had."""
        if said is None or self.mesh == ONE_CHIP or spec_of(value).size <= 1:
            return None
        if manual or gspmd.MANUAL in said.devices.names:
            self._pass_over(op, said, manual)
            return None
        if said.devices.device_ids and not said.devices.names:
            self.unheeded.setdefault("a tensor that is placed on one device is copied to all", op)
        cut = boxes(self.mesh, self._tiles(said, spec_of(value).rank), shape_of(value))
        is_free = said.dims and all(dim.is_open for dim in said.dims) and cut.is_replicated
        return None if is_free else cut

    def _pass_over(self, op: Operation, said: TensorSharding, manual: frozenset[str]) -> None:
        free = said.along(set(said.devices.names) - manual)
        if max(free.tiles(len(said.dims)).shape[:-2], default=1) > 1:
            self.unheeded.setdefault(
                "inside a manual computation, shardings along its other axes are not followed: "
                "the chips along those each compute all of it",
                op,
            )

    def _constraint(self, op: stablehlo.Sharded, manual: frozenset[str]) -> SSAValue:
        (value,), said = op.operands, op.said()
        is_collective = isinstance(op, stablehlo.ShardyCollective) and self.mesh != ONE_CHIP
        if is_collective and said and manual and manual.issuperset(said.devices.names):
            raise op.error("it is for whole tensors, and every axis is manual here")
        if said is None or (cut := self._wanted(op, value, said, manual)) is None:
            return value
        constraint = ttir.ShardingConstraintOp(value, cut)
        if open_dims := [i for i, dim in enumerate(said.dims) if dim.is_open]:
            constraint.attributes[OPEN_DIMS] = i64_array(open_dims)
        return Emitter.before(op)(constraint)

    def _inline(self, op: stablehlo.Computation, manual: frozenset[str]) -> None:
        if again := manual.intersection(op.manual):
            raise op.error(f'the axis "{min(again)}" is manual already')
        emit, (*_, end) = Emitter.before(op), op.body.block.ops

        def crossed(key: str, values: Sequence[SSAValue], inwards: bool) -> list[SSAValue]:
            if not op.manual or self.mesh == ONE_CHIP:
                return list(values)
            cross, results = self._enter if inwards else self._leave, []
            for value, said in zip(values, op.shardings(key, len(values)), strict=True):
                self._pass_over(op, said, manual | set(op.manual))
                tiles = self._tiles(said.along(op.manual), spec_of(value).rank)
                results.append(cross(emit, value, tiles, bool(manual)))
            return results

        parts = crossed("in_shardings", op.operands, inwards=True)
        Rewriter.inline_block(op.body.block, InsertPoint.before(op), parts)
        Rewriter.replace_op(op, [], crossed("out_shardings", end.operands, inwards=False))
        Rewriter.erase_op(end)

    def _boundary(self, op: stablehlo.CustomCallOp, manual: frozenset[str]) -> Sequence[SSAValue]:
        """GSPMD's sharding says itself whether it is inside a manual computation."""
        values: Sequence[SSAValue] = op.operands
        if (said := said_of(op.attributes)) and self.mesh != ONE_CHIP:
            cross = self._leave if op.target == stablehlo.TO_WHOLE else self._enter
            tiles = self._tiles(said, spec_of(values[0]).rank)
            is_nested = bool(manual) or gspmd.MANUAL in said.devices.names
            values = [cross(Emitter.before(op), values[0], tiles, is_nested)]
        if (found := stablehlo.specs_of(values)) != (declared := stablehlo.specs_of(op.results)):
            raise op.error(
                f"by its sharding, @{op.target} gives {stablehlo.listed(found)}, "
                f"but it is declared {stablehlo.listed(declared)}"
            )
        return values

    def _enter(self, emit: Emitter, x: SSAValue, tiles: Array, is_nested: bool) -> SSAValue:
        """Of the chips that are to hold terms of a sum, the first gets it all."""
        shape = shape_of(x)
        if not is_nested:
            x = emit(ttir.ShardOp(x, boxes(self.mesh, tiles, shape)))
        for dim, size in enumerate(shape if is_nested else ()):
            if size % tiles.shape[dim]:
                counts = format_shape(tiles.shape[:-2])
                raise Error(f"{format_shape(shape)} cannot be cut evenly in {counts} pieces")
            x = collectives.own_piece(emit, x, groups_along(tiles, dim), dim)
        return collectives.only_on(emit, x, tiles[..., 0, :].ravel().tolist())

    def _leave(self, emit: Emitter, x: SSAValue, tiles: Array, is_nested: bool) -> SSAValue:
        if tiles.shape[-2] > 1:
            x = collectives.summed(emit, x, groups_along(tiles, -2))
        if not is_nested:
            shape = tuple(
                size * count for size, count in zip(shape_of(x), tiles.shape[:-2], strict=True)
            )
            return emit(ttir.UnshardOp(x, boxes(self.mesh, tiles, shape)))
        for dim in range(spec_of(x).rank):
            x = all_gather(emit, x, groups_along(tiles, dim), dim)
        return x

    def _spread_within_groups(self) -> None:
        """What is said of one value of a sharding group becomes a constraint on the others."""
        groups: dict[Attribute, list[stablehlo.ShardingGroupOp]] = defaultdict(list)
        for op in self.ops:
            if isinstance(op, stablehlo.ShardingGroupOp):
                groups[op.group_id].append(op)
        for members in groups.values():
            said = next(filter(None, (_said_around(op.input) for op in members)), None)
            if said is None and len(members) > 1 and self.mesh != ONE_CHIP:
                reason = "no value of this sharding group has a sharding, so each is cut on its own"
                self.unheeded.setdefault(reason, members[0])
            for op in members:
                if said and len(said.dims) not in (0, spec_of(op.input).rank):
                    raise error_at(op, "the values of a group must have one rank")
                constrain(op.input, said, op)
                Rewriter.erase_op(op)


def _is_boundary(op: Operation) -> bool:
    if isinstance(op, stablehlo.CustomCallOp):
        return op.target in stablehlo.BOUNDARIES
    return isinstance(op, stablehlo.Computation) and bool(op.manual)


def _said_around(value: SSAValue) -> TensorSharding | None:
    """By the argument that it is, a constraint on either side of it, or the result that it is."""
    found = [said_where_made(value)]
    for use in value.uses:
        if isinstance(user := use.operation, stablehlo.Sharded):
            found.append(user.said())
        elif isinstance(user, ReturnOp) and isinstance(owner := user.parent_op(), FuncOp):
            found.append(said_of(result_marks(owner, use.index)))
    return next(filter(None, found), None)
