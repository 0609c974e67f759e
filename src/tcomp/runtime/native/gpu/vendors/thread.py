"""A kernel as one thread sees it. A vendor's subclass has what its threads can do together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from tcomp.core.dtypes import DType
from tcomp.runtime.native.gpu.affine import Affine, Atom, Variable
from tcomp.runtime.native.ir import Builder, Index, Number, Pointer, Vector
from tcomp.targets.mma import Intrinsic

GLOBAL, SHARED = 1, 3
"""LLVM's address spaces, for both vendors."""
LOAD_BYTES = 16
"""The most that a thread moves in one instruction."""
ROLLED = ", !llvm.loop !0"
"""For a loop that needs most of the registers, and would spill if the assembler unrolled it."""

Numbers = dict[tuple[Atom | Affine, str], Number]
"""What has been worked out, and in which type. It holds only for the code that follows."""


class Thread(Builder, ABC):
    LANES: ClassVar[int]
    """In a warp."""
    IDS: ClassVar[tuple[str, str]]
    """The intrinsics that number the block, and the thread within it."""

    def __init__(self, parameters: int, blocks: int, threads: int) -> None:
        super().__init__()
        self.parameters, self.threads = parameters, threads
        self._variables: list[Index] = []
        block, thread = (Index(self, self.let(f"call i32 @{each}()"), "i32") for each in self.IDS)
        self.block, self.thread = self.variable(block, blocks), self.variable(thread, threads)

    def module(self, name: str) -> str:
        shared = f"@shared = external addrspace({SHARED}) global [0 x i8], align 1024"
        rolled = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'
        return f"{shared}\n{self.text(name)}{rolled}\n"

    def signature(self, name: str) -> str:
        """It writes only through the first."""
        pointer = f"ptr addrspace({GLOBAL}) noalias"
        pointers = (f"{pointer}{' readonly' * (i > 0)} %p{i}" for i in range(self.parameters))
        return f"void @{name}({', '.join(pointers)})"

    def argument(self, position: int, dtype: DType) -> Pointer:
        return Pointer(self, f"%p{position}", dtype, GLOBAL)

    def shared(self, dtype: DType, start: int = 0) -> Pointer:
        """The block's own memory, from so many bytes on."""
        return replace(Pointer(self, "@shared", DType.I8, SHARED).at(start), dtype=dtype)

    # Indices

    def variable(self, value: Number, size: int) -> Affine:
        """These have negative numbers, since an expression's axes have the others."""
        if isinstance(value, int):
            return Affine((), value)
        self._variables.append(value)
        return Affine.variable(-len(self._variables), size)

    def number(self, index: Affine, known: Numbers | None = None, type: str = "") -> Number:
        """In 32 bits if it fits them, since a GPU takes several instructions for 64."""
        known, type = {} if known is None else known, type or narrowest(index)
        if (terms := Affine(index.terms), type) not in known:
            products = (
                self._atom(atom, known, type) * _wrapped(c, type) for c, atom in terms.terms
            )
            known[terms, type] = sum(products)
        return known[terms, type] + _wrapped(index.constant, type)

    def _atom(self, atom: Atom, known: Numbers, type: str) -> Number:
        if (atom, type) not in known:
            if isinstance(atom, Variable):
                value: Number = self._variables[-atom.number - 1]
            else:
                value = self.number(atom.of, known) // atom.step
                value = value % atom.size if atom.wraps else value
            known[atom, type] = value.cast(type) if isinstance(value, Index) else value
        return known[atom, type]

    def below(self, index: Affine, size: int, known: Numbers | None = None) -> str | bool:
        """Whether it is from 0 up to `size`."""
        if index.highest < 0 or index.lowest >= size or size <= 0:
            return False
        if index.lowest >= 0 and index.highest < size:
            return True
        bound = min(size, index.highest + 1)
        return self.let(f"icmp ult {narrowest(index)} {self.number(index, known)}, {bound}")

    def moved(self, start: Pointer, index: Affine, known: Numbers | None = None) -> Pointer:
        """The constant is added last, where the instruction can hold it."""
        return start.at(self.number(Affine(index.terms), known)).at(index.constant)

    # Working together

    @abstractmethod
    def barrier(self) -> None:
        """For the whole block, and for what it has written to shared memory."""

    def exchanged(self, value: Vector, distance: int) -> Vector:
        """One element, from the lane whose number differs from this one's by that bit."""
        bits = value.dtype.bits
        whole = self.let(f"bitcast {value} to i{bits}")
        if bits < 32:
            word = self._exchanged(self.let(f"zext i{bits} {whole} to i32"), distance)
            whole = self.let(f"trunc i32 {word} to i{bits}")
            return value.new(f"bitcast i{bits} {whole} to {value.type}")
        words = Vector(self, "", DType.I32, bits // 32)
        words = words.new(f"bitcast i{bits} {whole} to {words.type}")
        names = (words.lane(i).removeprefix("i32 ") for i in range(words.width))
        words = self.vector([f"i32 {self._exchanged(x, distance)}" for x in names], DType.I32)
        return value.new(f"bitcast {words} to {value.type}")

    @abstractmethod
    def _exchanged(self, word: str, distance: int) -> str: ...

    @abstractmethod
    def mma(self, intrinsic: Intrinsic, a: Sequence[str], b: Sequence[str], c: Vector) -> Vector:
        """`a` and `b` are this lane's registers of the factors, as integers."""

    def retyped(self, operand: str, type: str) -> str:
        return f"{type} {self.let(f'bitcast {operand} to {type}')}"


def narrowest(index: Affine) -> str:
    """
    >>> [narrowest(Affine.variable(0, 1 << 16) * stride) for stride in (1 << 15, -1 << 16)]
    ['i32', 'i64']
    """
    return "i32" if max(index.highest, -index.lowest) < (1 << 31) - 1 else "i64"


def _wrapped(number: int, type: str) -> int:
    return (number + (1 << 31)) % (1 << 32) - (1 << 31) if type == "i32" else number
