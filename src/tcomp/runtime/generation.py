"""Greedy decoding, with the `prefill` and `decode` of a binary that `pretrained` led to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.core import progress
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, plural
from tcomp.core.interop import as_array
from tcomp.core.limits import require_count
from tcomp.runtime.arguments import parameters
from tcomp.runtime.binary import Binary
from tcomp.runtime.session import Session

NEW_TOKENS = 256
"""The default, if the context has room."""
_CHUNK_SPEEDUP = 16
"""About how many times faster `prefill` reads a token than `decode` does."""


@dataclass(frozen=True)
class LanguageModel:
    """What a binary says of the model in it."""

    batch: int
    chunk: int
    vocabulary: int
    context: int
    end_tokens: Sequence[int]
    pad_token: int
    repetition_penalty: float

    @staticmethod
    def of(binary: Binary) -> "LanguageModel":
        if not isinstance(binary, Binary):
            raise Error(f"generate takes what compile or load gave, got {type(binary).__name__}")
        programs = {program.name: program for program in binary._package.programs}
        metadata = binary._package.metadata
        keys = ("context", "end_tokens", "pad_token", "repetition_penalty")
        if not (programs.keys() >= {"prefill", "decode"} and metadata.keys() >= set(keys)):
            raise Error(
                f"this binary (@{', @'.join(programs)}) is not a language model; "
                "compile one from tcomp.pretrained(NAME) or hf:NAME"
            )
        prefill = programs["prefill"]
        batch, chunk = parameters(prefill)[0].spec.shape
        _, vocabulary = prefill.spec(prefill.outputs[0]).shape
        return LanguageModel(batch, chunk, vocabulary, *(metadata[key] for key in keys))


def generate(binary: Binary, prompt_ids: Any, max_new_tokens: int | None = None) -> Array:
    """The tokens that follow each prompt, the likeliest at every step, as Prompts x New.

    `prompt_ids` is one prompt, or up to the binary's batch of them, of any lengths and with no
    padding. A row is padded after its end token, and all stop once each has had one.
    """
    with progress.shown("generate"):
        model = LanguageModel.of(binary)
        prompts = _prompts(model, prompt_ids)
        columns = []
        for column in stream(binary, prompts, max_new_tokens):
            columns.append(column)
            progress.show(plural(len(columns), "token"))
    return np.array(columns, np.int64).reshape(-1, len(prompts)).T.copy()


def stream(binary: Binary, prompt_ids: Any, max_new_tokens: int | None = None) -> Iterator[Array]:
    """The columns of `generate`, as they come. It refuses what it must before it returns."""
    model = LanguageModel.of(binary)
    prompts = _prompts(model, prompt_ids)
    count = new_tokens(max(map(len, prompts)), max_new_tokens, model.context)
    return _columns(binary.session(), model, prompts, count)


def new_tokens(prompt: int, wanted: int | None, context: int) -> int:
    """How many may follow a prompt of that length. The last is never read, so it needs no room.

    >>> new_tokens(10, None, 2048), new_tokens(10, None, 64), new_tokens(64, 1, 64)
    (256, 55, 1)
    """
    if wanted is not None:
        require_count("max_new_tokens", wanted, least=0)
    what = f"a prompt of {plural(prompt, 'token')}"
    if (room := context - prompt + 1) < 1:
        raise Error(f"{what} goes past the context of {context:,}")
    if wanted is not None and wanted > room:
        raise Error(
            f"{what} and {wanted:,} new ones go past the context of {context:,}, "
            f"which has room for {room:,}"
        )
    return min(NEW_TOKENS, room) if wanted is None else int(wanted)


def _prompts(model: LanguageModel, given: Any) -> list[Array]:
    is_list = isinstance(given, list | tuple)
    rows = [as_array(row) for row in given] if is_list else as_array(given)
    if not (is_list or np.ndim(rows)):
        raise Error(f"a prompt is the token ids that a tokenizer gives, got {type(given).__name__}")
    prompts = list(rows) if len(rows) and rows[0].ndim else [as_array(rows)]
    if len(prompts) > model.batch:
        raise Error(f"there are {len(prompts)} prompts, and the binary's batch is {model.batch}")
    for prompt in prompts:
        if not prompt.size:
            raise Error("a prompt is empty; it needs at least one token")
        if prompt.ndim != 1 or prompt.dtype.kind not in "iu":
            got = f"shape {prompt.shape} and type {prompt.dtype.name}"
            raise Error(f"a prompt is a row of integer token ids, got {got}")
        if (outside := prompt[(prompt < 0) | (prompt >= model.vocabulary)]).size:
            raise Error(f"the token {outside[0]} is outside the vocabulary of {model.vocabulary:,}")
    return prompts


def _columns(
    session: Session, model: LanguageModel, prompts: Sequence[Array], count: int
) -> Iterator[Array]:
    rows = [*prompts, *[prompts[0]] * (model.batch - len(prompts))]  # Copies end when it does.
    seen = np.zeros((model.batch, model.vocabulary), bool)
    for row, prompt in zip(seen, rows, strict=True):
        row[prompt] = True
    has_ended, tokens = np.zeros(model.batch, bool), None
    for _ in range(count):
        logits = _read(session, model, rows) if tokens is None else _decode(session, tokens)
        tokens = _likeliest(logits, seen, model.repetition_penalty)
        yield np.where(has_ended, model.pad_token, tokens)[: len(prompts)]
        seen[np.arange(model.batch), tokens] = True
        has_ended |= [token in model.end_tokens for token in tokens.tolist()]
        if has_ended.all():
            return


def _likeliest(logits: Array, seen: Array, penalty: float) -> Array:
    scores = logits.astype(np.float32)
    if penalty != 1:
        again = scores[seen]
        scores[seen] = np.where(again < 0, again * penalty, again / penalty)
    tokens: Array = scores.argmax(axis=1)  # It is the first NaN, if there is one.
    if not all(math.isfinite(row[token]) for row, token in zip(scores, tokens, strict=True)):
        raise Error("the model's logits are not finite; if it overflows in f16, load it as bf16")
    return tokens


def _read(session: Session, model: LanguageModel, prompts: Sequence[Array]) -> Array:
    """Fills the caches, and gives the logits that follow each prompt."""
    lengths = np.array([len(prompt) for prompt in prompts], np.int64)
    longest = int(lengths.max())
    ids = np.zeros((model.batch, longest + model.chunk), np.int64)
    for row, prompt in zip(ids, prompts, strict=True):
        row[: len(prompt)] = prompt
    starts, singles = plan(int(lengths.min()), longest, model.chunk, model.context)
    logits = np.empty((model.batch, model.vocabulary), np.float32)
    for start in starts:
        progress.show(f"reading the prompt: {start:,} of {plural(longest, 'token')}")
        chunk = ids[:, start : start + model.chunk]
        (found,) = session.run(chunk, np.array([start], np.int64), lengths, function="prefill")
        logits[lengths > start] = found[lengths > start]
    for position in singles:
        progress.show(f"reading the prompt: {position:,} of {plural(longest, 'token')}")
        logits = _decode(session, ids[:, position])
    return logits


def plan(shortest: int, longest: int, chunk: int, context: int) -> tuple[list[int], range]:
    """Where the chunks start, and the positions that are left to `decode`.

    A short remainder is cheaper token by token, but `decode` advances every row, so they must all
    be of one length. A chunk that would pass the context overlaps the one before.

    >>> plan(260, 260, 128, 300), plan(10, 260, 128, 300)
    (([0, 128], range(256, 260)), ([0, 128, 172], range(260, 260)))
    """
    remainder = longest % chunk
    is_cheaper = shortest == longest and remainder * _CHUNK_SPEEDUP <= chunk
    chunked = longest - remainder if is_cheaper else longest
    starts = [min(start, context - chunk) for start in range(0, chunked, chunk)]
    return starts, range(chunked, longest)


def _decode(session: Session, tokens: Array) -> Array:
    (logits,) = session.run(tokens[:, None], function="decode")
    return logits
