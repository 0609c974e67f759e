"""The threads that work through a table of kernels.

A job is a kernel's tasks. Each thread has its own share of them, and takes from the others' when
that is done. Before it starts a job it waits for those that the job depends on, and meanwhile it
fetches the weights that it will read next, so that memory is not idle. Nothing waits for a thread,
only for tasks, so one that wakes late or never, as after a fork, holds nothing up. A task's results
do not depend on who runs it. After a run a worker lingers for a moment, since waking it for the
next would take a third of a millisecond, and then it sleeps on a queue.
"""

import ctypes
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache, partial
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.runtime.native import jit
from tcomp.runtime.native.ir import ENTRY
from tcomp.runtime.native.memory import LINE, address


class Job(NamedTuple):
    kernel: int
    tasks: int
    cycles: int
    """For one task."""
    first_argument: int
    beside: int = 0
    """How many of the jobs just before it may still be running when it starts."""
    weights: int = 0
    """The address of the next that stream through the caches, for this job or a later one."""
    weight_tasks: int = 0
    task_bytes: int = 0
    """So many tasks read them in turn, each so many bytes."""


class Work(NamedTuple):
    jobs: Array
    arguments: Array
    scratch: Array
    """A row for each thread that may join in."""
    held: object
    """Whatever the addresses point into."""


class _Stop(IntEnum):
    DONE = 0
    BUSY = 1
    """It has worked for some tens of milliseconds. Python now gets to see any Ctrl-C."""
    WAITING = 2
    """Another thread's task is taking long, and that thread may need this core."""


