"""A language model's accuracy in its users' terms: top-1 agreement and perplexity, on their text.

The binary reads the text in a real session, and is given the true token whatever it predicts. Each
prediction is set beside that of transformers' own model, which shares neither our export nor our
caches and masks.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tcomp.checker.compare.arrays import Verdict
from tcomp.checker.compare.drift import relative_error
from tcomp.checker.compilation import Compilation
from tcomp.checker.report import Accuracy
from tcomp.core import progress
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, plural
from tcomp.frontend.hf import Pretrained
from tcomp.frontend.hf.text import encoded
from tcomp.frontend.source import Source
from tcomp.runtime.binary import Binary
from tcomp.runtime.generation import LanguageModel

FEWEST_TOKENS, MOST_TOKENS = 32, 8192
"""On fewer, chance alone moves the perplexity by as much as a bad precision does."""
MOST_CHARACTERS = 64 * MOST_TOKENS

_PERPLEXITY_RISE = _CHOICES_CHANGED = 0.1
"""More than either is `degraded`."""
_NEAR_TIE = math.log(0.8)
"""A token that transformers finds nearly as likely as its first choice is as good a choice."""

_IN_F32 = 1e-4
"""The share of their spread by which logits may differ, however exact transformers' are."""
_ON_AVERAGE, _AT_WORST = 3, 5
"""How many times transformers' own rounding error ours may be."""


class Passage(NamedTuple):
    source: Pretrained
    ids: Array


def passage_of(source: Source, text: str) -> Passage:
    """It refuses what it must before anything is compiled."""
    if not isinstance(source, Pretrained):
        raise Error("a text can be scored only by a language model, from tcomp.pretrained or hf:")
    if not isinstance(text, str):
        raise Error(f"the text must be a str, got {type(text).__name__}")
    needs = f"the text must have from {FEWEST_TOKENS} to {MOST_TOKENS:,} tokens"
    if len(text) > MOST_CHARACTERS:
        raise Error(f"{needs}, and this has over {MOST_CHARACTERS:,} characters")
    ids = np.array(encoded(source.tokenizer, text, as_chat=False) if text.strip() else [], np.int64)
    if not FEWEST_TOKENS <= len(ids) <= MOST_TOKENS:
        raise Error(f"{needs}, and this has {len(ids):,}")
    if ids.max() >= (vocabulary := source.model.get_input_embeddings().num_embeddings):
        raise Error(f"the text's token {ids.max()} is outside the vocabulary of {vocabulary:,}")
    return Passage(source, ids)


class _Score(NamedTuple):
    """Of one prediction; or with arrays, of each."""

    loss: Any
    their_loss: Any
    agrees: Any
    regret: Any
    """The log of how likely transformers finds our choice, beside its own."""
    error: Any
    """Of the logits, from those of transformers in f32."""
    their_error: Any


def accuracy(compilation: Compilation, passage: Passage, strict: bool = False) -> Accuracy:
    with np.errstate(all="ignore"):
        scores = _Score(*map(np.array, zip(*_scores(compilation, passage, strict), strict=True)))
        ours, theirs = (float(np.exp(loss.mean())) for loss in (scores.loss, scores.their_loss))
    judged = _ruined(scores) if compilation.is_lossy else _wrong(scores)
    if not np.isfinite(scores.their_loss).all():
        judged = Verdict.INCONCLUSIVE, "transformers' own logits are not finite"
    return Accuracy(len(passage.ids), float(scores.agrees.mean()), ours, theirs, *judged)


def _ruined(scores: _Score) -> tuple[Verdict, str]:
    """The other questions have told the rounding of a lower precision from a fault."""
    if not (scores.loss - scores.their_loss).mean() <= math.log1p(_PERPLEXITY_RISE):
        return Verdict.DEGRADED, f"the perplexity rises by more than {_PERPLEXITY_RISE:.0%}"
    if (changed := (scores.regret < _NEAR_TIE).mean()) > _CHOICES_CHANGED:
        return Verdict.DEGRADED, f"{changed:.0%} of the first choices change, near ties aside"
    return Verdict.PASS, ""


def _wrong(scores: _Score) -> tuple[Verdict, str]:
    """At its own types, a model may be only about as far from f32 as transformers' own run is."""
    errors, noise = scores.error, np.fmax(scores.their_error, _IN_F32)
    if errors.max() > (allowed := _AT_WORST * noise.max()):
        at = int(np.argmax(errors > allowed))
        error, where = errors[at], f"after token {at + 1:,}"
    elif errors.mean() > (allowed := _ON_AVERAGE * noise.mean()):
        error, where = errors.mean(), "on average"
    else:
        return Verdict.PASS, ""
    off = f"{where}, the logits are off by {error:.1e} of their spread"
    return Verdict.FAIL, f"{off}, and rounding explains {allowed:.1e}"


def _scores(compilation: Compilation, passage: Passage, strict: bool) -> Iterator[_Score]:
    """A window starts afresh, from the last token of the one before. So each is scored once."""
    from tcomp.frontend.hf.scoring import in_f32, logits_after

    binary, ids = Binary(compilation.stored, compilation.device), passage.ids
    model, context = passage.source.model, LanguageModel.of(binary).context
    wide = model if compilation.is_lossy else in_f32(model)
    for first in range(0, len(ids) - 1, context):
        window = ids[:-1][first : first + context]
        exact = logits_after(wide, window)
        rows = zip(_predictions(binary, window, strict), logits_after(model, window), strict=True)
        for following, (ours, theirs) in enumerate(rows, first + 1):
            progress.show(f"reading the text: {following:,} of {plural(len(ids), 'token')}")
            yield _score(ids[following], ours, theirs, theirs if wide is model else next(exact))


def _predictions(binary: Binary, ids: Array, strict: bool) -> Iterator[Array]:
    """The logits after each token.

    `prefill` gives only its last token's. So `decode` reads the first half, then `prefill` reads
    that again in a new session, and `decode` goes on from there as it does after a prompt.
    """
    model, session, half = LanguageModel.of(binary), binary.session(), len(ids) // 2

    def run(function: str, tokens: Array, *more: Array) -> Array:
        rows = np.tile(tokens, (model.batch, 1))
        return session.run(rows, *more, function=function, strict=strict)[0]

    yield from (run("decode", token)[-1] for token in ids[:half])
    session.reset()
    padded, lengths = np.pad(ids[: half + 1], (0, model.chunk)), np.full(model.batch, half + 1)
    for start in range(0, half + 1, model.chunk):
        first = min(start, model.context - model.chunk)
        logits = run("prefill", padded[first : first + model.chunk], np.array([first]), lengths)
    yield logits[-1]
    yield from (run("decode", token)[-1] for token in ids[half + 1 :])


def _score(token: int, *logits: Array) -> _Score:
    ours, theirs, exact = map(_log_softmax, logits)
    choice, centred = ours.argmax(), exact - exact.mean()
    errors = (relative_error(x - x.mean(), centred) for x in (ours, theirs))
    agrees = choice == theirs.argmax()
    return _Score(-ours[token], -theirs[token], agrees, theirs[choice] - theirs.max(), *errors)


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - float(logits.max())
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
