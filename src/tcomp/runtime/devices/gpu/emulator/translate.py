"""From a GPU's kernel to a function that runs one of its lanes on the host.

Arithmetic and control flow stay as they are, line for line. Every access to global or shared memory
first asks a routine where those bytes are. An instruction across lanes leaves its operands in the
lane's record, suspends, and finds its result there. A kernel with none is a plain function.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu.emulator import matrix, routines
from tcomp.runtime.devices.gpu.emulator.function import Function
from tcomp.runtime.devices.gpu.emulator.state import EXITED, SHARED_BASE, WIDEST, Fault
from tcomp.runtime.devices.gpu.emulator.syntax import (
    Instruction,
    Operand,
    instruction,
    size_of,
    split,
)
from tcomp.runtime.native.gpu.device import Entry
from tcomp.runtime.native.ir import Index, Number
from tcomp.targets.gpu import GPUS
from tcomp.targets.mma import Intrinsic, find_intrinsic


class Op(Enum):
    """What a lane waits for Python to do."""

    BARRIER = auto()
    MBARRIER_INIT = auto()
    MBARRIER_ARRIVE = auto()
    MBARRIER_EXPECT = auto()
    MBARRIER_WAIT = auto()
    BULK_COPY = auto()
    WGMMA = auto()
    WGMMA_WAIT = auto()


ARITY = {
    Op.MBARRIER_INIT: 2,
    Op.MBARRIER_ARRIVE: 1,
    Op.MBARRIER_EXPECT: 2,
    Op.MBARRIER_WAIT: 2,
    Op.BULK_COPY: 4,
    Op.WGMMA_WAIT: 1,
}
"""The operands that Python finds in a lane's registers, each as an i64."""


class Site(NamedTuple):
    """An instruction at which a lane may wait or fault."""

    line: int
    text: str
    op: Op | None = None
    routine: int = 0
    """The address of what runs it for a whole warp."""
    shape: tuple[int, DType] = (0, DType.F16)
    """Of a `wgmma`: N, and the type of its factors."""


class Translation(NamedTuple):
    text: str
    sites: list[Site]
    parameters: int
    is_coroutine: bool
    """If so, a call with no lane gives the size of a lane's frame."""


_HOPPER = {
    "mbarrier.init.shared::cta.b64": Op.MBARRIER_INIT,
    "mbarrier.arrive.shared::cta.b64": Op.MBARRIER_ARRIVE,
    "mbarrier.arrive.expect_tx.shared::cta.b64": Op.MBARRIER_EXPECT,
    "mbarrier.try_wait.parity.shared::cta.b64": Op.MBARRIER_WAIT,
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes": Op.BULK_COPY,
    "wgmma.wait_group.sync.aligned": Op.WGMMA_WAIT,
}
_FENCE = re.compile(r"fence\.(proxy\.async(\.shared::cta)?|mbarrier_init\.release\.cluster)")
_WGMMA = re.compile(r"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k16\.f32\.(b?f16)\.\2")
_MFMA = re.compile(r"llvm\.amdgcn\.mfma\.(\w+)\.(\d+x\d+x\d+)\.?([a-z]+\d+)(?:\.1k)?")
_MMA_SYNC = {
    "llvm.nvvm.mma.m16n8k16.row.col.f32.f32": "NV_MMA_SYNC_F32_16x8x16_F16",
    "llvm.nvvm.mma.m16n8k16.row.col.bf16": "NV_MMA_SYNC_F32_16x8x16_BF16",
}
_KERNEL = re.compile(r"^define \w+_kernel void @[^(]+\((.*)\)[^()]*\{\n((?s:.*?))^\}", re.MULTILINE)
_COOPERATES = re.compile(r"addrspace\(3\)|barrier|shfl|bpermute|mma|mfma")
_SUSPEND = "call i8 @llvm.coro.suspend(token none, i1 false)"


def translate(entry: Entry) -> Translation:
    if not (kernel := _KERNEL.search(entry.ir)):
        raise Error(f"kernel {entry.name}: its module defines no GPU kernel")
    parameters, body = split(kernel[1]), kernel[2]
    before, after = entry.ir[: kernel.start()], entry.ir[kernel.end() :]
    fn = _Lane(entry.chip, bool(_COOPERATES.search(body)), "wgmma" in body)
    fn.begin(parameters)
    for number, line in enumerate(body.splitlines(), before.count("\n") + 2):
        try:
            fn.line(number, line.strip())
        except Error as error:
            raise Error(f"kernel {entry.name}, line {number}: {error}: {line.strip()}") from None
    fn.end()
    kept = re.sub(r"(?m)^(target |declare |@shared\b).*", "", before + after)
    text = kept + fn.module("presplitcoroutine" * fn.is_coroutine)
    return Translation(text, fn.sites, len(parameters), fn.is_coroutine)


