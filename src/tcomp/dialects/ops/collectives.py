"""Ops by which the chips of a mesh exchange tensors. Every type is one chip's.

A group is the chips whose coordinates differ only in `cluster_axis`, in order, or a row of
`replica_groups`.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.attributes import Combiner, ReduceTypeAttr
from tcomp.dialects.ops.base import Precision, TensorOp, resized, shape_of, unsigned
from tcomp.ir.attributes import plain, si32
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Groups, Mesh


class MeshOp(TensorOp):
    """Its meaning depends on the mesh. So may its shape, which is then declared."""

    @abstractmethod
    def verify_on(self, mesh: Mesh) -> None:
        """Raises `Error` if it contradicts the mesh."""


class Collective(MeshOp):
    KEEPS_TYPE: ClassVar[bool] = True

    input = operand_def(TensorType)

    @abstractmethod
    def groups(self, mesh: Mesh) -> Groups: ...

    def infer_shape(self) -> Shape:
        return shape_of(self.input)

    def verify_(self) -> None:
        super().verify_()
        if self.KEEPS_TYPE and (given := spec_of(self.input).dtype) is not self.spec.dtype:
            raise self.error(f"the element type cannot change, got {given} and {self.spec.dtype}")


class AlongClusterAxis(Collective):
    cluster_axis = prop_def(IntegerAttr)

    def groups(self, mesh: Mesh) -> Groups:
        return mesh.groups(plain(self.cluster_axis))

    def shape_among(self, count: int) -> Shape:
        """The result's, in a group of so many chips."""
        return shape_of(self.input)

    def verify_(self) -> None:
        super().verify_()
        if (axis := plain(self.cluster_axis)) not in (None, 0, 1):
            raise self.error(f"a mesh has the axes 0 and 1, got cluster_axis {axis}")

    def verify_on(self, mesh: Mesh) -> None:
        count = len(self.groups(mesh)[0])
        if (shape := self.shape_among(count)) != self.spec.shape:
            raise self.error(
                f"in a group of {count} on the mesh {mesh}, {format_shape(shape_of(self.input))} "
                f"gives {format_shape(shape)}, but it is declared {format_shape(self.spec.shape)}"
            )


class Resizing(AlongClusterAxis):
    """One dimension grows or shrinks by the size of the group."""

    DIMENSION: ClassVar[str]

    def __init__(
        self, input: SSAValue, dim: int, cluster_axis: int | None, count: int, **more: Attribute
    ) -> None:
        """`count` is the size of a group."""
        spec = spec_of(input)
        super().__init__(
            input,
            declared=spec._replace(
                shape=resized(spec.shape, dim, self.size(spec.shape[dim], count))
            ),
            cluster_axis=None if cluster_axis is None else unsigned(cluster_axis),
            **{self.DIMENSION: si32(dim)},
            **more,
        )

    def size(self, given: int, count: int) -> int:
        return given // count

    def dimension(self) -> int:
        return self.axis(plain(self.properties[self.DIMENSION]), spec_of(self.input).rank)

    def infer_shape(self) -> Shape:
        shape, dim = shape_of(self.input), self.dimension()
        return resized(shape, dim, self.spec.shape[dim]) if self.spec.rank > dim else shape

    def shape_among(self, count: int) -> Shape:
        shape, dim = shape_of(self.input), self.dimension()
        if self.size(shape[dim], count) * count < shape[dim]:
            raise self.error(f"dimension {dim}, of {shape[dim]}, does not divide by {count} chips")
        return resized(shape, dim, self.size(shape[dim], count))


class AllGather(Resizing):
    """The group's tensors, joined in order."""

    PRECISION: ClassVar = Precision.COPIES
    DIMENSION: ClassVar = "all_gather_dim"

    all_gather_dim = prop_def(IntegerAttr)

    def size(self, given: int, count: int) -> int:
        return given * count


class AllGatherOp(AllGather):
    name = "ttir.all_gather"

    class TTNN(AllGather):
        name = "ttnn.all_gather"


class MeshPartition(Resizing):
    """Each chip keeps its own piece of its own tensor. With no axis, all chips are one group."""

    PRECISION: ClassVar = Precision.COPIES
    DIMENSION: ClassVar = "dim"

    dim = prop_def(IntegerAttr)
    cluster_axis = opt_prop_def(IntegerAttr)  # type: ignore[assignment]

    def groups(self, mesh: Mesh) -> Groups:
        return (tuple(range(mesh.size)),) if self.cluster_axis is None else super().groups(mesh)


