"""Hopper's asynchronous units, after the PTX ISA: mbarriers, bulk copies and `wgmma`.

Each finishes as late as it may. A bulk copy poisons its destination, and lands when its mbarrier is
waited on. A `wgmma` leaves tokens in its registers, which are NaNs that another `wgmma` may add to.
They become its sums once it has been waited for and an `asm` has pinned them, since without that
LLVM is free to read the registers before the wait.

An `Error` here says what a thread does wrong, and the caller says which thread, and where.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu import lanes
from tcomp.runtime.devices.gpu.emulator.memory import Buffer, Shared, global_bytes
from tcomp.runtime.devices.gpu.emulator.state import POISON, SHARED_BASE, TOKEN, TOKENS
from tcomp.runtime.devices.gpu.emulator.translate import Op, Site

WARPGROUP = 128

_MOST_COUNTED = (1 << 20) - 1
"""Of an mbarrier's arrivals, and of its bytes."""

_DESCRIPTOR_FIELDS = 0x3FFF_3FFF_3FFF
"""The address, and the leading and stride byte offsets. The other bits choose a swizzle."""


@dataclass
class _MBarrier:
    expected: int
    pending: int
    bytes: int = 0
    parity: int = 0
    """Of the phase that is under way."""
    copies: deque[tuple[Array, Array]] = field(default_factory=deque)
    """The destination and the source of each that is in flight."""


class _Multiplication(NamedTuple):
    group: int
    tokens: range
    factors: Array
    """Where they are in shared memory."""
    read: Array


@dataclass
class _Warpgroup:
    is_fenced: bool = False
    groups: int = 0
    next_token: int = 0
    in_flight: deque[_Multiplication] = field(default_factory=deque)


