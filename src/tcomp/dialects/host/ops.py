"""The host's ops. Most mean what their StableHLO namesakes do, and share their type rules."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)

from tcomp.core.dtypes import TensorSpec, format_shape
from tcomp.core.errors import plural
from tcomp.dialects import stablehlo
from tcomp.dialects.base import PureOp
from tcomp.dialects.host.formula import FormulaAttr
from tcomp.dialects.ops.base import Precision, shape_of
from tcomp.dialects.stablehlo import Signature, require_function, specs_of
from tcomp.ir.types import spec_of


class HasFormulas(stablehlo.HasBodies, PureOp):
    """After its own operands come the scalars that its formulas read with `operand`."""

    PRECISION: ClassVar = Precision.ROUNDS

    bodies = prop_def(ArrayAttr[FormulaAttr])

    def data(self, count: int) -> Sequence[SSAValue]:
        if len(self.operands) < count:
            raise self.error(f"takes at least {plural(count, 'operand')}, got {len(self.operands)}")
        return self.operands[:count]

    def body_type(self, index: int) -> Signature:
        if index >= len(self.bodies):
            raise self.error(f"body {index} is missing")
        body = self.bodies.data[index].data
        scalars = [i for i, value in enumerate(self.operands) if not shape_of(value)]
        for step in body.steps:
            if step.function == "operand" and step.parameters[0] not in scalars:
                raise self.error(f"{step} names no scalar operand")
        return Signature.on_scalars(body.arguments, map(body.dtypes().__getitem__, body.results))


class MapOp(HasFormulas):
    """Its formula at every position. The operands broadcast as in numpy."""

    name = "host.map"

    def infer(self) -> TensorSpec:
        if not self.results:
            raise self.error("needs a result")
        data, result = self.data(len(self.body_type(0).takes)), spec_of(self.results[0])
        self.require_body(0, [spec_of(value).dtype for value in data], [result.dtype])
        for shape in map(shape_of, data):
            try:
                np.broadcast_to(np.broadcast_to(0, shape), result.shape)
            except ValueError:
                raise self.error(f"{format_shape(shape)} does not broadcast to {result}") from None
        return result


class ReduceOp(HasFormulas, stablehlo.Reduce):
    name = "host.reduce"


class ReduceWindowOp(HasFormulas, stablehlo.ReduceWindow):
    name = "host.reduce_window"


class SelectAndScatterOp(HasFormulas, stablehlo.SelectAndScatter):
    name = "host.select_and_scatter"


class ScatterOp(HasFormulas, stablehlo.Scatter):
    name = "host.scatter"


class SortOp(HasFormulas, stablehlo.Sort):
    name = "host.sort"
    PRECISION: ClassVar = Precision.COPIES


class TopKOp(stablehlo.TopK, PureOp):
    name = "host.top_k"

    def infer(self) -> list[TensorSpec]:
        self.require_dtype("the operand", self.operand, stablehlo.FLOATS)
        return super().infer()


class GatherOp(stablehlo.Gather, PureOp):
    """The sizes of a slice are those of the result's window dimensions."""

    name = "host.gather"
    operand = operand_def(TensorType)
    start_indices = operand_def(TensorType)


class DynamicSliceOp(stablehlo.DynamicSlice, PureOp):
    name = "host.dynamic_slice"


class DynamicUpdateSliceOp(stablehlo.DynamicUpdateSlice, PureOp):
    name = "host.dynamic_update_slice"


class CholeskyOp(stablehlo.Cholesky, PureOp):
    name = "host.cholesky"
    PRECISION: ClassVar = Precision.ROUNDS


class TriangularSolveOp(stablehlo.TriangularSolve, PureOp):
    name = "host.triangular_solve"
    PRECISION: ClassVar = Precision.ROUNDS


class RngBitGeneratorOp(stablehlo.RngBitGenerator, PureOp):
    name = "host.rng_bit_generator"


class BitcastOp(stablehlo.Bitcast, PureOp):
    name = "host.bitcast"


class Calling(stablehlo.Op):
    """Not pure, since a function may hold a check."""

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)


class WhileOp(Calling):
    """Both functions take all the operands. The body gives new values for the first of them."""

    name = "host.while"
    condition = prop_def(SymbolRefAttr)
    body = prop_def(SymbolRefAttr)
    limit = prop_def(IntegerAttr, default_value=IntegerAttr(2**18, 64))
    """The most steps that it may take, so that a loop that never ends is an error."""

    def infer(self) -> list[TensorSpec]:
        carried = list(map(spec_of, self.inputs[: len(self.outputs)]))
        takes = specs_of(self.inputs)
        require_function(self, self.condition, Signature(takes, [stablehlo.PREDICATE]))
        require_function(self, self.body, Signature(takes, carried))
        return carried


class CaseOp(Calling):
    """The first operand picks a branch, the last if it is out of range, which takes the others."""

    name = "host.case"
    branches = prop_def(ArrayAttr[SymbolRefAttr])

    def infer(self) -> list[TensorSpec]:
        if not (self.branches and self.inputs) or shape_of(self.inputs[0]):
            raise self.error("needs a branch, and a scalar to pick it")
        results = specs_of(self.outputs)
        for branch in self.branches:
            require_function(self, branch, Signature(specs_of(self.inputs[1:]), results))
        return results


class CheckOp(stablehlo.Op):
    """Stops the program unless its operands are as close as a `stablehlo.Expectation` demands."""

    name = "host.check"
    actual = operand_def(TensorType)
    expected = operand_def(TensorType)
    measure = prop_def(StringAttr)
    most = prop_def(FloatAttr)
    least = prop_def(FloatAttr)

    def infer(self) -> list[TensorSpec]:
        if (measure := self.measure.data) not in ("equal", "ulps", "absolute"):
            raise self.error(f"the measure is equal, ulps or absolute, got {measure}")
        stablehlo.Expectation(measure).verify(self, spec_of(self.expected))
        return []


class AssertOp(stablehlo.Op):
    """Stops the program with `message` unless every element is `within` two bounds.

    With no bounds, none may be zero. It stands for an error that the source's framework raises.
    """

    name = "host.assert"
    input = operand_def(TensorType)
    message = prop_def(StringAttr)
    within = opt_prop_def(DenseArrayBase)
    """The least and the greatest value allowed."""

    def infer(self) -> list[TensorSpec]:
        if self.within is not None:
            self.ints("within", 2)
        return []