class MeshPartitionOp(MeshPartition):
    name = "ttir.mesh_partition"

    class TTNN(MeshPartition):
        name = "ttnn.mesh_partition"


class Combining(AlongClusterAxis):
    ADDS_TERMS: ClassVar = True
    COMBINERS: ClassVar[tuple[Combiner, ...]] = (Combiner.SUM,)

    reduce_type = prop_def(ReduceTypeAttr)

    def verify_(self) -> None:
        super().verify_()
        if (kind := self.reduce_type.data) not in self.COMBINERS:
            raise self.error(f"reduce_type must be {' or '.join(self.COMBINERS)}, got {kind}")


class AllReduce(Combining):
    """The group's tensors, combined element by element."""

    def __init__(self, input: SSAValue, cluster_axis: int, kind: Combiner = Combiner.SUM) -> None:
        super().__init__(
            input, cluster_axis=unsigned(cluster_axis), reduce_type=ReduceTypeAttr(kind)
        )


class AllReduceOp(AllReduce):
    name = "ttir.all_reduce"

    class TTNN(AllReduce):
        name = "ttnn.all_reduce"


class AllReduceAsyncOp(AllReduce):
    name = "ttir.all_reduce_async"

    class TTNN(AllReduce):
        name = "ttnn.all_reduce_async"


class AllReduceExtremum(AllReduce):
    """Ours: tt-mlir's all-reduce only sums."""

    PRECISION: ClassVar = Precision.COPIES
    ADDS_TERMS: ClassVar = False
    COMBINERS: ClassVar = (Combiner.MAX, Combiner.MIN)


class AllReduceExtremumOp(AllReduceExtremum):
    name = "ttir.all_reduce_extremum"

    class TTNN(AllReduceExtremum):
        name = "ttnn.all_reduce_extremum"


class ReduceScatter(Resizing, Combining):
    """Each chip's own piece of what the group's tensors combine to."""

    COMBINERS: ClassVar = (Combiner.SUM, Combiner.MAX, Combiner.MIN)
    DIMENSION: ClassVar = "scatter_dim"

    scatter_dim = prop_def(IntegerAttr)

    def __init__(
        self,
        input: SSAValue,
        dim: int,
        cluster_axis: int,
        count: int,
        kind: Combiner = Combiner.SUM,
    ) -> None:
        super().__init__(input, dim, cluster_axis, count, reduce_type=ReduceTypeAttr(kind))


class ReduceScatterOp(ReduceScatter):
    name = "ttir.reduce_scatter"

    class TTNN(ReduceScatter):
        name = "ttnn.reduce_scatter"


class AmongChips(Collective):
    """It names its chips, in a table."""

    PRECISION: ClassVar = Precision.COPIES
    TABLE: ClassVar[str] = "replica_groups"

    def __init__(self, input: SSAValue, chips: Groups, **more: Attribute) -> None:
        table = np.array(chips, np.int64).reshape(len(chips), -1 if chips else 2)
        super().__init__(input, **{self.TABLE: DenseAttr(Elements(table))}, **more)  # type: ignore[arg-type]

    def table(self) -> Groups:
        table = plain(self.properties[self.TABLE])
        if table.ndim != 2 or table.dtype.kind not in "iu":
            raise self.error(f"{self.TABLE} must be a matrix of chips' numbers, got {table.shape}")
        return tuple(map(tuple, table.tolist()))

    def groups(self, mesh: Mesh) -> Groups:
        return self.table()

    def distinct(self) -> list[list[int]]:
        """The lists in which no chip may stand twice."""
        return [[chip for row in self.table() for chip in row]]

    def verify_(self) -> None:
        super().verify_()
        for chips in self.distinct():
            if min(chips, default=0) < 0 or len(set(chips)) < len(chips):
                raise self.error(f"chips are numbered from 0 and may not repeat, got {chips}")

    def verify_on(self, mesh: Mesh) -> None:
        if (last := max((chip for row in self.table() for chip in row), default=0)) >= mesh.size:
            raise self.error(f"{self.TABLE} names chip {last}, and the mesh is {mesh}")


