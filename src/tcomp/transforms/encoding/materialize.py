"""Replace each encoded tensor with the packed tensor that stores it on a target.

Guarantees: no encoding is left, and no padding reaches an element. Operands whose layouts do not
suit their op are repacked. Ops that can work on no layout, such as reductions, unpack.

    set_encoding %x                 ->      linalg.pack, tensor.expand_shape, linalg.transpose
    set_encoding(unset_encoding %x) ->      tcomp.repack %x
    linalg.matmul                   ->      iree_codegen.inner_tiled
    linalg.generic, parallel        ->      linalg.generic over the stored axes
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.core.errors import Error, located
from tcomp.dialects import linalg
from tcomp.dialects.encoding import (
    EncodingAttr,
    InnerTiledOp,
    Recoding,
    SetEncodingOp,
    Use,
    encoding_of,
)
from tcomp.ir.attributes import i64_array
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase, erase_unused, retype
from tcomp.layout.swizzle import Packing
from tcomp.targets.gpu import DEFAULT
from tcomp.targets.mma import ACC, TiledMMA
from tcomp.transforms.encoding import resolve
from tcomp.transforms.encoding.packed import ITERATION_SIZES, Packed
from tcomp.transforms.encoding.swizzled_generic import can_swizzle, swizzled_generic
from tcomp.transforms.encoding.tiles import Tiles, tallest_products
from tcomp.transforms.linalg.building import on_operands, reads


class MaterializeEncodings(Pass):
    name = "iree-codegen-materialize-device-encoding"

    target: str = DEFAULT
    guard_padding: bool = False
    """Ignore what the arguments' padding holds, and zero the results'. If not, as in IREE, the
    former must be zero, and the latter may be anything."""
    test_gpu_encoding_resolver: str = "gpu_data_tiling"

    def run(self, module: ModuleOp) -> None:
        if (resolver := self.test_gpu_encoding_resolver) != "gpu_data_tiling":
            raise Error(f"the only encoding resolver is gpu_data_tiling, got {resolver!r}")
        resolve.check_encoded_ops(module)
        tallest = tallest_products(module)
        for function in functions(module):
            with located(location_of(function)):
                tiles = Tiles(resolve.gpu_for(function, self.target), tallest)
                _Materializer(tiles, self.guard_padding)(function)


class _Materializer:
    def __init__(self, tiles: Tiles, guard_padding: bool) -> None:
        self._tiles = tiles
        self._guard_padding = guard_padding
        self._packed: dict[SSAValue, Packed] = {}
        """For each encoded tensor; and for each plain one that was unpacked, what from."""
        # A model repeats its layers, so these are asked for again and again.
        self._packings: dict[Attribute, Packing] = {}
        self._tiled_mma = cache(tiles.of)

    def __call__(self, function: FuncOp) -> None:
        block = function.body.block
        arguments = list(filter(encoding_of, block.args))
        for old in arguments:
            new = block.insert_arg(self._stored_type(old), old.index)
            new.location = old.location
            self._packed[old] = self._as_result(old, new, not self._guard_padding)
        encoded = list(filter(resolve.has_encoding, block.ops))
        for op in encoded:
            emit = Emitter.before(op)
            with located(location_of(op)):
                for result, packed in zip(op.results, self._results(op, emit), strict=True):
                    self._define(emit, result, packed)
        for op in reversed(encoded):
            erase(op)
        for old in arguments:
            block.erase_arg(old)
        if arguments or encoded:
            function.update_function_type()
            erase_unused(block.ops)

    def _packing(self, value: SSAValue) -> Packing:
        if (packing := self._packings.get(value.type)) is None:
            packing = self._packings[value.type] = resolve.packing_of(value, self._tiles)
        return packing

    def _stored_type(self, value: SSAValue) -> TensorType:
        shape = self._packing(value).stored_shape(linalg.extents(value))
        return linalg.tensor_of(linalg.element_of(value), shape)

    def _as_result(self, old: SSAValue, new: SSAValue, zero_padded: bool = False) -> Packed:
        return Packed(new, linalg.extents(old), self._packing(old), zero_padded)

    def _define(self, emit: Emitter, old: SSAValue, packed: Packed) -> None:
        stored = packed.stored_as(emit, self._packing(old))
        if encoding_of(old):
            self._packed[old] = stored
        else:
            old.replace_all_uses_with(stored.value)
            self._packed.setdefault(stored.value, packed)

    def _operand(self, value: SSAValue) -> Packed:
        return self._packed[value] if encoding_of(value) else Packed.plain(value)

    def _results(self, op: Operation, emit: Emitter) -> Sequence[Packed]:
        """In any packing."""
        if isinstance(op, Recoding):
            wanted = not self._packing(op.result).is_plain or encoding_of(op.source)
            origin = self._packed.get(op.source) if wanted else None
            return [origin or Packed.plain(op.source)]
        if isinstance(op, linalg.EmptyOp):
            return [self._as_result(op.result, emit(linalg.EmptyOp(self._stored_type(op.result))))]
        if isinstance(op, CallOp | ReturnOp):
            return self._boundary(op, emit)
        assert isinstance(op, linalg.Structured)
        operands = list(map(self._operand, op.operands))
        if isinstance(op, linalg.FillOp):
            (filled,) = on_operands(emit, op, [each.value for each in operands])
            is_zero = isinstance(c := op.inputs[0].owner, linalg.ConstantOp) and not c.array()
            return [replace(operands[1], value=filled, zero_padded=is_zero)]
        if resolve.is_tileable(op) and (mma := self._mma(op)):
            total = _inner_tiled(emit, op, operands, mma)
            if self._guard_padding and isinstance(tiled := total.value.owner, Operation):
                tiled.attributes[ITERATION_SIZES] = i64_array(op.loops())  # IREE's op has none.
            return [total]
        if can_swizzle(op) and not all(operand.packing.is_plain for operand in operands):
            return swizzled_generic(emit, op, operands)
        plain = [each.stored_as(emit, Packing.plain(len(each.shape))).value for each in operands]
        return list(map(Packed.plain, on_operands(emit, op, plain)))

    def _boundary(self, op: CallOp | ReturnOp, emit: Emitter) -> list[Packed]:
        """A callee counts on zeros in the padding, and `set_encoding` promises them."""
        copy = op.clone()
        for position, value in enumerate(op.operands):
            packed = self._operand(value)
            promised = isinstance(op, CallOp) or isinstance(value.owner, SetEncodingOp)
            if promised or (self._guard_padding and not isinstance(value, BlockArgument)):
                packed = packed.stored_as(emit, packed.packing, tuple(range(len(packed.shape))))
            copy.operands[position] = packed.value
        emit.insert(copy)
        for result in filter(encoding_of, copy.results):
            retype(result, self._stored_type(result))
        return list(map(self._as_result, op.results, copy.results))

    def _mma(self, op: linalg.Structured) -> TiledMMA | None:
        """The one that the encodings were made for, unless they are for another matmul."""
        types = tuple(map(linalg.element_of, op.operands))
        uses = [e.data for e in map(encoding_of, op.operands) if isinstance(e, EncodingAttr)]
        own = Use(ACC, types, tuple((affine,) for affine in op.maps()), op.loops())
        use = next((use for use in uses if use.element_types == types), own)
        return self._tiled_mma(use)


def _inner_tiled(
    emit: Emitter, op: linalg.Structured, operands: Sequence[Packed], mma: TiledMMA
) -> Packed:
    roles = linalg.roles_of(op)
    assert roles is not None
    stored, maps = [], []
    for index, (operand, (_, axes)) in enumerate(zip(operands, reads(op), strict=True)):
        packing = resolve.operand_packing(mma, index, roles, axes)
        # Zeros along K on one side are not enough: the other side may hold a NaN there.
        summed = tuple(axis for axis, loop in enumerate(axes) if loop in roles.k)
        stored.append(operand.stored_as(emit, packing, zeroed=summed))
        maps.append(linalg.map_of(len(op.loops()), (axes[a] for a in packing.outer_dims_perm)))
    total = emit(InnerTiledOp([each.value for each in stored], maps, mma))
    return replace(stored[ACC], value=total, zero_padded=False)
