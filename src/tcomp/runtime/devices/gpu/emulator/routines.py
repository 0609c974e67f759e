"""Native code that every kernel shares: what runs its lanes, and what they call. Each routine here
writes its own IR, and is compiled once."""

from collections.abc import Callable, Hashable
from inspect import signature

from tcomp.core.dtypes import DType
from tcomp.runtime.devices.gpu.emulator.function import Function, Record, compiled
from tcomp.runtime.devices.gpu.emulator.state import (
    COPIES,
    COPY,
    FRESH,
    MBARRIER,
    MIXED,
    POISON,
    READY,
    SHARED_BASE,
    TOKEN,
    TOKENS,
    Fault,
)
from tcomp.runtime.native import jit
from tcomp.runtime.native.ir import Index, Number, Vector

_BURST = 1 << 14
"""The most instructions across its lanes that a warp runs before Python gets to see a Ctrl-C."""

_SEVERAL = 0xFF
"""Among a byte's readers. One warp is noted as its number plus 1."""

_loaded = dict[Hashable, jit.Code]()
"""Addresses outlive every call, so when two threads compile a routine, both take the first's."""


def native(routine: Callable[..., None], *constants: Hashable) -> int:
    """The address of a routine, whose first parameters after the function are `constants`."""

    def text() -> str:
        fn = Function(len(signature(routine).parameters) - 1 - len(constants))
        routine(fn, *constants, *fn.parameters)
        return fn.module()

    if (key := (routine, *constants)) not in _loaded:
        _loaded.setdefault(key, compiled(f"{routine.__name__}{constants}", text))
    return _loaded[key].address


def sweep(fn: Function, last: Index, count: Index, threads: Index, trips: Index) -> None:
    """Runs `count` blocks of a kernel whose lanes never wait, until one faults. It goes backwards,
    so a store past the end of a thread's share is not mended by the next thread."""
    lane, block = fn.lane, fn.block()
    for b in fn.range(count):
        block["number"] = last - b
        for t in fn.range(threads):
            lane["thread"], lane["trips"] = threads - t - 1, trips
            fn.call(block["kernel"])
            for _ in fn.provided(lane["fault"], "ne", 0):
                fn.give(0)


def advance(fn: Function, count: Index) -> None:
    """Runs a warp of `count` lanes for as long as it needs nothing of Python. Gives the site of
    all its lanes, or `MIXED`, as it does after a fault."""
    block = fn.block()
    for _ in fn.range(_BURST):
        for i in fn.range(count):
            lane = fn.lane.after(i)
            site = lane["site"]
            for _ in fn.provided(site, "eq", FRESH):
                fn.call(block["kernel"], lane=lane)
            for _ in fn.provided(site, "eq", READY):
                fn.do(f"call void @llvm.coro.resume(ptr {fn.pointer(lane['frame']).name})")
            for _ in fn.provided(lane["fault"], "ne", 0):
                fn.give(MIXED)
        site = fn.lane["site"]
        for i in fn.range(count):
            for _ in fn.provided(fn.lane.after(i)["site"], "ne", site):
                fn.give(MIXED)
        routine = fn.item(block["warp_routines"], site)
        for _ in fn.provided(routine, "eq", 0):
            fn.give(site)
        fn.call(routine)
        for i in fn.range(count):
            fn.lane.after(i)["site"] = READY
    fn.give(READY)


def butterfly(fn: Function) -> None:
    """`shfl.sync.bfly` of a value and a mask: a lane reads the one whose number differs by it."""

    def source(lane: Number, mask: Index) -> Number:
        return mask.op("xor", lane) % 32

    _shuffle(fn, 32, source)


