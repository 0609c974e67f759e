"""One call of a kernel: its blocks one after another, and within each the warps in turn.

A warp runs as far ahead of the others as its barriers allow, so a missing one shows. In a kernel
with `wgmma`, a warpgroup does. Odd blocks take theirs in the opposite order.
"""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from tcomp.core.dtypes import ceil_div
from tcomp.core.errors import Error, plural
from tcomp.runtime.devices.gpu.emulator import routines
from tcomp.runtime.devices.gpu.emulator.function import compiled
from tcomp.runtime.devices.gpu.emulator.hopper import WARPGROUP, Hopper
from tcomp.runtime.devices.gpu.emulator.memory import Buffer, Shared
from tcomp.runtime.devices.gpu.emulator.state import (
    BLOCK,
    EXITED,
    FRESH,
    LANE,
    LANE_ROUTINES,
    MIXED,
    READY,
    SHARED_BASE,
    Fault,
)
from tcomp.runtime.devices.gpu.emulator.translate import ARITY, Op, Site, translate
from tcomp.runtime.native import jit
from tcomp.runtime.native.gpu.device import Entry
from tcomp.runtime.native.gpu.kernels.kernel import vendor_of

TRIPS = 1 << 30
"""A thread whose loops go round more often than this is taken to be stuck."""

_SWEPT = 1 << 18
"""The threads of a plain kernel that run before Python gets to see a Ctrl-C."""

_FRAME_ALIGNMENT = 4096
_T = TypeVar("_T")
_Kernel, _Advance, _Sweep = (ctypes.CFUNCTYPE(*[ctypes.c_int64] * n) for n in (2, 3, 6))


class Kernel(NamedTuple):
    entry: Entry
    code: jit.Code
    sites: list[Site]
    parameters: int
    frame_bytes: int
    """What a lane keeps while it waits. It is 0 if lanes never do."""


@lru_cache(512)
def load(entry: Entry) -> Kernel:
    text, sites, parameters, is_coroutine = translate(entry)
    try:
        code = compiled(sha256(text.encode()).hexdigest(), lambda: text, level=0)
    except RuntimeError as error:
        raise Error(f"kernel {entry.name}: LLVM refuses it: {error}") from None
    return Kernel(entry, code, sites, parameters, _Kernel(code.address)(0) if is_coroutine else 0)


