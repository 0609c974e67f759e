"""Kernels that are written by hand, and running them."""

import numpy as np

from tcomp.runtime.devices.gpu.emulator import Emulator
from tcomp.runtime.native.gpu.device import ALIGNMENT, Call, Entry

GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"


def entry(body, parameters, chip="sm_80", blocks=1, threads=64, shared=0):
    """The body has `%t`, `%b`, and a pointer `%p0`, `%p1` and so on for each parameter."""
    kind, thread, block = (
        ("ptx", "nvvm.read.ptx.sreg.tid.x", "nvvm.read.ptx.sreg.ctaid.x")
        if chip.startswith("sm_")
        else ("amdgpu", "amdgcn.workitem.id.x", "amdgcn.workgroup.id.x")
    )
    pointers = ", ".join(f"{GLOBAL} noalias %p{i}" for i in range(parameters))
    ir = f"""@shared = external addrspace(3) global [0 x i8], align 1024
define {kind}_kernel void @sample({pointers}) nounwind {{
entry:
  %t = call i32 @llvm.{thread}()
  %b = call i32 @llvm.{block}()
{body}
  ret void
}}
"""
    return Entry("sample", chip, ir, blocks, threads, shared)


def run(body, *arrays, device=None, **launch):
    """Gives the last array as the kernel leaves it."""
    device = device or Emulator()
    buffers = [device.allocate(-(-x.nbytes // ALIGNMENT) * ALIGNMENT) for x in arrays]
    for buffer, array in zip(buffers, arrays, strict=True):
        device.upload(buffer.address, np.ascontiguousarray(array))
    device.record([Call(entry(body, len(arrays), **launch), [x.address for x in buffers])])()
    device.download(buffers[-1].address, result := np.empty(arrays[-1].shape, arrays[-1].dtype))
    return result


def _space(base):
    return SHARED if base == "@shared" else GLOBAL


def load(name, base, index, type="float", align=4):
    return f"""
  %{name}.at = getelementptr {type}, {_space(base)} {base}, i32 {index}
  %{name} = load {type}, {_space(base)} %{name}.at, align {align}"""


def store(name, base, index, type="float", align=4):
    return f"""
  %{name}.to = getelementptr {type}, {_space(base)} {base}, i32 {index}
  store {type} %{name}, {_space(base)} %{name}.to, align {align}"""


def when(label, condition, body):
    return f"""
  %{label}.holds = icmp {condition}
  br i1 %{label}.holds, label %{label}, label %{label}.end
{label}:
{body}
  br label %{label}.end
{label}.end:"""
