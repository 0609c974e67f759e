"""Replace packs, unpacks and copies between memrefs with DMAs between their buffers.

Needs: tiles that divide, and views that lead back to an allocation or an argument. Guarantees: no
pack, unpack or copy is left, and no unused view but for the subviews whose bounds cannot be checked
until they run. No limit of the hardware is looked at.

    %v = memref.subview %a[%i, 0] [4, 8] [1, 1] : memref<16x8xi32> to ...
    linalg.pack %v inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %b

becomes

    amdaie.dma_cpy_nd(%b[0, 0, 0, 0] [2, 2, 2, 4] [16, 8, 4, 1],
                      %a[0, 0, %i, 0] [2, 2, 2, 4] [16, 4, 8, 1])
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.errors import Error, located
from tcomp.dialects import buffers, linalg
from tcomp.dialects.amdaie import DmaCpyNdOp, FromMemrefOp, Side
from tcomp.dialects.buffers.views import is_dense
from tcomp.dialects.linalg.packing import Tiling
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.ir.types import is_memref, spec_of
from tcomp.ir.verify import error_at
from tcomp.transforms.dma.chains import Axis, Chains, View
from tcomp.transforms.dma.linear import Indices, Linear
from tcomp.transforms.dma.walks import spell


class ConvertToDma(Pass):
    name = "iree-amdaie-convert-to-dma"

    pack_transpose_on_source: bool = True
    """Whether the source's walk is reordered to match the target's, or the other way round."""
    unpack_transpose_on_source: bool = True

    def run(self, module: ModuleOp) -> None:
        ops, indices, fifos = list(module.walk()), Indices(), dict[SSAValue, SSAValue]()
        chains = Chains(indices)
        views = [view for view in ops if isinstance(view, buffers.ViewOp) and _sound(view, indices)]
        for copy in ops:
            if isinstance(copy, Tiling | linalg.CopyOp | buffers.CopyOp):
                with located(location_of(copy)):
                    emit = Emitter.before(copy)
                    source, target = (_side(v, fifos, emit) for v in self._views(copy, chains))
                    emit(DmaCpyNdOp.between(target, source))
                    Rewriter.erase_op(copy)
        for view in reversed(views):
            if not view.result.uses:
                Rewriter.erase_op(view)
        erase_unused(module.walk())

    def _views(self, op: Operation, chains: Chains) -> tuple[View, View]:
        """The source and the target, with axes that visit their elements in the same order."""
        if not all(map(is_memref, operands := op.operands[:2])):
            raise error_at(op, f"a DMA copies between memrefs, got {operands[0].type}")
        if (before := spec_of(operands[0]).dtype) is not (after := spec_of(operands[1]).dtype):
            raise error_at(op, f"a DMA cannot convert {before} to {after}")
        if not isinstance(op, Tiling):
            return chains[operands[0]], chains[operands[1]]
        plain, packed = (chains[operand] for operand in op.sides())
        for position, (axis, tile) in enumerate(zip(op.tiled_axes, op.tiles, strict=True)):
            if (size := plain.axes[axis].size) % tile:
                raise error_at(
                    op,
                    f"in dimension {position}, the tile size {tile} does not divide "
                    f"the tensor size {size}, and a DMA neither adds padding nor drops it",
                )
        packs = isinstance(op, linalg.PackOp)
        if self.pack_transpose_on_source if packs else not self.unpack_transpose_on_source:
            plain = plain._replace(axes=_in_packed_order(op, plain.axes))
        else:
            packed = packed._replace(axes=[packed.axes[i] for i in op.packing().logical_order()])
        return (plain, packed) if packs else (packed, plain)


def _in_packed_order(op: Tiling, axes: Sequence[Axis]) -> list[Axis]:
    outer, inner = list(axes), []
    for position, tile in zip(op.tiled_axes, op.tiles, strict=True):
        start, size, stride = axes[position]
        outer[position] = Axis(Linear(), size // tile, stride * tile)
        inner.append(Axis(start, tile, stride))
    return [outer[position] for position in op.outer_order] + inner


def _side(view: View, fifos: dict[SSAValue, SSAValue], emit: Emitter) -> Side:
    buffer, rest, dims = view.buffer, view.rest, []
    if buffer not in fifos:
        if not is_dense(buffer):
            raise Error(f"a DMA's buffer must be dense and at offset 0, got {buffer.type}")
        if isinstance(owner := buffer.owner, Block):
            point = InsertPoint.at_start(owner)
        else:
            point = InsertPoint.after(owner)
        fifos[buffer] = Emitter(point, emit.location)(FromMemrefOp(buffer))
    for start, size, stride in view.axes:
        offset, left = divmod(start, stride) if stride else (Linear(), start)
        dims.append((offset, size, stride))
        rest += left
    return spell(fifos[buffer], dims, rest, emit)


def _sound(op: buffers.ViewOp, indices: Indices) -> bool:
    """Whether the view is known to be in bounds. Raises `Error` if it is known not to be."""
    if not isinstance(op, buffers.SubviewOp):
        return True
    slices = [(indices.sweep(indices[start]), n, indices[step]) for start, n, step in op.slices()]
    if any(firsts.unknown or step.terms for firsts, _, step in slices):
        return False
    try:
        for axis, (firsts, size, step) in enumerate(slices):
            op.require_inside(axis, firsts.lowest, size, step.constant)
            op.require_inside(axis, firsts.highest, size, step.constant)
    except Error as error:
        if indices.always_runs(op):
            raise error_at(op, error.message) from None
        return False
    return True
