"""Finding what a module's programs have in common, as they are serialized."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from tcomp.binary.model import ABSENT, Op, Program, TensorType
from tcomp.core.dtypes import Array, TensorSpec, convert, unbroadcast
from tcomp.core.errors import Error
from tcomp.ir.dense import DenseAttr
from tcomp.ir.locations import location_of
from tcomp.ir.state import State, states
from tcomp.ir.types import spec_of


class Numbering:
    """Value numbering of one program's work on weights, in a table that the programs share.

    Two tensors get one number if equal ops make them from equal constants.
    """

    def __init__(self, table: dict[Hashable, int]) -> None:
        self.numbers: dict[int, int] = {}
        self._table = table
        self._seen = Counter[Hashable]()

    def add(self, op: Op, constants: Iterable[object], types: Sequence[TensorType]) -> None:
        """`constants` are the op's properties in the IR, which tell two elided weights apart."""
        if op.programs or not all(t == ABSENT or t in self.numbers for t in op.operands):
            return
        dense = tuple(each for each in constants if isinstance(each, DenseAttr))
        operands = tuple(map(self.numbers.get, op.operands))
        work = op.name, operands, dense, _frozen(op.attributes, bool(dense))
        for position, tensor in enumerate(op.results):
            self._seen[key := (work, position, types[tensor])] += 1
            # A program that makes one value twice holds it twice.
            self.numbers[tensor] = self._table.setdefault((key, self._seen[key]), len(self._table))


def _frozen(value: Any, is_known: bool) -> Hashable:
    """`is_known` if the key has its arrays already."""
    match value:
        case Mapping():
            return tuple((name, _frozen(each, is_known)) for name, each in value.items())
        case tuple() | list():
            return tuple(_frozen(each, is_known) for each in value)
        case np.ndarray() if is_known:
            return None
        case np.ndarray() if not value.ndim:
            return value.dtype, value.tobytes()
        case np.ndarray() | Program():
            return object()
    return repr(value)  # 1, 1.0 and True are equal, and so are the two zeros.


def initial_state(functions: Iterable[FuncOp]) -> dict[str, Array]:
    first: dict[str, tuple[FuncOp, State]] = {}
    for function in functions:
        for state in states(function):
            other, earlier = first.setdefault(state.name, (function, state))
            where = f"in @{other.sym_name.data} and @{function.sym_name.data}"
            specs = _outer(earlier), _outer(state)
            if specs[0] != specs[1]:
                message = f"state '{state.name}' is {specs[0]} and {specs[1]}, {where}"
                raise Error(message, location_of(state.argument))
            if earlier.initial != state.initial:
                message = f"state '{state.name}' starts from different values {where}"
                raise Error(message, location_of(state.argument))
    return {name: _as_stored(state) for name, (_, state) in first.items()}


def _outer(state: State) -> TensorSpec:
    return spec_of(state.argument)._replace(shape=state.initial.spec.shape)


def _as_stored(state: State) -> Array:
    """In the type that the compiler has given it."""
    shape, dtype = _outer(state)
    return np.broadcast_to(convert(unbroadcast(state.initial.stored), dtype), shape)
