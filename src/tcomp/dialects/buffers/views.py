"""Views of a memref.

xDSL takes a view's type on trust. Here each op works out from its source's type what its own must
be, so by induction every type in a chain tells the truth about the buffer at its root.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import (
    I32,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    VarConstraint,
    base,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.traits import NoMemoryEffect

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error
from tcomp.dialects.base import DialectOp
from tcomp.dialects.buffers.indices import Index, constant_of, mixed
from tcomp.dialects.linalg.tensor import InGroups
from tcomp.ir.types import spec_of
from tcomp.layout.access import row_major_strides

Known = int | None
"""None for `?`."""


class Strided(NamedTuple):
    """Where a memref's elements are, as far as its type says."""

    shape: Shape
    strides: Sequence[Known]
    offset: Known

    @staticmethod
    def of(value: SSAValue) -> "Strided":
        assert isinstance(value.type, MemRefType)
        shape, layout = value.type.get_shape(), value.type.layout
        if isinstance(layout, NoneAttr):
            return Strided.dense(shape)
        if not isinstance(layout, StridedLayoutAttr) or len(layout.strides) != len(shape):
            raise Error(f"a layout must give one stride for each axis, got {value.type}")
        return Strided(shape, layout.get_strides(), layout.get_offset())

    @staticmethod
    def dense(shape: Shape) -> "Strided":
        return Strided(shape, row_major_strides(shape), 0)

    def numbers(self) -> list[Known]:
        """Those that matter: no step is ever taken along an axis of one element."""
        moving = (stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1)
        return [*moving, self.offset] if all(self.shape) else []

    def __str__(self) -> str:
        *strides, offset = ("?" if n is None else str(n) for n in (*self.strides, self.offset))
        return f"strides [{', '.join(strides)}] and offset {offset}"


def is_dense(value: SSAValue) -> bool:
    layout = Strided.of(value)
    return layout.numbers() == Strided.dense(layout.shape).numbers()


def memory_space(type_: Attribute) -> int:
    assert isinstance(type_, MemRefType)
    if not isinstance(type_.memory_space, NoneAttr | IntegerAttr):
        raise Error(f"a memory space must be a number, got {type_.memory_space}")
    return 0 if isinstance(type_.memory_space, NoneAttr) else type_.memory_space.value.data


def kept_axes(sizes: Sequence[Known], shape: Shape) -> list[int] | None:
    """Which of `sizes` remain in `shape`, if it is they less some ones.

    >>> kept_axes((1, 8, 1, 4), (8, 1, 4)), kept_axes((2, 8), (8,))
    ([1, 2, 3], None)
    """
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def collapsed_stride(sizes: Sequence[int], strides: Sequence[Known]) -> Known:
    """The stride of the one axis that these make."""
    moving = [dim for dim in zip(sizes, strides, strict=True) if dim[0] > 1]
    for (_, outer), (size, inner) in pairwise(moving):
        if outer is not None and inner is not None and outer != size * inner and all(sizes):
            raise Error(
                f"only contiguous axes can be collapsed, but sizes {list(sizes)} have strides "
                f"{list(strides)}: {outer} is not {size} x {inner}"
            )
    return moving[-1][1] if moving else 1


def _times(a: Known, b: Known) -> Known:
    return 0 if 0 in (a, b) else None if a is None or b is None else a * b


class ViewOp(DialectOp):
    """Another way to index the elements of `source`."""

    MAY_REFINE: ClassVar[bool] = False
    """Whether the result's type may give a number where the source's has `?`."""

    source = operand_def(MemRefType)
    result = result_def(MemRefType)

    traits = traits_def(NoMemoryEffect())

    def derived(self, source: Strided, shape: Shape) -> Strided:
        """The layout of a result of this shape."""
        if shape != source.shape:
            raise Error(f"{format_shape(source.shape)} cannot become {format_shape(shape)}")
        return source

    def verify_(self) -> None:
        try:
            self._verify_type()
        except Error as error:
            raise self.error(error.message) from None

    def _verify_type(self) -> None:
        before, after = self.source.type, self.result.type
        assert isinstance(before, MemRefType) and isinstance(after, MemRefType)
        if before.element_type != after.element_type or (
            before.memory_space != after.memory_space
            and memory_space(before) != memory_space(after)
        ):
            raise Error(f"a view keeps the element type and memory space, but {before} is {after}")
        declared = Strided.of(self.result)
        derived = self.derived(Strided.of(self.source), declared.shape)
        for claim, truth in zip(declared.numbers(), derived.numbers(), strict=True):
            if claim not in (None, truth) and not (truth is None and self.MAY_REFINE):
                raise Error(f"the view has {derived}, but its type {after} says otherwise")


