"""`Cuda` on kernels that are written by hand, and the stand-in on calls that break the rules."""

import ctypes
import gc
import os
from ctypes import byref, c_void_p

import numpy as np
import pytest

from tcomp.runtime.devices.gpu.cuda import Cuda, driver
from tcomp.runtime.native.gpu.device import Call, Entry
from tests.harness import refusal

_STEP = """
@shared = external addrspace(3) global [0 x i8], align 16
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32)
declare i32 @missing(i32)

define ptx_kernel void @{name}(ptr addrspace(1) %from, ptr addrspace(1) %to) "nvvm.maxntid"="32" {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, 32
  %i = add i32 %first, %lane
  %source = getelementptr i32, ptr addrspace(1) %from, i32 %i
  %x = load i32, ptr addrspace(1) %source, align 4
  %top = getelementptr i8, ptr addrspace(3) @shared, i32 {top}
  %own = getelementptr i32, ptr addrspace(3) %top, i32 %lane
  store i32 %x, ptr addrspace(3) %own, align 4
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %other = xor i32 %lane, 1
  %beside = getelementptr i32, ptr addrspace(3) %top, i32 %other
  %y = load i32, ptr addrspace(3) %beside, align 4
  %z = {operation}
  %target = getelementptr i32, ptr addrspace(1) %to, i32 %i
  store i32 %z, ptr addrspace(1) %target, align 4
  ret void
}}"""
X = np.arange(64, dtype=np.int32)
SWAPPED = X ^ 1


def step(name, operation, shared_bytes=128, chip="sm_80"):
    """Neighbours swap elements through the top of shared memory. `operation` then takes `%y`."""
    ir = _STEP.format(name=name, operation=operation, top=shared_bytes - 128)
    return Entry(name, chip, ir, blocks=2, threads=32, shared_bytes=shared_bytes)


ADD, TRIPLE = step("add_one", "add i32 %y, 1"), step("triple", "mul i32 %y, 3")


def chain(device, *entries):
    """The result of running them on `X`, one after the other."""
    buffers = [device.allocate(256) for _ in range(2)]
    here, there = (each.address for each in buffers)
    calls = [Call(e, (there, here) if i % 2 else (here, there)) for i, e in enumerate(entries)]
    start, result = device.record(calls), np.empty_like(X)
    device.upload(here, X)
    start()
    device.download(there if len(entries) % 2 else here, result)
    return result.tolist()


def test_many_kernels_run_in_order_for_one_launch(cuda):
    expected = X
    for _ in range(100):
        expected = (expected + 1) * 3
    assert chain(Cuda(0, "sm_80"), *[ADD, TRIPLE] * 100) == expected.tolist()
    assert cuda.count("cuGraphLaunch") == 1


def test_each_kernel_is_loaded_once(cuda):
    device = Cuda(0, "sm_80")
    assert chain(device, ADD, ADD) == (X + 2).tolist()
    assert chain(device, TRIPLE, ADD) == (X * 3 + 1).tolist()
    assert chain(device, TRIPLE) == (SWAPPED * 3).tolist()
    assert cuda.count("cuModuleLoadDataEx") == cuda.count("cuModuleGetFunction") == 2


def test_nothing_to_do(cuda):
    device = Cuda(0, "sm_80")
    assert chain(device) == chain(device, *[ADD._replace(blocks=0)] * 2) == X.tolist()
    memory = device.allocate(256)
    device.upload(memory.address, X[:0])
    device.download(memory.address, X[:0])


def test_an_array_may_change_once_it_is_uploaded(cuda):
    device, x = Cuda(0, "sm_80"), X.copy()
    memory = device.allocate(256)
    device.upload(memory.address, x)
    x[:] = 0
    device.download(memory.address, x)
    assert x.tolist() == X.tolist()


def test_all_of_a_blocks_shared_memory_can_be_had_and_no_more(cuda):
    chip, most = cuda.card.chips[-1], cuda.card.most_shared_bytes
    device = Cuda(0, chip)
    assert chain(device, step("most", "add i32 %y, 0", most, chip)) == SWAPPED.tolist()
    said = refusal(chain, device, step("more", "add i32 %y, 0", most + 16, chip))
    assert f"more needs {most + 16:,} bytes of shared memory" in said
    assert f"gives a block {most:,}" in said


@pytest.mark.parametrize(("size", "words"), [(1 << 42, "4.0 TiB"), ((1 << 64) + 256, "TiB")])
def test_the_device_works_on_after_it_had_no_room(cuda, size, words):
    device = Cuda(0, "sm_80")
    assert f"{words} was asked for, and " in refusal(device.allocate, size)
    assert chain(device, ADD) == (SWAPPED + 1).tolist()


