"""What an op's configs say of its L1 and its speed, kept as one record. It is never printed.

matmul_program_config = #ttnn.matmul_..._config<in0_block_w = 2, ...>   ->   {in0_block_w = 2, ...}
"""

import re
from collections.abc import Iterator

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute

from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.frontend.text.spelling.edits import written_on
from tcomp.ir.attributes import boolean, i32
from tcomp.targets.ttnn.l1 import CONFIG

_FIELDS = {
    "compute_config": "fp32_dest_acc_en packer_l1_acc",
    "matmul_program_config": "in0_block_w out_block_h out_block_w per_core_m per_core_n",
    "conv2d_config": """
        act_block_h_override act_block_w_div config_tensors_in_dram deallocate_activation
        enable_act_double_buffer enable_weights_double_buffer reallocate_halo_output
        reshard_if_not_optimal shard_layout weights_dtype
    """,
    "program_config": "k_chunk_size max_cores_per_head_batch",
}
_UNNAMED = {
    "compute_config": r"math_fidelity = (?:[#\w.]*<\s*)?(?P<math_fidelity>lofi|hifi[234])",
    "topology": r"(?P<topology>ring|linear)",
    "num_links": r"(?P<num_links>[1-9]\d*)",
    "conv2d_slice_config": r"<\s*(?P<slice_type>\w+)\s*,\s*(?P<num_slices>\d+)",
    "applied_shard_scheme": r"(?P<shard_layout>\w+_sharded)",
    "program_config": r"grid_size = [#\w.]*<\s*(?P<columns>\d+)\s*,\s*(?P<rows>\d+)",
}
_WORDS = "math_fidelity", "topology", "shard_layout", "slice_type", "weights_dtype"


def keep_config(op: Signature) -> None:
    """With no layouts, it is the compiler that says how the op runs."""
    written = {key: str(x) for key, x in written_on(op).items() if key in _FIELDS | _UNNAMED}
    if written and op.results and has_layout(op.results[0]):
        fields = (field for key, text in written.items() for field in _fields(key, text))
        op.attributes[CONFIG] = DictionaryAttr({name: _value(op, name, x) for name, x in fields})


def _fields(key: str, text: str) -> Iterator[tuple[str, str]]:
    if key == "compute_config":  # One that is given does not have the op's own defaults.
        yield from dict.fromkeys(_FIELDS[key].split(), "false").items()
    for name in _FIELDS.get(key, "").split():
        if found := re.search(rf"\b{name} = (?:[#\w.]*<\s*)?(-?\w+)", text):
            yield name, found[1]
    if key in _UNNAMED and (found := re.search(_UNNAMED[key], text)):
        yield from found.groupdict().items()


def _value(op: Signature, name: str, word: str) -> Attribute:
    if name in _WORDS:
        return StringAttr(word)
    if word in ("true", "false"):
        return boolean(word == "true")
    if not re.fullmatch("[0-9]{1,9}", word):
        raise op.error(f"in its config, {name} must be a count, true or false, not {word}")
    return i32(int(word))
