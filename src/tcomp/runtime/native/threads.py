"""The threads that work through a table of kernels.

A job is a kernel's tasks. Each thread has its own share of them, takes from the others' when that
is done, and waits until all are before it starts the next job. Nothing waits for a thread, only for
tasks, so one that wakes late or never, as after a fork, holds nothing up. A task's results do not
depend on who runs it. After a run a worker lingers for a moment, since waking it for the next would
take a third of a millisecond, and then it sleeps on a queue.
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


class Job(NamedTuple):
    kernel: int
    tasks: int
    cycles: int
    """For one task."""
    first_argument: int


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
  %rows = add i64 %threads, 1
  %cells = mul i64 %rows, %count
  %gives.up = getelementptr i64, ptr %state, i64 %cells
  %is.caller = icmp eq i64 %me, 0
  br i1 %is.caller, label %announce, label %job
announce:
  atomicrmw max ptr @latest, i64 %number monotonic
  br label %job
job:
  %j = phi i64 [0, %entry], [0, %announce], [%j.next, %finished]
  %fields = getelementptr [4 x i64], ptr %jobs, i64 %j
  %row = load [4 x i64], ptr %fields
  %address = extractvalue [4 x i64] %row, 0
  %tasks = extractvalue [4 x i64] %row, 1
  %cycles = extractvalue [4 x i64] %row, 2
  %first = extractvalue [4 x i64] %row, 3
  %kernel = inttoptr i64 %address to ptr
  %own = getelementptr i64, ptr %arguments, i64 %first
  %done = getelementptr i64, ptr %state, i64 %j
  br label %share
share:
  %turn = phi i64 [0, %job], [%turn.next, %taken]
  %ahead = add i64 %me, %turn
  %owner = urem i64 %ahead, %threads
  %owner.next = add i64 %owner, 1
  %low = mul i64 %tasks, %owner
  %high = mul i64 %tasks, %owner.next
  %start = udiv i64 %low, %threads
  %stop = udiv i64 %high, %threads
  %claims.row = mul i64 %owner.next, %count
  %claims = getelementptr i64, ptr %done, i64 %claims.row
  %so.far = load atomic i64, ptr %done acquire, align 8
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
  %before = load i64, ptr %budget
  %after = sub i64 %before, %cycles
  store i64 %after, ptr %budget
  %is.spent = icmp slt i64 %after, 0
  br i1 %is.spent, label %busy, label %look
taken:
  %turn.next = add i64 %turn, 1
  %more.shares = icmp ult i64 %turn.next, %threads
  br i1 %more.shares, label %share, label %wait
wait:
  %spins = phi i64 [0, %taken], [%spins.next, %spin]
  %now = load atomic i64, ptr %done acquire, align 8
  %all.done = icmp eq i64 %now, %tasks
  br i1 %all.done, label %finished, label %spin
spin:
  call void {pause}
  %spins.next = add i64 %spins, 1
  %is.patient = icmp ult i64 %spins.next, {patience}
  br i1 %is.patient, label %wait, label %waiting
finished:
  %j.next = add i64 %j, 1
  %more.jobs = icmp ult i64 %j.next, %count
  br i1 %more.jobs, label %job, label %over
over:
  br i1 %is.caller, label %out, label %linger
linger:
  %waits = phi i64 [0, %over], [%waits.next, %linger]
  call void {pause}
  %waits.next = add i64 %waits, 1
  %newest = load atomic i64, ptr @latest monotonic, align 8
  %is.idle = icmp sle i64 %newest, %number
  %is.hopeful = icmp ult i64 %waits.next, {patience}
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
_PAUSES = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.isb(i32 15)"}
_PATIENCE = 30_000
"""Pauses: about a millisecond."""


def text(architecture: str) -> str:
    return _WORK.format(entry=ENTRY, pause=_PAUSES[architecture], patience=_PATIENCE)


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
        self._number = next(_numbers)
        self.held = work.held, work.scratch
        self._work, threads = compiled()[0], len(work.scratch)
        self._state = np.zeros((threads + 1) * len(work.jobs) + 1, np.int64)
        self._tables = work.jobs, work.arguments
        jobs, arguments, state = (x.ctypes.data for x in (*self._tables, self._state))
        self._shared = jobs, len(work.jobs), arguments, state, threads
        self._scratch, self._stride = work.scratch.ctypes.data, work.scratch.shape[1]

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
