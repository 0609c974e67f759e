"""Doing an op in pieces, along an axis whose places do not depend on one another."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, SSAValue

from tcomp.core.dtypes import TILE, DType, TensorSpec, round_up
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import DecodeAttention
from tcomp.dialects.ops.base import Signature, resized, shape_of
from tcomp.dialects.ops.convolution import FlatConvolution, TransposedConvolution
from tcomp.dialects.ops.indexing import Embedding
from tcomp.dialects.ops.movement import Concat, Pad, Repeat, RepeatInterleave
from tcomp.dialects.ops.pooling import FlatPooling, Upsample
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast, reshaped, sliced, widened


class Piece(NamedTuple):
    """What an op on part of the operands looks like."""

    operands: Sequence[TensorSpec | None]
    results: Sequence[TensorSpec]
    properties: dict[str, Attribute]


class Cut(NamedTuple):
    """A way to share out `total` things, such as images or channels."""

    total: int
    operands: Sequence[int | None]
    """The axis along which each operand has them. One with None goes whole to each piece."""
    result: int | None
    """None if the pieces give terms of a sum, which are then computed in f32."""
    counters: Sequence[str] = ()
    """The properties that are in proportion to the total."""
    grain: int = 1
    """Pieces begin at multiples of this."""
    overlap: int = 0
    """How many neighbours a piece needs on each side."""

    def shares(self, pieces: int) -> list[range]:
        """
        >>> Cut(100, (1,), 1, grain=32).shares(2)
        [range(0, 64), range(64, 100)]
        """
        step = round_up(-(-self.total // pieces), self.grain)
        return [range(at, min(at + step, self.total)) for at in range(0, self.total, step)]

    def with_overlap(self, share: range) -> range:
        return range(max(share.start - self.overlap, 0), min(share.stop + self.overlap, self.total))

    def piece(self, op: Signature, count: int) -> Piece:
        def part(value: SSAValue, axis: int | None) -> TensorSpec:
            shape, dtype = spec_of(value)
            if axis is not None:
                shape = resized(shape, axis, shape[axis] * count // self.total)
            is_term = self.result is None and dtype is not DType.F64
            return TensorSpec(shape, DType.F32 if is_term else dtype)

        properties = dict(op.properties)
        for name in self.counters:
            whole = properties[name]
            assert isinstance(whole, IntegerAttr)
            properties[name] = IntegerAttr(plain(whole) * count // self.total, whole.type)
        pairs = zip(op.slots(), self.operands, strict=True)
        operands = [None if value is None else part(value, axis) for value, axis in pairs]
        return Piece(operands, [part(result, self.result) for result in op.results], properties)

    def apply(self, op: Signature, emit: Emitter, pieces: int) -> list[SSAValue]:
        """The op's results, from so many copies of it."""
        parts = zip(*(self._emit(op, emit, share) for share in self.shares(pieces)), strict=True)
        if isinstance(op, FlatPooling):
            return [self._join_images(op, emit, each) for each in parts]
        if self.result is not None:
            return [emit(ttir.ConcatOp(each, self.result)) for each in parts]
        bias = [widened(emit, value) for value in op.tensor_operands()[2:]]
        total = reduce(lambda a, b: emit(ttir.AddOp(a, b)), [*next(parts), *bias])
        return [cast(emit, total, spec_of(op.results[0]).dtype)]

    def _join_images(self, op: FlatPooling, emit: Emitter, parts: Sequence[SSAValue]) -> SSAValue:
        """The library leaves a pool's result unflattened if it slices it, so each is reshaped."""
        axis = 3 if self.result == 3 else 0
        images = [reshaped(emit, part, resized(op.output_image(), axis, -1)) for part in parts]
        return reshaped(emit, emit(ttir.ConcatOp(images, axis)), shape_of(op.results[0]))

    def _emit(self, op: Signature, emit: Emitter, share: range) -> list[SSAValue]:
        taken = self.with_overlap(share)
        pairs = zip(op.slots(), self.operands, strict=True)
        operands = [
            _part(emit, value, axis, taken, self.total)
            for value, axis in pairs
            if value is not None
        ]
        if self.result is None:  # The bias is added once, to the sum.
            operands = [widened(emit, value) for value in operands[:2]]
        piece = self.piece(op, len(taken))
        copy = op.create(
            operands=[*operands, *(value for value in op.operands if not is_tensor(value))],
            result_types=list(map(tensor_type, piece.results)),
            properties=piece.properties,
            attributes=op.attributes,
        )
        emit.insert(copy)
        kept = range(share.start - taken.start, share.stop - taken.start)
        return [_part(emit, result, self.result, kept, len(taken)) for result in copy.results]


def _part(emit: Emitter, value: SSAValue, axis: int | None, share: range, count: int) -> SSAValue:
    if axis is None:
        return value
    each = shape_of(value)[axis] // count
    return sliced(emit, value, axis, range(share.start * each, share.stop * each))


def cuts(op: Signature) -> Iterator[Cut]:
    """The best first."""
    if isinstance(op, FlatConvolution):
        yield from _of_convolution(op)
    elif isinstance(op, FlatPooling):
        yield _of_images(op, others=0)
        yield Cut(op.image().channels, [3], 3, ["channels"], grain=8)
    elif isinstance(op, Upsample):
        batch, height, width, channels = shape_of(op.input)
        yield Cut(batch, [0], 0)
        yield Cut(channels, [3], 3, grain=TILE)
        yield Cut(height, [1], 1, overlap=1)
        yield Cut(width, [2], 2, overlap=1)
    elif isinstance(op, DecodeAttention) and not op.terms() and op.attention_mask is None:
        heads, key_heads = op.spec.shape[2], shape_of(op.key)[1]
        keys = 1 if key_heads > 1 else None
        yield Cut(key_heads if keys else heads, [2, keys, keys, None, None, None], 2)
    elif isinstance(op, Embedding):
        yield Cut(op.spec.shape[-1], [None, 1], op.spec.rank - 1, grain=TILE)
    elif isinstance(op, Pad | Concat | Repeat | RepeatInterleave):
        for axis in range(op.spec.rank)[:-3:-1]:
            if all(shape_of(value)[axis] == op.spec.shape[axis] for value in op.operands):
                yield Cut(op.spec.shape[axis], [axis] * len(op.operands), axis, grain=TILE)


def _of_images(op: FlatConvolution | FlatPooling, others: int) -> Cut:
    """Its images are flattened, as those of its result always are."""
    image = op.image()
    axis = 0 if shape_of(op.input) == image else 2
    return Cut(image.batch, [axis, *[None] * others], 2, ["batch_size"])


def _of_convolution(op: FlatConvolution) -> Iterator[Cut]:
    yield _of_images(op, others=2)
    if op.is_prepared():
        return
    if (groups := plain(op.groups)) > 1:
        yield Cut(groups, [3, 0, 3], 3, ["groups", "in_channels", "out_channels"])
        return
    outputs, inputs = (1, 0) if isinstance(op, TransposedConvolution) else (0, 1)
    yield Cut(op.output_channels(), [None, outputs, 3], 3, ["out_channels"], grain=TILE)
    if op.activation is None:
        yield Cut(op.image().channels, [3, inputs, None], None, ["in_channels"], grain=8)
