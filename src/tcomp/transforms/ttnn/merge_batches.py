"""Make a batch of matrices one tall matrix, where that saves the device time.

Needs: TTNN with no layouts. Guarantees: the same values but for rounding.

The library multiplies a batch one matrix at a time, and reads the weights again for each. And a
matrix of one row takes as long as one of 32. So each connected region of ops that treat all rows
alike changes shape as a whole, if that saves more than the reshapes on its border cost.
Before that, `shared_factors` deals with weights that are repeated, or on the left.

    relu(matmul(%x : 32x1x4096, %w))      ->      reshape(relu(matmul(reshape(%x) : 32x4096, %w)))
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.collectives import AllReduce, Resizing
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Concat, Reshape, Slice
from tcomp.dialects.ops.normalization import LastAxisNorm, Softmax
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain, si32
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.reshaping import reshaped, sliced
from tcomp.transforms.common.rule_tables import apply_rules, plain_blocks
from tcomp.transforms.ttir import axes
from tcomp.transforms.ttir.broadcasts import broadcast_of, shape_under
from tcomp.transforms.ttir.convert_to_ttnn import ConvertTTIRToTTNN
from tcomp.transforms.ttir.erase_inverse import Region
from tcomp.transforms.ttnn import shared_factors
from tcomp.transforms.ttnn.fuse import PROFILE
from tcomp.transforms.ttnn.prices import CALL, reshape_price, tiles


class MergeBatches(Pass):
    name = "ttnn-merge-batches"

    def run(self, module: ModuleOp) -> None:
        for block in plain_blocks(module):
            apply_rules(ops_in(block), shared_factors.RULES)
            Squeezing.improve(block, PROFILE)
            Flattening.improve(block, PROFILE)
        ConvertTTIRToTTNN().run(module)  # The reshapes are TTIR.


def _axis_property(op: TensorOp) -> str | None:
    """For an op that works along one axis, the property that names it."""
    if isinstance(op, Resizing):
        return op.DIMENSION
    return "dimension" if isinstance(op, Softmax) else "dim" if isinstance(op, Concat) else None


def _is_rowwise(op: Operation) -> TypeGuard[TensorOp]:
    """Whether each row of its result comes from that row alone of its data, in a batch."""
    if not isinstance(op, TensorOp) or len(op.results) != 1 or not op.tensor_operands():
        return False
    if op.spec.rank < 3 or not all(all(shape_of(v)) for v in (*op.tensor_operands(), op.result)):
        return False
    last = op.spec.rank - 1
    if name := _axis_property(op):
        return plain(op.properties[name]) in (-1, last)
    if isinstance(op, Contraction):
        weights, *bias = map(shape_of, op.operands[1:])
        is_matrix = len(weights) > 1 and math.prod(weights[:-2]) == 1
        return is_matrix and all(len(b) < 2 for b in bias) and not op.transposes()[0]
    if isinstance(op, Slice):
        *rows, columns = op.ranges()
        return columns.step > 0 and rows == list(map(range, shape_of(op.input)[:-1]))
    if axes.is_reduction(op):
        return list(op.axes()) == [last] and len(shape_of(op.input)) == op.spec.rank
    return isinstance(op, Elementwise | LastAxisNorm | AllReduce)


class Merging(Region):
    """A frame and a form are all the axes but the last."""

    @staticmethod
    @abstractmethod
    def merged(frame: Shape) -> Shape: ...

    @staticmethod
    def frame_of(value: SSAValue) -> Shape:
        return shape_of(value)[:-1]

    @staticmethod
    def data(op: TensorOp) -> Sequence[SSAValue]:
        return op.operands if isinstance(op, Elementwise | Concat) else op.operands[:1]

    def forms(self) -> Iterator[Shape]:
        yield self.merged(self.frame_of(self.ops[0].result))

    def _fitted(self, value: SSAValue, form: Shape) -> Shape:
        """A row that all share needs no more axes."""
        own, frame = shape_of(value), self.frame_of(self.ops[0].result)
        if len(own) < 2:
            return own
        leading = shape_under(broadcast_of(own[:-1], frame), form)
        assert leading is not None
        return *leading, own[-1]

    def _work(self, op: TensorOp, shapes: Sequence[Shape]) -> float:
        each = tiles(shape_of(op.factors[1])) + CALL if isinstance(op, Contraction) else 0
        return sum(map(tiles, shapes)) + math.prod(shapes[0][:-2]) * each

    def price(self, form: Shape) -> float:
        total = 0.0
        for value in self.inputs:
            source, fitted = value.owner, self._fitted(value, form)
            if isinstance(source, Reshape):
                first = shape_of(source.input)
                total += reshape_price(first, fitted)
                total -= reshape_price(first, shape_of(value)) * self.owns(value)
            elif not isinstance(source, Creation):
                total += reshape_price(shape_of(value), fitted)
        for op in self.ops:
            values, outsiders = [*self.data(op), op.result], self.outsiders(op)
            old, new = list(map(shape_of, values)), [self._fitted(v, form) for v in values]
            total += self._work(op, new) - self._work(op, old)
            for shape in (user.spec.shape for user in outsiders if isinstance(user, Reshape)):
                total += reshape_price(new[-1], shape) - reshape_price(old[-1], shape)
            if not all(isinstance(user, Reshape) for user in outsiders):
                total += reshape_price(new[-1], old[-1])
        return total

    def entered(self, emit: Emitter, value: SSAValue, form: Shape) -> SSAValue:
        return reshaped(emit, value, self._fitted(value, form))

    def remade(self, emit: Emitter, op: TensorOp, data: list[SSAValue], form: Shape) -> SSAValue:
        last = len(form)
        if isinstance(op, Slice):
            return sliced(emit, data[0], last, op.ranges()[-1])
        if axes.is_reduction(op):
            assert issubclass(op.meaning, Reduction)
            return emit(op.meaning(data[0], [last], True))
        shape = *form, op.spec.shape[-1]
        if isinstance(op, Contraction):
            weights, transposed = op.factors[1], op.transposes()[1]
            product = shared_factors.multiplied(emit, op, data[0], weights, transposed)
            return reshaped(emit, product, shape)
        operands = [*data, *op.operands[len(data) :]]
        remade = axes.in_shape(op, operands, shape)
        if name := _axis_property(op):
            remade.properties = {**op.properties, name: si32(last)}
        return emit(remade)

    def left(self, emit: Emitter, value: SSAValue, op: TensorOp, form: Shape) -> SSAValue:
        return reshaped(emit, value, op.spec.shape)


class Squeezing(Merging):
    """Matrices of one row become the rows of a matrix. Any broadcast survives that."""

    TRIGGER = TensorOp

    @staticmethod
    def frame(op: Operation) -> Shape | None:
        return op.spec.shape[:-1] if _is_rowwise(op) and op.spec.shape[-2] == 1 else None

    @staticmethod
    def merged(frame: Shape) -> Shape:
        return frame[:-1]


class Flattening(Merging):
    """All rows become one matrix's. An operand must then have all of them, or one."""

    TRIGGER = Contraction

    @staticmethod
    def frame(op: Operation) -> Shape | None:
        if not _is_rowwise(op):
            return None
        counts = {math.prod(Merging.frame_of(value)) for value in Merging.data(op)}
        return op.spec.shape[:-1] if counts <= {1, math.prod(op.spec.shape[:-1])} else None

    @staticmethod
    def merged(frame: Shape) -> Shape:
        return (math.prod(frame),)
