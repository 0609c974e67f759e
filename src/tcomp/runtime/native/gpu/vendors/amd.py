"""A thread of AMD's CDNA GPUs, by LLVM's guide to its AMDGPU back end."""

from collections.abc import Sequence

from tcomp.runtime.native.gpu.vendors.thread import Thread
from tcomp.runtime.native.ir import Index, Vector
from tcomp.targets.mma import LHS, Intrinsic


class AMD(Thread):
    LANES = 64
    IDS = ("llvm.amdgcn.workgroup.id.x", "llvm.amdgcn.workitem.id.x")

    def header(self, name: str) -> str:
        """Unless it is told the size of a block, LLVM leaves registers for 1,024 threads."""
        size = f'"amdgpu-flat-work-group-size"="{self.threads},{self.threads}"'
        return f"define amdgpu_kernel {self.signature(name)} nounwind {size}"

    def barrier(self) -> None:
        self.do('fence syncscope("workgroup") release')
        self.do("call void @llvm.amdgcn.s.barrier()")
        self.do('fence syncscope("workgroup") acquire')

    def _exchanged(self, word: str, distance: int) -> str:
        lane = self.number(self.thread % self.LANES)
        assert isinstance(lane, Index)
        address = lane.op("xor", distance) * 4
        return self.let(f"call i32 @llvm.amdgcn.ds.bpermute(i32 {address}, i32 {word})")

    def mma(self, intrinsic: Intrinsic, a: Sequence[str], b: Sequence[str], c: Vector) -> Vector:
        factor, _, total = intrinsic.types
        bits, suffix = intrinsic.lane_bits(LHS), factor
        halves = {"f16": f"<{bits // 16} x half>", "bf16": f"<{bits // 16} x i16>"}
        register = {"f32": "float", "f64": "double", **halves}.get(factor, f"i{bits}")
        if bits == 64:  # Those that later GPUs added are spelt differently.
            suffix = {"bf16": "bf16.1k", "i8": ".i8"}.get(factor, factor)
        name = f"llvm.amdgcn.mfma.{total}.{intrinsic.m}x{intrinsic.n}x{intrinsic.k}{suffix}"
        factors = ", ".join(self.retyped(x, register) for x in (*a, *b))
        return c.new(f"call {c.type} @{name}({factors}, {c}, i32 0, i32 0, i32 0)")