class Launch:
    def __init__(self, kernel: Kernel, arguments: Sequence[int], buffers: Sequence[Buffer]) -> None:
        """`buffers` are those that the arguments point into."""
        self._kernel, self._entry, self._sites = kernel, kernel.entry, kernel.sites
        self._arguments, self._buffers = arguments, buffers
        self._width, threads = vendor_of(self._entry.chip).LANES, self._entry.threads
        self._shared = Shared(self._entry.shared_bytes if kernel.frame_bytes else 0)
        self._block = np.zeros((), BLOCK)
        self._lanes = np.zeros(threads if kernel.frame_bytes else 1, LANE)
        self._lanes["block"] = self._block.ctypes.data
        self._at, self._faults = self._lanes["site"], self._lanes["fault"]
        self._words = self._lanes["registers"].view(np.int64)
        self._advance = _Advance(routines.native(routines.advance))
        self._first = self._lanes.ctypes.data
        self._hopper = Hopper(self._lanes, self._shared, buffers)
        self._tables = {
            "arguments": np.array(arguments, np.int64),
            "starts": np.array([each.address for each in buffers], np.int64),
            "ends": np.array([each.address + len(each.bytes) for each in buffers], np.int64),
            "warp_routines": np.array([site.routine for site in self._sites], np.int64),
            "shared": self._shared.bytes,
            "writers": self._shared.warps[0],
            "readers": self._shared.warps[1],
        }
        self._has_wgmma = any(site.op is Op.WGMMA for site in self._sites)
        if self._has_wgmma:
            self._tables["sums"] = self._hopper.sums
        for name, table in self._tables.items():
            self._block[name] = table.ctypes.data
        for name in LANE_ROUTINES:
            self._block[name] = routines.native(getattr(routines, name))
        self._block["kernel"], self._block["buffers"] = kernel.code.address, len(buffers)
        self._block["shared_bytes"] = len(self._shared.bytes)

    def run(self) -> None:
        try:
            if self._kernel.frame_bytes:
                with np.errstate(all="ignore"):
                    self._run_blocks()
            else:
                self._sweep()
        except Error as error:
            where = f"kernel {self._entry.name}, block {self._block['number']}"
            raise Error(f"{where}: {error.message}") from None

    def _sweep(self) -> None:
        sweep, threads = _Sweep(routines.native(routines.sweep)), self._entry.threads
        step = _SWEPT // threads
        for end in range(self._entry.blocks, 0, -step):
            sweep(self._first, end - 1, min(step, end), threads, TRIPS)
            self._raise_fault()

    def _run_blocks(self) -> None:
        lanes, threads, size = self._lanes, np.arange(self._entry.threads), self._kernel.frame_bytes
        if len(threads) % self._width and any(site.routine for site in self._sites):
            raise Error(
                f"it needs whole warps of {self._width}, and has {plural(len(threads), 'thread')}"
            )
        frames = np.empty(len(threads) * size + _FRAME_ALIGNMENT, np.uint8)
        first = ceil_div(frames.ctypes.data, _FRAME_ALIGNMENT) * _FRAME_ALIGNMENT
        lanes["frame"], lanes["thread"] = first + threads * size, threads
        lanes["warp"] = threads // self._width
        gangs = _cut(range(len(threads)), WARPGROUP if self._has_wgmma else self._width)
        for number in reversed(range(self._entry.blocks)):
            self._block["number"], lanes["site"], lanes["trips"] = number, FRESH, TRIPS
            lanes["landed"], lanes["is_fenced"] = lanes["issued"], 0
            self._shared.reset()
            self._hopper.reset()
            order = gangs[:: -1 if number % 2 else 1]
            while sum(map(self._run_ahead, order)) or self._pass_barrier():
                pass
            self._hopper.require_idle()

    def _run_ahead(self, gang: range) -> bool:
        """Whether those threads did anything that others may be waiting for."""
        warps = [(self._first + w.start * LANE.itemsize, len(w)) for w in _cut(gang, self._width)]
        has_served = False
        while True:
            reached = {self._advance(*warp) for warp in warps}
            if MIXED in reached:
                self._raise_fault()
            if READY in reached:
                continue
            if MIXED in reached or len(reached) > 1:
                runs = list(_runs(self._at[gang.start : gang.stop].tolist(), gang.start))
            else:
                runs = [(reached.pop(), gang)]
            if not sum(self._serve(self._sites[site], threads) for site, threads in runs):
                return has_served
            has_served = True

    def _serve(self, site: Site, threads: range) -> bool:
        """Whether any of those threads, which are at that site, can go on."""
        if site.op is None or site.op is Op.BARRIER:
            return False
        served, where = False, slice(threads.start, threads.stop)
        try:
            if site.op in (Op.WGMMA, Op.WGMMA_WAIT):
                if served := len(threads) == WARPGROUP:
                    self._hopper.for_warpgroup(site, where)
                    self._at[where] = READY
                return served
            operands = self._words[where, : ARITY[site.op]].tolist()
            for words, threads in _runs(operands, where.start):
                if self._hopper.for_threads(site.op, words, len(threads)):
                    self._at[threads.start : threads.stop], served = READY, True
        except Error as error:
            raise Error(f"thread {threads[0]} {error.message}, {_place(site)}") from None
        return served

    def _pass_barrier(self) -> bool:
        """Called when no lane can go on by itself. False once all have exited."""
        at, first = self._at, int(self._at[0])
        if (at == first).all() and (first == EXITED or self._sites[first].op is Op.BARRIER):
            at[:] = READY
            self._shared.synchronize()
            return first != EXITED
        sites, firsts, counts = (
            x.tolist() for x in np.unique(at, return_index=True, return_counts=True)
        )
        waits = any(self._sites[site].op is Op.MBARRIER_WAIT for site in sites)
        lines = (
            f"\n  {plural(count, 'thread')} from thread {thread}: "
            + ("exited" if site == EXITED else _place(self._sites[site]))
            for thread, count, site in sorted(zip(firsts, counts, sites, strict=True))
        )
        what = "are in a deadlock" if waits else "diverge at an instruction that needs them all"
        raise Error(f"its threads {what}:{''.join(lines)}")

    def _raise_fault(self) -> None:
        for first in self._faults.nonzero()[0][:1]:
            lane = self._lanes[first]
            what = self._describe(Fault(lane["fault"]), int(lane["fault_address"]))
            raise Error(
                f"thread {lane['thread']} {what}, {_place(self._sites[lane['fault_site']])}"
            )

    def _describe(self, fault: Fault, address: int) -> str:
        offset = address - SHARED_BASE
        match fault:
            case Fault.GLOBAL_BOUNDS:
                return f"is out of bounds in global memory, {self._near(address)}"
            case Fault.SHARED_BOUNDS:
                return f"is out of bounds at byte {offset} of {len(self._shared.bytes)} shared ones"
            case Fault.MISALIGNED:
                return f"is misaligned: its address is a multiple of only {address & -address}"
            case Fault.RACE:
                return f"races with another warp for shared byte {offset}, with no barrier between"
            case Fault.DIVISION:
                return "divides by zero, or the least integer by -1"
            case Fault.TRAP:
                return "traps"
            case Fault.RUNAWAY:
                return f"is still looping after {TRIPS:,} trips"

    def _near(self, address: int) -> str:
        if not self._arguments:
            return f"at {address:#x}"
        nearest = min(self._arguments, key=lambda argument: abs(address - argument))
        room = next(each.room(nearest) for each in self._buffers if each.room(nearest))
        position = self._arguments.index(nearest)
        return f"at byte {address - nearest} of argument {position}, which has {room}"


def _cut(threads: range, size: int) -> list[range]:
    return [threads[start : start + size] for start in range(0, len(threads), size)]


def _runs(values: Iterable[_T], start: int) -> Iterator[tuple[_T, range]]:
    """Each value, with the neighbouring threads that have it.

    >>> list(_runs([7, 5, 5], 32))
    [(7, range(32, 33)), (5, range(33, 35))]
    """
    for value, same in groupby(values):
        yield value, range(start, start := start + len(list(same)))


def _place(site: Site) -> str:
    text = site.text if len(site.text) <= 160 else f"{site.text[:160]}..."
    return f"at line {site.line}: {text}"
