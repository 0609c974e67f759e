"""Does a session carry the state? It, beside the same binary with the state passed by hand.

Both run the same kernels on the same values, so they must agree exactly.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tcomp.binary.model import Package, Program
from tcomp.checker.compare.arrays import Comparison, Verdict, failure, identical, same
from tcomp.checker.stateful.interface import State
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.runtime.arguments import returned
from tcomp.runtime.binary import Binary


class Departure(NamedTuple):
    what: str
    """Such as "state 'cache'"."""
    comparison: Comparison


class Witness:
    """One session, used as roughly as a caller may: every array that it has seen is overwritten."""

    def __init__(
        self, package: Package, interfaces: Sequence[Program], device: str, strict: bool
    ) -> None:
        self._binary, self._interfaces, self._strict = Binary(package, device), interfaces, strict
        self._session = self._binary.session()
        self._names = dict.fromkeys(
            (declared.state, port.state)
            for interface, program in zip(interfaces, package.programs, strict=True)
            for declared, port in zip(interface.inputs, program.inputs, strict=True)
            if declared.state
        )
        """Each state's name in the source, and that under which some program keeps it."""
        self._earlier: list[tuple[str, Array, Array]] = []
        """The last step's results, which are the caller's now, and copies of them."""

    def holds(self, state: State) -> Iterator[Departure]:
        held = self._session.state()
        for name, own in self._names:
            copy = "" if own == name else f", of which a program has its own copy '{own}',"
            if own in held:
                expected = convert(state[name], DType.of(held[own].dtype))
                yield from _differences(f"state '{name}'{copy}", held[own], expected)
            else:
                yield Departure(f"state '{name}'", Comparison(Verdict.FAIL, "it is not kept"))

    def step(
        self, index: int, given: Mapping[int, Array], expected: Sequence[Array], state: State
    ) -> Iterator[Departure]:
        """`expected` has every result of the pure function, and `state` is what it leaves."""
        interface, lent = self._interfaces[index], {i: x.copy() for i, x in given.items()}
        try:
            results = self._session.run(*lent.values(), function=index, strict=self._strict)
        except Error as error:
            yield Departure("the run", Comparison(Verdict.FAIL, f"it stops: {error.message}"))
            return
        yield from self.holds(state)
        named = _named(interface, len(given), expected)
        for (name, wanted), result in zip(named.items(), results, strict=True):
            yield from _differences(f"result {name}", result, wanted)
        for i, array in lent.items():
            yield from _differences(f"argument {interface.inputs[i].name}", array, given[i])
        for name, result, copy in self._earlier:
            yield from _differences(f"the last step's result {name}", result, copy)
        for array in (*lent.values(), *results):
            array[...] = array == 0
        self._earlier = [(name, x, x.copy()) for name, x in zip(named, results, strict=True)]
        yield from _when("once the caller overwrites its arrays", self.holds(state))

    def apart(
        self, index: int, given: Mapping[int, Array], expected: Sequence[Array], state: State
    ) -> Iterator[Departure]:
        """The first step again, outside the session, whose `state` must not be read or written."""
        results = self._binary.run(*given.values(), function=index, strict=self._strict)
        named = _named(self._interfaces[index], len(given), expected)
        for (name, wanted), result in zip(named.items(), results, strict=True):
            yield from _differences(f"result {name} of another session", result, wanted)
        yield from _when("once another session has run", self.holds(state))

    def reset(self, initial: State) -> Iterator[Departure]:
        self._session.reset()
        yield from _when("once it is reset", self.holds(initial))


def _named(interface: Program, count: int, results: Sequence[Array]) -> dict[str, Array]:
    return {interface.outputs[i].name: results[i] for i in returned(interface, count)}


def _when(circumstance: str, departures: Iterator[Departure]) -> Iterator[Departure]:
    return (each._replace(what=f"{circumstance}, {each.what}") for each in departures)


def _differences(what: str, actual: Array, expected: Array) -> Iterator[Departure]:
    if (got := TensorSpec.of(actual)) != (spec := TensorSpec.of(expected)):
        yield Departure(what, Comparison(Verdict.FAIL, f"got {got}, expected {spec}"))
    elif not identical(actual, expected):
        with np.errstate(invalid="ignore"):
            if (wrong := ~same(actual, expected)).any():
                yield Departure(what, failure(actual, expected, wrong))
