"""Scaled dot-product attention.

    softmax(%q @ %k.T * 0.125 + %mask) @ %v       ->      scaled_dot_product_attention(...)

The pattern is matched from its end: the second matmul, the softmax, then the scores. A mask applied
by `where` is left as it is, since it hides a NaN that an added mask lets through.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, OpT, rebuilt
from tcomp.transforms.common.reshaping import expanded, permuted, reshaped, scalar
from tcomp.transforms.ttir.broadcasts import Broadcast, broadcast_of, count, is_whole, shape_under
from tcomp.transforms.ttir.fusion.matmul import swapped
from tcomp.transforms.ttir.fusion.terms import Term, as_result, is_moderate, owns_pattern, product


class Scores(NamedTuple):
    """`scale * matmul + mask`."""

    matmul: ttir.MatmulOp
    scale: float
    mask: Term | None
    choices: tuple[float, float] | None = None
    """If the mask is a condition, what is added where it holds and where it does not."""


class _Sizes(NamedTuple):
    """The shape of the scores, as the fused op has them."""

    batch: int
    heads: int
    queries: int
    keys: int


def attention(root: TensorOp, emit: Emitter) -> SSAValue | None:
    fused = fused_attention(root, emit, added_mask)
    return None if fused is None else as_result(emit, root, fused)


def fused_attention(
    root: TensorOp, emit: Emitter, scores_of: Callable[[Term], Scores | None]
) -> ttir.ScaledDotProductAttentionOp | None:
    """With its operands emitted. The root is the second matmul, or the cast that follows it."""
    frame, dtype = Term.root(root), root.spec.dtype
    if (second := _made_by(frame, ttir.MatmulOp)) is None or second.transposes()[0]:
        return None
    weights, guard = _unguarded(frame.sees(second.a))
    if (softmax := _made_by(weights, ttir.SoftmaxOp)) is None:
        return None
    shape, logits = softmax.spec.shape, frame.sees(softmax.input)
    if (
        plain(softmax.dimension) not in (-1, len(shape) - 1)
        or (scores := scores_of(logits)) is None
    ):
        return None
    if guard and not _tests_blind_rows(guard, logits, broadcast_of((*shape[:-1], 1), shape)):
        return None

    first, mask, value = scores.matmul, scores.mask, frame.sees(second.b)
    (query, query_scale), (key, key_scale) = (_unscaled(frame.sees(v)) for v in first.factors)
    leaves, scale = [query, key, value, mask], scores.scale * query_scale * key_scale
    sizes = _sizes(first.factor_shapes(), shape, second.factor_shapes())
    if sizes is None or not is_moderate(scale) or not owns_pattern(root, leaves):
        return None
    mask_shape = shape_under(mask.broadcast, sizes) if mask else ()
    if mask_shape is None or not all(dtype.holds(leaf.dtype) for leaf in leaves if leaf):
        return None

    added = None
    if mask:  # It may stay broadcast along every axis but that of the keys.
        added = mask.shaped(emit, mask_shape, dtype)
        if scores.choices:
            added = emit(ttir.WhereOp(added, *(scalar(emit, x, added) for x in scores.choices)))
        added = expanded(emit, added, (*mask_shape[:3], sizes.keys))
    return ttir.ScaledDotProductAttentionOp(
        _by_head(emit, query, first, 0, sizes, flip=False),
        _by_head(emit, key, first, 1, sizes, flip=True),
        _by_head(emit, value, second, 1, sizes, flip=False),
        added,
        scale=scale,
        blind_is_nan=guard is None and sizes.keys > 0,  # With no keys at all, the sum is empty.
    )


def _made_by(term: Term, kind: type[OpT]) -> OpT | None:
    """The op whose whole result this is, with nothing repeated."""
    made = term.unrounded
    return op if isinstance(op := made.op, kind) and is_whole(made.broadcast) else None


def added_mask(logits: Term) -> Scores | None:
    for scaled, mask in [*logits.either_way(ttir.AddOp), (logits, None)]:
        factors = product(scaled)
        if factors.only and (matmul := _made_by(factors.only, ttir.MatmulOp)):
            return Scores(matmul, factors.coefficient, mask)
    return None


def chosen_mask(logits: Term) -> Scores | None:
    """`where(condition, scores, number)`: the same as adding a number that drowns the scores."""
    match logits.operands(ttir.WhereOp):
        case [condition, scaled, other] if other.number is not None:
            choices = 0.0, other.number
        case [condition, other, scaled] if other.number is not None:
            choices = other.number, 0.0
        case _:
            return None
    scores = added_mask(scaled)
    return scores._replace(mask=condition, choices=choices) if scores and not scores.mask else None


def _unscaled(term: Term) -> tuple[Term, float]:
    """PyTorch multiplies the queries and the keys each by the root of the scale."""
    factors = product(term)
    return (factors.only, factors.coefficient) if factors.only and not term.shared else (term, 1)


def _sizes(first: Sequence[Shape], softmax: Shape, second: Sequence[Shape]) -> _Sizes | None:
    """From the shapes of the two matmuls' factors and of the softmax, if they agree.

    Exporters fold 2 sequences of 4 heads into a batch of 8 for each matmul, so only the softmax
    still tells them apart. Here 5 queries see 7 keys, which are 16 wide:

    >>> first, second = [(8, 5, 16), (8, 16, 7)], [(8, 5, 7), (8, 7, 16)]
    >>> _sizes(first, (2, 4, 5, 7), second)
    _Sizes(batch=2, heads=4, queries=5, keys=7)
    >>> _sizes(first, (40, 7), second)
    _Sizes(batch=1, heads=8, queries=5, keys=7)

    The fused op's values are as wide as its keys:

    >>> _sizes(first, (8, 5, 7), [(8, 5, 7), (8, 7, 32)]) is None
    True
    """
    (query, key), (weights, value) = first, second
    if min(map(len, (query, key, weights, value))) < 2 or not 0 < query[-1] == value[-1]:
        return None
    matrix = (query[-2], key[-1])
    if weights[-2:] != matrix or softmax[-1] != matrix[1]:
        return None
    if np.broadcast_shapes(weights[:-2], value[:-2]) != weights[:-2]:
        return None
    *batch, heads = (1, *(softmax if softmax[-2:] == matrix else weights)[:-2])
    return _Sizes(math.prod(batch), heads, *matrix)


def _by_head(
    emit: Emitter, term: Term, matmul: ttir.MatmulOp, position: int, sizes: _Sizes, flip: bool
) -> SSAValue:
    """One of a matmul's factors, as Batch x Heads x Length x Width. Keys must `flip` for that."""
    whole = _with_repeats(emit, term, shape_of(matmul.operands[position]))
    whole = expanded(emit, whole, matmul.spec.shape[:-2] + shape_of(whole)[-2:])
    if matmul.transposes()[position] != flip:
        whole = permuted(emit, whole, swapped(range(matmul.spec.rank)))
    return reshaped(emit, whole, (sizes.batch, sizes.heads, *shape_of(whole)[-2:]))


