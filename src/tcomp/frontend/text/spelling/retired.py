"""Ops of tt-mlir's that our IR says in other words. They last only until the text is upgraded."""

from collections.abc import Sequence

from xdsl.irdl import var_operand_def, var_result_def

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.ops.base import Signature


class Retired(Signature):
    inputs = var_operand_def()
    outputs = var_result_def()

    def infer(self) -> Sequence[TensorSpec]:
        raise self.error("cannot stand here")

    def verify_(self) -> None:
        self.infer()


class ConvolutionOp(Retired):
    name = "ttir.convolution"


class PoolingOp(Retired):
    name = "ttir.pooling"


class YieldOp(Retired):
    """Ends the body of a scatter."""

    name = "ttir.yield"


class FillOp(Retired):
    name = "ttir.fill"


class RotaryEmbeddingOp(Retired):
    name = "ttir.rotary_embedding"


class CreateSemaphoreOp(Retired):
    name = "ttnn.create_global_semaphore"


class ResetSemaphoreOp(Retired):
    name = "ttnn.reset_global_semaphore"


class BatchNormTrainingOp(Retired):
    name = "ttir.batch_norm_training"


class EmbeddingBackwardOp(Retired):
    name = "ttir.embedding_backward"


class CompositeOp(Retired):
    name = "ttir.composite"


class OptimizationBarrierOp(Retired):
    name = "ttir.optimization_barrier"


General = ConvolutionOp | PoolingOp | BatchNormTrainingOp | EmbeddingBackwardOp
"""Those that are read as StableHLO's."""

OPS = {op.name: op for op in Retired.__subclasses__()}
# These two are named as TTIR's only so that they are upgraded with those.
OPS["ttcore.composite"] = OPS.pop(CompositeOp.name)
OPS["ttcore.optimization_barrier"] = OPS.pop(OptimizationBarrierOp.name)
