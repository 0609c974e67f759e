"""What a binary is told of its model, so that `generate` needs nothing else."""

import warnings
from collections.abc import Mapping
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from tcomp.core.errors import Error
from tcomp.ir.functions import METADATA

_NOT_FOLLOWED: dict[str, Any] = {
    "bad_words_ids": [],
    "begin_suppress_tokens": [],
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "guidance_scale": 1,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "sequence_bias": [],
    "stop_strings": [],
    "suppress_tokens": [],
    "watermarking_config": None,
}
"""What else changes transformers' text when it does not sample, and the value that does not."""


def decoding_rules(config: Any) -> dict[str, Any]:
    """From a generation config. With no pad token, rows are padded with an end token."""
    ends = config.eos_token_id
    ends = [] if ends is None else list(ends) if isinstance(ends, list | tuple) else [ends]
    pad = config.pad_token_id if config.pad_token_id is not None else next(iter(ends), 0)
    if not all(isinstance(token, int) for token in (*ends, pad)):
        raise Error(f"its end and pad tokens must be integers, got {ends} and {pad!r}")
    penalty = 1 if config.repetition_penalty is None else config.repetition_penalty
    if not (isinstance(penalty, int | float) and penalty > 0):
        raise Error(f"its repetition_penalty must be a positive number, got {penalty!r}")
    for name, idle in _NOT_FOLLOWED.items():
        if (value := getattr(config, name, None)) not in (None, idle):
            message = f"tcomp.generate does not follow the generation config's {name}={value}"
            warnings.warn(message, stacklevel=3)
    return {"end_tokens": ends, "pad_token": pad, "repetition_penalty": float(penalty)}


def with_metadata(module: builtin.ModuleOp, metadata: Mapping[str, Any]) -> builtin.ModuleOp:
    module.attributes[METADATA] = _attribute(metadata)
    return module


def _attribute(value: Any) -> Attribute:
    match value:
        case int():
            return builtin.IntegerAttr(value, 64)
        case float():
            return builtin.FloatAttr(value, 64)
        case str():
            return builtin.StringAttr(value)
        case list():
            return builtin.ArrayAttr(map(_attribute, value))
    return builtin.DictionaryAttr({key: _attribute(each) for key, each in value.items()})
