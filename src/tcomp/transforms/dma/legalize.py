"""Make each DMA fit the descriptors of the tiles at its two ends.

Needs: nothing. Guarantees: less any leading dimensions of size 1, each side of each DMA is one
descriptor of the tile that its memory space names. What no splitting can mend is refused: parts
of words, and copies whose result would depend on the order in which elements move.

    dma_cpy_nd(%core[0] [16384] [1], ...)     ->     scf.forall (%i) in (2) {
                                                       dma_cpy_nd(%core[%i * 8192] [8192] [1], ...)
                                                     }
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error, plural
from tcomp.dialects import buffers
from tcomp.dialects.amdaie import DmaCpyNdOp
from tcomp.dialects.buffers.views import memory_space
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.layout.access import Access
from tcomp.layout.descriptors import DescriptorLimits, visits_nothing_twice
from tcomp.layout.legalization import MAX_DESCRIPTORS
from tcomp.layout.maps import Layout
from tcomp.layout.planner import direct_copies
from tcomp.targets.aie import Npu, npu
from tcomp.transforms.dma.linear import Indices, Linear
from tcomp.transforms.dma.splitting import Piece, Splitter
from tcomp.transforms.dma.walks import Walk, emit_dma, replace_dmas

_EFFORT: Any = 2**20
"""How many candidates numpy may try before it answers that two arrays may meet."""


class LegalizeDma(Pass):
    name = "amdaie-legalize-dma"

    target: str = "npu1"

    def run(self, module: ModuleOp) -> None:
        device, indices = npu(self.target), Indices()

        def legalize(dma: DmaCpyNdOp, target: Walk, source: Walk) -> None:
            if _in_place(target, source):
                return
            if indices.always_runs(dma):
                _require_in_bounds(target, indices)
                _require_in_bounds(source, indices)
            _require_any_order(target, source, indices)
            for piece in _pieces(target, source, device, indices):
                _emit(piece, target, source, Emitter.before(dma))

        replace_dmas(module, indices, legalize)


def _in_place(target: Walk, source: Walk) -> bool:
    same_visits = target.access.coalesced() == source.access.coalesced()
    return target.buffer is source.buffer and target.start == source.start and same_visits


def _require_in_bounds(walk: Walk, indices: Indices) -> None:
    starts, size = indices.sweep(walk.start), spec_of(walk.buffer).size
    first, last = starts.lowest, starts.highest + walk.access.end - 1
    if not starts.unknown and (first < 0 or last >= size):
        raise Error(
            f"a walk from element {first} to {last} is out of bounds "
            f"for a buffer of {plural(size, 'element')}"
        )


def _require_any_order(target: Walk, source: Walk, indices: Indices) -> None:
    if not visits_nothing_twice(target.access):
        raise Error(f"a DMA's target must not cross its own path, but it has {target.access}")
    if target.buffer is source.buffer and _may_overlap(target, source, indices):
        raise Error(
            "a DMA writes while it reads, so its source and target must not overlap, and these "
            "may; copy through another buffer"
        )


def _may_overlap(target: Walk, source: Walk, indices: Indices) -> bool:
    gap, origin = indices.sweep(source.start - target.start), np.empty(1, np.uint8)

    def addresses(offset: int, dims: Sequence[tuple[int, int]]) -> Array:
        """An array that is never read. numpy solves for where two of them meet."""
        sizes, strides = zip((2, offset), *(dim for dim in dims if dim[0] > 1), strict=True)
        return as_strided(origin, sizes, strides)[1:]

    reading = addresses(gap.first, gap.dims + source.access.dims)
    writing = addresses(0, target.access.dims)
    return bool(gap.unknown) or np.may_share_memory(reading, writing, _EFFORT)


def _pieces(target: Walk, source: Walk, device: Npu, indices: Indices) -> Iterator[Piece]:
    dtype, count = spec_of(source.buffer).dtype, source.access.count
    reader, writer = (device.holding(memory_space(w.buffer.type)) for w in (source, target))
    splitter = Splitter(reader.limits, writer.limits, dtype)

    def require_words(reading: Access, writing: Access) -> None:
        _require_words("source", source, reading, splitter.source, dtype, indices)
        _require_words("target", target, writing, splitter.target, dtype, indices)

    if piece := splitter.whole(source.access, target.access):
        require_words(piece.source, piece.target)
        yield piece
        return
    issued = 0
    for copy in direct_copies(*(Layout.of(w.access).reshape((count,)) for w in (source, target))):
        require_words(*copy)
        for piece in splitter.split(copy):
            if (issued := issued + piece.issued) > MAX_DESCRIPTORS:
                reading, writing = source.access.coalesced(), target.access.coalesced()
                rule = splitter.source.violation(reading, dtype)
                raise Error(
                    f"the copy needs more transfers than the limit of {MAX_DESCRIPTORS:,}: "
                    f"{rule or splitter.target.violation(writing, dtype)}"
                )
            yield piece


def _require_words(
    name: str, walk: Walk, access: Access, limits: DescriptorLimits, dtype: DType, indices: Indices
) -> None:
    """In the first iteration of the loops around, and after one step of each."""
    starts, per_word = indices.sweep(walk.start), limits.per_word(dtype)
    # An offset that is known only at run time is checked then.
    first = 0 if any(factor % per_word for factor in starts.unknown.values()) else starts.first
    for start in (first, *(first + stride for _, stride in starts.dims)):
        moved = access.shifted(start if start >= 0 else start % per_word)
        if problem := limits.misalignment(moved, dtype):
            raise Error(f"no descriptor can express the {name} ({moved}): it breaks {problem}")


def _emit(piece: Piece, target: Walk, source: Walk, emit: Emitter) -> None:
    reading, writing = source.start, target.start
    if piece.loops:
        emit.insert(loop := buffers.ForallOp.over([size for size, _, _ in piece.loops]))
        for variable, (_, reads, writes) in zip(loop.body.block.args, piece.loops, strict=True):
            reading += Linear.of(variable) * reads
            writing += Linear.of(variable) * writes
        emit = Emitter(InsertPoint(loop.body.block, loop.body.block.last_op), emit.location)
    emit_dma(
        Walk(target.fifo, writing, piece.target), Walk(source.fifo, reading, piece.source), emit
    )
