"""The sizes of the language models whose decode rates Tenstorrent has published."""

import json
from pathlib import Path
from typing import NamedTuple

import tcomp

BATCH, CONTEXT = 32, 256
"""The published runs are of 32 users, after a prompt of 128 tokens."""


class Model(NamedTuple):
    kind: str
    layers: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int


MODELS = {
    "Llama 3.2 1B": Model("llama", 16, 2048, 8192, 32, 8, 64, 128256),
    "Llama 3.1 8B": Model("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "Llama 3.1 70B": Model("llama", 80, 8192, 28672, 64, 8, 128, 128256),
    "Qwen 3 32B": Model("qwen3", 64, 5120, 25600, 64, 8, 128, 151936),
    "QwQ 32B": Model("qwen2", 64, 5120, 27648, 40, 8, 128, 152064),
    "ministral_8b": Model("mistral", 36, 4096, 12288, 32, 8, 128, 131072),
    "phi1_5": Model("phi", 24, 2048, 8192, 32, 32, 64, 51200),
    "phi2": Model("phi", 32, 2560, 10240, 32, 32, 80, 51200),
}
SYSTEMS = {
    "quietbox-wh": {"target": "t3000"},
    "n300-llmbox": {"target": "t3000"},
    "quietbox-bh": {"target": "blackhole", "mesh": (1, 4)},
    "galaxy-wh": {"target": "galaxy"},
}
"""The options for a name that is not a target's."""


def _rate(model: Model, layers: int, system: str, folder: Path) -> dict[str, float]:
    config = {
        "model_type": model.kind,
        "num_hidden_layers": layers,
        "hidden_size": model.width,
        "intermediate_size": model.inner,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head,
        "vocab_size": model.vocabulary,
        "dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config))
    source = tcomp.pretrained(folder, weights=False, batch=BATCH, context=CONTEXT)
    options = SYSTEMS.get(system, {"target": system})
    return tcomp.inspect(source, weight_dtype="bfp8", **options)["tokens_per_second"]


def decode_rate(model: Model, system: str, folder: Path, whole: bool = False) -> dict[str, float]:
    """Every layer takes as long, so unless the `whole` is asked for, one and two are enough."""
    if whole:
        return _rate(model, model.layers, system, folder)
    one, two = (_rate(model, layers, system, folder) for layers in (1, 2))
    more = model.layers - 1
    keys = "estimate", "low", "high"
    return {key: 1 / (1 / one[key] + more * (1 / two[key] - 1 / one[key])) for key in keys}
