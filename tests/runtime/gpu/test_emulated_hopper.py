"""One pipelined matmul, with a producer warp beside its warpgroup, and ways of breaking it."""

import ml_dtypes
import numpy as np
import pytest

from tcomp import Error
from tests.runtime.gpu.emulated import GLOBAL, SHARED, load, run, store, when
from tests.runtime.native.launching import needs_vectors

pytestmark = needs_vectors

STEPS = 3
BULK = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
FULL, EMPTY = f"{SHARED} %full", f"{SHARED} %empty"


def asm(text, *operands):
    kinds = ",".join("l" * len(operands))
    return f'\n  call void asm sideeffect "{text};", "{kinds}"({", ".join(operands)})'


def wait(label, mbarrier, parity):
    text = "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;"
    return f"""
  br label %{label}
{label}:
  %{label}.done = call i1 asm sideeffect "{text}", "=b,l,r"({mbarrier}, i32 {parity})
  br i1 %{label}.done, label %{label}.end, label %{label}
{label}.end:"""


def with_sums(name, text, before, count, *more):
    """From `%{before}0` and so on to `%{name}0` and so on."""
    struct = f"{{{', '.join(['float'] * count)}}}"
    kinds = ",".join([*["=f"] * count, *map(str, range(count)), *"l" * len(more)])
    operands = [f"float %{before}{r}" if before else "float 1.0" for r in range(count)]
    call = f'\n  %{name} = call {struct} asm "{text}", "{kinds}"({", ".join([*operands, *more])})'
    return call + "".join(
        f"\n  %{name}{r} = extractvalue {struct} %{name}, {r}" for r in range(count)
    )


def kernel(n, dtype):
    """Each step's factors, 64x16 and then nx16, pass through the same shared memory."""
    size, count = (64 + n) * 32, n // 2
    registers = ", ".join(f"${r}" for r in range(count))
    wgmma = f"wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{dtype}.{dtype} {{{registers}}}"
    wgmma += f", ${n}, ${n + 1}, 1, 1, 1, 0, 0;"
    producer = consumer = sums = ""
    for step in range(STEPS):
        source = f"{GLOBAL} %source{step}"
        producer += (
            wait(f"free{step}", EMPTY, (step + 1) % 2)
            + f"\n  %source{step} = getelementptr i8, {GLOBAL} %p0, i32 {step * size}"
            + asm(f"mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {size}", FULL)
            + asm(f"{BULK} [$0], [$1], {size}, [$2]", f"{SHARED} @shared", source, FULL)
        )
        consumer += (
            wait(f"filled{step}", FULL, step % 2)
            + asm("wgmma.fence.sync.aligned")
            + with_sums(f"s{step}.", wgmma, sums, count, "i64 %left", "i64 %right")
            + asm("wgmma.commit_group.sync.aligned")
            + asm("wgmma.wait_group.sync.aligned 0")
            + asm("mbarrier.arrive.shared::cta.b64 _, [$0]", EMPTY)
        )
        sums = f"s{step}."
    consumer += with_sums("d", "", sums, count) + f"\n  %first = mul i32 %t, {count}"
    for r in range(count):
        consumer += f"\n  %i{r} = add i32 %first, {r}" + store(f"d{r}", "%p1", f"%i{r}")
    init = "mbarrier.init.shared::cta.b64 [$0], $1"
    initial = asm(init, FULL, "i32 1") + asm(init, EMPTY, "i32 128") + asm("fence.proxy.async")
    return f"""
  %full = getelementptr i8, {SHARED} @shared, i32 {size}
  %empty = getelementptr i8, {SHARED} %full, i32 8
  %address = ptrtoint {SHARED} @shared to i64
  %field = lshr i64 %address, 4
  %left = or i64 %field, {8 << 16 | 16 << 32}
  %right = add i64 %left, 128
{when("init", "eq i32 %t, 0", initial)}
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
{when("produce", "eq i32 %t, 128", producer)}
{when("consume", "ult i32 %t, 128", consumer)}"""


