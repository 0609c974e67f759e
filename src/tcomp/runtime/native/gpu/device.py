"""What generated kernels need of whatever runs them: a GPU, or its emulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from tcomp.core.dtypes import Array, round_up

ALIGNMENT = 256
"""Bytes. Every buffer starts at a multiple of this, and has room up to the next."""


def room(nbytes: int) -> int:
    return round_up(max(nbytes, 1), ALIGNMENT)


class Entry(NamedTuple):
    """A kernel. Its parameters are pointers to global memory, and its grid has one dimension."""

    name: str
    """Of its function. Entries of one name are equal."""
    chip: str
    """The target that it is for, such as sm_80."""
    ir: str
    """A whole LLVM module."""
    blocks: int
    threads: int
    """In a block."""
    shared_bytes: int
    """For a block, as dynamic shared memory."""


class Call(NamedTuple):
    entry: Entry
    arguments: Sequence[int]
    """Addresses on the device."""


class Memory(Protocol):
    """It is freed when it is collected."""

    @property
    def address(self) -> int: ...


class Device(ABC):
    """Any thread may use it, and several at once. It raises `Error` for whatever fails."""

    @abstractmethod
    def allocate(self, size: int) -> Memory:
        """A positive multiple of `ALIGNMENT` bytes, which hold anything."""

    @abstractmethod
    def upload(self, address: int, array: Array) -> None:
        """The bytes of a contiguous array. Calls that are started later see them."""

    @abstractmethod
    def download(self, address: int, array: Array) -> None:
        """Into a contiguous array, once the calls that this thread has started are done."""

    @abstractmethod
    def record(self, calls: Sequence[Call]) -> Callable[[], None]:
        """What starts those calls in order, each time that it is called. It need not wait."""
