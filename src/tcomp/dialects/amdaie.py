"""iree-amd-aie's ops for copies between buffers, in its spelling."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, MemRefType, i64
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.buffers.indices import Index, constant_of, mixed, unmixed
from tcomp.dialects.buffers.views import is_dense
from tcomp.ir.types import spec_of


@irdl_attr_definition
class LogicalObjectFifoType(ParametrizedAttribute, TypeAttribute):
    name = "amdaie.logicalobjectfifo"

    memref: MemRefType


class TileOp(PureOp):
    name = "amdaie.tile"

    column = operand_def(IndexType)
    row = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "`(` $column `,` $row `)` attr-dict"


class FromMemrefOp(PureOp):
    """A buffer as one end of DMA transfers. `tiles` is empty until it has been placed."""

    name = "amdaie.logicalobjectfifo.from_memref"

    memref = operand_def(MemRefType)
    tiles = var_operand_def(IndexType)
    result = result_def(LogicalObjectFifoType)

    assembly_format = "$memref `,` `{` $tiles `}` attr-dict `:` type($memref) `->` type($result)"

    def __init__(self, memref: SSAValue) -> None:
        assert isinstance(memref.type, MemRefType)
        super().__init__(operands=[memref, []], result_types=[LogicalObjectFifoType(memref.type)])

    def verify_(self) -> None:
        if spec_of(self.result.type.memref) != spec_of(self.memref):
            raise self.error(f"{self.result.type} does not hold {self.memref.type}")
        if not is_dense(self.memref):
            raise self.error(f"needs a dense buffer at offset 0, got {self.memref.type}")


class Side(NamedTuple):
    """A walk over `sum((offsets[d] + i[d]) * strides[d])` in a FIFO's buffer, the last fastest.

    With no dimensions at all, it is the whole buffer in order.
    """

    fifo: SSAValue
    offsets: Sequence[Index]
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @property
    def spec(self) -> TensorSpec:
        assert isinstance(self.fifo.type, LogicalObjectFifoType)
        return spec_of(self.fifo.type.memref)

    def explicit(self) -> "Side":
        return self if self.sizes else Side(self.fifo, [0], [self.spec.size], [1])


_LISTS = ("offsets", "sizes", "strides")


def _format(side: str) -> str:
    lists = (f"custom<DynamicIndexList>(${side}_{each}, ${side}_static_{each})" for each in _LISTS)
    return f"${side} `` {' '.join(lists)}"


class DmaCpyNdOp(DialectOp):
    """The source's walk feeds the target's, element by element. Their ranks may differ."""

    name = "amdaie.dma_cpy_nd"

    target = operand_def(LogicalObjectFifoType)
    target_offsets = var_operand_def(IndexType)
    target_sizes = var_operand_def(IndexType)
    target_strides = var_operand_def(IndexType)
    target_static_offsets = prop_def(DenseArrayBase.constr(i64))
    target_static_sizes = prop_def(DenseArrayBase.constr(i64))
    target_static_strides = prop_def(DenseArrayBase.constr(i64))
    source = operand_def(LogicalObjectFifoType)
    source_offsets = var_operand_def(IndexType)
    source_sizes = var_operand_def(IndexType)
    source_strides = var_operand_def(IndexType)
    source_static_offsets = prop_def(DenseArrayBase.constr(i64))
    source_static_sizes = prop_def(DenseArrayBase.constr(i64))
    source_static_strides = prop_def(DenseArrayBase.constr(i64))
    result = result_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        f"`(` {_format('target')} `,` {_format('source')} `)` "
        "attr-dict `:` `(` type($target) `,` type($source) `)`"
    )
    custom_directives = (DynamicIndexList,)

    @classmethod
    def between(cls, target: Side, source: Side) -> Self:
        operands: list[Sequence[SSAValue]] = []
        properties: dict[str, Attribute] = {}
        for name, (fifo, *lists) in (("target", target), ("source", source)):
            static, dynamic = zip(*map(unmixed, lists), strict=True)
            operands += [[fifo], *dynamic]
            properties.update(
                zip((f"{name}_static_{each}" for each in _LISTS), static, strict=True)
            )
        return cls.build(operands=operands, properties=properties, result_types=[IndexType()])

    def sides(self) -> tuple[Side, Side]:
        """The target, then the source."""
        return (
            Side(
                self.target,
                mixed(self.target_static_offsets, self.target_offsets),
                mixed(self.target_static_sizes, self.target_sizes),
                mixed(self.target_static_strides, self.target_strides),
            ),
            Side(
                self.source,
                mixed(self.source_static_offsets, self.source_offsets),
                mixed(self.source_static_sizes, self.source_sizes),
                mixed(self.source_static_strides, self.source_strides),
            ),
        )

    def verify_(self) -> None:
        target, source = self.sides()
        if target.spec.dtype is not source.spec.dtype:
            raise self.error(f"cannot convert {source.spec.dtype} to {target.spec.dtype}")
        written, read = self._count("target", target), self._count("source", source)
        if written != read:
            raise self.error(f"reads {read:,} elements, but writes {written:,}")

    def _count(self, name: str, side: Side) -> int:
        if not len(side.offsets) == len(side.sizes) == len(side.strides):
            raise self.error(
                f"the {name} needs as many offsets as sizes and strides, "
                f"got {len(side.offsets)}, {len(side.sizes)} and {len(side.strides)}"
            )
        side = side.explicit()
        for number in map(constant_of, (*side.sizes, *side.strides)):
            if number is None or number < 0:
                raise self.error(f"the {name}'s sizes and strides must be constants from 0 up")
        return math.prod(constant_of(size) or 0 for size in side.sizes)


AMDAIE = Dialect("amdaie", [DmaCpyNdOp, FromMemrefOp, TileOp], [LogicalObjectFifoType])
