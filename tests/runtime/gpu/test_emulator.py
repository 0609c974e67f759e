from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import ml_dtypes
import numpy as np
import pytest

from tcomp import Error
from tcomp.runtime.devices.gpu.emulator import Emulator, launch, routines
from tcomp.runtime.native.gpu.device import Call
from tests.runtime.gpu.emulated import GLOBAL, SHARED, entry, load, run, store, when
from tests.runtime.native.launching import needs_vectors

pytestmark = needs_vectors

X = np.arange(64, dtype=np.float32)
BARRIER = "\n  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"
AMD_BARRIER = '\n  fence syncscope("workgroup") release\n  call void @llvm.amdgcn.s.barrier()'
MIRROR = "\n  %mirror = sub i32 63, %t"
BUTTERFLY = "\n  %y = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %t, i32 5, i32 31)"
COMMIT = "\n  call void @llvm.nvvm.cp.async.commit.group()"


def test_every_thread_of_every_block_runs_its_loop():
    body = """
  %first = mul i32 %b, 5
  %n = add i32 %first, %t
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %sum = phi i32 [0, %entry], [%total, %loop]
  %total = add i32 %sum, %i
  %next = add i32 %i, 1
  %more = icmp sle i32 %next, %n
  br i1 %more, label %loop, label %end
end:""" + store("total", "%p0", "%n", "i32")
    got = run(body, np.zeros(15, np.int32), blocks=3, threads=5)
    assert got.tolist() == np.arange(15).cumsum().tolist()


def mirrored(barrier):
    written = load("x", "%p0", "%t") + store("x", "@shared", "%t")
    return written + barrier + MIRROR + load("y", "@shared", "%mirror") + store("y", "%p1", "%t")


@pytest.mark.parametrize(("chip", "barrier"), [("sm_80", BARRIER), ("gfx942", AMD_BARRIER)])
def test_shared_memory_passes_values_across_a_barrier(chip, barrier):
    assert run(mirrored(barrier), X, X, chip=chip, shared=256).tolist() == X[::-1].tolist()


