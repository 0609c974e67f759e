"""Matmuls."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import BoolAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.collect import parts
from tcomp.dialects.ops import unary
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Unary
from tcomp.ir.attributes import IntList, boolean, i64_array, plain
from tcomp.targets.ttnn import ROWS


class Contraction(TensorOp):
    """`a @ b` as in numpy: batches broadcast, and a vector operand loses its axis in the result."""

    ADDS_TERMS: ClassVar = True

    transpose_a = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    transpose_b = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    @property
    def factors(self) -> tuple[SSAValue, SSAValue]:
        return self.operands[0], self.operands[1]

    def transposes(self) -> tuple[bool, bool]:
        """Whether each operand's last two axes are swapped first. A vector's never are."""
        a, b = map(shape_of, self.factors)
        return plain(self.transpose_a) and len(a) > 1, plain(self.transpose_b) and len(b) > 1

    def factor_shapes(self) -> tuple[Shape, Shape]:
        """The operands' shapes once transposed."""
        a, b = (
            (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
            for shape, transposed in zip(
                map(shape_of, self.factors), self.transposes(), strict=True
            )
        )
        return a, b

    def depth(self) -> int:
        """How many terms each element sums."""
        return self.factor_shapes()[0][-1]

    def contracted_shape(self) -> Shape:
        a, b = self.factor_shapes()
        factors = f"{format_shape(a)} by {format_shape(b)}"
        if not a or not b:
            raise self.error(f"operands need at least one dimension, got {factors}")
        if a[-1] != (depth := b[-2:][0]):
            raise self.error(f"inner dimensions must match, but {factors} has {a[-1]} and {depth}")
        batch = self.broadcast(a[:-2], b[:-2], what="batch dimensions")
        return (*batch, *a[-2:-1], *b[1:][-1:])

    def infer_shape(self) -> Shape:
        # tt-mlir gives the matmul of two vectors one element, where numpy gives a scalar.
        return self.contracted_shape() or ((1,) if self.spec.shape else ())

    def verify_(self) -> None:
        super().verify_()
        for what, value in (
            *(("bias", bias) for bias in self.operands[2:]),
            ("result", self.result),
        ):
            self.require_rank(what, value, 1)


_UNARY = {op.name: op for op in parts("ttir", Unary, vars(unary))}
ACTIVATIONS = {row.name: _UNARY[f"ttir.{row.name}"] for row in ROWS.values() if row.activation}
"""The TTIR op for each name that the library's matmul takes as its `activation`."""


class Activating(TensorOp):
    """An op that may apply one of `ACTIVATIONS` to its result, before that is rounded."""

    activation = opt_prop_def(StringAttr)

    def verify_(self) -> None:
        super().verify_()
        if self.activation is None:
            return
        if (name := self.activation.data) not in ACTIVATIONS:
            raise self.error(
                f"the activation must be one of {', '.join(ACTIVATIONS)}, got {name!r}"
            )
        if not (dtype := self.operand_dtype()).is_float:
            raise self.error(f"an activation needs floats, got {dtype}")


class Activated(Activating, Contraction):
    pass


class Matmul(Contraction):
    a = operand_def(TensorType)
    b = operand_def(TensorType)

    def __init__(
        self, a: SSAValue, b: SSAValue, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        super().__init__(a, b, transpose_a=boolean(transpose_a), transpose_b=boolean(transpose_b))


class MatmulOp(Matmul):
    name = "ttir.matmul"

    class TTNN(Matmul, Activated):
        name = "ttnn.matmul"


class Linear(Contraction):
    """`a @ b + bias`."""

    # xDSL puts a subclass's operands before its base's, so all three stand here.
    a = operand_def(TensorType)
    b = operand_def(TensorType)
    bias = opt_operand_def(TensorType)

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        bias: SSAValue | None = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        super().__init__(
            a, b, bias, transpose_a=boolean(transpose_a), transpose_b=boolean(transpose_b)
        )

    def infer_shape(self) -> Shape:
        shape = super().infer_shape()
        if self.bias is None:
            return shape
        return self.broadcast(shape, shape_of(self.bias), what="product and bias shapes")


class LinearOp(Linear):
    name = "ttir.linear"

    class TTNN(Linear, Activated):
        name = "ttnn.linear"


class Factor(NamedTuple):
    """An operand of `dot_general`, with its axes by role."""

    value: SSAValue
    batch: Shape
    contracted: Shape
    free: Shape

    def sizes(self, axes: Shape) -> Shape:
        return tuple(shape_of(self.value)[axis] for axis in axes)


class DotGeneralOp(TensorOp):
    """StableHLO's contraction. The result's axes: the batch, the left's free ones, the right's."""

    name = "ttir.dot_general"
    ADDS_TERMS: ClassVar = True
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    batch_dims_lhs = prop_def(IntList)
    contract_dims_lhs = prop_def(IntList)
    batch_dims_rhs = prop_def(IntList)
    contract_dims_rhs = prop_def(IntList)

    def __init__(
        self,
        lhs: SSAValue,
        rhs: SSAValue,
        contract: tuple[Sequence[int], Sequence[int]],
        batch: tuple[Sequence[int], Sequence[int]],
    ) -> None:
        super().__init__(
            lhs,
            rhs,
            batch_dims_lhs=i64_array(batch[0]),
            batch_dims_rhs=i64_array(batch[1]),
            contract_dims_lhs=i64_array(contract[0]),
            contract_dims_rhs=i64_array(contract[1]),
        )

    def factors(self) -> tuple[Factor, Factor]:
        return (
            self._factor(self.lhs, self.batch_dims_lhs, self.contract_dims_lhs),
            self._factor(self.rhs, self.batch_dims_rhs, self.contract_dims_rhs),
        )

    def _factor(self, value: SSAValue, *written: Attribute) -> Factor:
        rank = len(shape_of(value))
        batch, contracted = (tuple(self.axis(d, rank) for d in plain(dims)) for dims in written)
        if len({*batch, *contracted}) != len(batch) + len(contracted):
            raise self.error(
                f"batch dimensions {list(batch)} and contracted ones {list(contracted)} "
                "name an axis twice"
            )
        free = tuple(axis for axis in range(rank) if axis not in batch + contracted)
        return Factor(value, batch, contracted, free)

    def depth(self) -> int:
        """How many terms each element sums."""
        left = self.factors()[0]
        return math.prod(left.sizes(left.contracted))

    def infer_shape(self) -> Shape:
        a, b = self.factors()
        for role, left, right in (
            ("batch", a.sizes(a.batch), b.sizes(b.batch)),
            ("contracted", a.sizes(a.contracted), b.sizes(b.contracted)),
        ):
            if left != right:
                raise self.error(
                    f"{role} dimensions must match, but {format_shape(shape_of(self.lhs))} has "
                    f"{list(left)} and {format_shape(shape_of(self.rhs))} has {list(right)}"
                )
        return (*a.sizes(a.batch), *a.sizes(a.free), *b.sizes(b.free))