_WORK = """
@latest = internal global i64 0, align 64

define i32 @{entry}(
  ptr %jobs, i64 %count, ptr %arguments, ptr %state, i64 %threads, i64 %me, ptr %scratch,
  i64 %number
) nounwind {{
entry:
  ; The state: a row of tasks done, one of tasks claimed for each thread, and whether to give up.
  %budget = alloca i64
  store i64 100000000, ptr %budget
  %settled = alloca i64  ; The jobs before this one are known to be done.
  store i64 0, ptr %settled
  %fetched = alloca i64  ; An address.
  store i64 0, ptr %fetched
  %rows = add i64 %threads, 1
  %cells = mul i64 %rows, %count
  %gives.up = getelementptr i64, ptr %state, i64 %cells
  %last = sub i64 %count, 1
  %is.caller = icmp eq i64 %me, 0
  br i1 %is.caller, label %announce, label %job
announce:
  atomicrmw max ptr @latest, i64 %number monotonic
  br label %job
job:
  ; After the last job comes one more turn, which only waits for them all.
  %j = phi i64 [0, %entry], [0, %announce], [%j.next, %finished]
  %is.end = icmp eq i64 %j, %count
  %j.known = select i1 %is.end, i64 %last, i64 %j
  %fields = getelementptr [8 x i64], ptr %jobs, i64 %j.known
  %row = load [8 x i64], ptr %fields
  %address = extractvalue [8 x i64] %row, 0
  %tasks = extractvalue [8 x i64] %row, 1
  %cycles = extractvalue [8 x i64] %row, 2
  %first = extractvalue [8 x i64] %row, 3
  %beside = extractvalue [8 x i64] %row, 4
  %weights = extractvalue [8 x i64] %row, 5
  %weight.tasks = extractvalue [8 x i64] %row, 6
  %task.bytes = extractvalue [8 x i64] %row, 7
  %kernel = inttoptr i64 %address to ptr
  %own = getelementptr i64, ptr %arguments, i64 %first
  %done = getelementptr i64, ptr %state, i64 %j
  %earlier = sub i64 %j, %beside
  %needs = select i1 %is.end, i64 %count, i64 %earlier
  %before.me = mul i64 %weight.tasks, %me
  %my.task = udiv i64 %before.me, %threads
  %my.offset = mul i64 %my.task, %task.bytes
  %my.weights = add i64 %weights, %my.offset
  %all.bytes = mul i64 %weight.tasks, %task.bytes
  %my.bytes = udiv i64 %all.bytes, %threads
  %wanted = call i64 @llvm.umin(i64 %my.bytes, i64 {most})
  br label %settle
settle:
  %s = load i64, ptr %settled
  %is.ready = icmp sge i64 %s, %needs
  br i1 %is.ready, label %ready, label %watch
watch:
  %its.done = getelementptr i64, ptr %state, i64 %s
  %its.field = getelementptr [8 x i64], ptr %jobs, i64 %s, i64 1
  %its.tasks = load i64, ptr %its.field
  br label %wait
wait:
  %spins = phi i64 [0, %watch], [%spins.next, %spin]
  %now = load atomic i64, ptr %its.done acquire, align 8
  %all.done = icmp eq i64 %now, %its.tasks
  br i1 %all.done, label %next, label %idle
next:
  %s.next = add i64 %s, 1
  store i64 %s.next, ptr %settled
  br label %settle
idle:
  %cursor = load i64, ptr %fetched
  %gone = sub i64 %cursor, %my.weights
  %is.mine = icmp ule i64 %gone, %wanted
  %offset = select i1 %is.mine, i64 %gone, i64 0
  %after = add i64 %offset, {burst}
  %has.more = icmp ule i64 %after, %wanted
  br i1 %has.more, label %fetch, label %spin
fetch:
  %from = add i64 %my.weights, %offset
  %to = add i64 %my.weights, %after
  store i64 %to, ptr %fetched
  %line = inttoptr i64 %from to ptr
{fetches}
  br label %spin
spin:
  call void {pause}
  %spins.next = add i64 %spins, 1
  %is.patient = icmp ult i64 %spins.next, {patience}
  br i1 %is.patient, label %wait, label %impatient
impatient:
  %why = load atomic i64, ptr %gives.up monotonic, align 8
  %is.hopeless = icmp ne i64 %why, 0
  br i1 %is.hopeless, label %out, label %waiting
ready:
  br i1 %is.end, label %over, label %share
share:
  %turn = phi i64 [0, %ready], [%turn.next, %taken]
  %ahead = add i64 %me, %turn
  %owner = urem i64 %ahead, %threads
  %owner.next = add i64 %owner, 1
  %low = mul i64 %tasks, %owner
  %high = mul i64 %tasks, %owner.next
  %start = udiv i64 %low, %threads
  %stop = udiv i64 %high, %threads
  %claims.row = mul i64 %owner.next, %count
  %claims = getelementptr i64, ptr %done, i64 %claims.row
  %is.empty = icmp eq i64 %start, %stop
  br i1 %is.empty, label %taken, label %peek
peek:
  %so.far = load atomic i64, ptr %done monotonic, align 8
  %is.over = icmp eq i64 %so.far, %tasks
  br i1 %is.over, label %finished, label %look
look:
  %flag = load atomic i64, ptr %gives.up monotonic, align 8
  %is.given.up = icmp ne i64 %flag, 0
  br i1 %is.given.up, label %out, label %claim
claim:
  %claimed = atomicrmw add ptr %claims, i64 1 monotonic
  %task = add i64 %start, %claimed
  %is.left = icmp ult i64 %task, %stop
  br i1 %is.left, label %run, label %taken
run:
  call void %kernel(ptr %own, i64 %task, ptr %scratch)
  atomicrmw add ptr %done, i64 1 release
  %had = load i64, ptr %budget
  %has = sub i64 %had, %cycles
  store i64 %has, ptr %budget
  %is.spent = icmp slt i64 %has, 0
  br i1 %is.spent, label %busy, label %look
taken:
  %turn.next = add i64 %turn, 1
  %more.shares = icmp ult i64 %turn.next, %threads
  br i1 %more.shares, label %share, label %finished
finished:
  %j.next = add i64 %j, 1
  br label %job
over:
  br i1 %is.caller, label %out, label %linger
linger:
  %waits = phi i64 [0, %over], [%waits.next, %linger]
  call void {pause}
  %waits.next = add i64 %waits, 1
  %newest = load atomic i64, ptr @latest monotonic, align 8
  %is.idle = icmp sle i64 %newest, %number
  %is.hopeful = icmp ult i64 %waits.next, {linger}
  %stays = and i1 %is.idle, %is.hopeful
  br i1 %stays, label %linger, label %out
out:
  ret i32 0
busy:
  ret i32 1
waiting:
  ret i32 2
}}
"""
_FETCH = """\
  %line.{at} = getelementptr i8, ptr %line, i64 {at}
  call void @llvm.prefetch(ptr %line.{at}, i32 0, i32 2, i32 1)"""
