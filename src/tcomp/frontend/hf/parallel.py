"""A config's tensor-parallel plan, as what the partitioner is to know of each weight."""

import re
from fnmatch import fnmatchcase
from typing import Any

from transformers.pytorch_utils import Conv1D

_USUAL = {
    **{f"*.{name}": "colwise" for name in ("[qkv]_proj", "gate_proj", "up_proj", "c_attn", "c_fc")},
    **{f"*.{name}": "rowwise" for name in ("o_proj", "down_proj", "c_proj")},
}
"""Megatron's, for a config that has none."""
_FUSED = ("qkv_proj", "c_attn")
"""Their rows are all the queries, and then the keys and the values."""


def plan_of(model: Any) -> dict[str, dict[str, int]]:
    """By a pattern for weights' names, the fields of a `transforms.sharding.plan.Cut`."""
    config = model.config.get_text_config()
    styles = config.base_model_tp_plan or _USUAL
    tables, plan = (model.get_input_embeddings(), model.get_output_embeddings()), {}
    for name, module in model.named_modules():
        style = next((styles[key] for key in styles if fnmatchcase(name, f"*{key}")), "")
        pattern = re.sub(r"\.\d+\.", ".*.", name) + ".weight"
        if module in tables:
            plan[pattern] = {"dim": 0}
        elif style.startswith(("colwise", "rowwise")):
            dim = int(style.startswith("rowwise") != isinstance(module, Conv1D))
            plan[pattern] = {"dim": dim, **_heads(name, config)}
    return plan


def _heads(name: str, config: Any) -> dict[str, int]:
    *_, parent, layer = name.split(".")
    if not parent.endswith(("attn", "attention")) or layer in _FUSED:
        return {}
    heads = config.num_attention_heads
    groups = getattr(config, "num_key_value_heads", None) or heads
    return {"groups": groups, "heads": 0 if layer in ("k_proj", "v_proj") else heads // groups}
