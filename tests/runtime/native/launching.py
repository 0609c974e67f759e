"""Other ways to run a segment's kernels, in place of the thread pool."""

import ctypes
import mmap
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tcomp.runtime import engine
from tcomp.runtime.native import SEGMENT, jit, threads
from tcomp.runtime.native.processors import AVX512, NEON
from tcomp.runtime.native.schedule import Launch

needs_vectors = pytest.mark.skipif(not engine._supported(), reason="no generated code here")


def launches(binary):
    """Of the programs that have run."""
    ops = [step.op for run in binary._ready.values() for step in run.__self__._steps]
    plans = [op.attributes["plan"] for op in ops if op.name == SEGMENT]
    return [step for plan in plans for step in plan.steps if isinstance(step, Launch)]


def kinds(binary):
    return [type(launch.kernel).__name__ for launch in launches(binary)]


@contextmanager
def shaped_for(vectors):
    """Kernels have the lanes and tiles of that instruction set, in the host's instructions."""
    own = jit.supported()[0]
    lookalike = vectors._replace(architecture=own.architecture, features=own.features)
    with (
        mock.patch.object(engine, "_supported", lambda: [lookalike]),
        mock.patch.object(jit, "supported", lambda: [lookalike, own]),
    ):
        yield


SHAPES = {"host": None, "avx512": AVX512, "neon": NEON}


@contextmanager
def _launched_by(execute):
    """`execute(kernel, address, operands)`. Each is the bytes that a view reaches, and a start."""

    def run(work):
        segment = work.held[0]
        steps = [step for step in segment._plan.steps if isinstance(step, Launch)]
        by_first = dict(zip(segment._jobs[:, 3], steps, strict=True))
        for address, _, _, first, *_ in work.jobs.tolist():
            launch, operands = by_first[first], []
            for view, pointer in zip(
                launch.arguments, work.arguments[first:].tolist(), strict=False
            ):
                start = (view.offset - view.reach.start) * view.dtype.itemsize
                memory = ctypes.c_uint8 * (len(view.reach) * view.dtype.itemsize)
                operands.append(
                    (np.ctypeslib.as_array(memory.from_address(pointer - start)), start)
                )
            execute(launch.kernel, address, operands)

    with mock.patch.object(threads, "run", run):
        yield


def _fenced(data, at_end, writable):
    """A copy with an inaccessible page on each side, one of which it touches."""
    page, size = mmap.PAGESIZE, data.size + -data.size % mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    copy = whole[page + (size - data.size) * at_end :][: data.size]
    copy[:] = data
    protect = ctypes.CDLL(None).mprotect
    rights = (0, page, 0), (page, size, 3 if writable else 1), (page + size, page, 0)
    for start, length, allowed in rights:
        assert not protect(ctypes.c_void_p(whole.ctypes.data + start), length, allowed)
    return copy


def _between_guard_pages(kernel, address, operands):
    call = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(address)
    results = []
    for at_end in (False, True):
        copies = [_fenced(data, at_end, not i) for i, (data, _) in enumerate(operands)]
        scratch = _fenced(np.full(4 * kernel.scratch, 0x7F + 0x80 * at_end, np.uint8), at_end, True)
        starts = [x.ctypes.data + start for x, (_, start) in zip(copies, operands, strict=True)]
        table = np.array(starts, np.int64)
        for task in range(kernel.tasks)[:: -1 if at_end else 1]:
            call(table.ctypes.data, task, scratch.ctypes.data)
        results.append(copies[0])
    assert np.array_equal(*results), "the result depends on the tasks' order, or on stale scratch"
    operands[0][0][:] = results[0]


def guarded():
    """A kernel that leaves a view's reach, or writes outside its result, ends the process."""
    return _launched_by(_between_guard_pages)


_IMAGE = 0x10000000
_START = """
.global _start
_start:     // Reads an image of memory, calls the pool with its first words, and writes it back.
    ldr x19, =image
    mov x20, x19
1:  mov x0, 0; mov x1, x20; mov x2, 1 << 20; mov x8, 63; svc 0
    add x20, x20, x0
    cbnz x0, 1b
    ldr x0, [x19]; ldr x1, =kernel; str x1, [x0]
2:  ldp x0, x1, [x19]; ldp x2, x3, [x19, 16]; ldp x4, x5, [x19, 32]; ldp x6, x7, [x19, 48]
    bl work
    cbnz w0, 2b
3:  mov x0, 1; mov x1, x19; sub x2, x20, x19; mov x8, 64; svc 0
    add x19, x19, x0
    cmp x19, x20
    b.lo 3b
    mov x0, 0; mov x8, 93; svc 0
.bss
image: .skip 1 << 28
"""


@cache
def _arm_tools():
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name)
    subprocess.run(
        ["aarch64-linux-gnu-as", "-o", path / "start.o"], input=_START.encode(), check=True
    )
    pool = threads.text(NEON.architecture).replace("@kernel(", "@work(")
    (path / "pool.o").write_bytes(jit.object_code(pool, jit.Processor.any_with(NEON)))
    return folder, path


def _on_arm(kernel, _, operands):
    folder = _arm_tools()[1]
    (folder / "kernel.o").write_bytes(jit.object_code(kernel.text(), jit.Processor.any_with(NEON)))
    link = ["aarch64-linux-gnu-ld", f"-Tbss={_IMAGE:#x}", "start.o", "pool.o", "kernel.o"]
    subprocess.run(link, cwd=folder, check=True)

    job, state, table = 8, 16, 20
    sizes = [8 * (table + len(operands)), *(data.size for data, _ in operands), 4 * kernel.scratch]
    places = np.cumsum([size + -size % 64 for size in sizes])
    image = np.zeros(places[-1], np.uint8)
    words = image.view(np.int64)
    words[:7] = (
        _IMAGE + 8 * job,
        1,
        _IMAGE + 8 * table,
        _IMAGE + 8 * state,
        1,
        0,
        _IMAGE + places[-2],
    )
    words[job + 1] = kernel.tasks
    for i, (data, start) in enumerate(operands):
        image[places[i] :][: data.size], words[table + i] = data, _IMAGE + places[i] + start
    ran = subprocess.run(
        ["qemu-aarch64", "-cpu", "cortex-a53", folder / "a.out"],
        input=image.tobytes(),
        capture_output=True,
        check=True,
    )
    operands[0][0][:] = np.frombuffer(ran.stdout, np.uint8, operands[0][0].size, places[0])


@contextmanager
def under_qemu():
    """Kernels and the pool's loop are compiled for the plainest 64-bit Arm, and emulated."""
    with shaped_for(NEON), _launched_by(_on_arm):
        yield
