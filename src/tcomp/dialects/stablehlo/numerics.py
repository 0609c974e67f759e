"""Linear algebra, batch normalization and random bits."""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def, result_def, var_result_def

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.stablehlo.attributes import Algorithm, Transposition
from tcomp.dialects.stablehlo.base import FLOATS, INTEGERS, OneResult, Op
from tcomp.dialects.stablehlo.syntax import flag
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of


def _square_matrices(op: Op, value: SSAValue) -> TensorSpec:
    op.require_dtype("the matrix", value, FLOATS)
    if (spec := spec_of(value)).rank < 2 or spec.shape[-1] != spec.shape[-2]:
        raise op.error(f"takes square matrices, got {spec}")
    return spec


class Cholesky(OneResult):
    """Reads one triangle, and gives zeros in the other. NaN if not positive definite."""

    CLAUSES: ClassVar = {"lower": flag("lower")}
    a = operand_def(TensorType)
    lower = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def infer(self) -> TensorSpec:
        return _square_matrices(self, self.a)


class CholeskyOp(Cholesky):
    name = "stablehlo.cholesky"


class TriangularSolve(OneResult):
    """The x for which `a @ x = b`, or `x @ a = b` if not `left_side`."""

    a = operand_def(TensorType)
    b = operand_def(TensorType)
    left_side = prop_def(BoolAttr)
    lower = prop_def(BoolAttr)
    unit_diagonal = prop_def(BoolAttr)
    transpose_a = prop_def(Transposition)

    def infer(self) -> TensorSpec:
        a, b = _square_matrices(self, self.a), spec_of(self.b)
        self.common_dtype(self.a, self.b)
        side, axis = ("rows", -2) if plain(self.left_side) else ("columns", -1)
        if a.rank != b.rank or (*b.shape[:-2], b.shape[axis]) != a.shape[:-1]:
            raise self.error(f"b must have the batch and the {side} of {a}, got {b}")
        return b


class TriangularSolveOp(TriangularSolve):
    name = "stablehlo.triangular_solve"


class BatchNorm(Op):
    epsilon = prop_def(FloatAttr)
    feature_index = prop_def(IntegerAttr)
    outputs = var_result_def(TensorType)

    def types(self, *statistics: SSAValue) -> tuple[TensorSpec, TensorSpec]:
        """That of the operand, and that of one value for each feature."""
        self.require_dtype("the operand", self.operands[0], FLOATS)
        whole = spec_of(self.operands[0])
        each = TensorSpec((whole.shape[self.axis("feature_index", whole.rank)],), whole.dtype)
        for value in statistics:
            self.require(f"each statistic of {whole}", value, each)
        return whole, each


class BatchNormInferenceOp(BatchNorm):
    name = "stablehlo.batch_norm_inference"
    operand = operand_def(TensorType)
    scale = operand_def(TensorType)
    offset = operand_def(TensorType)
    mean = operand_def(TensorType)
    variance = operand_def(TensorType)

    def infer(self) -> TensorSpec:
        return self.types(*self.operands[1:])[0]


class BatchNormTrainingOp(BatchNorm):
    """Gives the normalized operand, and its mean and variance."""

    name = "stablehlo.batch_norm_training"
    operand = operand_def(TensorType)
    scale = operand_def(TensorType)
    offset = operand_def(TensorType)

    def infer(self) -> list[TensorSpec]:
        whole, each = self.types(self.scale, self.offset)
        return [whole, each, each]


class BatchNormGradOp(BatchNorm):
    """Gives the gradients of the operand, the scale and the offset."""

    name = "stablehlo.batch_norm_grad"
    operand = operand_def(TensorType)
    scale = operand_def(TensorType)
    mean = operand_def(TensorType)
    variance = operand_def(TensorType)
    grad_output = operand_def(TensorType)

    def infer(self) -> list[TensorSpec]:
        whole, each = self.types(self.scale, self.mean, self.variance)
        self.require("the output's gradient", self.grad_output, whole)
        return [whole, each, each]


class RngBitGenerator(Op):
    """The state is a key and a counter. The default algorithm is Philox, as in XLA on a CPU."""

    CLAUSES: ClassVar = {"algorithm": lambda parser: {"rng_algorithm": Algorithm.read(parser)}}
    initial_state = operand_def(TensorType)
    rng_algorithm = prop_def(Algorithm)
    output_state = result_def(TensorType)
    output = result_def(TensorType)

    def infer(self) -> list[TensorSpec]:
        state = spec_of(self.initial_state)
        lengths = (2,) if self.rng_algorithm.data == "THREE_FRY" else (2, 3)
        if state not in [TensorSpec((length,), DType.U64) for length in lengths]:
            wanted = " or ".join(f"{length}xui64" for length in lengths)
            raise self.error(f"the state must be {wanted}, got {state}")
        self.require_dtype("the output", self.output, INTEGERS)
        return [state, spec_of(self.output)]


class RngBitGeneratorOp(RngBitGenerator):
    name = "stablehlo.rng_bit_generator"
