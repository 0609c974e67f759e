"""A generic on whole arrays. Each operand is viewed with one axis for each loop, and broadcasts."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tcomp.core.dtypes import Array, Shape
from tcomp.runtime.kernels.contraction import multiply
from tcomp.runtime.kernels.kernel import stored_as
from tcomp.runtime.kernels.linalg.scalars import ASSOCIATIVE, Body

ZERO = ("constant", 0)

AFFINE_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
}


def evaluate_index(index: Any, counters: Sequence[Any]) -> Any:
    if isinstance(index, int):
        return counters[index]
    name, *operands = index
    if name == "constant":
        return operands[0]
    return AFFINE_OPERATORS[name](*(evaluate_index(operand, counters) for operand in operands))


class Walk(NamedTuple):
    """How a linear map goes through memory: from `offset`, with a stride for each loop."""

    offset: int
    shape: Shape
    """The loops' sizes, with 1 for those that it does not depend on."""
    strides: Shape


def walk_of(indices: Sequence[Any], loops: Shape, shape: Shape, strides: Shape) -> Walk | None:
    """None if an index divides, or leaves its axis. Here 4 windows of 3 start at 1, 3, 5 and 7:

    >>> index = ("+", ("+", ("*", 0, ("constant", 2)), 1), ("constant", 1))
    >>> walk_of([index], loops=(4, 3, 5), shape=(10,), strides=(8,))
    Walk(offset=8, shape=(4, 3, 1), strides=(16, 8, 0))
    """
    if not all(map(_is_linear, indices)):
        return None
    points = np.eye(len(loops), len(loops) + 1, 1, np.int64)  # The origin, then one step each way.
    total, last = np.zeros(len(loops) + 1, np.int64), np.array(loops, np.int64) - 1
    for index, size, stride in zip(indices, shape, strides, strict=True):
        values = np.broadcast_to(evaluate_index(index, list(points)), total.shape)
        spans = (values[1:] - values[0]) * last
        if values[0] + spans.clip(max=0).sum() < 0 or values[0] + spans.clip(min=0).sum() >= size:
            return None
        total += values * stride
    steps = ((total[1:] - total[0]) * (last > 0)).tolist()
    sizes = (size if step else 1 for size, step in zip(loops, steps, strict=True))
    return Walk(int(total[0]), tuple(sizes), tuple(steps))


def _is_linear(index: Any) -> bool:
    match index:
        case int() | ("constant", _):
            return True
        case ("+", a, b) | ("*", a, ("constant", _) as b) | ("*", ("constant", _) as a, b):
            return _is_linear(a) and _is_linear(b)
    return False


def on_loops(x: Array, axes: Sequence[int], rank: int) -> Array:
    """A view with `rank` axes, of which `axes` are those of `x`.

    >>> on_loops(np.zeros((2, 3)), (2, 0), 3).shape
    (3, 1, 2)
    """
    rest = [axis for axis in range(rank) if axis not in axes]
    return x[(..., *[None] * len(rest))].transpose(np.argsort([*axes, *rest]))


def contract(a: Array, b: Array, reduced: Shape) -> Array:
    """The sum of `a * b` over the `reduced` axes, which are kept with size 1. One call of BLAS."""
    kept = [axis for axis in range(a.ndim) if axis not in reduced]
    rows = [axis for axis in kept if b.shape[axis] == 1]
    columns = [axis for axis in kept if a.shape[axis] == 1 and axis not in rows]
    batch = [axis for axis in kept if axis not in rows + columns]

    def matrices(x: Array, first: Sequence[int], second: Sequence[int], absent: list[int]) -> Array:
        sizes = (math.prod(x.shape[axis] for axis in axes) for axes in (first, second))
        ordered = x.transpose([*batch, *first, *second, *absent])
        return ordered.reshape(*(x.shape[axis] for axis in batch), *sizes)

    product = multiply(matrices(a, rows, reduced, columns), matrices(b, reduced, columns, rows))
    shape = [*(a.shape[axis] for axis in batch + rows), *(b.shape[axis] for axis in columns)]
    return on_loops(product.reshape(shape), batch + rows + columns, a.ndim)


def is_zero(x: Array) -> bool:
    """Whether `x` is one zero, broadcast. It does not look at any other array."""
    is_splat = all(n == 1 or not step for n, step in zip(x.shape, x.strides, strict=True))
    return is_splat and not x.flat[0]


class _Fold(NamedTuple):
    """An output that is its old value combined with a term, or with a product of two factors."""

    combine: np.ufunc
    factors: tuple[int, ...]


