"""Small random language models, of every type that `pretrained` takes."""

import torch
import transformers

VOCABULARY = 96
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
    "tie_word_embeddings": False,
}
TWO = {"num_hidden_layers": 2}
WINDOW = {"sliding_window": 12}
MIXED = {**TWO, **WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
WIDE = {"head_dim": 32}
"""Not the hidden size over the heads."""


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, **settings}}


ORIGINAL = {"original_max_position_embeddings": 32}
GEMMA = {**MIXED, **WIDE, "query_pre_attn_scalar": 16}
SETTINGS = {
    "cohere2": MIXED,
    "gemma": WIDE,
    "gemma2": {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0},
    "gemma3_text": GEMMA,
    "glm": WIDE,
    "glm4": WIDE,
    "gpt2": {**TWO, "scale_attn_by_inverse_layer_idx": True, "num_key_value_heads": None},
    "gpt_neox": {"num_key_value_heads": None},
    "granite": {"attention_multiplier": 0.1, "logits_scaling": 2.0, "residual_multiplier": 0.7},
    "helium": {"head_dim": 16, **rope("linear", factor=3.0)},
    "llama": rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL),
    "ministral": {**MIXED, **WIDE},
    "ministral3": {**WIDE, **rope("yarn", factor=16.0, llama_4_scaling_beta=0.1, **ORIGINAL)},
    "mistral": WINDOW,
    "olmo": rope("dynamic", factor=4.0),
    "olmo3": MIXED,
    "phi": {"partial_rotary_factor": 0.5},
    "phi3": {
        **WINDOW,
        **rope("longrope", short_factor=[1.5] * 6, long_factor=[4.0] * 6),
        "original_max_position_embeddings": 256,
        "partial_rotary_factor": 0.75,
    },
    "qwen2": {**MIXED, "use_sliding_window": True},
    "qwen3": {**WIDE, **rope("yarn", factor=32.0, **ORIGINAL)},
    "smollm3": {**TWO, "no_rope_layers": [1, 0]},
    "starcoder2": WINDOW,
}


def config_of(name, **changes):
    if name == "gemma3":  # With the tower that sees pictures, as its checkpoints have.
        tower = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        return transformers.Gemma3Config(
            text_config=config_of("gemma3_text", **changes),
            vision_config={**tower, "num_hidden_layers": 1, "image_size": 32, "patch_size": 16},
            mm_tokens_per_image=4,
            tie_word_embeddings=False,
        )
    settings = {**SMALL, **SETTINGS.get(name, {}), **changes}
    if settings["num_key_value_heads"] is None:
        del settings["num_key_value_heads"]
    return transformers.AutoConfig.for_model(name, **settings)


def saved(name, folder, **changes):
    """The folder, and the model in it. With transformers' own small weights, one token repeats."""
    torch.manual_seed(3 if name.startswith("gemma3") else 0)  # From 0, it repeats one token.
    config = config_of(name, **changes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * (0.2 if weight.ndim > 1 else 0.05)
        model.get_input_embeddings().weight *= 8
    model.save_pretrained(folder)
    return folder, model.eval()
