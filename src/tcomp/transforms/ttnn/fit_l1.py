"""Reshape or split each op whose kernel would need more L1 than a core has.

Needs: TTNN with no layouts. Guarantees: the same values, though a convolution or an average may
sum them in another order. An op that nothing helps is left for the audit to refuse.

Kernels hold whole rows, so a long row is cut or turned into a column. Convolution, pooling and
upsampling hold whole images or slices of them, so they get fewer images or channels. If it is the
window that is too large, see `frames`, `taps` and `doubling`.

    pad(%x : 1x480000, last axis)     ->      permute(pad(permute(%x) : 480000x1, first axis))
    upsample(%x : 1x256x256x256)      ->      concat of two upsamples, of 128 channels each
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import DecodeAttention
from tcomp.dialects.ops.base import Signature, TensorOp, shape_of
from tcomp.dialects.ops.collectives import MeshPartition
from tcomp.dialects.ops.convolution import FlatConvolution
from tcomp.dialects.ops.indexing import Embedding, SliceDynamic
from tcomp.dialects.ops.movement import Concat, Pad, Repeat, RepeatInterleave, Reshape, Slice
from tcomp.dialects.ops.pooling import Upsample
from tcomp.dialects.ops.reduction import ArgMax
from tcomp.dialects.ops.sorting import TopK
from tcomp.dialects.ops.window import Flat
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.ir.attributes import plain
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import spec_of
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.l1 import Launch, safe_bytes
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, sliced
from tcomp.transforms.ttir import axes
from tcomp.transforms.ttir.convert_to_ttnn import convert_to_ttnn
from tcomp.transforms.ttir.fusion.matmul import swapped
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn import doubling, frames, strips
from tcomp.transforms.ttnn.budget import tensors_of
from tcomp.transforms.ttnn.cuts import Piece, cuts
from tcomp.transforms.ttnn.meet_requirements import MeetRequirements
from tcomp.transforms.ttnn.placing import needs_of
from tcomp.transforms.ttnn.taps import taps

_PIECES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
"""How many one cut may make. Its pieces may be cut again."""

_FRAMES_SHARE = 32
"""A convolution's frames may take one part in so many of DRAM."""

_LARGEST_HALO = 0xFFFF * 16
"""A circular buffer counts its pages in 16 bits, and a pool's page may be a pixel of 16 bytes."""

_Mendable = (
    Pad | Slice | SliceDynamic | Concat | Repeat | RepeatInterleave | Embedding
    | ArgMax | TopK | Upsample | Flat | DecodeAttention | MeshPartition
)  # fmt: skip


class FitL1(Pass):
    """The options are those of --ttnn-workaround, which chooses the types that ops run in."""

    name = "ttnn-fit-l1"

    narrow: bool = False
    keep_f32: bool = False

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _Fitter(device_of(module), MeetRequirements(self.narrow, self.keep_f32)))


