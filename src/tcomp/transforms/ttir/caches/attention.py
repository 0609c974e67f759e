"""Attention over a cache, whose mask says only which keys come after a query or too long before.

    attention(%q, %k, %v, where(%keys <= %at, 0, -inf))     ->      decode(%q, %k, %v, %at)

A mask may name any position, and the cache ops take only those in the cache. As a rule the keys
have just been written at the same positions, which would have failed first. If that is not known,
a decode's are clamped. Several queries cannot be, so they keep their mask.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, between, erase_unused
from tcomp.transforms.common.reshaping import cast, reshaped, scalar
from tcomp.transforms.ttir.caches.indices import Index, signed
from tcomp.transforms.ttir.caches.masks import Band, Masks
from tcomp.transforms.ttir.caches.writes import LENGTH, clamped, start_of
from tcomp.transforms.ttir.fusion.attention import (
    Scores,
    added_mask,
    chosen_mask,
    fused_attention,
    shared_heads,
)
from tcomp.transforms.ttir.fusion.terms import Term
from tcomp.transforms.ttir.profile import Fused, Profile

Masked = ttir.ScaledDotProductAttentionOp


class _Range(NamedTuple):
    """On which sides of the cache positions may lie."""

    before: bool
    after: bool


@dataclass(frozen=True)
class Attentions:
    masks: Masks
    profile: Profile

    def rules(self) -> dict[type[Operation], Rule]:
        spelt_out = self.profile.where_wanted(Fused.CACHE_ATTENTION, self._spelt_out)
        return {Masked: self._masked, ttir.MatmulOp: spelt_out, ttir.TypecastOp: spelt_out}

    def _spelt_out(self, root: TensorOp, emit: Emitter) -> SSAValue | None:
        """By way of the masked op, which is kept only if that leads to a cache op."""
        previous = root.prev_op
        if not root.spec.size or (fused := fused_attention(root, emit, self._scores)) is None:
            return None
        emit(fused)
        grouped = shared.owner if (shared := shared_heads(fused, emit)) else fused
        assert isinstance(grouped, Masked)
        trial = between(previous, root)
        result = self._masked(grouped, emit)
        erase_unused(trial)
        return result and reshaped(emit, cast(emit, result, root.spec.dtype), root.spec.shape)

    def _scores(self, logits: Term) -> Scores | None:
        scores = chosen_mask(logits) or added_mask(logits)
        return scores if scores and scores.mask and self.masks.mask(scores.mask.value) else None

    def _masked(self, op: Masked, emit: Emitter) -> SSAValue | None:
        if not (op.attention_mask and op.spec.size) or op.attention_sink or op.window():
            return None
        count, length = op.spec.shape[LENGTH], shape_of(op.key)[LENGTH]
        if count > length or not (band := self.masks.band(op.attention_mask, (1, 1, 1, length))):
            return None
        write, start = _write_of(op.key), start_of(band.positions, count)
        if start is None or not (start.base or write):  # Any attention may have a constant mask.
            return None
        outside = self._range(op, start, write)
        if band.window and band.window >= length and not outside.after:
            band = band._replace(window=None)
        if count == 1:
            return _decode(op, emit, band, outside)
        if any(outside):
            return None
        operands = (op.query, op.key, op.value, start.emitted(emit))
        return emit(ttir.PrefillAttentionOp(*operands, plain(op.scale), band.window))

    def _range(self, op: Masked, start: Index, write: CacheWrite | None) -> _Range:
        (users, _, count, _), length = op.spec.shape, shape_of(op.key)[LENGTH]
        low, high = self.masks.bounds(start)
        outside = _Range(low.min() < 0, high.max() > length - count)
        if write is None or len(write.operands) < 3 or not any(outside):
            return outside
        is_fill = isinstance(write, ttir.FillCacheOp)
        if (shape_of(write.operands[1])[LENGTH] if is_fill else 1) < count:
            return outside
        written = self.masks.index(write.operands[2])
        if written is None or math.prod(shape_of(write.operands[2])) not in (1, users):
            return outside
        written = written.mapped(lambda array: array.reshape(-1, 1, 1, 1))
        if written.equals(start):
            return _Range(before=False, after=False)
        return _Range(outside.before, outside.after and not self._wraps(written, start))

    def _wraps(self, written: Index, start: Index) -> bool:
        """Whether `written` is `start` unless that is negative, as a subscript takes it."""
        if not written.base or not isinstance(op := written.base.owner, ttir.WhereOp):
            return False
        margin, other = self.masks.margin(op.first), self.masks.index(op.third)
        if not (margin and other) or written.offsets.any() or (written.weights != 1).any():
            return False

        def picked(array: Array) -> Array:
            return np.broadcast_to(array, op.spec.shape).flat[written.picks]

        return other.mapped(picked).equals(start) and margin.mapped(picked).equals(start * -1 + -1)


def _write_of(key: SSAValue) -> CacheWrite | None:
    while isinstance(op := key.owner, ttir.TypecastOp):
        key = op.input
    return op if isinstance(op, CacheWrite) else None


def _decode(op: Masked, emit: Emitter, band: Band, outside: _Range) -> SSAValue | None:
    """Past the cache a query sees every key. Before it, it sees none, and gives zeros or NaN.

    But if what hides a key is finite, it gives the mean of the values, as a query of zeros does.
    """
    (users, heads, _, width), last = op.spec.shape, shape_of(op.key)[LENGTH] - 1
    averages = outside.before and band.hidden > -math.inf
    if band.window and (outside.after or averages):
        return None
    query = reshaped(emit, op.query, (1, users, heads, width))
    given = band.positions.emitted(emit, users)
    positions, is_blind = clamped(emit, given, last) if any(outside) else given, None
    if outside.before:
        given = signed(emit, given)
        is_blind = emit(ttir.LessThanOp(given, scalar(emit, 0, given)))
        if averages:
            positions = emit(ttir.WhereOp(is_blind, scalar(emit, last, positions), positions))
            query = _replaced(emit, query, is_blind, 0)
    operands = (query, op.key, op.value, None, positions, None)
    result = emit(ttir.ScaledDotProductAttentionDecodeOp(*operands, plain(op.scale), band.window))
    if is_blind and not averages:
        result = _replaced(emit, result, is_blind, math.nan if plain(op.blind_is_nan) else 0)
    return reshaped(emit, result, op.spec.shape)


def _replaced(emit: Emitter, x: SSAValue, users: SSAValue, number: float) -> SSAValue:
    """1 x Users x Heads x Width, with `number` for the users that a vector chooses."""
    chosen = reshaped(emit, users, (1, *shape_of(users), 1, 1))
    return emit(ttir.WhereOp(chosen, scalar(emit, number, x), x))
