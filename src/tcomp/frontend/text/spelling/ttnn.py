"""TTNN as tt-mlir has spelt it, rewritten as ours."""

import re
from collections.abc import Mapping

from xdsl.ir import Attribute

from tcomp.dialects import ttnn
from tcomp.dialects.ops.attributes import DeviceType, ShapeAttr
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttcore import dtype_keyword
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.frontend.text.spelling.edits import SEGMENTS, integers, respell
from tcomp.frontend.text.spelling.ttir import convert_value
from tcomp.ir.dense import DenseAttr
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import Sharding, Space

_TUNING = (
    "applied_shard_scheme",
    "compute_config",
    "conv2d_config",
    "conv2d_slice_config",
    "matmul_program_config",
    "program_config",
)


def upgrade_ttnn(op: Signature, written: Mapping[str, Attribute]) -> None:
    own = op.get_irdl_definition().properties
    _drop_tuning(op, written)
    _drop_device(op)
    if op.results and is_tensor(op.results[0]):
        _drop_restatements(op, {key: op.properties[key] for key in op.properties.keys() - own})
    if SEGMENTS not in own:
        respell(op, [SEGMENTS], {})
    if isinstance(op, ttnn.RepeatOp) and (repeats := integers(written.get("shape"))):
        respell(op, ["shape"], {"repeat_dims": ShapeAttr(repeats)})
    elif isinstance(op, ttnn.FullOp) and "fillValue" in written and len(op.results) == 1:
        filled = {"fill_value": written["fillValue"], "shape": ShapeAttr(op.spec.shape)}
        respell(op, ["fillValue"], filled)
    elif isinstance(op, ttnn.ConstantOp) and isinstance(value := written.get("value"), DenseAttr):
        convert_value(op, value.data)


def _drop_tuning(op: Signature, written: Mapping[str, Attribute]) -> None:
    """These choose how the device computes a result. One that names an activation changes it."""
    activates = re.compile(r'\b(fused_)?activation = (?!"")')
    respell(op, [key for key in _TUNING if not activates.search(str(written.get(key)))], {})


def _drop_device(op: Signature) -> None:
    """In 2025 more ops named the device, of which there is one."""
    if all(name != "device" for name, _ in op.get_irdl_definition().operands):
        op.operands = [value for value in op.operands if not isinstance(value.type, DeviceType)]


def _drop_restatements(op: Signature, written: Mapping[str, Attribute]) -> None:
    """Until June 2026, properties repeated the result's type. The runtime went by them."""
    result = op.results[0]
    placement = placement_of(result) if has_layout(result) else None
    dtype = dtype_keyword(spec_of(result).dtype, placement.packing if placement else None)
    facts: dict[str, list[str]] = {"dtype": [dtype], "output_dtype": [dtype]}
    facts["layout"] = [placement.layout] if placement else []
    facts["memory_config"] = []
    if placement and placement.on_device:
        kind = placement.shards.kind if placement.shards else "interleaved"
        facts["memory_config"] = [placement.space, kind]
    for key in written.keys() & facts:
        said = set(re.findall(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*", str(written[key])))
        for fact in facts[key]:
            if fact not in said and (key != "memory_config" or said & _rivals(fact)):
                raise op.error(f"{key} is {written[key]}, but the result's type says {fact}")
        respell(op, [key], {})


def _rivals(fact: str) -> set[str]:
    """A memory config may leave its sharding out, and name its buffer by any alias."""
    return {*Space} if isinstance(fact, Space) else {"interleaved", *Sharding}
