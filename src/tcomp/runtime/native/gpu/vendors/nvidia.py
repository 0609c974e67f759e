"""A thread of NVIDIA's GPUs, by the PTX ISA. Where LLVM has no intrinsic, it is inline assembly."""

from collections.abc import Sequence

from tcomp.core.dtypes import DType
from tcomp.runtime.native.gpu.vendors.thread import Thread
from tcomp.runtime.native.ir import Number, Pointer, Vector
from tcomp.targets.mma import LHS, Intrinsic

CORE_BYTES = 8 * 16
"""A core matrix of `wgmma`: 8 rows of 8 elements, one after the other."""


class Nvidia(Thread):
    LANES = 32
    IDS = ("llvm.nvvm.read.ptx.sreg.ctaid.x", "llvm.nvvm.read.ptx.sreg.tid.x")

    def header(self, name: str) -> str:
        """Unless it is told that one block at a time will do, ptxas may spill to fit more."""
        bounds = f'"nvvm.maxntid"="{self.threads}" "nvvm.minctasm"="1"'
        return f"define ptx_kernel {self.signature(name)} nounwind {bounds}"

    def barrier(self) -> None:
        self.do("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)")

    def _exchanged(self, word: str, distance: int) -> str:
        operands = f"i32 -1, i32 {word}, i32 {distance}, i32 31"
        return self.let(f"call i32 @llvm.nvvm.shfl.sync.bfly.i32({operands})")

    def mma(self, intrinsic: Intrinsic, a: Sequence[str], b: Sequence[str], c: Vector) -> Vector:
        is_f16 = intrinsic.types[LHS] == "f16"
        factors = [self.retyped(x, "<2 x half>") if is_f16 else x for x in (*a, *b)]
        name = f"llvm.nvvm.mma.m16n8k16.row.col.{'f32.f32' if is_f16 else 'bf16'}"
        return self._with_sums(f"@{name}", c, before=factors)

    def _with_sums(
        self, callee: str, sums: Vector, before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> Vector:
        """Call what takes each of them as an operand, and gives them as a structure."""
        type_ = f"{{{', '.join(['float'] * sums.width)}}}"
        operands = ", ".join([*before, *map(sums.lane, range(sums.width)), *after])
        result = f"{type_} {self.let(f'call {type_} {callee}({operands})')}"
        fields = (self.let(f"extractvalue {result}, {i}") for i in range(sums.width))
        return self.vector([f"float {each}" for each in fields], DType.F32)

    # Ampere's asynchronous copies, of 16 bytes each

    def copy_async(self, to: Pointer, source: Pointer) -> None:
        self.do(f"call void @llvm.nvvm.cp.async.cg.shared.global.16({to}, {source})")

    def commit_copies(self) -> None:
        self.do("call void @llvm.nvvm.cp.async.commit.group()")

    def await_copies(self, pending: int) -> None:
        self.do(f"call void @llvm.nvvm.cp.async.wait.group(i32 {pending})")

    # Hopper's, of any size, which report to a barrier in shared memory

    def _asm(self, text: str, *operands: Pointer | str) -> None:
        kinds = ["l" if isinstance(x, Pointer) else "r" for x in operands]
        callee = _inline(text, kinds)
        self.do(f"call void {callee}({', '.join(map(str, operands))}) convergent")

    def init_mbarriers(self, mbarriers: Sequence[Pointer]) -> None:
        for each in mbarriers:
            self._asm("mbarrier.init.shared::cta.b64 [$0], $1", each, "i32 1")
        self._asm("fence.proxy.async.shared::cta")

    def copy_bulk(self, mbarrier: Pointer, copies: Sequence[tuple[Pointer, Pointer, int]]) -> None:
        """Each is to, from, and a count of bytes. The barrier's phase ends when all have landed."""
        total = f"i32 {sum(size for _, _, size in copies)}"
        self._asm("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1", mbarrier, total)
        bulk = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
        for to, source, size in copies:
            self._asm(f"{bulk} [$0], [$1], $2, [$3]", to, source, f"i32 {size}", mbarrier)

    def await_phase(self, mbarrier: Pointer, parity: Number) -> None:
        callee = _inline("mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2", ["=b", "l", "r"])
        self.spin(lambda: self.let(f"call i1 {callee}({mbarrier}, i32 {parity})"))

    # Hopper's matrix instruction, which four warps run together, while they go on

    def descriptors(self, matrix: Pointer, depth: int) -> list[str]:
        """For each instruction along K. There is no swizzle, and `depth` cores lie side by side."""
        address = self.let(f"and i64 {self.let(f'ptrtoint {matrix} to i64')}, {(1 << 18) - 1}")
        strides = (CORE_BYTES >> 4 << 16) | (depth * CORE_BYTES >> 4 << 32)
        first = self.let(f"lshr i64 {address}, 4")
        steps = (core * CORE_BYTES >> 4 for core in range(0, depth, 2))
        return [self.let(f"add i64 {first}, {strides + step}") for step in steps]

    def wgmma(self, factor: str, descriptors: Sequence[tuple[str, str]], sums: Vector) -> Vector:
        """Start one for each pair, as one group. The sums may be read only once it is awaited."""
        count, kinds = sums.width, _tied(sums.width)
        name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{factor}.{factor}"
        registers = ", ".join(f"${i}" for i in range(count))
        text = f"{name} {{{registers}}}, ${2 * count}, ${2 * count + 1}, 1, 1, 1, 0, 0"
        self._asm("wgmma.fence.sync.aligned")
        for pair in descriptors:
            callee = _inline(text, [*kinds, "l", "l"])
            sums = self._with_sums(callee, sums, after=[f"i64 {each}" for each in pair])
        self._asm("wgmma.commit_group.sync.aligned")
        return sums

    def await_wgmma(self, pending: int) -> None:
        self._asm(f"wgmma.wait_group.sync.aligned {pending}")

    def pinned(self, sums: Vector) -> Vector:
        """LLVM moves no use of these to before this point, nor their making to after it."""
        return self._with_sums(_inline("", _tied(sums.width)), sums)


def _tied(count: int) -> list[str]:
    return [*["=f"] * count, *map(str, range(count))]


def _inline(text: str, constraints: Sequence[str]) -> str:
    return f'asm sideeffect "{text and text + ";"}", "{",".join([*constraints, "~{memory}"])}"'
