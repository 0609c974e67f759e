"""Scaled dot-product attention.

    softmax(%q @ %k.T * 0.125 + %mask) @ %v       ->      scaled_dot_product_attention(...)

Only in the types that the device's op takes: in any other it would have to run on the host. A mask
applied by `where` is left as it is, since it hides a NaN that an added mask lets through.
"""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, OpT, rebuilt
from tcomp.targets.ttnn import NEEDS
from tcomp.transforms.common.reshaping import expanded, permuted, reshaped
from tcomp.transforms.ttir.broadcasts import Broadcast, broadcast_of, count, is_whole
from tcomp.transforms.ttir.fusion.matmul import swapped
from tcomp.transforms.ttir.fusion.terms import Term, as_result, is_all_there_is, product

_DTYPES = NEEDS["ttnn.scaled_dot_product_attention"].dtypes


class _Scores(NamedTuple):
    """`scale * product + mask`."""

    product: ttir.MatmulOp
    scale: float
    mask: Term | None


def attention(root: TensorOp, emit: Emitter) -> SSAValue | None:
    """The root is the second product, or the cast that follows it."""
    if (dtype := root.spec.dtype) not in _DTYPES:
        return None
    frame = Term.root(root)
    if (second := _made_by(frame, ttir.MatmulOp)) is None or second.transposes()[0]:
        return None
    weights, guard = _unguarded(frame.sees(second.a))
    if (softmax := _made_by(weights, ttir.SoftmaxOp)) is None:
        return None
    shape, logits = softmax.spec.shape, frame.sees(softmax.input)
    rows = broadcast_of((*shape[:-1], 1), shape)
    if plain(softmax.dimension) not in (-1, len(shape) - 1) or (found := _scores(logits)) is None:
        return None
    if guard and not _sees_nothing(guard, logits, rows):
        return None

    first, scale, mask = found
    (query, query_scale), (key, key_scale) = (_unscaled(frame.sees(v)) for v in first.factors)
    leaves = [query, key, value := frame.sees(second.b), mask]
    if (sizes := _sizes(first, softmax, second)) is None or not is_all_there_is(root, leaves):
        return None
    mask_shape = mask.shape_under(sizes) if mask else ()
    if mask_shape is None or not all(dtype.holds(leaf.dtype) for leaf in leaves if leaf):
        return None
    if not 1e-18 < abs(scale := scale * query_scale * key_scale) < 1e18:
        return None

    def by_head(term: Term, of: ttir.MatmulOp, position: int, flip: bool) -> SSAValue:
        whole = _spelt_out(emit, term, shape_of(of.operands[position]))
        whole = expanded(emit, whole, of.spec.shape[:-2] + shape_of(whole)[-2:])
        if of.transposes()[position] != flip:
            whole = permuted(emit, whole, swapped(range(of.spec.rank)))
        return reshaped(emit, whole, sizes[:2] + shape_of(whole)[-2:])

    additive = None
    if mask:
        additive = expanded(emit, mask.shaped(emit, mask_shape, dtype), (*mask_shape[:3], sizes[3]))
    fused = ttir.ScaledDotProductAttentionOp(
        by_head(query, first, 0, flip=False),
        by_head(key, first, 1, flip=True),
        by_head(value, second, 1, flip=False),
        additive,
        scale=scale,
        blind_is_nan=guard is None and shape[-1] > 0,  # With no keys at all, the sum is empty.
    )
    return as_result(emit, root, fused)


def _made_by(term: Term, kind: type[OpT]) -> OpT | None:
    """The op whose whole result this is, with nothing repeated."""
    made = term.unrounded
    return op if isinstance(op := made.op, kind) and is_whole(made.broadcast) else None


