"""A binary's contents, as Python values. `schema.fbs` says how each is stored."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from tcomp.core.dtypes import Array, TensorSpec
from tcomp.core.errors import Error, Location
from tcomp.core.limits import within_memory
from tcomp.layout.mesh import ONE_CHIP, Mesh, MeshSharding, outer_spec
from tcomp.layout.placement import Placement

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
    """Booleans, numbers, strings, arrays, programs, and tuples and dicts of those."""
    location: Location
    host_reason: str | None = None
    version: int = 1
    completes: tuple[str, ...] | None = None
    """The TTIR ops that it finishes, where recorded: none, if it is only a step towards one."""

    @property
    def keywords(self) -> dict[str, Any]:
        """The attributes for its kernel. A config only says how a device goes about the work."""
        return {name: value for name, value in self.attributes.items() if name != "config"}

    @property
    def programs(self) -> "list[Program]":
        """The programs that this op calls, such as a loop's body."""
        values = self.attributes.values()
        flat = (item for value in values for item in (value if type(value) is tuple else [value]))
        return [item for item in flat if isinstance(item, Program)]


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
    state: str = ""
    """The state whose value it takes, or whose next value it gives."""
    is_hidden: bool = False
    """Whether the source's own signature lacks it, so that no caller sees it."""
    sharding: MeshSharding | None = None
    """How the whole, which callers pass or get, is cut among the chips."""
    presharded: Mesh | None = None
    """The axes in front, if callers pass or get each chip's part."""

    @property
    def chips(self) -> Mesh:
        """The first two sizes of its stack."""
        return self.sharding.chips if self.sharding else self.presharded or ONE_CHIP


@dataclass(frozen=True)
class Program:
    name: str
    tensors: tuple[TensorType, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup: tuple[Op, ...]
    ops: tuple[Op, ...]
    location: Location
    residents: tuple[int, ...] = ()
    """The tensors that hold weights, which count as on the device for the whole run."""
    globals: Mapping[int, int] = field(default_factory=dict)
    """A number for each tensor that depends on weights alone. Those with one number are equal, in
    whichever of the package's programs."""

    def spec(self, port: Port) -> TensorSpec:
        """What callers pass or get. The port's tensor is one chip's."""
        return outer_spec(self.tensors[port.tensor].spec, port.sharding, port.presharded)

    def walk(self) -> Iterator[Op]:
        """Every op, with those of the programs that they call."""
        for op in (*self.setup, *self.ops):
            yield op
            for called in op.programs:
                yield from called.walk()


@dataclass(frozen=True)
class Package:
    target: str
    programs: tuple[Program, ...]
    device: Mapping[str, Any] = field(default_factory=dict)
    """The figures in which the device differs from the target's."""
    state: Mapping[str, Array] = field(default_factory=dict)
    """What each piece starts as."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """What the source says of itself, such as a language model's context."""
    has_weights: bool = True
    """If not, its constants are stand-ins: it can be sized, and not run."""
    file: str | None = None
    """The file that it was read from, if any."""
    mesh: Mesh = ONE_CHIP
    """Each of its chips runs every program."""

    @contextmanager
    def distrusted(self) -> Iterator[None]:
        """A checksum shows that a file is whole, not that tcomp wrote it.

        If its ops contradict one another, numpy or a kernel objects, and that is the file's fault.
        """
        try:
            with within_memory():
                yield
        except Exception as error:
            if self.file is None or isinstance(error, Error | OSError | Warning):
                raise
            reason = f"{type(error).__name__}: {error}"
            raise Error(f"the binary is malformed: {reason}", Location(self.file)) from error