class Hopper:
    def __init__(self, records: Array, shared: Shared, buffers: Sequence[Buffer]) -> None:
        self._registers, self._shared, self._buffers = records["registers"], shared, buffers
        self.reset()

    def reset(self) -> None:
        self._mbarriers, self._warpgroups = dict[int, _MBarrier](), dict[int, _Warpgroup]()
        self._refused = set[tuple[int, ...]]()
        """The waits that have just failed, by their first thread and their operands."""

    @cached_property
    def sums(self) -> Array:
        """For each thread and token: the sum, or the token itself while a `wgmma` is in flight."""
        return np.zeros((len(self._registers), TOKENS), np.uint32)

    @cached_property
    def _partial_sums(self) -> Array:
        return np.zeros(self.sums.shape, np.float32)

    def require_idle(self) -> None:
        """The next block is given the same shared memory."""
        if any(each.copies for each in self._mbarriers.values()):
            raise Error("it exits with a bulk copy in flight")
        if any(each.in_flight for each in self._warpgroups.values()):
            raise Error("it exits with a wgmma in flight")

    def for_threads(self, site: Site, threads: Array) -> Array:
        """Runs an instruction of single threads, and gives those that can go on."""
        words = self._registers[threads, :32].view(np.int64)
        if site.op is Op.MBARRIER_WAIT:
            return self._try_wait(threads, words[:, :2])
        if site.op is Op.MBARRIER_ARRIVE:
            for address, count in Counter(words[:, 0].tolist()).items():
                for _ in range(count):
                    self._arrive(self._mbarrier(address))
            return threads
        for operands in words.tolist():
            if site.op is Op.MBARRIER_INIT:
                self._init(*operands[:2])
            elif site.op is Op.MBARRIER_EXPECT:
                self._arrive(self._mbarrier(operands[0]), _counted(operands[1], 0, "bytes"))
            else:
                self._copy(*operands)
        return threads

    def _init(self, address: int, count: int) -> None:
        self._shared.at(address, 8, 8)[:] = _MARK
        self._mbarriers[address] = _MBarrier(_counted(count, 1, "arrivals"), count)

    def _mbarrier(self, address: int) -> _MBarrier:
        if address not in self._mbarriers or (self._shared.at(address, 8, 8) != _MARK).any():
            raise Error(f"finds no mbarrier at shared byte {address - SHARED_BASE}")
        return self._mbarriers[address]

    def _arrive(self, mbarrier: _MBarrier, expected_bytes: int = 0) -> None:
        if not mbarrier.pending:
            raise Error(f"arrives at an mbarrier that has had all its {mbarrier.expected} arrivals")
        mbarrier.pending -= 1
        self._count(mbarrier, expected_bytes)

    def _count(self, mbarrier: _MBarrier, change: int) -> None:
        """A phase ends when no arrival and no byte is outstanding."""
        mbarrier.bytes += change
        if not mbarrier.pending and not mbarrier.bytes:
            mbarrier.pending, mbarrier.parity = mbarrier.expected, mbarrier.parity ^ 1
            self._shared.synchronize()

    def _copy(self, destination: int, source: int, size: int, address: int) -> None:
        if source % 16 or size % 16:
            raise Error(
                f"is misaligned: it copies {size} bytes from {source:#x}, not multiples of 16"
            )
        if (found := global_bytes(self._buffers, source, size)) is None:
            raise Error(f"is out of bounds in global memory, with {size} bytes from {source:#x}")
        (target := self._shared.at(destination, size, 16))[:] = POISON
        self._mbarrier(address).copies.append((target, found))

    def _try_wait(self, threads: Array, words: Array) -> Array:
        """It fails once, as it may on a GPU, and then holds the thread until the phase ends."""
        if (others := (words != words[0]).any(axis=1)).any():
            parts = (self._try_wait(threads[part], words[part]) for part in (~others, others))
            return np.concatenate(list(parts))
        address, parity = words[0].tolist()
        if parity not in (0, 1):
            raise Error(f"waits for the parity {parity}, which must be 0 or 1")
        mbarrier, wait = self._mbarrier(address), (int(threads[0]), address, parity)
        if mbarrier.parity == parity and wait not in self._refused:
            self._refused.add(wait)
            self._registers[threads, 0] = False
            return threads
        while mbarrier.parity == parity and mbarrier.copies:
            target, source = mbarrier.copies.popleft()
            target[:] = source
            self._count(mbarrier, -len(source))
        if mbarrier.parity == parity:
            return threads[:0]
        self._refused.discard(wait)
        self._registers[threads, 0] = True
        return threads

    def for_warpgroup(self, site: Site, number: int) -> None:
        state = self._warpgroups.setdefault(number, _Warpgroup())
        threads = slice(number * WARPGROUP, (number + 1) * WARPGROUP)
        if site.op is Op.WGMMA:
            self._multiply(state, threads, *site.shape)
        elif site.op is Op.WGMMA_FENCE:
            state.is_fenced = True
        elif site.op is Op.WGMMA_COMMIT:
            state.groups += 1
        else:
            self._retire(state, threads, int(self._registers[threads.start, :8].view(np.int64)[0]))

    def _multiply(self, state: _Warpgroup, threads: slice, n: int, dtype: str) -> None:
        count, partial = n // 2, self._partial_sums[threads]
        registers = self._registers[threads, : 4 * count].view(np.uint32)
        descriptors = self._registers[threads, 4 * count : 4 * count + 16].view(np.uint64)
        if (descriptors != descriptors[0]).any():
            raise Error("has other descriptors than the rest of its warpgroup")
        first = int(registers[0, 0]) - TOKEN
        if not (0 <= first <= TOKENS - count and (registers == _tokens(first, count)).all()):
            if not state.is_fenced:
                raise Error("starts on new registers with no wgmma.fence before")
            first = state.next_token if state.next_token + count <= TOKENS else 0
            state.next_token = first + count
            partial[:, first : first + count] = registers.view(np.float32)
        left, right = descriptors[0].tolist()
        factors = np.concatenate([self._factor(left, 64), self._factor(right, n)])
        read = self._halves()[factors]
        values = (
            read.view(np.float16)
            if dtype == "f16"
            else (read.astype(np.uint32) << 16).view(np.float32)
        )
        values = values.astype(np.float32, copy=False)
        with np.errstate(all="ignore"):
            partial[:, first : first + count] += (values[:64] @ values[64:].T).take(_sum_offsets(n))
        registers[:] = self.sums[threads, first : first + count] = _tokens(first, count)
        state.in_flight.append(
            _Multiplication(state.groups, range(first, first + count), factors, read)
        )

    def _halves(self) -> Array:
        return self._shared.bytes[: len(self._shared.bytes) // 2 * 2].view(np.uint16)

    def _factor(self, descriptor: int, rows: int) -> Array:
        """Where each of its elements is among `_halves`."""
        if descriptor & ~_DESCRIPTOR_FIELDS:
            raise Error(f"has the descriptor {descriptor:#x}, and the emulator knows no swizzle")
        address, leading, stride = ((descriptor >> bit & 0x3FFF) << 4 for bit in (0, 16, 32))
        offsets = _factor_offsets(rows, leading // 2, stride // 2)
        self._shared.at(address, 2 * int(offsets[-1, -1]) + 2, 16)
        return offsets + (address - SHARED_BASE) // 2

    def _retire(self, state: _Warpgroup, threads: slice, spared: int) -> None:
        """All but the latest `spared` of the committed groups."""
        done = set[range]()
        while state.in_flight and state.in_flight[0].group < state.groups - spared:
            oldest = state.in_flight.popleft()
            if (self._halves()[oldest.factors] != oldest.read).any():
                raise Error("waits for a wgmma whose factors were overwritten while it ran")
            done.add(oldest.tokens)
        for tokens in done - {each.tokens for each in state.in_flight}:
            where = threads, slice(tokens.start, tokens.stop)
            self.sums[where] = self._partial_sums[where].view(np.uint32)
        state.is_fenced = False


_MARK = np.frombuffer(b"mbarrier", np.uint8)
"""Stands in an mbarrier's bytes, so that a store over them shows."""


def _counted(count: int, least: int, what: str) -> int:
    if not least <= count <= _MOST_COUNTED:
        raise Error(f"has an mbarrier count {count:,} {what}, not {least} to {_MOST_COUNTED:,}")
    return count


def _tokens(first: int, count: int) -> Array:
    return np.arange(TOKEN + first, TOKEN + first + count, dtype=np.uint32)


@cache
def _sum_offsets(n: int) -> Array:
    """For each lane and register, its element of the 64 x `n` sums."""
    row, column = lanes.warpgroup_sum(*np.indices((WARPGROUP, n // 2)))
    return np.asarray(row * n + column)


@cache
def _factor_offsets(rows: int, leading: int, stride: int) -> Array:
    row, k = np.indices((rows, 16))
    return np.asarray(lanes.core_matrix_offset(row, k, leading, stride))