def _spelt_out(emit: Emitter, term: Term, shape: Shape) -> SSAValue:
    """With all its repeats, in the root's type."""
    if is_whole(term.broadcast):
        return term.shaped(emit, shape, term.precision)
    own = tuple(1 if repeats else size for size, repeats in term.broadcast)
    runs = tuple(run.size for run in term.broadcast)
    return reshaped(emit, expanded(emit, term.shaped(emit, own, term.precision), runs), shape)


def _unscaled(term: Term) -> tuple[Term, float]:
    factors = product(term)
    return (factors.only, factors.coefficient) if factors.only and not term.shared else (term, 1)


def _scores(logits: Term) -> _Scores | None:
    for scores, mask in [*logits.either_way(ttir.AddOp), (logits, None)]:
        raw = (factors := product(scores)).only
        if raw and (op := _made_by(raw, ttir.MatmulOp)):
            return _Scores(op, factors.coefficient, mask)
    return None


def _sizes(first: ttir.MatmulOp, softmax: ttir.SoftmaxOp, second: ttir.MatmulOp) -> Shape | None:
    """Batch, heads, queries and keys, if the three ops agree on them."""
    (query, key), (weights, value) = first.factor_shapes(), second.factor_shapes()
    if min(map(len, (query, key, weights, value))) < 2 or not query[-1]:
        return None
    matrix, shape = first.spec.shape[-2:], softmax.spec.shape
    if weights[-2:] != matrix or shape[-1] != matrix[1] or value[-1] != query[-1]:
        return None
    if second.spec.shape[:-1] != weights[:-1]:
        return None
    *batch, heads = (1, *(shape if shape[-2:] == matrix else weights)[:-2])
    return (math.prod(batch), heads, *matrix)


def _unguarded(weights: Term) -> tuple[Term, Term | None]:
    """PyTorch writes `where(the row sees nothing, 0, softmax)`."""
    match weights.operands(ttir.WhereOp):
        case [condition, zero, softmax] if zero.number == 0:
            return softmax, condition
    return weights, None


def _sees_nothing(condition: Term, logits: Term, rows: Broadcast) -> bool:
    """Whether this says that a row of the logits is all -inf."""
    condition, holds = _stated(condition)
    if condition.unrounded.broadcast != rows:
        return False
    if top := _compared_with_lowest(condition):
        return holds and top.unrounded.broadcast == rows and top.reduced(ttir.MaxOp) == logits
    quantifier: type[Reduction] = ttir.MinOp if holds else ttir.MaxOp  # All do, or none does not.
    if (each := condition.reduced(quantifier)) is None:
        return False
    each, each_holds = _stated(each)
    return each_holds == holds and _compared_with_lowest(each) == logits


def _stated(term: Term) -> tuple[Term, bool]:
    """What a condition tests, and whether it holds when that does."""
    holds = True
    for _ in range(6):
        if negated := term.operand(ttir.LogicalNotOp):
            term, holds = negated, not holds
        elif (pair := term.operands(ttir.NotEqualOp)) and pair[1].number == 0:
            term = pair[0]
    return term, holds


def _compared_with_lowest(term: Term) -> Term | None:
    return next((a for a, b in term.either_way(ttir.EqualOp) if b.number == -math.inf), None)


def shared_heads(op: ttir.ScaledDotProductAttentionOp, emit: Emitter) -> SSAValue | None:
    """The op shares keys among heads by itself, so they need not be repeated for it."""
    frame, (batch, heads, length, width) = Term.root(op), (shape := shape_of(op.key))
    key, value = frame.sees(op.key), frame.sees(op.value)
    fewer = count(key.broadcast) // max(batch * length * width, 1)
    if not 0 < fewer < heads or heads % fewer or key.broadcast != value.broadcast:
        return None
    groups = (batch * fewer, heads // fewer, length * width)
    if key.broadcast != broadcast_of(resized(groups, 1, 1), groups):
        return None
    own = (term.shaped(emit, resized(shape, 1, fewer), op.spec.dtype) for term in (key, value))
    return emit(rebuilt(op, [op.query, *own, *op.operands[3:]], op.result.type))
