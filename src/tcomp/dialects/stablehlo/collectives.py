"""StableHLO's collectives, and the groups of chips that their ids stand for.

A program runs on a grid of replicas by partitions. Chip `replica * partitions + partition` is the
one that the specification calls by that flattened id.
"""

import re
from abc import abstractmethod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, TensorType, UnitAttr
from xdsl.ir import Operation
from xdsl.irdl import opt_prop_def, prop_def, region_def, var_operand_def, var_result_def

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error, plural
from tcomp.core.limits import CHIPS
from tcomp.dialects.ops.base import resized
from tcomp.dialects.stablehlo.base import Op, specs_of
from tcomp.dialects.stablehlo.reduction import InRegions
from tcomp.dialects.stablehlo.shardy import meshes_around
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr

Groups = list[list[int]]


class ProcessGrid(NamedTuple):
    replicas: int = 1
    partitions: int = 1

    @property
    def chips(self) -> int:
        return self.replicas * self.partitions

    def across_replicas(self, groups: Groups) -> Groups:
        """From ids of replicas: each partition has groups of its own.

        >>> ProcessGrid(2, 3).across_replicas([[1, 0]])
        [[3, 0], [4, 1], [5, 2]]
        """
        partitions = range(self.partitions)
        return [[r * self.partitions + p for r in group] for group in groups for p in partitions]

    def across_partitions(self, groups: Groups) -> Groups:
        """From ids of partitions: each replica has groups of its own.

        >>> ProcessGrid(2, 3).across_partitions([[2, 0]])
        [[2, 0], [5, 3]]
        """
        replicas = range(self.replicas)
        return [[r * self.partitions + p for p in group] for group in groups for r in replicas]

    def across_both(self, groups: Groups) -> Groups:
        """From ids of replicas: a group has every partition of those.

        >>> ProcessGrid(2, 3).across_both([[1, 0]])
        [[3, 0, 4, 1, 5, 2]]
        """
        partitions = range(self.partitions)
        return [[r * self.partitions + p for p in partitions for r in group] for group in groups]


def declared_grid(op: Operation) -> ProcessGrid:
    """By the modules around it. Shardy's meshes count for more than `mhlo.num_partitions`."""

    def count(key: str) -> int:
        scope: Operation | None = op
        while scope is not None and key not in scope.attributes:
            scope = scope.parent_op()
        given = scope.attributes[key] if scope else None
        return max(int(plain(given)), 1) if isinstance(given, IntegerAttr) else 1

    sizes = [mesh.size for mesh in meshes_around(op).values() if mesh.names]
    grid = ProcessGrid(count("mhlo.num_replicas"), max(sizes or [count("mhlo.num_partitions")]))
    if grid.chips > CHIPS:
        raise Error(f"a program may have {CHIPS} devices, and this one has {grid.chips:,}")
    return grid


class Collective(Op):
    channel_handle = opt_prop_def()

    @abstractmethod
    def table(self) -> tuple[str, DenseAttr]:
        """The name and the value of the attribute that lists ids."""

    def written(self) -> Groups:
        """Its rows, without the -1 that pads a short one."""
        name, table = self.table()
        if (spec := table.data.spec).rank != 2 or spec.size > 2 * CHIPS:
            raise self.error(f"{name} must be a matrix of devices' ids, got {spec}")
        ids, width = self.ints(name), spec.shape[1]
        if min(ids, default=0) < -1 or max(ids, default=0) >= CHIPS:
            raise self.error(f"{name} must hold ids from 0 to {CHIPS - 1}, got {list(ids)}")
        rows = (ids[start : start + width] for start in range(0, len(ids), width or 1))
        return [group for row in rows if (group := [each for each in row if each >= 0])]

    def has_channel(self) -> bool:
        handle = re.search(r"handle\s*=\s*(-?\d+)\s*,", str(self.channel_handle))
        return handle is not None and int(handle[1]) > 0

    def names_chips(self, grid: ProcessGrid) -> bool:
        """tt-mlir lists chips whatever the mode. Where there is one replica, that is plain."""
        return grid.replicas == 1 and any(map(any, self.written()))

    def groups(self, grid: ProcessGrid) -> Groups:
        """Of chips. With none written, all that the ids could name are one group."""
        if self.names_chips(grid):
            return self.written()
        if self.has_channel():
            return grid.across_partitions(self.written() or [list(range(grid.partitions))])
        return grid.across_replicas(self.written() or [list(range(grid.replicas))])

    def require_operands(self) -> list[TensorSpec]:
        if not self.operands:
            raise self.error("takes at least 1 operand, got 0")
        return specs_of(self.operands)