def test_shuffles_stay_within_a_warp():
    out, lanes = store("y", "%p0", "%t", "i32"), np.arange(128, dtype=np.int32)
    assert (run(BUTTERFLY + out, lanes, threads=128) == lanes ^ 5).all()
    permute = "%at = mul i32 %t, 12\n%y = call i32 @llvm.amdgcn.ds.bpermute(i32 %at, i32 %t)"
    got = run(permute + out, lanes, threads=128, chip="gfx90a")
    assert (got == lanes // 64 * 64 + lanes * 3 % 64).all()


def test_memory_starts_as_nan():
    device, fresh = Emulator(), np.zeros(64, np.float32)
    buffer = device.allocate(256)
    device.download(buffer.address, fresh)
    assert np.isnan(fresh).all()
    assert np.isnan(run(load("x", "@shared", "%t") + store("x", "%p0", "%t"), X, shared=256)).all()


def copied(name, offset):
    return f"""
  %{name}.i = add i32 %t, {offset}
  %{name}.to = getelementptr i128, {SHARED} @shared, i32 %{name}.i
  %{name}.from = getelementptr i128, {GLOBAL} %p0, i32 %{name}.i
  call void @llvm.nvvm.cp.async.cg.shared.global.16({SHARED} %{name}.to, {GLOBAL} %{name}.from)"""


def awaited(spared):
    return f"\n  call void @llvm.nvvm.cp.async.wait.group(i32 {spared})"


@pytest.mark.parametrize(
    ("ending", "landed"), [(COMMIT + awaited(0), 64), (COMMIT + awaited(1), 32), (awaited(0), 32)]
)
def test_a_copy_lands_only_when_its_group_is_waited_for(ending, landed):
    copies = when(
        "few", "ult i32 %t, 8", copied("first", 0) + COMMIT + copied("second", 8) + ending
    )
    got = run(
        copies + BARRIER + load("x", "@shared", "%t") + store("x", "%p1", "%t"), X, X, shared=256
    )
    assert got[:landed].tolist() == X[:landed].tolist()
    assert np.isnan(got[landed:]).all()


def factors(m, n, k, dtype):
    """Small integers, whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape) for shape in ((m, k), (k, n), (m, n)))
    return a.astype(dtype), b.astype(dtype), c, a @ b + c


@pytest.mark.parametrize(
    ("name", "dtype", "register"),
    [("f32.f32", np.float16, "<2 x half>"), ("bf16", ml_dtypes.bfloat16, "i32")],
)
def test_mma_sync(name, dtype, register):
    """The PTX ISA draws each operand as 8x8 blocks, in which a lane has two neighbours."""
    a, b, c, expected = factors(16, 8, 16, dtype)

    def dealt(*blocks):
        return np.concatenate([block.reshape(32, 2) for block in blocks], axis=1)

    held = dealt(a[:8, :8], a[8:, :8], a[:8, 8:], a[8:, 8:], b[:8].T, b[8:].T)
    body, four = "%i = mul i32 %t, 6\n%j = mul i32 %t, 4", "{float, float, float, float}"
    for r in range(6):
        body += f"\n%i{r} = add i32 %i, {r}" + load(f"x{r}", "%p0", f"%i{r}", register)
    for r in range(4):
        body += f"\n%j{r} = add i32 %j, {r}" + load(f"c{r}", "%p1", f"%j{r}")
    operands = [*(f"{register} %x{r}" for r in range(6)), *(f"float %c{r}" for r in range(4))]
    body += f"\n%d = call {four} @llvm.nvvm.mma.m16n8k16.row.col.{name}({', '.join(operands)})"
    for r in range(4):
        body += f"\n%d{r} = extractvalue {four} %d, {r}" + store(f"d{r}", "%p1", f"%j{r}")
    got = run(body, held, dealt(c[:8], c[8:]).astype(np.float32), threads=32)
    assert (got == dealt(expected[:8], expected[8:])).all()


MFMA = [
    ("gfx942", "f32.16x16x4f32", 16, 4, np.float32, "float"),
    ("gfx942", "f32.16x16x16f16", 16, 16, np.float16, "<4 x half>"),
    ("gfx942", "f32.32x32x8f16", 32, 8, np.float16, "<4 x half>"),
    ("gfx942", "f32.16x16x16bf16.1k", 16, 16, ml_dtypes.bfloat16, "<4 x i16>"),
    ("gfx942", "f32.32x32x8bf16.1k", 32, 8, ml_dtypes.bfloat16, "<4 x i16>"),
    ("gfx942", "f64.16x16x4f64", 16, 4, np.float64, "double"),
    ("gfx942", "i32.16x16x32.i8", 16, 32, np.int8, "i64"),
    ("gfx942", "i32.32x32x16.i8", 32, 16, np.int8, "i64"),
    ("gfx90a", "i32.16x16x16i8", 16, 16, np.int8, "i32"),
    ("gfx90a", "i32.32x32x8i8", 32, 8, np.int8, "i32"),
    ("gfx90a", "f32.16x16x8bf16", 16, 8, ml_dtypes.bfloat16, "<2 x i16>"),
    ("gfx90a", "f32.32x32x4bf16", 32, 4, ml_dtypes.bfloat16, "<2 x i16>"),
]


@pytest.mark.parametrize(("chip", "name", "size", "k", "dtype", "register"), MFMA)
def test_mfma(chip, name, size, k, dtype, register):
    """The lanes form groups of `size`. They share out K in runs, and the sums' rows in fours."""
    a, b, c, expected = factors(size, size, k, dtype)
    groups, rows = 64 // size, 1 if dtype is np.float64 else 4
    wide, element = {"f32": ("f4", "float"), "f64": ("f8", "double"), "i32": ("i4", "i32")}[
        name[:3]
    ]
    sums = f"<{size * size // 64} x {element}>"

    def dealt(x):
        return x.reshape(-1, groups, rows, size).transpose(1, 3, 0, 2).astype(wide)

    operands = f"{register} %x, {register} %y, {sums} %c, i32 0, i32 0, i32 0"
    body = load("x", "%p0", "%t", register) + load("y", "%p1", "%t", register)
    body += (
        load("c", "%p2", "%t", sums) + f"\n%d = call {sums} @llvm.amdgcn.mfma.{name}({operands})"
    )
    held = (x.reshape(size, groups, -1).swapaxes(0, 1) for x in (a, b.T))
    got = run(body + store("d", "%p2", "%t", sums), *held, dealt(c), chip=chip)
    assert (got == dealt(expected)).all()


NEXT, PREVIOUS = "%i = add i32 %t, 1", "%i = sub i32 %t, 1"
OVERFLOW = """
  %m = sub i32 %t, 64
  %v = insertelement <2 x i32> splat (i32 1), i32 %m, i32 1
  %q = srem <2 x i32> splat (i32 -2147483648), %v"""
WRONG = [
    (
        NEXT + store("i", "%p0", "%i", "i32"),
        "thread 63 is out of bounds in global memory, at byte 256 of argument 0, which has 256, "
        "at line 8: store",
    ),
    (PREVIOUS + load("x", "%p0", "%i"), "thread 0 is out of bounds in global memory, at byte -4"),
    (NEXT + load("x", "@shared", "%i"), "thread 63 is out of bounds at byte 256 of 256 shared"),
    (PREVIOUS + load("x", "@shared", "%i"), "thread 0 is out of bounds at byte -4 of 256 shared"),
    (copied("x", 0), "thread 16 is out of bounds in global memory.* @llvm.nvvm.cp.async"),
    (load("x", "%p0", "%t", align=8), "misaligned: its address is a multiple of only 4"),
    (mirrored("").replace("%p1", "%p0"), "thread 32 races with another warp for shared byte 128"),
    (
        when("some", "ult i32 %t, 40", BARRIER),
        "diverge .*\n  40 threads from thread 0: .*barrier.*\n  24 threads from thread 40: exited",
    ),
    (
        when("low", "ult i32 %t, 32", BARRIER) + when("high", "uge i32 %t, 32", BARRIER),
        "diverge .*\n  32 threads from thread 0: at .*\n  32 threads from thread 32: at",
    ),
    (when("one", "eq i32 %t, 63", BUTTERFLY), "diverge .*\n.* exited\n  1 thread .*shfl"),
    ("%q = udiv i32 7, %t", "thread 0 divides by zero"),
    (OVERFLOW, "thread 63 divides"),
    ("br label %again\nagain:\nbr label %again\nend:", "is still looping after 1,000 trips"),
    (when("one", "eq i32 %t, 3", "call void @llvm.trap()"), "thread 3 traps"),
    ("%m = call i32 @llvm.nvvm.activemask()", "line 6: .* does not know llvm.nvvm.activemask"),
    (AMD_BARRIER, "does not know llvm.amdgcn.s.barrier on sm_80"),
    (BUTTERFLY.replace("-1", "255"), "does not know llvm.nvvm.shfl.* with these operands"),
    ('call void asm "wgmma.fence.sync.aligned;", ""()', "does not know wgmma.* on sm_80"),
    ("call void @abort()", "does not know this function"),
    ("%x = add i32 %t, %nothing", "LLVM refuses it"),
]


@pytest.mark.parametrize(("body", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_kernel_is_named(body, message, monkeypatch):
    monkeypatch.setattr(launch, "TRIPS", 1000)
    with pytest.raises(Error, match=f"^kernel sample.*{message}"):
        run(body, X, shared=256)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"threads": 1025}, "has 1,025 threads in a block, and on sm_80 it may have 1 to 1,024"),
        ({"blocks": 0}, "has 0 blocks"),
        ({"chip": "gfx942", "shared": 65537}, "has 65,537 shared bytes"),
        ({"chip": "gfx1100"}, "not gfx1100"),
        ({"threads": 48}, "needs whole warps of 32, and has 48 threads"),
    ],
)
def test_a_launch_that_a_gpu_would_refuse(shape, message):
    with pytest.raises(Error, match=message):
        run(BUTTERFLY, X, **shape)