_PAUSES = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.isb(i32 15)"}
_PATIENCE = 30_000
"""Pauses: about a millisecond."""
_LINGER = 3 * _PATIENCE
"""Enough for Python to choose a token and ask for the next."""
_FETCHED = 256 << 10
"""Bytes of weights that a waiting thread fetches, at most. They must stay in its second cache."""
_BURST = 8 * LINE
"""With each pause."""


def text(architecture: str) -> str:
    fetches = "\n".join(_FETCH.format(at=at) for at in range(0, _BURST, LINE))
    sizes = {"patience": _PATIENCE, "linger": _LINGER, "most": _FETCHED, "burst": _BURST}
    return _WORK.format(entry=ENTRY, pause=_PAUSES[architecture], fetches=fetches, **sizes)


@cache
def compiled() -> tuple[Callable[..., int], jit.Code]:
    """A call through ctypes lets go of the GIL."""
    vectors = jit.supported()[-1]
    code = jit.compiled("pool", partial(text, vectors.architecture), vectors)
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 8)(code.address), code


def jobs(each: Iterable[Job]) -> Array:
    return np.array(list(each), np.int64)


def count() -> int:
    """The cores that this process may use, or fewer if `OMP_NUM_THREADS` says so."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), cores) if asked.isdecimal() and int(asked) else cores


_numbers = itertools.count(1)


class _Run:
    def __init__(self, work: Work) -> None:
        self._number = next(_numbers) if len(work.scratch) > 1 else 0  # Alone, it calls nobody.
        self.held = work.held, work.scratch
        self._work, threads = compiled()[0], len(work.scratch)
        self._state = np.zeros((threads + 1) * len(work.jobs) + 1, np.int64)
        self._tables = work.jobs, work.arguments
        jobs, arguments, state = map(address, (*self._tables, self._state))
        self._shared = jobs, len(work.jobs), arguments, state, threads
        self._scratch, self._stride = address(work.scratch), work.scratch.shape[1]

    def join(self, me: int) -> None:
        own = me, self._scratch + me * self._stride, self._number
        while (stop := self._work(*self._shared, *own)) != _Stop.DONE:
            if stop == _Stop.WAITING:
                time.sleep(0)

    def give_up(self) -> None:
        self._state[-1] = 1


class _Pool:
    def __init__(self) -> None:
        self.calls: SimpleQueue[tuple[_Run, int]] = SimpleQueue()
        self._size, self._lock = 0, threading.Lock()

    def grow(self, size: int) -> int:
        """How many workers there are, which is fewer if the system allows no more."""
        with self._lock:
            while self._size < size:
                try:
                    threading.Thread(target=self._serve, name="tcomp", daemon=True).start()
                except RuntimeError:
                    break
                self._size += 1
            return min(self._size, size)

    def _serve(self) -> None:
        while True:
            _Run.join(*self.calls.get())


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(work: Work) -> None:
    """The caller works too. If it is interrupted, the workers stop after their current tasks."""
    current, pool = _Run(work), _pool()
    try:
        for worker in range(pool.grow(len(work.scratch) - 1)):
            pool.calls.put((current, worker + 1))
        current.join(0)
    except BaseException:
        current.give_up()
        raise
    del current.held  # A worker that comes now will find no task.
