"""Mean, softmax, layer norm and RMS norm.

    %x * rsqrt(sum(%x * %x) / 4096 + 1e-6) * %w       ->      rms_norm(%x, %w)

A softmax that does not subtract its maximum is left as it is: an infinity spoils one element of its
result, and a whole row of `softmax`.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import cast
from tcomp.transforms.ttir.broadcasts import Broadcast, is_whole, one_per_column, one_per_row
from tcomp.transforms.ttir.fusion.terms import (
    Product,
    Term,
    as_result,
    differences,
    owns_pattern,
    product,
    working_dtype,
)


def _averages(factors: Product) -> bool:
    """Whether these are a mean, or a sum over the count of its terms."""
    if (total := factors.only) is None:
        return False
    if isinstance(op := total.op, ttir.SumOp):
        return op.count() > 1 and total.is_near(factors.coefficient, 1 / op.count())
    return isinstance(op, ttir.MeanOp) and factors.coefficient == 1


def _averaged(factors: Product, rows: Broadcast) -> Term | None:
    """What these are the mean of, over the given rows."""
    if not _averages(factors) or (total := factors.above[0]).unrounded.broadcast != rows:
        return None
    return total.reduced(Reduction)


def mean(root: TensorOp, factors: Product, emit: Emitter) -> SSAValue | None:
    if not _averages(factors) or not is_whole((total := factors.above[0].unrounded).broadcast):
        return None
    if not isinstance(op := total.op, ttir.SumOp):
        return None
    if not owns_pattern(root, [x := total.sees(op.input)]):
        return None
    terms = cast(emit, op.input, working_dtype(root, x, total))
    return as_result(emit, root, ttir.MeanOp(terms, op.axes(), plain(op.keep_dim)))


def softmax(root: TensorOp, factors: Product, emit: Emitter) -> SSAValue | None:
    if factors.coefficient != 1 or len(factors.above) != 1 or len(factors.below) != 1:
        return None
    (power,), (total,) = factors.above, factors.below
    if total.reduced(ttir.SumOp) != power or not (shifted := power.operand(ttir.ExpOp)):
        return None
    rows = total.unrounded.broadcast
    for x, shift in differences(shifted):
        if not (top := shift.only) or shift.coefficient != 1 or top.reduced(ttir.MaxOp) != x:
            continue
        axes = [axis for axis, run in enumerate(rows) if run.repeats]
        if top.unrounded.broadcast != rows or len(axes) != 1 or not is_whole(x.broadcast):
            continue
        if owns_pattern(root, [x]):
            shape = tuple(run.size for run in rows)
            if isinstance(op := total.op, Reduction) and len(op.axes()) == 1:
                shape, axes = shape_of(op.input), list(op.axes())
            scores = x.shaped(emit, shape, working_dtype(root, x))
            return as_result(emit, root, ttir.SoftmaxOp(scores, axes[0]))
    return None


def norm(root: TensorOp, factors: Product, emit: Emitter) -> SSAValue | None:
    if factors.coefficient != 1 or (found := _over_a_root(factors)) is None:
        return None
    radicand, others = found
    variance, epsilon = _less_epsilon(radicand)
    rows = variance.unrounded.broadcast
    if epsilon is None or (width := one_per_row(rows)) is None or len(others) not in (1, 2):
        return None
    squared = _squared(_averaged(product(variance), rows))
    for top, *rest in (others, others[::-1]):
        weight = rest[0] if rest else None
        if weight and not one_per_column(weight.broadcast, width):
            continue
        readings: list[tuple[type[ttir.ShapedNorm], Term]] = []
        if (x := _centered(top, rows)) and _is_variance(variance, x, rows):
            readings.append((ttir.LayerNormOp, x))
        if squared == (top, top):
            readings.append((ttir.RMSNormOp, top))
        for kind, x in readings:
            if is_whole(x.broadcast) and owns_pattern(root, [x, weight]):
                return _normalized(root, kind, width, epsilon, (x, weight, None), emit)
    return None


def _over_a_root(factors: Product) -> tuple[Term, Sequence[Term]] | None:
    """As `others / sqrt(radicand)`."""
    if factors.below:
        radicand = _base(factors.below[0], ttir.SqrtOp, 0.5) if len(factors.below) == 1 else None
        return (radicand, factors.above) if radicand else None
    for i, factor in enumerate(factors.above):
        if radicand := _base(factor, ttir.RsqrtOp, -0.5):
            return radicand, factors.above[:i] + factors.above[i + 1 :]
    return None


def _base(term: Term, kind: type[ttir.SqrtOp | ttir.RsqrtOp], power: float) -> Term | None:
    if operands := term.operands(ttir.PowOp):
        return operands[0] if operands[1].number == power else None
    return term.operand(kind)


def _less_epsilon(radicand: Term) -> tuple[Term, float | None]:
    """The epsilon is None if no norm could take it, whose own is an f32."""
    for variance, other in radicand.either_way(ttir.AddOp):
        if (epsilon := other.number) is not None:
            fits = 0 <= epsilon < float("inf") and float(convert(epsilon, DType.F32)) == epsilon
            return variance, epsilon if fits else None
    return radicand, 0.0


def _squared(term: Term | None) -> tuple[Term, ...] | None:
    """The two factors of a product."""
    coefficient, above, below = product(term) if term else Product(0)
    return above if coefficient == 1 and len(above) == 2 and not below else None


def _centered(term: Term, rows: Broadcast) -> Term | None:
    """The `x` of `x - mean(x)`."""
    return next((x for x, shift in differences(term) if _averaged(shift, rows) == x), None)


def _is_variance(term: Term, x: Term, rows: Broadcast) -> bool:
    if factors := _squared(_averaged(product(term), rows)):
        return all(_centered(factor, rows) == x for factor in factors)
    # Flax takes the mean of the squares less the square of the mean, and keeps that from below 0.
    return any(
        _squared(_averaged(product(first), rows)) == (x, x)
        and (second.coefficient, len(second.above), second.below) == (1, 2, ())
        and all(_averaged(product(factor), rows) == x for factor in second.above)
        for first, second in differences(term.operand(ttir.ReluOp) or term)
    )


def affine(root: ttir.MultiplyOp | ttir.AddOp, emit: Emitter) -> SSAValue | None:
    """Take a weight or a bias that follows a norm into it."""
    for result, extra in Term.root(root).either_way(type(root)):
        made = result.unrounded
        if not isinstance(op := made.op, ttir.ShapedNorm) or made.shared or op.bias is not None:
            continue
        width = op.spec.shape[-1]
        if not is_whole(made.broadcast) or not one_per_column(extra.broadcast, width):
            continue
        x, weight = _whole(made, op.input), _whole(made, op.weight) if op.weight else None
        if isinstance(root, ttir.AddOp):
            return _normalized(root, type(op), width, plain(op.epsilon), (x, weight, extra), emit)
        if weight is None:
            return _normalized(root, type(op), width, plain(op.epsilon), (x, extra, None), emit)
    return None


def _whole(frame: Term, value: SSAValue) -> Term:
    """Past reshapes and casts, but not past a broadcast."""
    seen = frame.sees(value)
    return seen if is_whole(seen.broadcast) else Term(value, (), frame.precision)


def _normalized(
    root: TensorOp,
    kind: type[ttir.ShapedNorm],
    width: int,
    epsilon: float,
    operands: Sequence[Term | None],
    emit: Emitter,
) -> SSAValue:
    dtype, (x, *vectors) = working_dtype(root, *operands), operands
    assert x is not None
    shapes = (root.spec.shape, shape_of(x.value), (root.spec.size // width, width))
    rows = x.shaped(emit, next(shape for shape in shapes if shape[-1:] == (width,)), dtype)
    weight, bias = (v.shaped(emit, (width,), dtype) if v else None for v in vectors)
    return as_result(emit, root, kind(rows, weight, bias, [width], epsilon))
