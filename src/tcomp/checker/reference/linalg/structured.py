"""Structured ops. Each value of the body is an array with one axis for each loop."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.linalg import arith
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects import linalg
from tcomp.ir.types import is_memref

rules = Rules()

_EXTREMES = {"arith.maximumf": np.maximum, "arith.minimumf": np.minimum}
_COMBINERS = ("arith.addf", "arith.addi", *_EXTREMES)


def _indices(affine: AffineMap, counters: Sequence[Array]) -> tuple[Any, ...]:
    return tuple(index.eval(counters, ()) for index in affine.results)  # type: ignore[arg-type]


def _read(array: Any, affine: AffineMap, counters: Sequence[Array]) -> Array:
    elements = np.asarray(np.asarray(array)[_indices(affine, counters)])
    return elements.reshape(elements.shape or (1,) * len(counters))


class _Body:
    """The body's values at some points of the loops, each computed when it is first needed."""

    def __init__(self, block: Block, run: Run, arguments: Sequence[Any], counters: Any) -> None:
        self._block, self._run, self._counters = block, run, counters
        self._values: dict[SSAValue, Any] = dict(zip(block.args, arguments, strict=False))

    def __getitem__(self, wanted: SSAValue) -> Any:
        needed = _needed_for(wanted, self._block)
        for op in self._block.ops:
            if op.results and op.results[0] in needed and op.results[0] not in self._values:
                self._values[op.results[0]] = self._computed(op)
        return self._known(wanted)

    def _computed(self, op: Operation) -> Any:
        if isinstance(op, linalg.IndexOp):
            return self._counters[op.loop]
        operands = map(self._known, op.operands)
        if isinstance(op, linalg.ExtractOp):
            return _extract(op, *operands)
        return arith.evaluate(op, self._run, *operands)

    def _known(self, value: SSAValue) -> Any:
        return self._values[value] if value in self._values else self._run.values[value]


def _extract(op: linalg.ExtractOp, x: Array, *indices: Any) -> Any:
    for axis, (index, size) in enumerate(zip(map(np.asarray, indices), x.shape, strict=True)):
        if (outside := index[(index < 0) | (index >= size)]).size:
            what = op.counts or f"elements of dimension {axis}"
            raise op.error(f"index {outside[0]} is outside the {size} {what}")
    return x[indices]


def _needed_for(value: SSAValue, block: Block) -> set[SSAValue]:
    needed, pending = {value}, [value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op.parent is block:
            pending += set(op.operands) - needed
            needed.update(op.operands)
    return needed


def _term(block: Block, yielded: SSAValue, total: SSAValue, inputs: int) -> SSAValue | None:
    """The `x` of a body that yields `total + x` or the like, if no output's value goes into it."""
    if isinstance(op := yielded.owner, Operation) and op.name in _COMBINERS:
        others = [value for value in op.operands if value is not total]
        if len(others) == 1 and _needed_for(others[0], block).isdisjoint(block.args[inputs:]):
            return others[0]
    return None


def _maker(value: SSAValue) -> str:
    return value.owner.name if isinstance(value.owner, Operation) else ""


def _factors(term: SSAValue) -> Sequence[SSAValue]:
    if isinstance(op := term.owner, Operation) and op.name in ("arith.mulf", "arith.muli"):
        return op.operands
    return [term]


def _sum(
    run: Run, start: Array, factors: Sequence[Any], loops: Shape, reduced: Shape, dtype: DType
) -> Array:
    """`start` and the products of `factors` over the reduced loops, rounded once."""
    wide = DType.F64 if dtype.is_float else DType.I64
    arrays = [convert(x, wide).reshape(np.shape(x) or (1,) * len(loops)) for x in factors]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    repeats = math.prod(loops[loop] for loop in reduced if shape[loop] == 1)
    axes = [[loop for loop, size in enumerate(x.shape) if size != 1] for x in arrays]
    kept = [loop for loop, size in enumerate(shape) if size != 1 and loop not in reduced]
    *terms, result = ("".join(string.ascii_letters[a] for a in each) for each in (*axes, kept))

    def total(power: int) -> Any:
        operands = (np.squeeze(x) ** power for x in arrays)
        summed = np.einsum(f"{','.join(terms)}->{result}", *operands, optimize=True)
        summed = np.reshape(summed, [size if a in kept else 1 for a, size in enumerate(shape)])
        return convert(start, wide) ** power + (summed * repeats if repeats else 0)

    if dtype is DType.BOOL:
        return convert(total(1) & 1, dtype)
    return run.arithmetic.result(total(1), dtype, lambda: np.sqrt(total(2)))


def evaluate(op: linalg.Structured, run: Run, operands: Sequence[Any]) -> list[Array]:
    """The new value of each output."""
    block, maps, loops, reduced = op.body(), op.maps(), op.loops(), op.reduced()
    count, counters = len(op.inputs), list(np.indices(loops, sparse=True))
    if not all(loops):
        return list(operands[count:])
    assert block.last_op is not None
    yielded = block.last_op.operands
    elements = [_read(x, affine, counters) for x, affine in zip(operands, maps, strict=True)]
    totals, body = elements[count:], _Body(block, run, elements, counters)
    terms = [_term(block, *pair, count) for pair in zip(yielded, block.args[count:], strict=True)]
    if not reduced:
        totals = [body[value] for value in yielded]
    elif all(terms):
        for i, term in enumerate(filter(None, terms)):
            if extreme := _EXTREMES.get(_maker(yielded[i])):
                values = np.broadcast_to(convert(body[term], DType.F64), loops)
                totals[i] = extreme(extreme.reduce(values, reduced, keepdims=True), totals[i])
                continue
            factors = [body[x] for x in _factors(term)]
            totals[i] = _sum(run, totals[i], factors, loops, reduced, linalg.scalar_dtype(term))
    else:
        for point in np.ndindex(*(loops[loop] for loop in reduced)):
            for loop, index in zip(reduced, point, strict=True):
                counters[loop] = np.full((1,) * len(loops), index)
            inputs = (_read(operands[i], maps[i], counters) for i in range(count))
            body = _Body(block, run, [*inputs, *totals], counters)
            totals = [body[value] for value in yielded]

    results: list[Array] = []
    for value, total, affine in zip(op.outputs, totals, maps[count:], strict=True):
        old, total = np.asarray(operands[count + len(results)]), np.asarray(total)
        new = old.astype(total.dtype if linalg.scalar_dtype(value).is_float else old.dtype)
        indices = _indices(affine, counters)
        shape = np.broadcast_shapes(*map(np.shape, indices))
        new[indices] = total if shape else total.reshape(())
        results.append(new)
    return results


def written(dest: SSAValue, buffers: Sequence[Array], values: list[Array]) -> list[Array]:
    """An op on tensors gives `values` as its results. One on memrefs puts them in `buffers`."""
    if not is_memref(dest):
        return values
    for buffer, value in zip(buffers, values, strict=True):
        buffer[...] = value
    return []


@rules.of(*(op for op in linalg.LINALG.operations if issubclass(op, linalg.Structured)))
def structured(op: linalg.Structured, run: Run, *operands: Any) -> list[Array]:
    return written(op.outputs[0], operands[len(op.inputs) :], evaluate(op, run, operands))
