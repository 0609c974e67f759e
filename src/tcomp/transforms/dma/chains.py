"""Following a chain of views back to its buffer.

A view of a strided view is strided again, so a chain of any length comes to one list of axes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from tcomp.core.errors import Error, located
from tcomp.dialects import buffers
from tcomp.dialects.buffers.indices import Index
from tcomp.dialects.buffers.views import Strided, collapsed_stride, kept_axes
from tcomp.ir.locations import location_of
from tcomp.ir.types import spec_of
from tcomp.layout.access import row_major_strides
from tcomp.transforms.dma.linear import Indices, Linear


class Axis(NamedTuple):
    start: Linear
    """How many of the buffer's elements the offsets along this axis have skipped."""
    size: int
    stride: int

    def split(self, sizes: Sequence[int]) -> "list[Axis]":
        """Into several. The innermost that has any extent takes the start, as upstream has it.

        >>> [(a.start.constant, a.size, a.stride) for a in Axis(Linear(8), 6, 4).split((2, 3, 1))]
        [(0, 2, 12), (8, 3, 4), (0, 1, 4)]
        """
        heir = max((position for position, size in enumerate(sizes) if size > 1), default=0)
        return [
            Axis(self.start if position == heir else Linear(), size, steps * self.stride)
            for position, (size, steps) in enumerate(
                zip(sizes, row_major_strides(sizes), strict=True)
            )
        ]


class View(NamedTuple):
    buffer: SSAValue
    axes: Sequence[Axis]
    rest: Linear = Linear()
    """The starts of the axes that were dropped."""

    @property
    def start(self) -> Linear:
        return Linear.sum(self.rest, *(axis.start for axis in self.axes))

    def element(self, indices: Sequence[Index]) -> "View":
        pairs = zip(indices, self.axes, strict=True)
        return View(self.buffer, [], sum((Linear.of(i) * a.stride for i, a in pairs), self.start))


class Chains:
    """Each view is worked out once, from its source's."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices
        self._views: dict[SSAValue, View] = {}

    def __getitem__(self, memref: SSAValue) -> View:
        chain = []
        while memref not in self._views and isinstance(memref.owner, buffers.ViewOp):
            chain.append(memref.owner)
            memref = memref.owner.source
        view = self._views.get(memref) or _whole(memref)
        for op in reversed(chain):
            with located(location_of(op)):
                view = self._views[op.result] = _as_declared(self._through(op, view), op.result)
        return view

    def _through(self, op: buffers.ViewOp, view: View) -> View:
        shape, axes = spec_of(op.result).shape, view.axes
        if isinstance(op, buffers.SubviewOp):
            axes = self._sliced(op, axes)
            kept = kept_axes([axis.size for axis in axes], shape) or []
            dropped = (axis.start for position, axis in enumerate(axes) if position not in kept)
            rest = Linear.sum(view.rest, *dropped)
            return View(view.buffer, [axes[position] for position in kept], rest)
        if not isinstance(op, buffers.ExpandShapeOp | buffers.CollapseShapeOp):
            return view
        if not op.groups:  # To or from a scalar.
            return View(view.buffer, [Axis(Linear(), 1, 1)] * len(shape), view.start)
        spans = [slice(group[0], group[-1] + 1) for group in op.groups]
        if isinstance(op, buffers.CollapseShapeOp):
            return view._replace(axes=[_joined(axes[span]) for span in spans])
        parts = (axis.split(shape[span]) for axis, span in zip(axes, spans, strict=True))
        return view._replace(axes=[axis for part in parts for axis in part])

    def _sliced(self, op: buffers.SubviewOp, axes: Sequence[Axis]) -> list[Axis]:
        sliced = []
        for axis, (first, size, every) in zip(axes, op.slices(), strict=True):
            if (step := self._indices[every]).terms or step.constant < 1:
                raise Error("a DMA's strides are positive constants, and this subview's are not")
            start = Linear.sum(axis.start, Linear.of(first) * axis.stride)
            sliced.append(Axis(start, size, step.constant * axis.stride))
        return sliced


def _whole(buffer: SSAValue) -> View:
    owner = buffer.owner
    is_argument = isinstance(owner, Block) and isinstance(owner.parent_op(), FuncOp)
    if not (is_argument or isinstance(owner, buffers.AllocOp | buffers.AllocaOp)):
        raise Error("each memref's views must lead back to an allocation or a function's argument")
    shape = spec_of(buffer).shape
    dims = zip(shape, row_major_strides(shape), strict=True)
    return View(buffer, [Axis(Linear(), size, stride) for size, stride in dims])


def _joined(axes: Sequence[Axis]) -> Axis:
    starts, sizes, strides = zip(*axes, strict=True)
    return Axis(Linear.sum(*starts), math.prod(sizes), collapsed_stride(sizes, strides) or 0)


def _as_declared(view: View, memref: SSAValue) -> View:
    """Any stride will do for an axis of one element, so it gets the one in the type."""
    axes = [
        axis if axis.size > 1 else axis._replace(stride=max(declared or 1, 1))
        for axis, declared in zip(view.axes, Strided.of(memref).strides, strict=True)
    ]
    return view._replace(axes=axes)
