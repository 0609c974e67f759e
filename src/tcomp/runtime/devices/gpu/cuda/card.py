"""Finding a GPU, and whether it and its driver can run a target's PTX."""

from ctypes import create_string_buffer
from typing import NamedTuple

from tcomp.core.errors import Error, plural
from tcomp.runtime.devices.gpu.cuda.driver import Attribute, Driver, DriverError, Result

Capability = tuple[int, int]


class Needs(NamedTuple):
    """From the PTX ISA: the notes on `.target`, and the table of releases."""

    capability: Capability
    cuda: int
    """The first to read the target's version of PTX, in the form of `Driver.version`."""
    is_portable: bool = True
    """To GPUs of a later capability."""

    def is_met_by(self, capability: Capability) -> bool:
        return capability >= self.capability if self.is_portable else capability == self.capability


NEEDS = {
    "sm_80": Needs((8, 0), 11_000),
    "sm_90": Needs((9, 0), 12_000),
    "sm_90a": Needs((9, 0), 12_000, is_portable=False),
}


class Card(NamedTuple):
    handle: int
    ordinal: int
    name: str
    capability: Capability
    shared_bytes: int
    """What a block may have without asking."""
    most_shared_bytes: int

    def __str__(self) -> str:
        return f"cuda:{self.ordinal} ({self.name})"

    @property
    def chips(self) -> list[str]:
        """The targets that it runs. The last makes the most of it."""
        return [chip for chip, needs in NEEDS.items() if needs.is_met_by(self.capability)]


def find(driver: Driver, ordinal: int, chip: str) -> Card:
    """The GPU of that number, if it runs kernels for `chip`."""
    driver.require_own()
    needs = NEEDS[chip]
    if driver.version < needs.cuda:
        raise Error(
            f"kernels for {chip} need a driver for CUDA {_release(needs.cuda)} or later, and this "
            f"one is for CUDA {_release(driver.version)}; update the NVIDIA driver"
        )
    if not 0 <= ordinal < (count := _count(driver)):
        raise Error(f"there is no cuda:{ordinal}: the NVIDIA driver sees {plural(count, 'GPU')}")
    card = _describe(driver, ordinal)
    if chip not in card.chips:
        remedy = f"compile for {card.chips[-1]}" if card.chips else "tcomp has no target for it"
        raise Error(
            f"a binary for {chip} needs compute capability {_dotted(needs.capability)}"
            f"{' or later' if needs.is_portable else ' exactly'}, "
            f"and {card} has {_dotted(card.capability)}; {remedy}"
        )
    return card


def _count(driver: Driver) -> int:
    try:
        driver.call("cuInit", 0)
    except DriverError as error:
        if error.result == Result.NO_DEVICE:
            return 0
        if error.result == Result.NOT_INITIALIZED:
            error.message += "; was this process forked from one that had used CUDA?"
        raise
    return driver.get("cuDeviceGetCount")


def _describe(driver: Driver, ordinal: int) -> Card:
    handle, name = driver.get("cuDeviceGet", ordinal), create_string_buffer(256)
    driver.call("cuDeviceGetName", name, len(name), handle)
    has = {each: driver.get("cuDeviceGetAttribute", each, handle) for each in Attribute}
    return Card(
        handle,
        ordinal,
        name.value.decode(errors="replace"),
        (has[Attribute.CAPABILITY_MAJOR], has[Attribute.CAPABILITY_MINOR]),
        has[Attribute.SHARED_BYTES],
        has[Attribute.SHARED_BYTES_ON_REQUEST],
    )


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def _release(version: int) -> str:
    """
    >>> _release(12_040)
    '12.4'
    """
    return _dotted(divmod(version // 10, 100))
