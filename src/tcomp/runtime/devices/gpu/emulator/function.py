"""A function of the emulator, on `Builder`. It takes a lane and i64s, and gives an i64."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu.emulator.state import BLOCK, LANE
from tcomp.runtime.native import jit
from tcomp.runtime.native.ir import ENTRY, Builder, Index, Number, Pointer


@dataclass(frozen=True)
class Record:
    """One of `state`'s. Indexing it loads or stores a field."""

    fn: "Function"
    pointer: Pointer
    layout: np.dtype[Any]

    def field(self, name: str, dtype: DType = DType.U8) -> Pointer:
        assert self.layout.fields is not None
        return Pointer(self.fn, self.pointer.at(self.layout.fields[name][1]).name, dtype)

    def __getitem__(self, name: str) -> Index:
        return self.fn.number(f"load i64, ptr {self.field(name).name}")

    def __setitem__(self, name: str, value: Number) -> None:
        self.fn.do(f"store i64 {value}, ptr {self.field(name).name}")

    def after(self, count: Number) -> "Record":
        """Another of the same array."""
        return Record(self.fn, self.pointer.at(count * self.layout.itemsize), self.layout)


class Function(Builder):
    def __init__(self, arity: int = 0) -> None:
        super().__init__()
        self.lane = Record(self, Pointer(self, "%lane", DType.U8), LANE)
        self.parameters = [Index(self, f"%parameter{i}") for i in range(arity)]

    def module(self, attributes: str = "") -> str:
        parameters = "".join(f", i64 {each}" for each in self.parameters)
        header = f"define i64 @{ENTRY}(ptr %lane{parameters}) nounwind {attributes} {{"
        return "\n".join([header, "entry:", *self._stack, *self.lines, "ret i64 0", "}\n"])

    def number(self, text: str) -> Index:
        return Index(self, self.let(text))

    def pointer(self, address: Number, dtype: DType = DType.U8) -> Pointer:
        return Pointer(self, self.let(f"inttoptr i64 {address} to ptr"), dtype)

    def array(self, dtype: DType, count: int) -> Pointer:
        """On the stack."""
        return Pointer(self, self.local(count * max(1, dtype.itemsize // 4)).name, dtype)

    def block(self) -> Record:
        return Record(self, self.pointer(self.lane["block"]), BLOCK)

    def item(self, address: Number, position: Number) -> Index:
        return self.number(f"load i64, ptr {self.pointer(address, DType.I64).at(position).name}")

    def call(self, address: Number, *arguments: Number, lane: Record | None = None) -> Index:
        rest = "".join(f", i64 {each}" for each in arguments)
        first = (lane or self.lane).pointer.name
        return self.number(f"call i64 {self.pointer(address).name}(ptr {first}{rest})")

    def provided(self, left: Number, relation: str, right: Number) -> Iterator[None]:
        """As `when`, with one of `icmp`'s relations."""
        return self.when(self.let(f"icmp {relation} i64 {left}, {right}"))

    def give(self, value: Number) -> None:
        """Only inside a `when`. LLVM starts a dead block for the branch that follows."""
        self.do(f"ret i64 {value}")


def compiled(name: str, text: Callable[[], str], level: int = 2) -> jit.Code:
    """For the plainest instruction set, since a lane has little use for wide vectors."""
    if not (supported := jit.supported()):
        raise Error("the GPU emulator needs an x86-64 processor with AVX2, or a 64-bit Arm one")
    return jit.compiled(f"emulator {name}", text, supported[-1], level)
