"""What a program needs of its target: memory, and transfers to and from the host."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tcomp.binary.model import Program, TensorType
from tcomp.core.errors import Error, Location, byte_size

L1_SMALL = "l1_small"
"""The part of a Tenstorrent core's L1 in which kernels keep tables from one run to the next."""


def memory_name(space: str) -> str:
    return "L1-small" if space == L1_SMALL else space.upper()


class Allocation(NamedTuple):
    tensor: TensorType
    stored_bytes: int
    location: Location

    def __str__(self) -> str:
        spec, stored = self.tensor.spec, byte_size(self.stored_bytes)
        return f"{self.location}: {spec} takes {stored} to hold {byte_size(spec.nbytes)}"


class Kernel(NamedTuple):
    """An op, and the L1 that it takes on a core while it runs: buffers, halos and temporaries."""

    op: str
    bytes: int


@dataclass
class Peak:
    """The most of one memory in use at once. For L1, on the fullest core."""

    capacity: int
    bytes: int = 0
    location: Location | None = None
    live: list[Allocation] = field(default_factory=list)
    kernel: Kernel | None = None
    """What is running then, if part of the bytes are its own."""

    def reach(
        self,
        used: int,
        location: Location | None,
        live: Iterable[Allocation] = (),
        kernel: Kernel | None = None,
    ) -> bool:
        """Whether so many bytes are the new peak."""
        if is_new := used > self.bytes:
            self.bytes, self.location, self.live, self.kernel = used, location, list(live), kernel
        return is_new

    def note(self, live: Collection[Allocation], location: Location) -> int:
        """These are all that is in the memory at one time. Gives their bytes."""
        self.reach(used := sum(held.stored_bytes for held in live), location, live)
        return used


@dataclass
class Usage:
    peaks: dict[str, Peak]
    """By memory: "dram", "l1", and any other that the target has."""
    allocations: list[Allocation] = field(default_factory=list)
    history: list[dict[str, int]] = field(default_factory=list)
    """The bytes in use as each op ends, for a target that follows them."""
    descriptors: int = 0
    """The transfers that one run makes, and below, the bytes that they move."""
    transferred: int = 0
    weights: dict[int, Allocation] = field(default_factory=dict)
    """By tensor, those that stay in the device's memory between runs. A buffer stands once."""
    state: dict[str, Allocation] = field(default_factory=dict)
    """By name. Any that is kept on the host has that placement."""

    @staticmethod
    def of(**capacities: int) -> "Usage":
        return Usage({memory: Peak(capacity) for memory, capacity in capacities.items()})

    @property
    def fits(self) -> bool:
        return all(peak.bytes <= peak.capacity for peak in self.peaks.values())

    def require_fit(self, program: Program, target: str) -> None:
        for space, peak in self.peaks.items():
            if peak.bytes > peak.capacity:
                memory = memory_name(space) + " on one core" * space.startswith("l1")
                raise Error(
                    f"@{program.name} does not fit {target}: here it needs "
                    f"{byte_size(peak.bytes)} of {memory} ({peak.bytes:,} bytes), and there is "
                    f"{byte_size(peak.capacity)} ({peak.capacity:,}).{_causes(space, peak)}",
                    peak.location,
                )


def _causes(space: str, peak: Peak) -> str:
    causes = ""
    if peak.kernel and peak.kernel.bytes:
        what = "tables, which stay" if space == L1_SMALL else "kernel's buffers"
        causes = f" {peak.kernel.op} takes {peak.kernel.bytes:,} for its {what}."
    if largest := sorted(peak.live, key=lambda live: -live.stored_bytes)[:5]:
        causes += " The largest live tensors:" + "".join(f"\n  {each}" for each in largest)
    return causes
