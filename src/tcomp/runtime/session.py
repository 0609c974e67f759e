"""A binary's state, from one run to the next."""

import copy
from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tcomp.binary.globals import state_ports
from tcomp.binary.model import Package, Program
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error
from tcomp.runtime.arguments import (
    Function,
    Parameter,
    conform,
    parameters,
    passed,
    returned,
    select,
)
from tcomp.runtime.machine import Runner
from tcomp.runtime.steps import owned


class _Signature(NamedTuple):
    """Of a program, for a caller that gives so many arrays."""

    passed: list[int]
    parameters: list[Parameter]
    returned: list[int]
    has_state: bool

    @staticmethod
    def of(program: Program, count: int) -> "_Signature":
        places, has_state = passed(program, count), bool(state_ports(program))
        return _Signature(places, parameters(program, places), returned(program, count), has_state)


class Session:
    """One copy of a binary's state, which its runs update in place. Get one from `Binary.session`.

    Sessions share their binary's weights, and nothing else. Threads that share one take turns.
    """

    def __init__(self, package: Package, prepared: Callable[[int, bool], Runner]) -> None:
        self._package, self._prepared, self._turn = package, prepared, Lock()
        self._values: dict[str, Any] = {}
        """For the state that a run has touched, whatever its runner gave."""
        self._failure = ""
        self._signatures: dict[tuple[int, int], _Signature] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """So a copy has a state of its own."""
        with self._turn:
            values = {name: np.array(value) for name, value in self._values.items()}
            kept = {"_values": values, "_failure": self._failure}
        return Session, (self._package, self._prepared), kept

    def __deepcopy__(self, memo: object) -> "Session":
        """Weights never change, so they are still shared."""
        return copy.copy(self)

    def reset(self) -> None:
        """Back to the initial state, also after a run has failed."""
        with self._turn:
            self._values, self._failure = {}, ""

    def run(
        self, *arrays: ArrayLike, function: Function = None, strict: bool = False
    ) -> list[Array]:
        """As `Binary.run`, but from the state that the last run left.

        If the arguments are refused, the state is as it was. A run that fails later may have
        changed a part of it, so the session then refuses all use until it is reset.
        """
        index = select([program.name for program in self._package.programs], function)
        program = self._package.programs[index]
        if (index, len(arrays)) not in self._signatures:
            self._signatures[index, len(arrays)] = _Signature.of(program, len(arrays))
        places, wanted, outputs, has_state = self._signatures[index, len(arrays)]
        given = dict(zip(places, conform(arrays, wanted, program.location), strict=True))
        with self._package.distrusted():
            runner = self._prepared(index, strict)
            if not has_state:
                return runner(list(given.values()))
            with self._turn:
                results = self._step(index, runner, given)
        return [
            _copy(results[i], program.spec(port).dtype) if port.state else results[i]
            for i in outputs
            for port in [program.outputs[i]]
        ]

    def state(self) -> dict[str, Array]:
        """A copy of each buffer and cache, by name."""
        with self._turn:
            self._require_usable()
            return {
                name: _copy(self._values.get(name, initial), DType.of(initial.dtype))
                for name, initial in self._package.state.items()
            }

    def _step(self, index: int, runner: Runner, given: dict[int, Array]) -> list[Any]:
        self._require_usable()
        program, inputs = self._package.programs[index], []
        for i, port in enumerate(program.inputs):
            if not port.state:
                inputs.append(given[i])
            elif i in given or port.state not in self._values:
                start = given.get(i, self._package.state[port.state])
                # On a mesh the runner makes the copy, as it cuts the state.
                inputs.append(start if self._package.mesh.size > 1 else owned(start))
            else:
                inputs.append(self._values[port.state])
        try:
            results = runner(inputs, in_place=True)
            pairs = zip(program.outputs, results, strict=True)
            self._values |= {port.state: value for port, value in pairs if port.state}
        except BaseException as error:
            reason = error.message if isinstance(error, Error) else type(error).__name__
            self._values, self._failure = {}, f"a run of @{program.name} failed ({reason})"
            raise
        return results

    def _require_usable(self) -> None:
        if self._failure:
            raise Error(f"this session's state is lost, since {self._failure}; call reset()")


def _copy(value: Any, dtype: DType) -> Array:
    return np.array(convert(np.asarray(value), dtype), order="C")