@dataclass(frozen=True)
class _Fitter:
    device: Device
    requirements: MeetRequirements
    written: set[SSAValue] = field(default_factory=set)

    def __call__(self, op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
        if op.dialect_name() == "ttir":  # What was just written.
            self.written.update(values := convert_to_ttnn(op, emit) or ())
            return values
        if isinstance(op, Reshape):
            return self._merged(op, emit)
        if not isinstance(op, _Mendable) or any(map(has_layout, tensors_of(op))):
            return None
        if (needs := needs_of(op)) is None:
            return None
        if (dtype := self.requirements.device_dtype(op, needs)) is None:
            return None
        need, room = kernel_need(op, self.device, dtype), self.device.l1_capacity
        if isinstance(op, doubling.Pool):
            room = min(room, _LARGEST_HALO)
        if isinstance(op, FlatConvolution):
            is_unfit = need > room or frames.is_too_long(op)
            if is_unfit and frames.suits(op, self.device.dram_capacity // _FRAMES_SHARE):
                return frames.by_matmul(op, emit)
            if strips.is_too_narrow(op):
                return strips.widened(op, emit)
        if need <= room:
            return None
        if max(spec_of(value).nbytes for value in tensors_of(op)) > self.device.dram_capacity:
            return None  # There is no helping it, and both of its last axes may be too long.
        if isinstance(op, ttnn.ConvTranspose2dOp) and (halves := strips.in_halves(op, emit)):
            return halves
        if pieces := self._in_pieces(op, emit, dtype, room):
            return pieces
        if isinstance(op, doubling.Pool):
            return doubling.by_doubling(op, emit)
        # Pieces that come much nearer to fitting are cut again.
        return self._in_pieces(op, emit, dtype, 0.7 * need) or _reformed(op, emit)

    def _merged(self, op: Reshape, emit: Emitter) -> SSAValue | None:
        """Two reshapes as one, unless both were there before: those may be avoiding padding."""
        if isinstance(first := op.input.owner, Reshape) and self.written & {op.input, op.result}:
            return reshaped(emit, first.input, op.spec.shape)
        return None

    def _in_pieces(
        self, op: Signature, emit: Emitter, dtype: DType, limit: float
    ) -> SSAValue | Sequence[SSAValue] | None:
        """The fewest that need no more than `limit`."""
        for pieces in _PIECES:
            for cut in cuts(op):
                count = min(len(cut.shares(pieces)[0]) + 2 * cut.overlap, cut.total)
                held = DType.F32 if cut.result is None else dtype
                if kernel_need(op, self.device, held, piece=cut.piece(op, count)) <= limit:
                    return cut.apply(op, emit, pieces)
            for way in taps(op) if isinstance(op, FlatConvolution) else ():
                piece = way.piece(len(way.shares(pieces)[0]))
                if kernel_need(op, self.device, DType.F32, piece=piece) <= limit:
                    return way.apply(emit, pieces)
        return None


def kernel_need(
    op: Signature,
    device: Device,
    dtype: DType,
    layout: Layout = Layout.TILE,
    piece: Piece | None = None,
) -> int:
    """Enough L1 for `op` or a piece of it, in that type, and in that layout if it takes either."""
    needs = NEEDS[op.name]
    placement = Placement(Space.DRAM, needs.layout or layout)
    if piece is None:
        slots = [None if value is None else spec_of(value) for value in op.slots()]
        piece = Piece(slots, list(map(spec_of, op.results)), op.properties)
    operands = [
        spec and (spec if needs.holds_indices(i) else TensorSpec(spec.shape, dtype), placement)
        for i, spec in enumerate(piece.operands)
    ]
    results = [(spec, placement) for spec in piece.results]
    return safe_bytes(op.name, Launch(device, operands, results, _plain(piece.properties)))


def _plain(properties: Mapping[str, Attribute]) -> dict[str, Any]:
    return {name: plain(value) for name, value in properties.items()}


def _reformed(op: Signature, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    if isinstance(op, TopK):
        return _by_sorting(op, emit)
    if isinstance(op, ArgMax):
        return _into_column(op, emit)
    if not isinstance(op, Pad | Slice | Repeat | Concat | SliceDynamic | MeshPartition):
        return None
    if op.spec.rank == 1:
        columns = [reshaped(emit, value, (-1, 1)) for value in _data(op)]
        return reshaped(emit, emit(_on_columns(op, columns, emit)), op.spec.shape)
    shapes = [shape_of(value) for value in (*_data(op), op.result)]
    if max(shape[-2] for shape in shapes) >= max(shape[-1] for shape in shapes):
        return None
    order = swapped(range(op.spec.rank))
    operands = [permuted(emit, value, order) for value in _data(op)]
    return permuted(emit, emit(_reordered(op, operands, order, emit)), order)


def _data(op: TensorOp) -> list[SSAValue]:
    return [value for i, value in enumerate(op.operands) if op.is_data(i)]


def _reordered(
    op: TensorOp, operands: Sequence[SSAValue], order: Sequence[int], emit: Emitter
) -> Operation:
    if isinstance(op, MeshPartition):
        return _partition(op, operands[0], order.index(op.dimension()))
    if not isinstance(op, SliceDynamic):
        return axes.reordered(op, operands, order)
    begins, ends = (
        emit(ttir.ConcatOp([sliced(emit, bounds, 0, range(i, i + 1)) for i in order], 0))
        for bounds in (op.begins, op.ends)
    )
    shape, steps = (axes.picked(sizes, order) for sizes in (op.spec.shape, op.steps()))
    return ttir.SliceDynamicOp(operands[0], begins, ends, shape, steps)


def _partition(op: MeshPartition, x: SSAValue, dim: int) -> Operation:
    count = shape_of(op.input)[op.dimension()] // op.spec.shape[op.dimension()]
    return ttir.MeshPartitionOp(x, dim, plain(op.cluster_axis), count)


def _on_columns(op: TensorOp, columns: Sequence[SSAValue], emit: Emitter) -> Operation:
    """An op on vectors, with one more axis that it leaves alone."""
    if isinstance(op, Pad):
        return ttir.PadOp(columns[0], (*op.pairs()[0], 0, 0), plain(op.value))
    if isinstance(op, MeshPartition):
        return _partition(op, columns[0], 0)
    if isinstance(op, Repeat):
        return ttir.RepeatOp(columns[0], (*op.repeats, 1))
    if isinstance(op, Slice):
        (taken,) = op.ranges()
        return ttir.SliceStaticOp(columns[0], (taken.start, 0), (taken.stop, 1), (taken.step, 1))
    if isinstance(op, SliceDynamic):
        begins = emit(ttir.PadOp(op.begins, (0, 1), 0))
        ends = emit(ttir.PadOp(op.ends, (0, 1), 1))
        return ttir.SliceDynamicOp(columns[0], begins, ends, (*op.spec.shape, 1), (*op.steps(), 1))
    return ttir.ConcatOp(columns, 0)


def _by_sorting(op: TopK, emit: Emitter) -> list[SSAValue]:
    """A sort shares a long row among cores, where top-k holds all k on one."""
    emit.insert(sort := ttir.SortOp(op.input, op.along(), op.is_descending()))
    return [
        cast(emit, sliced(emit, ranked, op.along(), range(op.kept())), spec_of(result).dtype)
        for ranked, result in zip(sort.results, op.results, strict=True)
    ]


def _into_column(op: ArgMax, emit: Emitter) -> SSAValue | None:
    """Its kernel holds a row of the result, which in a column is one index."""
    rank = spec_of(op.input).rank
    if len(op.axes()) != 1 or op.spec.shape[-1:] in ((), (1,)):
        return None
    rows = permuted(emit, op.input, axes.last(op.axes()[0], rank))
    column = emit(ttnn.ArgMaxOp(rows, rank - 1, True))
    return cast(emit, reshaped(emit, column, op.spec.shape), op.spec.dtype)
