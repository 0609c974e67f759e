"""A binary's contents, as Python values. `schema.fbs` says how each is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from tcomp.dtypes import TensorSpec
from tcomp.errors import Location
from tcomp.targets.tenstorrent import Placement

ABSENT = -1
"""In place of a tensor's number, for an optional operand that is not given."""


class TensorType(NamedTuple):
    spec: TensorSpec
    placement: Placement


@dataclass(frozen=True)
class Op:
    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    attributes: Mapping[str, Any]
    """Booleans, numbers, strings, arrays, and tuples of those."""
    location: Location
    host_reason: str | None = None
    version: int = 1


class Family(IntEnum):
    NORMAL = 0
    UNIFORM = 1
    INTEGERS = 2


class Distribution(NamedTuple):
    """A mean and a deviation, or a lower and an upper bound."""

    family: Family = Family.NORMAL
    first: float = 0.0
    second: float = 1.0


STANDARD_NORMAL = Distribution()


@dataclass(frozen=True)
class Port:
    name: str
    tensor: int
    location: Location
    distribution: Distribution = STANDARD_NORMAL


@dataclass(frozen=True)
class Program:
    name: str
    tensors: tuple[TensorType, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup: tuple[Op, ...]
    ops: tuple[Op, ...]
    location: Location

    def spec(self, port: Port) -> TensorSpec:
        return self.tensors[port.tensor].spec


@dataclass(frozen=True)
class Package:
    target: str
    programs: tuple[Program, ...]
