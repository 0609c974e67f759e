"""llama.cpp on a Llama's shapes, through its own `llama-bench` and `llama-quantize`."""

import json
import subprocess
from itertools import product
from pathlib import Path

import gguf
import numpy as np
from timing import THREADS
from transformers import LlamaConfig

SETTINGS = [("-fa", "0"), ("-fa", "1")]
"""Without flash attention, and with it."""


def models(config: LlamaConfig, folder: Path) -> dict[str, Path]:
    """With random weights, which take as long as any."""
    paths = {kind: folder / f"{kind}.gguf" for kind in ("F16", "BF16", "Q8_0")}
    _write(config, paths["F16"])
    for kind in ("BF16", "Q8_0"):
        command = ["llama-quantize", paths["F16"], paths[kind], kind]
        subprocess.run(command, check=True, capture_output=True)
    return paths


def _write(config: LlamaConfig, path: Path) -> None:
    width, inner, head = config.hidden_size, config.intermediate_size, config.head_dim
    queries, keys = config.num_attention_heads * head, config.num_key_value_heads * head
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(width)
    file.add_feed_forward_length(inner)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_rope_dimension_count(head)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_vocab_size(config.vocab_size)
    file.add_tokenizer_model("none")

    layer = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
        "ffn_gate": (inner, width),
        "ffn_up": (inner, width),
        "ffn_down": (width, inner),
    }
    shapes = {"token_embd": (config.vocab_size, width), "output_norm": (width,)}
    if not config.tie_word_embeddings:
        shapes["output"] = shapes["token_embd"]
    for i, (name, shape) in product(range(config.num_hidden_layers), layer.items()):
        shapes[f"blk.{i}.{name}"] = shape
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        noise = random.standard_normal(shape, np.float32) * 0.02
        file.add_tensor(f"{name}.weight", noise.astype(np.float16) if shape[1:] else 1 + noise)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def seconds(
    model: Path, prompt: int, new: int, settings: tuple[str, ...], calls: int
) -> list[float]:
    """To read a prompt, or else to decode from an empty cache. It warms up by itself."""
    counts = {"-p": prompt, "-n": new, "-t": THREADS, "-r": calls}
    command = ["llama-bench", "-m", model, "-o", "json", *settings]
    command += [str(word) for pair in counts.items() for word in pair]
    (test,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return [each / 1e9 for each in test["samples_ns"]]


def best_settings(model: Path, prompt: int, new: int) -> tuple[str, ...]:
    return min(SETTINGS, key=lambda each: min(seconds(model, prompt, new, each, 2)))
