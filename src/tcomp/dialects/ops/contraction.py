"""Matmuls."""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.attributes import boolean, plain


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
        # tt-mlir gives the product of two vectors one element, where numpy gives a scalar.
        return self.contracted_shape() or ((1,) if self.spec.shape else ())

    def verify_(self) -> None:
        super().verify_()
        for what, value in (
            *(("bias", bias) for bias in self.operands[2:]),
            ("result", self.result),
        ):
            self.require_rank(what, value, 1)


class Matmul(Contraction):
    a = operand_def(TensorType)
    b = operand_def(TensorType)

    def __init__(
        self, a: SSAValue, b: SSAValue, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        super().__init__(a, b, transpose_a=boolean(transpose_a), transpose_b=boolean(transpose_b))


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