def _with_repeats(emit: Emitter, term: Term, shape: Shape) -> SSAValue:
    """The term as a whole tensor, in the root's type."""
    if is_whole(term.broadcast):
        return term.shaped(emit, shape, term.precision)
    own = tuple(1 if repeats else size for size, repeats in term.broadcast)
    runs = tuple(run.size for run in term.broadcast)
    return reshaped(emit, expanded(emit, term.shaped(emit, own, term.precision), runs), shape)


def _unguarded(weights: Term) -> tuple[Term, Term | None]:
    """PyTorch writes `where(the row is blind, 0, softmax)`. A blind row is all -inf."""
    match weights.operands(ttir.WhereOp):
        case [condition, zero, softmax] if zero.number == 0:
            return softmax, condition
    return weights, None


def _tests_blind_rows(condition: Term, logits: Term, rows: Broadcast) -> bool:
    """Whether the condition is one of these, along `rows`. On booleans, min is all and max is any.

    max(logits) == -inf         min(logits == -inf)         not max(not (logits == -inf))
    """
    condition, is_affirmed = _without_negations(condition)
    if condition.unrounded.broadcast != rows:
        return False
    if top := _compared_with_lowest(condition):
        return is_affirmed and top.unrounded.broadcast == rows and top.reduced(ttir.MaxOp) == logits
    quantifier: type[Reduction] = ttir.MinOp if is_affirmed else ttir.MaxOp
    if (each := condition.reduced(quantifier)) is None:
        return False
    each, each_is_affirmed = _without_negations(each)
    return each_is_affirmed == is_affirmed and _compared_with_lowest(each) == logits


def _without_negations(term: Term) -> tuple[Term, bool]:
    """What a condition tests, and whether it holds when that does: `not (x != 0)` is x, False."""
    is_affirmed = True
    while True:
        if negated := term.operand(ttir.LogicalNotOp):
            term, is_affirmed = negated, not is_affirmed
        elif (pair := term.operands(ttir.NotEqualOp)) and pair[1].number == 0:
            term = pair[0]
        else:
            return term, is_affirmed


def _compared_with_lowest(term: Term) -> Term | None:
    """The `x` of `x == -inf`."""
    return next((a for a, b in term.either_way(ttir.EqualOp) if b.number == -math.inf), None)


def shared_heads(op: ttir.ScaledDotProductAttentionOp, emit: Emitter) -> SSAValue | None:
    """The op shares keys among heads by itself, so they need not be repeated for it.

    With 8 heads of queries and 2 of keys, the source broadcasts the keys from Bx2x1xLxW to
    Bx2x4xLxW, and reshapes that to Bx8xLxW. The op can take Bx2xLxW.
    """
    match op.key.owner, op.value.owner:
        case ttir.RepeatInterleaveOp() as keys, ttir.RepeatInterleaveOp() as values:
            unrepeated = [keys.input, values.input]
            if plain(keys.dim) % 4 == 1 and shape_of(keys.input) == shape_of(values.input):
                return emit(rebuilt(op, [op.query, *unrepeated, *op.operands[3:]], op.result.type))
    frame, shape = Term.root(op), shape_of(op.key)
    batch, heads, length, width = shape
    key, value = frame.sees(op.key), frame.sees(op.value)
    key_heads = count(key.broadcast) // max(batch * length * width, 1)
    if not 0 < key_heads < heads or heads % key_heads or key.broadcast != value.broadcast:
        return None
    groups = (batch * key_heads, heads // key_heads, length * width)
    if key.broadcast != broadcast_of(resized(groups, 1, 1), groups):
        return None
    own = (term.shaped(emit, resized(shape, 1, key_heads), op.spec.dtype) for term in (key, value))
    return emit(rebuilt(op, [op.query, *own, *op.operands[3:]], op.result.type))