@pytest.mark.parametrize(
    ("chip", "bound"),
    [("sm_80", '"nvvm.maxntid"="32"'), ("gfx942", '"amdgpu-flat-work-group-size"="128,128"')],
)
def test_a_launch_keeps_to_the_kernels_own_bounds(chip, bound):
    unbounded = entry("", 0, chip)
    bounded = unbounded._replace(ir=unbounded.ir.replace("nounwind", bound))
    with pytest.raises(Error, match="has 64 threads in a block"):
        Emulator().record([Call(bounded, [])])


def test_addresses_must_be_of_live_buffers():
    device = Emulator()
    buffer = device.allocate(256)
    with pytest.raises(Error, match="no buffer of the emulator holds 256 bytes"):
        device.upload(buffer.address + 4, X)
    with pytest.raises(Error, match="takes 1 argument, and is given 0"):
        device.record([Call(entry("", 1), [])])
    start = device.record([Call(entry("", 1), [buffer.address])])
    del buffer
    with pytest.raises(Error, match="argument 0 points into no buffer"):
        start()


def test_threads_share_a_device_and_a_kernel():
    device = Emulator()

    def is_mirrored(i):
        got = run(mirrored(BARRIER), X + i, X, device=device, blocks=20, shared=256)
        return (got == X[::-1] + i).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_mirrored, range(16)))


def test_threads_that_compile_a_routine_at_once_get_one_address(monkeypatch):
    """The other's code would be unmapped while a kernel still called it."""
    both, compiled = Barrier(2, timeout=60), routines.compiled

    def together(*arguments):
        both.wait()
        return compiled(*arguments)

    monkeypatch.setattr(routines, "_loaded", {})
    monkeypatch.setattr(routines, "compiled", together)
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(routines.native, [routines.fail] * 2))) == 1