class SubviewOp(ViewOp):
    name = "memref.subview"

    source = operand_def(MemRefType)  # Again, or it would be the last operand.
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source `` custom<DynamicIndexList>($offsets, $static_offsets)"
        "custom<DynamicIndexList>($sizes, $static_sizes)"
        "custom<DynamicIndexList>($strides, $static_strides)"
        "attr-dict `:` type($source) `to` type($result)"
    )
    custom_directives = (DynamicIndexList,)

    def slices(self) -> list[tuple[Index, int, Index]]:
        """For each axis of the source: the first index, how many, and the step between them."""
        offsets = mixed(self.static_offsets, self.offsets)
        sizes = [constant_of(size) for size in mixed(self.static_sizes, self.sizes)]
        steps = mixed(self.static_strides, self.strides)
        assert isinstance(self.source.type, MemRefType)
        if not len(offsets) == len(sizes) == len(steps) == len(self.source.type.shape):
            raise Error(
                f"each axis of {self.source.type} needs an offset, a size and a stride, "
                f"got {len(offsets)}, {len(sizes)} and {len(steps)}"
            )
        if len(static := [size for size in sizes if size is not None]) < len(sizes):
            raise Error("sizes must be static")
        return list(zip(offsets, static, steps, strict=True))

    def require_inside(self, axis: int, first: int, size: int, step: int) -> None:
        assert isinstance(self.source.type, MemRefType)
        shape, last = self.source.type.get_shape(), first + (size - 1) * step
        if step < 1:
            raise Error(f"a subview's strides must be positive, got {step} on axis {axis}")
        if size and (first < 0 or last >= shape[axis]):
            raise Error(
                f"the subview is out of bounds: it takes indices {first} to {last} "
                f"on axis {axis} of {format_shape(shape)}"
            )

    def derived(self, source: Strided, shape: Shape) -> Strided:
        slices, offset, strides = self.slices(), source.offset, []
        for axis, (start, size, step) in enumerate(slices):
            first, every = constant_of(start), constant_of(step)
            self.require_inside(axis, first or 0, size, 1 if every is None else every)
            skipped = _times(first, source.strides[axis])
            offset = None if offset is None or skipped is None else offset + skipped
            strides.append(_times(every, source.strides[axis]))
        sizes = [size for _, size, _ in slices]
        if (kept := kept_axes(sizes, shape)) is None:
            raise Error(f"sizes {sizes} cannot give {format_shape(shape)}, even less some ones")
        return Strided(shape, [strides[axis] for axis in kept], offset)


class _Regrouping(ViewOp, InGroups):
    def _require_grouping(self, coarse: Shape, fine: Shape) -> None:
        groups = self.groups
        listed = [axis for group in groups for axis in group]
        in_order = listed == list(range(len(fine))) if coarse else set(fine) <= {1}
        if len(groups) != len(coarse) or not all(groups) or not in_order:
            raise Error(
                f"{list(map(list, groups))} must list the axes of {format_shape(fine)} in order, "
                f"in one group for each axis of {format_shape(coarse)}"
            )
        for axis, group in enumerate(groups):
            if math.prod(parts := tuple(fine[part] for part in group)) != coarse[axis]:
                raise Error(
                    f"axis {axis} of {format_shape(coarse)} has {coarse[axis]} elements, "
                    f"but {format_shape(parts)} has {math.prod(parts)}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        properties = {"reassociation": parser.parse_attribute()}
        written = None
        if cls.name == ExpandShapeOp.name and parser.parse_optional_keyword("output_shape"):
            written = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_integer
            )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("into")
        result = parser.parse_type()
        if cls.name == ExpandShapeOp.name:  # Until 2024 the type alone gave the shape.
            shape = spec_of(result).shape if written is None else written
            properties["static_output_shape"] = DenseArrayBase.from_list(i64, shape)
        return cls.create(
            operands=[operand], result_types=[result], properties=properties, attributes=attributes
        )


class ExpandShapeOp(_Regrouping):
    name = "memref.expand_shape"

    static_output_shape = prop_def(DenseArrayBase.constr(i64))

    def derived(self, source: Strided, shape: Shape) -> Strided:
        self._require_grouping(source.shape, shape)
        if (written := self.static_output_shape.get_values()) != shape:
            raise Error(f"output_shape is {list(written)}, but the type has {format_shape(shape)}")
        strides = [
            _times(stride, math.prod(shape[axis + 1 : group[-1] + 1]))
            for group, stride in zip(self.groups, source.strides, strict=True)
            for axis in group
        ]
        return Strided(shape, strides or [1] * len(shape), source.offset)


class CollapseShapeOp(_Regrouping):
    name = "memref.collapse_shape"

    def derived(self, source: Strided, shape: Shape) -> Strided:
        self._require_grouping(shape, source.shape)
        spans = (slice(group[0], group[-1] + 1) for group in self.groups)
        strides = [collapsed_stride(source.shape[span], source.strides[span]) for span in spans]
        return Strided(shape, strides, source.offset)


class CastOp(ViewOp):
    name = "memref.cast"

    MAY_REFINE: ClassVar[bool] = True

    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"


class AssumeAlignmentOp(ViewOp):
    name = "memref.assume_alignment"

    T: ClassVar = VarConstraint("T", base(MemRefType))

    source = operand_def(T)
    alignment = prop_def(IntegerAttr[I32])
    result = result_def(T)

    assembly_format = "$source `,` $alignment attr-dict `:` type($source)"