class Grouped(Collective):
    replica_groups = prop_def(DenseAttr)

    def table(self) -> tuple[str, DenseAttr]:
        return "replica_groups", self.replica_groups

    def group_sizes(self) -> set[int]:
        ids = [each for group in self.written() for each in group]
        if len(set(ids)) != len(ids):
            raise self.error(f"replica_groups may list each id once, got {self.written()}")
        return set(map(len, self.groups(declared_grid(self))))

    def group_size(self) -> int:
        if len(sizes := self.group_sizes()) != 1:
            raise self.error(f"its groups must have one size, got {self.written()}")
        return sizes.pop()

    def split(self, spec: TensorSpec, name: str) -> TensorSpec:
        axis, count = self.axis(name, spec.rank), self.group_size()
        if spec.shape[axis] % count:
            among = plural(count, "device")
            raise self.error(f"{name} {axis} of {spec} cannot be split evenly among {among}")
        return spec._replace(shape=resized(spec.shape, axis, spec.shape[axis] // count))

    def joined(self, spec: TensorSpec, name: str) -> TensorSpec:
        axis = self.axis(name, spec.rank)
        return spec._replace(shape=resized(spec.shape, axis, spec.shape[axis] * self.group_size()))


class Spanning(Grouped):
    """With a channel, a group spans both replicas and partitions."""

    use_global_device_ids = opt_prop_def(UnitAttr)

    def groups(self, grid: ProcessGrid) -> Groups:
        if self.use_global_device_ids is not None:
            return self.written() or [list(range(grid.chips))]
        if self.has_channel() and not self.names_chips(grid):
            return grid.across_both(self.written() or [list(range(grid.replicas))])
        return super().groups(grid)


class Reducing(Spanning, InRegions):
    computation = region_def()

    def accumulands(self) -> list[TensorSpec]:
        """The operands, in the type that the body works in."""
        specs = self.require_operands()
        return [spec._replace(dtype=self.combined(0, [spec.dtype])[0]) for spec in specs]


class Variadic(Op):
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)


class AllReduceOp(Reducing):
    name = "stablehlo.all_reduce"

    def infer(self) -> list[TensorSpec]:
        self.group_sizes()
        return self.accumulands()


class ReduceScatterOp(Reducing):
    name = "stablehlo.reduce_scatter"
    scatter_dimension = prop_def(IntegerAttr)

    def infer(self) -> list[TensorSpec]:
        return [self.split(spec, "scatter_dimension") for spec in self.accumulands()]


class AllGatherOp(Spanning, Variadic):
    name = "stablehlo.all_gather"
    all_gather_dim = prop_def(IntegerAttr)

    def infer(self) -> list[TensorSpec]:
        return [self.joined(spec, "all_gather_dim") for spec in self.require_operands()]


class AllToAllOp(Grouped, Variadic):
    name = "stablehlo.all_to_all"
    split_dimension = prop_def(IntegerAttr)
    concat_dimension = prop_def(IntegerAttr)
    split_count = prop_def(IntegerAttr)

    def infer(self) -> list[TensorSpec]:
        if (count := plain(self.split_count)) != (size := self.group_size()):
            raise self.error(f"split_count must be the size of a group, {size}, got {count}")
        pieces = (self.split(spec, "split_dimension") for spec in self.require_operands())
        return [self.joined(piece, "concat_dimension") for piece in pieces]


class CollectiveBroadcastOp(Grouped, Variadic):
    """A chip that is in no group gets zeros."""

    name = "stablehlo.collective_broadcast"

    def infer(self) -> list[TensorSpec]:
        self.group_sizes()
        return self.require_operands()


class CollectivePermuteOp(Collective, Variadic):
    """A chip that is no pair's target gets zeros."""

    name = "stablehlo.collective_permute"
    source_target_pairs = prop_def(DenseAttr)

    def table(self) -> tuple[str, DenseAttr]:
        return "source_target_pairs", self.source_target_pairs

    def groups(self, grid: ProcessGrid) -> Groups:
        return super().groups(grid) if self.written() else []

    def infer(self) -> list[TensorSpec]:
        pairs = self.written()
        if any(len(pair) != 2 for pair in pairs):
            raise self.error(f"source_target_pairs must hold pairs, got {pairs}")
        if any(len(set(side)) != len(pairs) for side in zip(*pairs, strict=True)):
            raise self.error(f"no source or target may repeat, got {pairs}")
        return self.require_operands()
