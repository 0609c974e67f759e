"""A structured op is a nest of loops, a map from them to each operand's indices, and a body.

`linalg.generic` spells out all three, and a named op implies them. On tensors, the results are
the new values of `outs`; on memrefs there are none, and `outs` are written in place.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from xdsl.dialects.builtin import MemRefType, NoneAttr, TensorType
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    base,
    irdl_op_definition,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import plural
from tcomp.dialects.base import DialectOp
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import scalar_dtype
from tcomp.ir.attributes import i32_array
from tcomp.ir.definition import initialize
from tcomp.ir.printer import format_map
from tcomp.ir.rewrite import PureOnTensors
from tcomp.ir.types import is_memref, is_tensor, spec_of
from tcomp.ir.verify import error_at

Axes = tuple[int | None, ...]
"""The commonest kind of map: for each axis of an operand, its loop, or None for index 0."""


def map_of(loops: int, axes: Iterable[int | None]) -> AffineMap:
    return _map_of(loops, tuple(axes))


@lru_cache(maxsize=4096)
def _map_of(loops: int, axes: Axes) -> AffineMap:
    results = (AffineExpr.constant(0) if a is None else AffineExpr.dimension(a) for a in axes)
    return AffineMap(loops, 0, tuple(results))


def axes_of(affine: AffineMap) -> Axes | None:
    """None if the map computes an index, or uses a loop twice."""
    kept = vars(affine)  # A map never changes, and every pass asks this of every operand.
    if "axes" not in kept:
        loops = [e.position if isinstance(e, AffineDimExpr) else None for e in affine.results]
        zeros = affine.results.count(AffineConstantExpr(0))
        kept["axes"] = tuple(loops) if len({*loops} - {None}) + zeros == len(loops) else None
    axes: Axes | None = kept["axes"]
    return axes


def extents(value: SSAValue) -> Shape:
    """The shape of a tensor or memref. A scalar has none."""
    return spec_of(value).shape if is_tensor(value) or is_memref(value) else ()


@lru_cache(maxsize=4096)
def tensor_of(element: Attribute, shape: Shape, encoding: Attribute | None = None, /) -> TensorType:
    """Equal types are then one object, which the verifier need look at only once."""
    return TensorType(element, shape, encoding or NoneAttr())


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "linalg.yield"
    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        initialize(self, operands=values)

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), Structured) or self.next_op:
            raise error_at(self, "must end the body of a linalg op")


class Structured(DialectOp):
    inputs = var_operand_def()
    outputs = var_operand_def(base(TensorType) | base(MemRefType))
    res = var_result_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(PureOnTensors())

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> None:
        initialize(
            self,
            operands=[*inputs, *outputs],
            result_types=[value.type for value in outputs if is_tensor(value)],
            properties={
                **properties,
                "operandSegmentSizes": i32_array([len(inputs), len(outputs)]),
            },
            regions=regions,
        )

    @abstractmethod
    def maps(self) -> list[AffineMap]:
        """One for each operand."""

    @abstractmethod
    def body(self) -> Block:
        """From an element of each operand to a `linalg.yield` of one for each output."""

    def reduced(self) -> tuple[int, ...]:
        """The loops that are not parallel."""
        return ()

    def loops(self) -> Shape:
        """The trip counts: each is the size of the first axis that the loop alone indexes."""
        maps, sizes = self.maps(), dict[int, int]()
        for value, affine in zip(self.operands, maps, strict=True):
            for size, index in zip(extents(value), affine.results, strict=True):
                if isinstance(index, AffineDimExpr):
                    sizes.setdefault(index.position, size)
        for loop in set(range(maps[0].num_dims)) - sizes.keys():
            raise self.error(f"loop d{loop} has no bound: it alone indexes no operand's axis")
        return tuple(size for _, size in sorted(sizes.items()))

    def verify_(self) -> None:
        if not self.outputs:
            raise self.error("needs at least one operand in outs")
        if any(map(is_tensor, self.operands)) and any(map(is_memref, self.operands)):
            raise self.error("takes tensors or memrefs, but has both")
        written = [value.type for value in self.outputs if is_tensor(value)]
        if list(self.result_types) != written:
            raise self.error(
                f"the results must have the types of the tensors in outs, "
                f"{syntax.listed(written)}, but are {syntax.listed(self.result_types)}"
            )
        for value in self.operands:
            scalar_dtype(value)
        check_maps(self, self.maps(), list(map(extents, self.operands)))
        self._check_bounds()

    def _check_bounds(self) -> None:
        loops = self.loops()
        counters = np.indices(loops, sparse=True) if self._computes_indices() else ()
        for position, (value, affine) in enumerate(zip(self.operands, self.maps(), strict=True)):
            for axis, (size, index) in enumerate(zip(extents(value), affine.results, strict=True)):
                if isinstance(index, AffineDimExpr) and size == loops[index.position]:
                    continue
                where = f"axis {axis} of operand {position} ({format_shape(extents(value))})"
                if isinstance(index, AffineDimExpr):
                    size_of_loop = f"the size of loop {index}, which is {loops[index.position]}"
                    raise self.error(f"{where} must have {size_of_loop}")
                if all(loops):
                    reached = np.asarray(index.eval(counters, ()))  # type: ignore[arg-type]
                    if reached.min() < 0 or reached.max() >= size:
                        span = f"{reached.min()} to {reached.max()}"
                        raise self.error(f"{index} runs from {span}, and leaves {where}")
        for affine in self.maps()[len(self.inputs) :]:
            kept = [loop for loop in range(len(loops)) if loop not in self.reduced()]
            axes = axes_of(affine)
            if axes is None or sorted(loop for loop in axes if loop is not None) != kept:
                raise self.error(
                    f"an output's map must use each parallel loop once and no other, "
                    f"got {format_map(affine)}"
                )

    def _computes_indices(self) -> bool:
        return any(axes_of(affine) is None for affine in self.maps())


def check_maps(op: IRDLOperation, maps: Sequence[AffineMap], shapes: Sequence[Shape]) -> None:
    if len(maps) != len(shapes):
        raise error_at(op, f"has {plural(len(shapes), 'operand')} but {plural(len(maps), 'map')}")
    for position, (affine, shape) in enumerate(zip(maps, shapes, strict=True)):
        if affine.num_symbols or affine.num_dims != maps[0].num_dims:
            loops = plural(maps[0].num_dims, "loop")
            raise error_at(op, f"each map must take {loops} and no symbol, got {affine}")
        if len(affine.results) != len(shape):
            raise error_at(
                op,
                f"operand {position} ({format_shape(shape)}) has rank {len(shape)}, "
                f"but is indexed by {format_map(affine)}",
            )
        if axes_of(affine) is None and bad_divisor(affine) is not None:
            raise error_at(op, f"a divisor must be a positive constant, got {format_map(affine)}")


def bad_divisor(affine: AffineMap) -> AffineExpr | None:
    """The first that is not a positive constant."""
    for part in (part for index in affine.results for part in index.dfs()):
        if not isinstance(part, AffineBinaryOpExpr) or part.kind.get_token() in ("+", "*"):
            continue
        if not isinstance(part.rhs, AffineConstantExpr) or part.rhs.value < 1:
            return part.rhs
    return None
