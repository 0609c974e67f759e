"""Hopper's asynchronous units, after the PTX ISA: mbarriers, bulk copies and `wgmma`.

Each finishes as late as it may. A bulk copy poisons its destination, and lands when its mbarrier is
waited on. A `wgmma` leaves tokens in its registers, which are NaNs that another `wgmma` may add to.
They become its sums once it has been waited for and an `asm` has pinned them, since without that
LLVM is free to read the registers before the wait.

An `Error` here says what a thread does wrong, and the caller says which thread, and where.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu import lanes
from tcomp.runtime.devices.gpu.emulator.memory import Buffer, Shared, global_bytes
from tcomp.runtime.devices.gpu.emulator.state import MBARRIER, POISON, SHARED_BASE, TOKEN, TOKENS
from tcomp.runtime.devices.gpu.emulator.translate import Op, Site

WARPGROUP = 128

_MOST_COUNTED = (1 << 20) - 1
"""Of an mbarrier's arrivals, and of its bytes."""

_DESCRIPTOR_FIELDS = 0x3FFF_3FFF_3FFF
"""The address, and the leading and stride byte offsets. The other bits choose a swizzle."""


@dataclass
class _MBarrier:
    word: Array
    """Its bytes in shared memory, where a lane can see its parity."""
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
    read: bytes


@dataclass
class _Warpgroup:
    next_token: int = 0
    sums: dict[range, Array] = field(default_factory=dict)
    """The matrix that each run of tokens stands for."""
    in_flight: deque[_Multiplication] = field(default_factory=deque)


