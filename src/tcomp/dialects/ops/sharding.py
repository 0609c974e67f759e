"""Ops between a whole tensor, which is the same on every chip, and the chips' shards of it."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, opt_operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.syntax import Keyword
from tcomp.ir.attributes import IntList, PlainAttribute, plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.mesh import ShardingAttr
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Mesh, MeshSharding


class Direction(StrEnum):
    TO_SHARDS = "full_to_shard"
    TO_WHOLE = "shard_to_full"


class ShardType(StrEnum):
    DEVICES = "devices"
    REPLICATE = "replicate"
    IDENTITY = "identity"
    """In older dumps, for an argument that the runtime has cut already."""
    MAXIMAL = "maximal"


@irdl_attr_definition
class DirectionAttr(Keyword[Direction], PlainAttribute):
    name = "ttcore.shard_direction"

    CHOICES: ClassVar = tuple(Direction)

    def plain(self) -> str:
        return self.data.value


@irdl_attr_definition
class ShardTypeAttr(Keyword[ShardType], PlainAttribute):
    name = "ttcore.shard_type"

    CHOICES: ClassVar = tuple(ShardType)

    def plain(self) -> str:
        return self.data.value


class Boundary(Movement, MeshOp):
    """Towards the whole, the first of the chips that hold a box decides. Nothing is summed."""

    input = operand_def(TensorType)

    @property
    @abstractmethod
    def to_shards(self) -> bool: ...

    @abstractmethod
    def sharding(self, mesh: Mesh) -> MeshSharding: ...

    def sides(self) -> tuple[Shape, Shape]:
        """The whole shape, and one chip's."""
        given, result = shape_of(self.input), self.spec.shape
        return (given, result) if self.to_shards else (result, given)

    def infer_shape(self) -> Shape:
        return self.spec.shape

    def verify_(self) -> None:
        super().verify_()
        if len((sides := self.sides())[0]) != len(sides[1]):
            shapes = " and ".join(map(format_shape, sides))
            raise self.error(f"a tensor and its shard have one rank, got {shapes}")

    def verify_on(self, mesh: Mesh) -> None:
        sharding, (whole, local) = self.sharding(mesh), self.sides()
        if sharding.mesh != mesh:
            raise self.error(f"it is cut for a mesh of {sharding.mesh}, and the mesh is {mesh}")
        if (sharding.shape, sharding.local) != (whole, local):
            raise self.error(
                f"on the mesh {mesh}, a chip's shard of {format_shape(sharding.shape)} is "
                f"{format_shape(sharding.local)}, but it is declared {format_shape(local)} "
                f"of {format_shape(whole)}"
            )


class AlongAxesOfMesh(Boundary):
    """As in tt-mlir, each axis of the mesh cuts one dimension evenly, or copies."""

    @abstractmethod
    def cuts(self) -> Sequence[int | None]:
        """For each of the two axes its dimension, or None."""

    def sharding(self, mesh: Mesh) -> MeshSharding:
        whole, dims = self.sides()[0], self.cuts()
        for dim in (dim for dim in dims if dim is not None):
            if not 0 <= dim < len(whole):
                raise self.error(f"it cuts dimension {dim}, which {format_shape(whole)} lacks")
            count = math.prod(size for size, cuts in zip(mesh, dims, strict=True) if cuts == dim)
            if whole[dim] % count:
                raise self.error(
                    f"dimension {dim} of {format_shape(whole)} does not divide by {count} chips "
                    f"of the mesh {mesh}"
                )
        return MeshSharding.along(mesh, whole, dims)


class MeshShard(AlongAxesOfMesh):
    shard_direction = prop_def(DirectionAttr)
    shard_type = prop_def(ShardTypeAttr)
    shard_dims = prop_def(IntList)
    """For each axis of the mesh, the dimension that it cuts, or -1 for a copy."""
    shard_shape = prop_def(IntList)
    """The pieces of each dimension."""

    @property
    def to_shards(self) -> bool:
        return self.shard_direction.data is Direction.TO_SHARDS

    def cuts(self) -> Sequence[int | None]:
        if self.shard_type.data is ShardType.REPLICATE or {*plain(self.shard_shape)} <= {1}:
            return None, None
        if len(dims := plain(self.shard_dims)) > 2:
            raise self.error(f"shard_dims has an entry for each of two axes, got {list(dims)}")
        return [None if dim == -1 else dim for dim in (-1, -1, *dims)[-2:]]

    def verify_(self) -> None:
        super().verify_()
        if self.shard_type.data is ShardType.MAXIMAL:
            raise self.error("a tensor is cut (devices) or copied (replicate), got maximal")


class MeshShardOp(MeshShard):
    name = "ttir.mesh_shard"


class Boxed(Boundary):
    """Ours: a `mesh_shard` that can say any cut."""

    boxes = prop_def(ShardingAttr)

    def __init__(self, input: SSAValue, sharding: MeshSharding) -> None:
        shape = sharding.local if self.to_shards else sharding.shape
        declared = spec_of(input)._replace(shape=shape)
        super().__init__(input, declared=declared, boxes=ShardingAttr(sharding))

    def sharding(self, mesh: Mesh) -> MeshSharding:
        return self.boxes.data


class ShardOp(Boxed):
    name = "ttir.shard"

    @property
    def to_shards(self) -> bool:
        return True


class UnshardOp(Boxed):
    name = "ttir.unshard"

    @property
    def to_shards(self) -> bool:
        return False


class ShardingConstraintOp(Movement):
    """Ours: the same whole tensor, which the user wants cut so."""

    name = "ttir.sharding_constraint"

    input = operand_def(TensorType)
    boxes = prop_def(ShardingAttr)

    def __init__(self, input: SSAValue, sharding: MeshSharding) -> None:
        super().__init__(input, boxes=ShardingAttr(sharding))

    def infer_shape(self) -> Shape:
        if (shape := shape_of(self.input)) != (cut := self.boxes.data.shape):
            raise self.error(f"it cuts {format_shape(cut)}, and is given {format_shape(shape)}")
        return shape


class ShardedConstant(Creation, MeshOp):
    """Ours: each chip's own entry of `value`, which is a stack."""

    value = prop_def(DenseAttr)

    @property
    def chips(self) -> Shape:
        return self.value.data.spec.shape[:2]

    def infer_shape(self) -> Shape:
        if (held := self.value.data.spec).rank < 2 or held.dtype is not self.spec.dtype:
            raise self.error(f"the value must be a stack of {self.spec}, got {held}")
        return held.shape[2:]

    def verify_on(self, mesh: Mesh) -> None:
        if any(count not in (1, size) for count, size in zip(self.chips, mesh, strict=True)):
            raise self.error(f"it is for {format_shape(self.chips)} chips, and the mesh is {mesh}")


class ShardedConstantOp(ShardedConstant):
    name = "ttir.sharded_constant"

    def __init__(self, value: DenseAttr) -> None:
        held = value.data.spec
        super().__init__(declared=held._replace(shape=held.shape[2:]), value=value)

    class TTNN(ShardedConstant):
        name = "ttnn.sharded_constant"
        device = opt_operand_def(DeviceType)

        def __init__(self, value: DenseAttr) -> None:
            held = value.data.spec
            super().__init__(None, declared=held._replace(shape=held.shape[2:]), value=value)
