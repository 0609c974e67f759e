"""Which models we take, and up to what length.

Ours are decoders whose only state is a key and a value for each token and layer, and whose masks
are causal, with or without a window. A config does not say that, and a model that differs may
still export and give wrong text. So each is listed here, and tested against transformers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from tcomp.core.errors import Error

MODEL_TYPES = """
    cohere cohere2 gemma gemma2 gemma3 gemma3_text glm glm4 gpt2 gpt_neox granite helium llama
    ministral ministral3 mistral olmo olmo2 olmo3 phi phi3 qwen2 qwen3 smollm3 stablelm starcoder2
""".split()  # noqa: SIM905

_LAYER_TYPES = ("full_attention", "sliding_attention")
_ROPE_TYPES = ("default", "dynamic", "linear", "llama3", "longrope", "yarn")


def require_listed(settings: Mapping[str, Any], is_in_transformers: bool) -> None:
    """`settings` is config.json, before any class has read it."""
    model_type = settings.get("model_type")
    if model_type in MODEL_TYPES:
        return
    if "auto_map" in settings and not is_in_transformers:
        raise Error(
            f"the model type {model_type!r} needs the code in its repository (trust_remote_code), "
            "which tcomp never runs"
        )
    if model_type is None:
        raise Error("its config.json has no model_type")
    raise Error(
        f"the model type {model_type!r} is not one that tcomp takes; those are the decoders "
        f"{', '.join(MODEL_TYPES)}"
    )


def require_plain(whole: Any) -> None:
    """Refuses the settings that make a listed model into another kind."""
    config = whole.get_text_config()
    what = f"this {whole.model_type} model"
    if any(getattr(each, "quantization_config", None) for each in (whole, config)):
        raise Error(
            f"{what} is quantized (its config has a quantization_config); load the checkpoint "
            "that it was made from, and compile with --weight-dtype bfp8 or bfp4"
        )
    for name in ("is_encoder_decoder", "add_cross_attention", "use_bidirectional_attention"):
        if getattr(config, name, False):
            raise Error(f"{what} is not a causal decoder: its config sets {name}")
    if not getattr(config, "is_causal", True):
        raise Error(f"{what} is not a causal decoder: its config sets is_causal to false")
    for kind in getattr(config, "layer_types", None) or ():
        if kind not in _LAYER_TYPES:
            raise Error(f"{what} has a layer of {kind}; tcomp takes {' and '.join(_LAYER_TYPES)}")
    for rope in _ropes(config):
        if (kind := rope["rope_type"]) not in _ROPE_TYPES:
            raise Error(f"{what} has the rope_type {kind!r}; tcomp takes {', '.join(_ROPE_TYPES)}")


def max_context(whole: Any) -> int:
    """The longest text that the model is made for, and for which its rope stays as it is.

    Past that, dynamic rope and longrope change their frequencies, under the keys in the cache.
    """
    config = whole.get_text_config()
    limits = [_rope_limit(rope, config.max_position_embeddings) for rope in _ropes(config)]
    limit = min(limits, default=config.max_position_embeddings)
    return int(min(limit, _stray_window(config) or limit))


def _stray_window(config: Any) -> int | None:
    """In the config of a model that has none: transformers' cache obeys it, and no mask does."""
    return (
        None if hasattr(type(config), "sliding_window") else getattr(config, "sliding_window", None)
    )


def require_context(whole: Any, context: int) -> None:
    if context <= (limit := max_context(whole)):
        return
    message = f"a context of {context:,} tokens is past this model's limit of {limit:,}"
    kinds = {rope["rope_type"] for rope in _ropes(whole.get_text_config())}
    for kind in sorted(kinds & {"dynamic", "longrope"}):
        message += f", beyond which its {kind!r} rope changes with the length of the text"
    if limit == _stray_window(whole.get_text_config()):
        message += f", its config's sliding_window, which a {whole.model_type} model does not have"
    raise Error(message)


def _ropes(config: Any) -> Iterator[Mapping[str, Any]]:
    """One for the whole model, or one for each type of layer."""
    ropes = getattr(config, "rope_parameters", None) or {}
    yield from [ropes] if "rope_type" in ropes else filter(None, ropes.values())


def _rope_limit(rope: Mapping[str, Any], positions: int) -> float:
    original: int = rope.get("original_max_position_embeddings", positions)
    if rope["rope_type"] == "longrope":
        return min(original, positions)
    if rope["rope_type"] == "yarn":  # Qwen's is added to a config, whose own limit is left alone.
        return max(original * (rope.get("factor") or 1), positions)
    return positions