class Hopper:
    def __init__(self, records: Array, shared: Shared, buffers: Sequence[Buffer]) -> None:
        self._registers = records["registers"].view(np.uint32)
        self._groups, self._is_fenced = records["wgmma_groups"], records["is_fenced"]
        self._shared, self._buffers = shared, buffers
        self._halves = shared.bytes[: len(shared.bytes) // 2 * 2].view(np.uint16)
        self._factors = dict[tuple[bytes, int], Array]()
        self.reset()

    def reset(self) -> None:
        self._mbarriers = dict[int, _MBarrier]()
        self._warpgroups = defaultdict[int, _Warpgroup](_Warpgroup)

    @cached_property
    def sums(self) -> Array:
        """For each thread and token: the sum, or the token itself while a `wgmma` is in flight."""
        return np.zeros((len(self._registers), TOKENS), np.uint32)

    def require_idle(self) -> None:
        """The next block is given the same shared memory."""
        if any(each.copies for each in self._mbarriers.values()):
            raise Error("it exits with a bulk copy in flight")
        if any(each.in_flight for each in self._warpgroups.values()):
            raise Error("it exits with a wgmma in flight")

    def for_threads(self, op: Op, operands: Sequence[int], count: int) -> bool:
        """So many threads each run that instruction. Gives whether they can go on."""
        if op is Op.MBARRIER_WAIT:
            return self._wait(*operands)
        for _ in range(count):
            if op is Op.MBARRIER_INIT:
                self._init(*operands)
            elif op is Op.BULK_COPY:
                self._copy(*operands)
            else:
                self._arrive(*operands)
        return True

    def _init(self, address: int, count: int) -> None:
        (word := self._shared.at(address, 8, 8).view(np.int64))[0] = MBARRIER
        self._mbarriers[address] = _MBarrier(word, _counted(count, 1, "arrivals"), count)

    def _mbarrier(self, address: int) -> _MBarrier:
        found = self._mbarriers.get(address)
        if not found or found.word[0] != MBARRIER + found.parity:
            raise Error(f"finds no mbarrier at shared byte {address - SHARED_BASE}")
        return found

    def _arrive(self, address: int, expected_bytes: int = 0) -> None:
        if not (mbarrier := self._mbarrier(address)).pending:
            raise Error(f"arrives at an mbarrier that has had all its {mbarrier.expected} arrivals")
        mbarrier.pending -= 1
        self._count(mbarrier, _counted(expected_bytes, 0, "bytes"))

    def _count(self, mbarrier: _MBarrier, change: int) -> None:
        """A phase ends when no arrival and no byte is outstanding."""
        mbarrier.bytes += change
        if not mbarrier.pending and not mbarrier.bytes:
            mbarrier.pending, mbarrier.parity = mbarrier.expected, mbarrier.parity ^ 1
            mbarrier.word[0] = MBARRIER + mbarrier.parity
            self._shared.synchronize()

    def _copy(self, destination: int, source: int, size: int, address: int) -> None:
        if source % 16 or size % 16:
            raise Error(f"is misaligned: {source:#x} and {size} bytes must be multiples of 16")
        if (found := global_bytes(self._buffers, source, size)) is None:
            raise Error(f"is out of bounds in global memory, with {size} bytes from {source:#x}")
        (target := self._shared.at(destination, size, 16)).fill(POISON)
        self._mbarrier(address).copies.append((target, found))

    def _wait(self, address: int, parity: int) -> bool:
        if parity not in (0, 1):
            raise Error(f"waits for the parity {parity}, which must be 0 or 1")
        mbarrier = self._mbarrier(address)
        while mbarrier.parity == parity and mbarrier.copies:
            target, source = mbarrier.copies.popleft()
            target[:] = source
            self._count(mbarrier, -len(source))
        return mbarrier.parity != parity

    def for_warpgroup(self, site: Site, threads: slice) -> None:
        state = self._warpgroups[threads.start]
        if site.op is Op.WGMMA:
            self._multiply(state, threads, *site.shape)
        else:
            self._retire(state, threads, spared=int(self._registers[threads.start, 0]))

    def _multiply(self, state: _Warpgroup, threads: slice, n: int, dtype: DType) -> None:
        descriptors = self._registers[threads, n // 2 : n // 2 + 4].tobytes()
        if descriptors != descriptors[:16] * WARPGROUP:
            raise Error("has other descriptors than the rest of its warpgroup")
        if (key := (descriptors[:16], n)) not in self._factors:
            left, right = np.frombuffer(key[0], np.uint64).tolist()
            self._factors[key] = np.concatenate([self._factor(left, 64), self._factor(right, n)])
        tokens, factors = self._accumulator(state, threads, n), self._factors[key]
        read = self._halves.take(factors)
        values = read.view(dtype.numpy).astype(np.float32)
        state.sums[tokens] += values[:64] @ values[64:].T
        group = int(self._groups[threads.start])
        state.in_flight.append(_Multiplication(group, tokens, factors, read.tobytes()))

    def _accumulator(self, state: _Warpgroup, threads: slice, n: int) -> range:
        """The tokens in the registers. If they hold numbers, they get new ones."""
        count = n // 2
        registers = self._registers[threads, :count]
        tokens = range(first := int(registers[0, 0]) - TOKEN, first + count)
        if tokens not in state.sums or registers.tobytes() != _spelt(tokens).tobytes():
            if not self._is_fenced[threads].all():
                raise Error("starts on new registers with no wgmma.fence before")
            first = state.next_token if state.next_token + count <= TOKENS else 0
            tokens, state.next_token = range(first, first + count), first + count
            state.sums[tokens] = np.empty((64, n), np.float32)
            state.sums[tokens].put(_sum_offsets(n), registers.view(np.float32))
            registers[:] = _spelt(tokens)
        if not any(each.tokens == tokens for each in state.in_flight):
            self.sums[threads, tokens.start : tokens.stop] = registers
        return tokens

    def _factor(self, descriptor: int, rows: int) -> Array:
        """Where each of its elements is in shared memory, in steps of 16 bits."""
        if descriptor & ~_DESCRIPTOR_FIELDS:
            raise Error(f"has the descriptor {descriptor:#x}, and the emulator knows no swizzle")
        address, leading, stride = ((descriptor >> bit & 0x3FFF) << 4 for bit in (0, 16, 32))
        row, k = np.indices((rows, 16))
        offsets: Array = lanes.core_matrix_offset(row, k, leading // 2, stride // 2)
        self._shared.at(address, 2 * int(offsets.max()) + 2, 16)
        return offsets + (address - SHARED_BASE) // 2

    def _retire(self, state: _Warpgroup, threads: slice, spared: int) -> None:
        """All but the latest `spared` of the committed groups."""
        done, first_spared = set[range](), self._groups[threads.start] - spared
        while state.in_flight and state.in_flight[0].group < first_spared:
            oldest = state.in_flight.popleft()
            if self._halves.take(oldest.factors).tobytes() != oldest.read:
                raise Error("waits for a wgmma whose factors were overwritten while it ran")
            done.add(oldest.tokens)
        for tokens in done - {each.tokens for each in state.in_flight}:
            held = state.sums[tokens].take(_sum_offsets(2 * len(tokens)))
            self.sums[threads, tokens.start : tokens.stop] = held.view(np.uint32)
        self._is_fenced[threads] = 0


def _counted(count: int, least: int, what: str) -> int:
    if not least <= count <= _MOST_COUNTED:
        raise Error(f"has an mbarrier count {count:,} {what}, not {least} to {_MOST_COUNTED:,}")
    return count


@lru_cache(64)
def _spelt(tokens: range) -> Array:
    """As a warpgroup's registers hold them."""
    return np.tile(np.array(tokens, np.uint32) + TOKEN, (WARPGROUP, 1))


@cache
def _sum_offsets(n: int) -> Array:
    """For each lane and register, its element of the 64 x `n` sums."""
    row, column = lanes.warpgroup_sum(*np.indices((WARPGROUP, n // 2)))
    return np.asarray(row * n + column)
