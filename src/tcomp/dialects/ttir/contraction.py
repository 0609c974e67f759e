"""TTIR's matmuls."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.contraction import Linear, Matmul
from tcomp.ir.attributes import IntList, i64_array, plain
from tcomp.ir.definition import op_definition


@op_definition
class MatmulOp(Matmul):
    name = "ttir.matmul"


@op_definition
class LinearOp(Linear):
    name = "ttir.linear"


class Factor(NamedTuple):
    """An operand of `dot_general`, with its axes by role."""

    value: SSAValue
    batch: Shape
    contracted: Shape
    free: Shape

    def sizes(self, axes: Shape) -> Shape:
        return tuple(shape_of(self.value)[axis] for axis in axes)


@op_definition
class DotGeneralOp(TensorOp):
    """StableHLO's product. The result's axes: the batch, the left's free ones, the right's."""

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