def product(body, n=8, dtype=np.float16):
    """What the kernel computes, and what it should."""
    both = np.random.default_rng(0).integers(-9, 9, (64 + n, STEPS * 16))
    cores = both.reshape(-1, 8, STEPS, 2, 8).transpose(2, 0, 3, 1, 4).astype(dtype)
    launch = {"chip": "sm_90a", "blocks": 2, "threads": 160, "shared": (64 + n) * 32 + 16}
    held = run(body, cores, np.zeros((4, 8, 4, n // 8, 2, 2), np.float32), **launch)
    # As the PTX ISA's figure has it: warp, quad, lane of the quad, then three axes of registers.
    return held.transpose(0, 4, 1, 3, 2, 5).reshape(64, n), both[:64] @ both[64:].T + 1


@pytest.mark.parametrize(
    ("n", "name", "dtype"), [(8, "f16", np.float16), (24, "bf16", ml_dtypes.bfloat16)]
)
def test_a_pipelined_matmul(n, name, dtype):
    np.testing.assert_equal(*product(kernel(n, name), n, dtype))


def broken(old, new):
    assert old in kernel(8, "f16")
    return kernel(8, "f16").replace(old, new)


def test_a_sum_that_is_not_pinned_after_the_wait_is_nan():
    got, _ = product(broken("float %d0,", "float %s2.0,"))
    assert np.isnan(got).sum() == 128


def test_a_bulk_copy_lands_only_when_it_is_waited_for():
    x, launch = np.ones(64, np.float32), {"chip": "sm_90", "threads": 1, "shared": 24}
    started = (
        f"%full = getelementptr i8, {SHARED} @shared, i32 16"
        + store("t", "@shared", 0, "i32")
        + asm("mbarrier.init.shared::cta.b64 [$0], 1", FULL)
        + asm("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], 16", FULL)
        + asm(f"{BULK} [$0], [$1], 16, [$2]", f"{SHARED} @shared", f"{GLOBAL} %p0", FULL)
    )
    early, late = (load(v, "@shared", 0) + store(v, "%p1", i) for i, v in enumerate("xy"))
    got = run(started + early + wait("landed", FULL, 0) + late, x, 0 * x, **launch)
    np.testing.assert_equal(got[:2], [np.nan, 1])
    with pytest.raises(Error, match="exits with a bulk copy in flight"):
        run(started, x, **launch)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("_, [$0], 2304", "_, [$0], 2320", "deadlock:\n  128 threads from thread 0: .*try_wait"),
        ("i32 128)", "i32 129)", "deadlock"),
        ("i32 128)", "i32 0)", "thread 0 has an mbarrier count 0 arrivals"),
        ("eq i32 %t, 0", "eq i32 %t, 999", "finds no mbarrier at shared byte"),
        ("aligned 0;", "aligned 1;", "factors were overwritten while it ran"),
        ("wgmma.commit_group.sync.aligned", "", "exits with a wgmma in flight"),
        ("wgmma.fence.sync.aligned", "", "no wgmma.fence before"),
        ("%left, 128", "%left, 130", "out of bounds at bytes 2080 to 2336 of 2320"),
        ("%left, 128", f"%left, {1 << 62}", "knows no swizzle"),
        ("%p0, i32 4608", "%p0, i32 4624", "thread 128 is out of bounds in global memory"),
        ("%p0, i32 2304", "%p0, i32 2312", "thread 128 is misaligned"),
        ("ult i32 %t, 128", "ult i32 %t, 96", "96 threads from thread 0: .*%s0. = call"),
        ("1, 1, 1, 0, 0", "1, 1, 1, 0, 1", "does not know wgmma.mma_async.* with these operands"),
    ],
)
def test_a_wrong_pipeline_is_named(old, new, message):
    with pytest.raises(Error, match=f"(?s)^kernel sample.*{message}"):
        product(broken(old, new))