def _renamed(text: str) -> str:
    """The kernel's names get a prefix, which keeps them apart from the emulator's."""
    shared = f"inttoptr (i64 {SHARED_BASE} to ptr addrspace(3))"
    return re.sub(r"@shared(?![\w.])", shared, text.replace("%", "%k."))


class _Lane(Function):
    def __init__(self, chip: str, is_coroutine: bool, has_tokens: bool) -> None:
        super().__init__()
        self.is_coroutine, self.sites = is_coroutine, [Site(0, "ret void")]
        self._chip, self._has_tokens = chip, has_tokens
        self._vendor = "llvm.nvvm." if chip.startswith("sm_") else "llvm.amdgcn."
        self._source, self._label = self.sites[EXITED], ""
        self._ends = dict[str, str]()
        """For each of the kernel's blocks so far, the last of those that it has been cut into."""

    def begin(self, parameters: Sequence[str]) -> None:
        if self.is_coroutine:
            token = self.let("call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)")
            for _ in self.when(self.let("icmp eq ptr %lane, null")):
                self.give(self.number("call i64 @llvm.coro.size.i64()"))
            frame = self.pointer(self.lane["frame"])
            self.let(f"call ptr @llvm.coro.begin(token {token}, ptr {frame.name})")
        self._state, self._registers = self.block(), self.lane.field("registers")
        self._site = self.lane.field("site").name
        self._checks = {
            name: self.pointer(self._state[name]).name
            for name in ("in_global", "read_shared", "write_shared")
        }
        arguments = self._state["arguments"]
        for position, parameter in enumerate(parameters):
            name, address = _renamed(parameter.split()[-1]), self.item(arguments, position)
            self.do(f"{name} = inttoptr i64 {address} to ptr addrspace(1)")

    def end(self) -> None:
        def last_piece(edge: re.Match[str]) -> str:
            return f", %{self._ends.get(edge[1], edge[1])}]"

        self.lines = [
            re.sub(r", *%(k\.[\w.]+) *\]", last_piece, line) if " = phi " in line else line
            for line in self.lines
        ]
        self.lines += ["destroyed:", "unreachable", "leave:"]
        if self.is_coroutine:
            self.do("call void @llvm.coro.end(ptr null, i1 false, token none)")

    def line(self, number: int, source: str) -> None:
        if not source or source.startswith(";"):
            return
        self._source = Site(number, source)
        if source.endswith(":"):
            if not self._label:
                self.do(f"br label %k.{source[:-1]}")
            self._label = f"k.{source[:-1]}"
            self._enter(self._label)
            return
        line = _renamed(source)
        result, text = line.split(" = ", 1) if line.startswith("%") else ("", line)
        assigned = f"{result} = " if result else ""
        match text.partition(" ")[0]:
            case "load" | "store" | "atomicrmw" | "cmpxchg" as opcode:
                self.do(assigned + self._access(opcode, text))
            case "call" | "tail" if re.search(r" asm |@llvm\.(nvvm|amdgcn)\.", text):
                self._emulate(result, instruction(text))
            case "call" | "tail" if "@llvm.trap" in text:
                self._fail(Fault.TRAP)
            case "call" | "tail" if "addrspace" in text or "@llvm." not in text:
                raise Error("the emulator does not know this function")
            case "addrspacecast":
                raise Error("the emulator has no generic address space")
            case "udiv" | "urem" | "sdiv" | "srem" as opcode:
                self._guard_division(opcode, text)
                self.do(line)
            case "br" | "switch":
                self._branch(text)
            case "ret":
                self.do(f"store i64 {EXITED}, ptr {self._site}")
                self.do("br label %leave")
            case "unreachable":
                self._fail(Fault.TRAP)
            case "alloca":
                self._stack.append(line)
            case "fence":
                pass  # One lane runs at a time.
            case _:
                self.do(line)

    def _new_site(self, **fields: Any) -> int:
        self.sites.append(self._source._replace(**fields))
        return len(self.sites) - 1

    def _routine(self, name: str, *arguments: Number) -> Index:
        return self.call(self._state[name], self._new_site(), *arguments)

    def _fail(self, fault: Fault) -> None:
        self._routine("fail", fault, 0)
        self.do("br label %leave")

    def _word(self, operand: Operand) -> Number:
        """A pointer or an integer as an i64."""
        if operand.type == "i64":
            return Index(self, operand.value)
        how = "ptrtoint" if operand.type.startswith("ptr") else "zext"
        return self.number(f"{how} {operand} to i64")

    def _access(self, opcode: str, text: str) -> str:
        parts = split(re.sub(r"^\w+ (?:(?:atomic|volatile|weak) )*", "", text))
        place, value = parts[::-1][-2:] if opcode in ("load", "store") else parts[:2]
        if not (
            pointer := re.search(r"ptr addrspace\(([13])\) (%[\w.]+|\w+ [\w ]*\(.*\)|null)", place)
        ):
            return text  # Its own stack, or a table of constants.
        size = size_of(value if opcode == "load" else Operand.of(value).type)
        if size > WIDEST or not (align := re.search(r", align (\d+)", text)):
            raise Error(f"an access must give its alignment, and have at most {WIDEST} bytes")
        shared = "read_shared" if opcode == "load" else "write_shared"
        check = self._checks["in_global" if pointer[1] == "1" else shared]
        address = self.let(f"ptrtoint {pointer[0]} to i64")
        rest = f"i64 {self._new_site()}, i64 {address}, i64 {size}, i64 {align[1]}"
        checked = self.pointer(self.number(f"call i64 {check}(ptr %lane, {rest})"))
        # The sink, where a refused access goes, is aligned to no more than this.
        text = text.replace(align[0], f", align {min(int(align[1]), 8)}")
        return text.replace(pointer[0], f"ptr {checked.name}")

    def _guard_division(self, opcode: str, text: str) -> None:
        """LLVM leaves these cases undefined, and on x86 they would end the process."""
        first, divisor = split(text.removeprefix(opcode).replace(" exact ", " "))
        if re.fullmatch(r"[1-9]\d*|splat \(i\d+ [1-9]\d*\)", divisor):
            return
        dividend = Operand.of(first)
        element = dividend.type.strip("<>").split()[-1]
        mask = re.sub(r"i\d+", "i1", dividend.type)

        def equals(value: str, number: int) -> str:
            constant = number if mask == "i1" else f"splat ({element} {number})"
            return self.let(f"icmp eq {dividend.type} {value}, {constant}")

        undefined = equals(divisor, 0)
        if opcode.startswith("s"):
            least = equals(dividend.value, -1 << int(element[1:]) - 1)
            overflows = self.let(f"and {mask} {least}, {equals(divisor, -1)}")
            undefined = self.let(f"or {mask} {undefined}, {overflows}")
        if mask != "i1":
            undefined = self.let(f"call i1 @llvm.vector.reduce.or({mask} {undefined})")
        for _ in self.when(undefined):
            self._fail(Fault.DIVISION)

    def _branch(self, text: str) -> None:
        targets = re.findall(r"label %([\w.]+)", text)
        if any(target == self._label or target in self._ends for target in targets):
            self.lane["trips"] = left = self.lane["trips"] - 1
            for _ in self.provided(left, "slt", 0):
                self._fail(Fault.RUNAWAY)
        self._ends[self._label] = self._block
        self.do(text)

    def _emulate(self, result: str, call: Instruction) -> None:
        name, operands = call.name, call.operands
        literals = [each.value for each in operands]
        match name.removeprefix(self._vendor), literals:
            case "read.ptx.sreg.tid.x" | "workitem.id.x", []:
                self.do(f"{result} = trunc i64 {self.lane['thread']} to i32")
            case "read.ptx.sreg.ctaid.x" | "workgroup.id.x", []:
                self.do(f"{result} = trunc i64 {self._state['number']} to i32")
            case ("barrier.cta.sync.aligned.all", ["0"]) | ("s.barrier", []):
                self._wait(self._new_site(op=Op.BARRIER))
            case "shfl.sync.bfly.i32", ["-1", _, _, "31"]:
                site = self._new_site(routine=routines.native(routines.butterfly))
                self._wait(site, operands[1:3], result, "i32")
            case "ds.bpermute", [_, _]:
                site = self._new_site(routine=routines.native(routines.permute))
                self._wait(site, operands[::-1], result, "i32")
            case "cp.async.cg.shared.global.16", [_, _]:
                self._routine("copy", *map(self._word, operands))
            case "cp.async.commit.group", []:
                self.lane["groups"] += 1
            case "cp.async.wait.group", [spared] if spared.isdigit():
                self._routine("await_copies", int(spared))
            case _ if intrinsic := self._matrix_instruction(name):
                self._multiply(result, call, intrinsic)
            case "", []:
                pass
            case _ if not (self._chip.startswith("sm_90") and self._hopper(result, call)):
                raise Error(
                    f"the emulator does not know {name} on {self._chip} with these operands"
                )
        if call.pinned and result:
            self._pin(result, call)

    def _matrix_instruction(self, name: str) -> Intrinsic | None:
        if not name.startswith(self._vendor):
            return None
        if not (mfma := _MFMA.fullmatch(name)):
            return find_intrinsic(_MMA_SYNC.get(name, ""))
        spelt = f"MFMA_{mfma[1].upper()}_{mfma[2]}_{mfma[3].upper()}"
        return find_intrinsic(spelt) if spelt in GPUS[self._chip].intrinsics else None

    def _multiply(self, result: str, call: Instruction, intrinsic: Intrinsic) -> None:
        operands, sizes = call.operands, matrix.register_bytes(intrinsic)
        if intrinsic.family == "MFMA":
            if [each.value for each in operands[3:]] != ["0"] * 3:
                raise Error("the emulator does not broadcast blocks: cbsz, abid and blgp must be 0")
            operands = operands[:3]
        if (sum(size_of(each.type) for each in operands), size_of(call.type)) != (
            sum(sizes),
            sizes[2],
        ):
            raise Error(f"its operands must hold {sum(sizes)} bytes, and its result {sizes[2]}")
        site = self._new_site(routine=routines.native(matrix.multiply, intrinsic))
        self._wait(site, operands, result, call.type)

    def _hopper(self, result: str, call: Instruction) -> bool:
        """Whether it is one of Hopper's instructions."""
        if call.name.startswith("wgmma") and self._chip != "sm_90a":
            return False
        if wgmma := _WGMMA.fullmatch(call.name):
            return self._wgmma(result, call, int(wgmma[1]), DType(wgmma[2]))
        op = _HOPPER.get(call.name)
        if len(call.operands) != (ARITY[op] if op else 0):
            return False
        words = self._words(call.operands)
        if op is Op.MBARRIER_WAIT:
            # It fails once if it has had to wait, as it may on a GPU.
            has_ended = self._routine("has_ended", *(Index(self, each.value) for each in words))
            for _ in self.provided(has_ended, "eq", 0):
                self._wait(self._new_site(op=op), words)
            self.do(f"{result} = trunc i64 {has_ended} to {call.type}")
        elif op:
            self._wait(self._new_site(op=op), words)
        elif call.name == "wgmma.fence.sync.aligned":
            self.lane["is_fenced"] = 1
        elif call.name == "wgmma.commit_group.sync.aligned":
            self.lane["wgmma_groups"] += 1
        else:
            return bool(_FENCE.fullmatch(call.name))
        return True

    def _wgmma(self, result: str, call: Instruction, n: int, dtype: DType) -> bool:
        """Only the form that adds the product of two K-major factors in shared memory."""
        sums, descriptors, flags = call.operands[:-7], call.operands[-7:-5], call.operands[-5:]
        if (
            n not in range(8, 257, 8)
            or [each.type for each in sums] != ["float"] * (n // 2)
            or [each.value for each in flags] != ["1", "1", "1", "0", "0"]
        ):
            return False
        site = self._new_site(op=Op.WGMMA, shape=(n, dtype))
        self._wait(site, [*sums, *self._words(descriptors)], result, call.type)
        return True

    def _words(self, operands: Sequence[Operand]) -> list[Operand]:
        return [Operand("i64", str(self._word(each))) for each in operands]

    def _publish(self, operands: Sequence[Operand]) -> int:
        offset = 0
        for operand in operands:
            self.do(f"store {operand}, ptr {self._registers.at(offset).name}, align 1")
            offset += size_of(operand.type)
        if offset > WIDEST:
            raise Error(f"its operands hold {offset} bytes, and the most is {WIDEST}")
        return offset

    def _wait(
        self, site: int, operands: Sequence[Operand] = (), result: str = "", type: str = ""
    ) -> None:
        self._publish(operands)
        self.do(f"store i64 {site}, ptr {self._site}")
        cases = f"i8 0, label %resume{site} i8 1, label %destroyed"
        self.do(f"switch i8 {self.let(_SUSPEND)}, label %leave [{cases}]")
        self._enter(f"resume{site}")
        if result:
            self.do(f"{result} = load {type}, ptr {self._registers.name}, align 1")

    def _pin(self, result: str, call: Instruction) -> None:
        if len({each.type for each in call.pinned}) > 1:
            raise Error("the registers that it pins must have one type")
        size = self._publish(call.pinned)
        if self._has_tokens:
            self._routine("pin", size // 4)
        self.do(f"{result} = load {call.type}, ptr {self._registers.name}, align 1")
