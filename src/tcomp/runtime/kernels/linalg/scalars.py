"""The body of a generic on arrays. Integers are held signed, and an i1 as a bool."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.runtime.kernels.indexing import checked_indices
from tcomp.runtime.kernels.kernel import stored_as, working_type
from tcomp.scalar import arith
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Accuracy, Definition

NAMES = {"arith.bitcast", *(name.split()[0] for name in arith.FUNCTIONS)}

_EXTREMA = (m.maximum, m.minimum, m.maximum_number, m.minimum_number)
ASSOCIATIVE = {each.numpy: each for each in (m.add, m.multiply, m.and_, m.or_, m.xor, *_EXTREMA)}
"""A step that is one of these ufuncs can reduce a whole axis in one call."""


class Step(NamedTuple):
    name: str
    operands: tuple[int, ...]
    function: Definition | None
    """None for the counter of a loop."""
    loop: int = 0
    exact: bool = False
    takes_out: bool = False


def _computing(step: Mapping[str, Any], source: DType, result: DType) -> Step:
    name, predicate = step["op"], step.get("predicate", "")
    by = partial(Step, name, tuple(step["operands"]))
    if name == "arith.bitcast":
        return by(lambda x: convert(x, source).view(result.numpy))
    function, reads = arith.meaning(name, predicate, source, result)
    if reads:
        return by(lambda *operands: function(*(_read(x, reads) for x in operands)))
    exact = function.accuracy is Accuracy.EXACT
    return by(function.on_arrays, exact=exact, takes_out=function.takes_out)


def tables(body: Mapping[str, Any]) -> set[int]:
    """The operands that its `tensor.extract` steps read."""
    return {step["operands"][0] for step in body["steps"] if step["op"] == "tensor.extract"}


def checked(step: Mapping[str, Any], axis: int, indices: Any, size: int) -> Array:
    """The indices of a `tensor.extract` along an axis of that size. One outside is an `Error`."""
    what = step.get("counts", f"elements of dimension {axis}")
    return checked_indices(np.asarray(indices), size, what)


def _extract(step: Mapping[str, Any], x: Array, *indices: Array) -> Any:
    """Where the last indices run through all of their axes, whole rows are copied."""
    if not indices:
        return x
    places: list[Any] = [
        checked(step, axis, index, size)
        for axis, (index, size) in enumerate(zip(indices, x.shape, strict=True))
    ]
    rows = 0
    while rows < x.ndim - 1 and _runs_through(places, x.shape, -1 - rows):
        rows += 1
    outer = (
        index[(..., *[0] * rows)] if index.ndim else index for index in places[: x.ndim - rows]
    )
    found = np.asarray(x[(*outer, ...)])
    return found.reshape(np.broadcast_shapes(*(index.shape for index in places)))


def _runs_through(indices: Sequence[Array], shape: Shape, axis: int) -> bool:
    """Whether that axis's index counts along the same axis of the loops, and no other does."""
    counter = np.arange(shape[axis]).reshape(-1, *[1] * (-1 - axis))
    own, others = indices[axis], (index for index in indices[:axis] if index.ndim)
    if own.size != counter.size or own.shape[axis:] != counter.shape:
        return False
    return bool((own == counter).all()) and all(index.shape[axis] == 1 for index in others)


def _read(x: Array, dtype: DType) -> Array:
    if x.dtype.kind == "f":
        return convert(x, dtype)
    return -x.view(dtype.numpy) if dtype.is_signed else x.view(dtype.numpy)


class Body:
    """Steps on numbered values: first the arguments, then each step's result."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self.types = [DType.of(name) for name in attributes["types"]]
        self.yielded: tuple[int, ...] = tuple(attributes["yielded"])
        self.arity = len(self.types) - len(attributes["steps"])
        numbered = enumerate(attributes["steps"], self.arity)
        self.steps = {number: self._step(number, step) for number, step in numbered}

    def _step(self, number: int, step: Mapping[str, Any]) -> Step:
        name, operands, result = step["op"], tuple(step["operands"]), self.types[number]
        if "loop" in step:
            return Step(name, (), None, step["loop"])
        if name == "tensor.extract":
            return Step(name, operands, partial(_extract, step), exact=True)
        if "value" in step:
            return Step(name, (), partial(np.asarray, stored_as(step["value"], result)), exact=True)
        return _computing(step, self.types[operands[0]], result)

    def needed_for(self, wanted: Iterable[int]) -> set[int]:
        needed = set(wanted)
        for number in reversed(self.steps):
            if number in needed:
                needed.update(self.steps[number].operands)
        return needed

    def evaluator(self, wanted: Sequence[int]) -> Callable[..., list[Array]]:
        """A function from the arguments and the loops' counters, to the values in `wanted`."""
        needed = self.needed_for(wanted)
        steps = {number: step for number, step in self.steps.items() if number in needed}
        last_use = {value: number for number, step in steps.items() for value in step.operands}
        last_use.update(dict.fromkeys(wanted, -1))
        # A new array that dies may hold the next result, unless it has a view.
        viewed = {v for s in steps.values() if not s.takes_out for v in s.operands}
        spare = {number for number, step in steps.items() if step.takes_out} - viewed

        def evaluate(arguments: Sequence[Array], counters: Sequence[Array] = ()) -> list[Array]:
            values = dict(enumerate(arguments))
            for number, step in steps.items():
                operands, dtype = [values[value] for value in step.operands], self.types[number]
                dead = {v: values.pop(v) for v in {*step.operands} if last_use[v] == number}
                if step.function is None:
                    result = counters[step.loop]
                elif step.takes_out and (free := [dead[v] for v in dead if v in spare]):
                    result = _into(free[0], step.function, operands, dtype)
                else:
                    result = step.function(*operands)
                values[number] = _rounded(np.asarray(result), dtype, step.exact)
            return [values[value] for value in wanted]

        return evaluate


def _into(buffer: Array, function: Definition, operands: Sequence[Array], dtype: DType) -> Any:
    fits = buffer.dtype == working_type(dtype) and buffer.shape == np.broadcast(*operands).shape
    return function(*operands, out=buffer if fits else None)


def _rounded(x: Array, dtype: DType, exact: bool) -> Array:
    if dtype is DType.BOOL and x.dtype.kind in "iu":
        return np.asarray(x & 1, bool)
    return x if exact and x.dtype == working_type(dtype) else stored_as(x, dtype)