def permute(fn: Function) -> None:
    """`ds_bpermute_b32` of a value and an address, at which the lanes' values are 4 bytes apart."""
    _shuffle(fn, 64, lambda _, address: address // 4 % 64)


def _shuffle(fn: Function, lanes: int, source: Callable[[Number, Index], Number]) -> None:
    values = fn.array(DType.I32, lanes)
    for i in fn.range(lanes):
        values.at(i).store(fn.lane.after(i).field("registers", DType.I32).load(1))
    for i in fn.range(lanes):
        registers = fn.lane.after(i).field("registers", DType.I32)
        choice = fn.number(f"zext i32 {fn.let(f'load i32, ptr {registers.at(1).name}')} to i64")
        registers.store(values.at(source(i, choice)).load(1))


def fail(fn: Function, site: Index, fault: Index, address: Index) -> None:
    """The lane goes on to the end of its loop's body at most. Gives an address that is harmless."""
    lane = fn.lane
    for _ in fn.provided(lane["fault"], "eq", 0):
        lane["fault"], lane["fault_site"], lane["fault_address"] = fault, site, address
    lane["trips"] = 0
    fn.give(fn.number(f"ptrtoint ptr {fn.block().field('sink').name} to i64"))


def _refuse(fn: Function, site: Index, fault: Fault, address: Index) -> None:
    fn.give(fn.call(fn.block()["fail"], site, fault, address))


def _require_aligned(fn: Function, site: Index, address: Index, alignment: Index) -> None:
    for _ in fn.provided(address.op("and", alignment - 1), "ne", 0):
        _refuse(fn, site, Fault.MISALIGNED, address)


def in_global(fn: Function, site: Index, address: Index, size: Index, alignment: Index) -> None:
    """Gives where the host finds those bytes, as the next two do."""
    block = fn.block()
    _require_aligned(fn, site, address, alignment)
    for i in fn.range(block["buffers"]):
        for _ in fn.provided(address, "uge", fn.item(block["starts"], i)):
            for _ in fn.provided(address, "ule", fn.item(block["ends"], i) - size):
                fn.give(address)
    _refuse(fn, site, Fault.GLOBAL_BOUNDS, address)


def read_shared(fn: Function, site: Index, address: Index, size: Index, alignment: Index) -> None:
    _in_shared(fn, site, address, size, alignment, writes=False)


def write_shared(fn: Function, site: Index, address: Index, size: Index, alignment: Index) -> None:
    _in_shared(fn, site, address, size, alignment, writes=True)


def _in_shared(
    fn: Function, site: Index, address: Index, size: Index, alignment: Index, writes: bool
) -> None:
    """Two warps race if both touch a byte between two barriers, and either writes it."""
    block, offset = fn.block(), address - SHARED_BASE
    _require_aligned(fn, site, address, alignment)
    for relation, bound in (("slt", 0), ("sgt", block["shared_bytes"] - size)):
        for _ in fn.provided(offset, relation, bound):
            _refuse(fn, site, Fault.SHARED_BOUNDS, address)
    me = fn.splat(fn.lane["warp"] + 1, 16).cast("trunc", DType.U8)

    def is_other(warps: Vector) -> Vector:
        return warps.op("icmp ne", 0, DType.BOOL).op("and", warps.op("icmp ne", me, DType.BOOL))

    for i in fn.range((size + 15) // 16):
        touched = fn.iota(16).op("icmp slt", fn.splat(size - i * 16, 16), DType.BOOL)
        writers, readers = (
            fn.pointer(block[of] + offset + i * 16) for of in ("writers", "readers")
        )
        wrote, read = writers.load(16), readers.load(16)
        races = is_other(wrote).op("or", is_other(read)) if writes else is_other(wrote)
        for _ in fn.when(fn.let(f"call i1 @llvm.vector.reduce.or({races.op('and', touched)})")):
            _refuse(fn, site, Fault.RACE, address)
        if writes:
            writers.store(touched.where(me, wrote))
        else:
            readers.store(touched.where(is_other(read).where(me.like(_SEVERAL), me), read))
    fn.give(block["shared"] + offset)


def copy(fn: Function, site: Index, destination: Index, source: Index) -> None:
    """`cp.async` of 16 bytes. Until it is waited for, the destination holds poison."""
    lane, block = fn.lane, fn.block()
    for _ in fn.provided(lane["issued"] - lane["landed"], "eq", COPIES):
        _land(fn)
    pending = _copy(fn, lane["issued"])
    pending["source"] = fn.call(block["in_global"], site, source, 16, 16)
    pending["destination"], pending["group"], pending["site"] = destination, lane["groups"], site
    lane["issued"] += 1
    _destination(fn, pending, fn.constant(POISON, DType.U8, 16))


def await_copies(fn: Function, _site: Index, spared: Index) -> None:
    """`cp.async.wait_group`: all but the latest `spared` of the committed groups land."""
    lane = fn.lane
    for _ in fn.range(lane["issued"] - lane["landed"]):
        for _ in fn.provided(_copy(fn, lane["landed"])["group"], "sge", lane["groups"] - spared):
            fn.give(0)
        _land(fn)


def _copy(fn: Function, number: Index) -> Record:
    return Record(fn, fn.lane.field("copies"), COPY).after(number % COPIES)


def _destination(fn: Function, pending: Record, value: Vector) -> None:
    address = fn.call(fn.block()["write_shared"], pending["site"], pending["destination"], 16, 16)
    fn.pointer(address).store(value)


def _land(fn: Function) -> None:
    oldest = _copy(fn, fn.lane["landed"])
    _destination(fn, oldest, fn.pointer(oldest["source"]).load(16))
    fn.lane["landed"] += 1


def has_ended(fn: Function, _site: Index, address: Index, parity: Index) -> None:
    """Gives 1 if that phase of an mbarrier has. Anything that is amiss is left to Python."""
    block, offset = fn.block(), address - SHARED_BASE
    for _ in fn.provided(offset, "sge", 0):
        for _ in fn.provided(offset, "sle", block["shared_bytes"] - 8):
            word = fn.number(f"load i64, {fn.pointer(block['shared'] + offset)}, align 1")
            for _ in fn.provided(word, "eq", parity.op("xor", MBARRIER + 1)):
                fn.give(1)


def pin(fn: Function, _site: Index, count: Index) -> None:
    """Of the first `count` registers, each token whose `wgmma` is done becomes its value."""
    sums = fn.pointer(fn.block()["sums"], DType.I32).at(fn.lane["thread"] * TOKENS)
    for i in fn.range(count):
        register = fn.lane.field("registers", DType.I32).at(i)
        token = fn.number(f"zext i32 {fn.let(f'load i32, ptr {register.name}')} to i64") - TOKEN
        for _ in fn.provided(token, "ult", TOKENS):
            register.store(sums.at(token).load(1))