class InGroups(AmongChips):
    replica_groups = prop_def(DenseAttr)

    def verify_(self) -> None:
        super().verify_()
        (chips,) = self.distinct()
        if sorted(chips) != list(range(len(chips))):
            raise self.error(f"the groups must hold the chips 0 to {len(chips) - 1}, got {chips}")

    def verify_on(self, mesh: Mesh) -> None:
        if (count := sum(map(len, self.table()))) != mesh.size:
            raise self.error(f"the groups hold {count} chips, and the mesh is {mesh}")


class AllToAll(InGroups):
    """Member i of a group gets piece i of every member, joined in order."""

    split_dim = prop_def(IntegerAttr)
    concat_dim = prop_def(IntegerAttr)
    split_count = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, groups: Groups, split_dim: int, concat_dim: int) -> None:
        dims = {"split_dim": si32(split_dim), "concat_dim": si32(concat_dim)}
        super().__init__(input, groups, split_count=si32(len(groups[0])), **dims)

    def infer_shape(self) -> Shape:
        shape, count = shape_of(self.input), plain(self.split_count)
        split, concat = plain(self.split_dim), plain(self.concat_dim)
        if not (0 <= split < len(shape) and 0 <= concat < len(shape)):
            raise self.error(f"dimensions are from 0 to {len(shape) - 1}, got {split} and {concat}")
        if count < 1 or shape[split] % count:
            raise self.error(f"dimension {split}, of {shape[split]}, does not split in {count}")
        shape = resized(shape, split, shape[split] // count)
        return resized(shape, concat, shape[concat] * count)

    def verify_(self) -> None:
        super().verify_()
        if {*map(len, self.table())} != {count := plain(self.split_count)}:
            raise self.error(f"split_count, {count}, must be the size of a group")


class AllToAllOp(AllToAll):
    name = "ttir.all_to_all"

    class TTNN(AllToAll):
        name = "ttnn.all_to_all"


class CollectiveBroadcast(InGroups):
    """The tensor of the group's first member."""


class CollectiveBroadcastOp(CollectiveBroadcast):
    name = "ttir.collective_broadcast"

    class TTNN(CollectiveBroadcast):
        name = "ttnn.collective_broadcast"


class CollectivePermute(AmongChips):
    """Each chip gets its source's tensor, or zeros if it has none."""

    TABLE: ClassVar = "source_target_pairs"

    source_target_pairs = prop_def(DenseAttr)

    def distinct(self) -> list[list[int]]:
        if any(len(pair) != 2 for pair in self.table()):
            raise self.error(f"each row is a source and a target, got {list(self.table()[0])}")
        return [[pair[side] for pair in self.table()] for side in (0, 1)]


class CollectivePermuteOp(CollectivePermute):
    name = "ttir.collective_permute"

    class TTNN(CollectivePermute):
        name = "ttnn.collective_permute"


class DistributedNorm(AlongClusterAxis):
    """A chip's part of a norm whose last axis is cut over the group, after the residual's sum."""

    FLOAT_ONLY: ClassVar = True
    KEEPS_TYPE: ClassVar = False

    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 32))

    def operand(self, name: str) -> SSAValue | None:
        """None if it is absent, or this kind of norm has none such."""
        value: SSAValue | None = getattr(self, name, None)
        return value

    def require_parameter(self, what: str, value: SSAValue, width: int) -> None:
        shape, own = shape_of(self.input), shape_of(value)
        if own[-1:] != (width,) or self.broadcast(shape, own) != shape:
            raise self.error(
                f"the {what} must end in {width} and broadcast to {format_shape(shape)}, "
                f"got {format_shape(own)}"
            )

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 1)
        shape = shape_of(self.input)
        if not (epsilon := plain(self.epsilon)) > 0:
            raise self.error(f"epsilon must be positive, got {epsilon}")
        if (residual := self.operand("residual")) is not None:
            self.require_shape("residual", residual, shape)
        for what in ("weight", "bias"):
            if (value := self.operand(what)) is not None:
                self.require_parameter(what, value, shape[-1])
        return shape


class DistributedRMSNormOp(DistributedNorm):
    name = "ttir.distributed_rms_norm"

    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    residual = opt_operand_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class DistributedLayerNormOp(DistributedNorm):
    name = "ttir.distributed_layer_norm"

    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    residual = opt_operand_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
