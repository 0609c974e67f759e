"""One side of a DMA as the passes think of it, and back to the lists that the op holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tcomp.core.errors import Error, located
from tcomp.dialects import buffers
from tcomp.dialects.amdaie import DmaCpyNdOp, FromMemrefOp, Side
from tcomp.dialects.buffers.indices import constant_of
from tcomp.dialects.buffers.views import is_dense
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.layout.access import Access
from tcomp.transforms.dma.linear import Indices, Linear


class Walk(NamedTuple):
    """`access` in a FIFO's buffer, `start` elements further on."""

    fifo: SSAValue
    start: Linear
    access: Access

    @staticmethod
    def of(side: Side, indices: Indices) -> "Walk":
        fifo, offsets, *lists = side.explicit()
        sizes, strides = (tuple(constant_of(index) or 0 for index in each) for each in lists)
        starts = (indices[offset] * stride for offset, stride in zip(offsets, strides, strict=True))
        return Walk(fifo, sum(starts, Linear()), Access(0, sizes, strides))

    @property
    def buffer(self) -> SSAValue:
        """What is allocated. A FIFO may hold a dense view of its beginning."""
        if not isinstance(self.fifo.owner, FromMemrefOp):
            raise Error(f"a DMA's FIFO must come straight from {FromMemrefOp.name}")
        memref = self.fifo.owner.memref
        while isinstance(memref.owner, buffers.ViewOp):
            if not is_dense(memref := memref.owner.source):
                raise Error(f"a DMA's buffer must be dense and at offset 0, got {memref.type}")
        return memref

    def side(self, emit: Emitter) -> Side:
        start = self.start + Linear(self.access.offset)
        return spell(self.fifo, [(Linear(), *dim) for dim in self.access.dims], start, emit)


def spell(
    fifo: SSAValue, dims: Sequence[tuple[Linear, int, int]], rest: Linear, emit: Emitter
) -> Side:
    """A side from (offset, size, stride) triples, moved on by `rest` elements.

    The op counts each offset in its dimension's strides, so `rest` is paid out to the dimensions,
    the longest strides first. With strides [16, 1], 50 is offsets [3, 2]. With strides [16] alone,
    the 2 needs a dimension of size 1 in front, which costs a descriptor nothing.
    """
    dims = list(dims)
    for position in sorted(range(len(dims)), key=lambda position: -dims[position][2]):
        offset, size, stride = dims[position]
        if stride:
            steps, rest = divmod(rest, stride)
            dims[position] = (offset + steps, size, stride)
    if rest or not dims:
        dims.insert(0, (rest, 1, 1))
    offsets, sizes, strides = zip(*dims, strict=True)
    return Side(fifo, [offset.emit(emit) for offset in offsets], sizes, strides)


def walks_of(op: DmaCpyNdOp, indices: Indices) -> tuple[Walk, Walk]:
    """The target, then the source."""
    target, source = op.sides()
    return Walk.of(target, indices), Walk.of(source, indices)


def emit_dma(target: Walk, source: Walk, emit: Emitter) -> SSAValue:
    return emit(DmaCpyNdOp.between(target.side(emit), source.side(emit)))


def replace_dmas(
    module: ModuleOp, indices: Indices, by: Callable[[DmaCpyNdOp, Walk, Walk], None]
) -> None:
    """Erase each DMA. For one that moves anything, `by` first emits what takes its place."""
    for op in [op for op in module.walk() if isinstance(op, DmaCpyNdOp)]:
        with located(location_of(op)):
            target, source = walks_of(op, indices)
            if target.access.count:
                by(op, target, source)
            if op.result.uses:
                raise Error(
                    f"the result of {op.name} names a transfer, and nothing here may use it"
                )
            Rewriter.erase_op(op)
    erase_unused(module.walk())
