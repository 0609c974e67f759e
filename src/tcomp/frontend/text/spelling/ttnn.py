"""TTNN as tt-mlir has spelt it, rewritten as ours."""

from collections.abc import Mapping

from xdsl.ir import Attribute

from tcomp.dialects import ttnn
from tcomp.dialects.ops.attributes import ShapeAttr
from tcomp.dialects.ops.base import Signature
from tcomp.frontend.text.spelling.edits import integers, respell

_TUNING = (
    "applied_shard_scheme",
    "compute_config",
    "conv2d_config",
    "conv2d_slice_config",
    "matmul_program_config",
    "program_config",
)


def upgrade_ttnn(op: Signature, written: Mapping[str, Attribute]) -> None:
    _drop_tuning(op, written)
    if isinstance(op, ttnn.RepeatOp) and (repeats := integers(written.get("shape"))):
        respell(op, ["shape"], {"repeat_dims": ShapeAttr(repeats)})


def _drop_tuning(op: Signature, written: Mapping[str, Attribute]) -> None:
    """These choose how the device computes a result. One that names an activation changes it."""
    respell(op, [key for key in _TUNING if "activation" not in str(written.get(key))], {})