def test_what_the_driver_cannot_compile_comes_with_its_log(cuda):
    device = Cuda(0, "sm_80")
    said = refusal(chain, device, step("unlinked", "call i32 @missing(i32 %y)"))
    assert "CUDA_ERROR_INVALID_PTX" in said
    assert "Unresolved extern function 'missing'" in said
    assert chain(device, ADD) == (SWAPPED + 1).tolist()


def test_a_fault_is_reported_then_and_ever_after(standin):
    standin()
    device = Cuda(0, "sm_80")
    said = refusal(chain, device, ADD._replace(blocks=3))
    assert said.startswith("a kernel faulted: illegal address")
    assert said.endswith("(CUDA_ERROR_ILLEGAL_ADDRESS); this process can no longer use the GPU")
    assert refusal(device.allocate, 256) == refusal(Cuda, 0, "sm_80") == said


def test_things_are_freed_as_they_are_dropped_but_not_under_a_kernel(standin):
    machine = standin()
    device = Cuda(0, "sm_80")
    a, b = device.allocate(256), device.allocate(256)
    device.upload(a.address, X)
    start = device.record([Call(ADD, (a.address, b.address))])
    start()
    del device, a
    assert (machine.alive["memory"], machine.alive["CUmodule"]) == (1, 1)
    start = b = None
    assert not machine.alive


def test_a_cycle_is_freed_too(standin):
    machine = standin()
    device = Cuda(0, "sm_80")
    device.cycle = device.allocate(256)
    del device
    gc.collect()
    assert not machine.alive


def test_the_threads_context_stays_as_it_was(standin):
    machine = standin(count=2)
    theirs = Cuda(1, "sm_80")
    with theirs.context.current():
        before = machine.current_context
        assert chain(Cuda(0, "sm_80"), ADD) == (SWAPPED + 1).tolist()
        refusal(Cuda(0, "sm_80").allocate, 1 << 42)
        assert machine.current_context == before != 0
    assert machine.current_context == 0


def test_a_forked_child_is_refused_and_frees_nothing(standin, monkeypatch):
    machine = standin()
    device = Cuda(0, "sm_80")
    memory, child = device.allocate(256), os.getpid() + 1
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: child)
        assert "forked" in refusal(device.upload, memory.address, X)
        assert "'spawn'" in refusal(Cuda, 0, "sm_80")
        del memory
        device.context.close()
    assert machine.alive == {"memory": 1, "CUstream": 1, "context": 1}


def _narrow_pointer(device, cuda, memory):
    cuda._functions["cuMemFree_v2"].argtypes = (ctypes.c_uint,)
    try:
        cuda.call("cuMemFree_v2", memory)
    finally:
        cuda._functions["cuMemFree_v2"].argtypes = (ctypes.c_uint64,)


def _no_context(device, cuda, memory):
    cuda.call("cuCtxPopCurrent_v2", byref(context := c_void_p()))
    try:
        cuda.get("cuMemAlloc_v2", 256)
    finally:
        cuda.call("cuCtxPushCurrent_v2", context)


def _recording(**changes):
    def record(device, cuda, memory):
        device.record([Call(ADD, (memory, memory))])
        device.record([Call(ADD._replace(**changes), (memory, memory))])

    return record


MISUSES = {
    "CUdeviceptr is declared as c_uint": _narrow_pointer,
    "no current context": _no_context,
    "is not allocated": lambda _, cuda, memory: cuda.call("cuMemFree_v2", memory + 1),
    "not all allocated": lambda device, _, memory: device.upload(memory + 4, X),
    "no live CUgraphExec": lambda _, cuda, memory: cuda.call("cuGraphLaunch", memory, None),
    "a block of 64 threads": _recording(threads=64),
    "a grid of 2147483648 blocks": _recording(blocks=1 << 31),
    "shared memory, unasked": _recording(shared_bytes=(48 << 10) + 1),
    "sm_90 on capability (8, 0)": lambda device, *_: chain(device, ADD._replace(chip="sm_90")),
}


@pytest.mark.parametrize("words", MISUSES)
def test_the_stand_in_notices_a_misuse(standin, words):
    machine = standin(capability=(8, 0))
    device = Cuda(0, "sm_80")
    memory = device.allocate(256)
    with device.context.current():
        refusal(MISUSES[words], device, driver.load(), memory.address)
    assert words in machine.misuses.pop()