class Generic:
    """From the op's attributes, a function from its operands to the new values of its outputs.

    Arrays are in their working types. The results share no memory with the operands.
    """

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._loops: Shape = tuple(attributes["loops"])
        self._reduced: Shape = tuple(attributes["reduced"])
        self._maps = [tuple(indices) for indices in attributes["maps"]]
        self._outputs: Shape = tuple(attributes["outputs"])
        self._body = body = Body(attributes)
        folds = list(map(self._fold, body.yielded, self._outputs)) if self._reduced else [None]
        self.folds = [fold for fold in folds if fold] if all(folds) else []
        wanted = [factor for fold in self.folds for factor in fold.factors] or body.yielded
        self._evaluate = body.evaluator(wanted)

    def _fold(self, yielded: int, output: int) -> _Fold | None:
        body, last = self._body, self._body.steps.get(yielded)
        if last is None or last.function not in ASSOCIATIVE:
            return None
        terms = tuple(value for value in last.operands if value != output)
        if len(terms) != 1 or not body.needed_for(terms).isdisjoint(self._outputs):
            return None
        term, combine = body.steps.get(terms[0]), last.function
        if combine is np.add and term and term.function is np.multiply:
            terms = term.operands
        return _Fold(cast(np.ufunc, combine), terms)

    def __call__(self, *operands: Array) -> list[Array]:
        if not all(self._loops):
            return [np.array(operands[output]) for output in self._outputs]
        counters = list(np.indices(self._loops, sparse=True))
        views = [self._view(*pair, counters) for pair in zip(operands, self._maps, strict=True)]
        if self.folds:
            totals = self._folded(views, counters)
        elif self._reduced:
            totals = self._stepped(views, counters)
        else:
            totals = self._evaluate(views, counters)
        results: list[Array] = []
        for output, total in zip(self._outputs, totals, strict=True):
            shared = any(np.may_share_memory(total, x) for x in (*operands, *results))
            total = np.array(total, order="C") if shared else total
            results.append(self._stored(total, operands[output], self._maps[output]))
        return results

    def _view(self, x: Array, indices: tuple[Any, ...], counters: Sequence[Array]) -> Array:
        x, loops = np.asarray(x), [index for index in indices if index != ZERO]
        if x.ndim and not indices:  # The body extracts from it.
            return x
        if all(isinstance(index, int) for index in loops) and len({*loops}) == len(loops):
            corner = x[(*(0 if index == ZERO else slice(None) for index in indices), ...)]
            return on_loops(corner, loops, len(counters))
        if walk := walk_of(indices, self._loops, x.shape, x.strides):
            from_first = (slice(evaluate_index(i, [0] * len(counters)), None) for i in indices)
            return as_strided(x[tuple(from_first)], walk.shape, walk.strides, writeable=False)
        return self._ranked(x[tuple(evaluate_index(index, counters) for index in indices)])

    def _ranked(self, x: Any) -> Array:
        return np.reshape(x, np.shape(x) or (1,) * len(self._loops))

    def _folded(self, views: Sequence[Array], counters: Sequence[Array]) -> list[Array]:
        values, totals = iter(self._evaluate(views, counters)), []
        for (combine, factors), output in zip(self.folds, self._outputs, strict=True):
            first, *second = (self._along_reduced(next(values)) for _ in factors)
            dtype = self._body.types[output]
            if second:
                total = contract(first, second[0], self._reduced)
            else:
                # numpy adds pairwise only along the last axis, and a running f32 sum drifts.
                wide = np.float64 if combine is np.add and dtype.is_float else first.dtype
                total = combine.reduce(first, self._reduced, wide, keepdims=True)
            if combine is not np.add or not is_zero(views[output]):
                total = combine(total, views[output])
            totals.append(stored_as(total, dtype))
        return totals

    def _along_reduced(self, x: Array) -> Array:
        sizes = enumerate(self._ranked(x).shape)
        shape = tuple(self._loops[loop] if loop in self._reduced else n for loop, n in sizes)
        return x if x.shape == shape else np.broadcast_to(x, shape)

    def _stepped(self, views: list[Array], counters: Sequence[Array]) -> list[Array]:
        """For any other reduction: its points in turn, with all the parallel loops at once."""
        totals = [views[output] for output in self._outputs]
        for point in np.ndindex(*(self._loops[loop] for loop in self._reduced)):
            at = dict(zip(self._reduced, point, strict=True))
            pairs = zip(views, self._maps, strict=True)
            arguments = [_slab(view, at) if indices else view for view, indices in pairs]
            for output, total in zip(self._outputs, totals, strict=True):
                arguments[output] = total
            totals = self._evaluate(arguments, [_slab(counter, at) for counter in counters])
        return totals

    def _stored(self, total: Array, old: Array, indices: tuple[Any, ...]) -> Array:
        """`total`, whose axes are the loops, with the output's axes."""
        loops = [index for index in indices if index != ZERO]
        new = self._ranked(total).transpose([*loops, *self._reduced])
        sizes = iter(new.shape)
        new = new.reshape([1 if index == ZERO else next(sizes) for index in indices])
        if any(index == ZERO and size > 1 for index, size in zip(indices, old.shape, strict=True)):
            whole = np.array(old)
            whole[tuple(slice(1 if index == ZERO else None) for index in indices)] = new
            return whole
        return new if new.shape == old.shape else np.broadcast_to(new, old.shape)


def _slab(x: Array, at: Mapping[int, int]) -> Array:
    cuts = (at.get(axis) if size > 1 else None for axis, size in enumerate(x.shape))
    return x[tuple(slice(None) if cut is None else slice(cut, cut + 1) for cut in cuts)]
