"""One LLVM function, written as text. No IR pass runs on it, so loops carry their values in phis.

>>> fn = Builder()
>>> for i in fn.range(3):
...     fn.argument(0, DType.F32).at(i * 8).store(fn.constant(1.5, DType.F32, 8))
>>> print(*fn.lines[1:-1], sep="\\n")  # doctest: +ELLIPSIS
loop0:
%v1 = phi i64 [0, %entry], [%v..., %loop0]
...
store <8 x float> splat (float 0x3ff8000000000000), ptr %v..., align 1
...
br i1 %v..., label %loop0, label %loop0.end
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from tcomp.core.dtypes import DType

ENTRY = "kernel"
"""Every function's name. A kernel's type is `void (ptr arguments, i64 task, ptr scratch)`."""


def element_type(dtype: DType) -> str:
    """bf16 is only ever loaded and stored, as its bits."""
    floats = {DType.BF16: "i16", DType.F16: "half", DType.F32: "float", DType.F64: "double"}
    return floats.get(dtype, f"i{dtype.bits}")


@dataclass(frozen=True, slots=True)
class Index:
    """An integer that is known only when the kernel runs. It is divided only if not negative."""

    fn: "Builder"
    name: str
    type: str = "i64"

    def __str__(self) -> str:
        return self.name

    def op(self, name: str, other: "Number") -> "Index":
        return Index(self.fn, self.fn.let(f"{name} {self.type} {self}, {other}"), self.type)

    def cast(self, type: str) -> "Index":
        if type == self.type:
            return self
        how = "sext" if type == "i64" else "trunc"
        return Index(self.fn, self.fn.let(f"{how} {self.type} {self} to {type}"), type)

    def __add__(self, other: "Number") -> "Number":
        return self.op("add", other) if other else self

    def __sub__(self, other: "Number") -> "Number":
        return self.op("sub", other) if other else self

    def __rsub__(self, other: int) -> "Number":
        return Index(self.fn, self.fn.let(f"sub {self.type} {other}, {self}"), self.type)

    def __mul__(self, other: "Number") -> "Number":
        return self if other == 1 else self.op("mul", other) if other else 0

    def __floordiv__(self, other: "Number") -> "Number":
        return self if other == 1 else self.op("udiv", other)

    def __mod__(self, other: "Number") -> "Number":
        return 0 if other == 1 else self.op("urem", other)

    __radd__, __rmul__ = __add__, __mul__


Number = Index | int


@dataclass(frozen=True, slots=True)
class Vector:
    fn: "Builder"
    name: str
    dtype: DType
    width: int
    number: float | None = None
    """What every lane holds, if it is a constant."""

    @property
    def type(self) -> str:
        return f"<{self.width} x {element_type(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def new(self, text: str, dtype: DType | None = None) -> "Vector":
        """The result of an instruction, with as many lanes."""
        return Vector(self.fn, self.fn.let(text), dtype or self.dtype, self.width)

    def like(self, number: float) -> "Vector":
        return self.fn.constant(number, self.dtype, self.width)

    def op(self, name: str, other: "Vector | float", dtype: DType | None = None) -> "Vector":
        other = other if isinstance(other, Vector) else self.like(other)
        return self.new(f"{name} {self}, {other.name}", dtype)

    def call(self, intrinsic: str, *others: "Vector | str") -> "Vector":
        """LLVM's parser declares an intrinsic, and mangles its name."""
        return self.new(
            f"call {self.type} @llvm.{intrinsic}({', '.join(map(str, (self, *others)))})"
        )

    def cast(self, how: str, dtype: DType) -> "Vector":
        return self.new(f"{how} {self} to <{self.width} x {element_type(dtype)}>", dtype)

    def where(self, if_true: "Vector", if_false: "Vector") -> "Vector":
        return if_true.new(f"select {self}, {if_true}, {if_false}")

    def shuffled(self, lanes: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """Lanes are numbered on into `other`, or else into zeros."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        name = self.fn.let(f"shufflevector {self}, {other or self.like(0)}, {mask}")
        return Vector(self.fn, name, self.dtype, len(lanes))

    def lane(self, number: int) -> str:
        """As an operand: its type and its name."""
        return f"{element_type(self.dtype)} {self.fn.let(f'extractelement {self}, i64 {number}')}"

    def resized(self, width: int) -> "Vector":
        """Its first lanes, or all of them and then zeros."""
        if width == self.width:
            return self
        return self.shuffled([min(lane, self.width) for lane in range(width)])


@dataclass(frozen=True, slots=True)
class Pointer:
    fn: "Builder"
    name: str
    dtype: DType
    space: int = 0
    """A GPU has several. There, a load or a store must be aligned to its whole size."""

    def __str__(self) -> str:
        return f"ptr addrspace({self.space}) {self.name}" if self.space else f"ptr {self.name}"

    def at(self, offset: Number) -> "Pointer":
        if not offset:
            return self
        element, index = f"i{8 * self.dtype.itemsize}", getattr(offset, "type", "i64")
        return replace(self, name=self.fn.let(f"getelementptr {element}, {self}, {index} {offset}"))

    def _aligned(self, count: int) -> str:
        return f"{self}, align {count * self.dtype.itemsize if self.space else 1}"

    def load(self, width: int, stride: int = 1, count: int | None = None) -> Vector:
        """It reads `count` elements, and no others. bf16 and f16 widen to f32."""
        count, stored = count or width, DType.U8 if self.dtype is DType.BOOL else self.dtype
        element, fn = element_type(stored), self.fn
        if stride == 1:
            text = f"load <{count} x {element}>, {self._aligned(count)}"
            value = Vector(fn, fn.let(text), stored, count).resized(width)
        else:
            value = fn.constant(0, stored, width)
            for lane in range(count if stride else 1):
                one = fn.let(f"load {element}, {self.at(lane * stride)._aligned(1)}")
                value = value.new(f"insertelement {value}, {element} {one}, i64 {lane}")
            value = value if stride else value.shuffled([0] * width)
        match self.dtype:
            case DType.BOOL:
                return value.op("icmp ne", 0, DType.BOOL)
            case DType.BF16:
                return value.cast("zext", DType.I32).op("shl", 16).cast("bitcast", DType.F32)
            case DType.F16:
                return value.cast("fpext", DType.F32)
        return value

    def store(self, value: Vector, stride: int = 1, count: int | None = None) -> None:
        """Its first `count` lanes. For bf16 and f16 they are f32, and have been rounded."""
        match self.dtype:
            case DType.BOOL:
                value = value.cast("zext", DType.U8)
            case DType.BF16:
                value = value.cast("bitcast", DType.I32).op("lshr", 16).cast("trunc", DType.BF16)
            case DType.F16:
                value = value.cast("fptrunc", DType.F16)
            case _:
                assert value.dtype is self.dtype
        count = count or value.width
        if stride == 1:
            self.fn.do(f"store {value.resized(count)}, {self._aligned(count)}")
            return
        for lane in range(count):
            self.fn.do(f"store {value.lane(lane)}, {self.at(lane * stride)._aligned(1)}")

    def index(self) -> Index:
        """The i64 that is there."""
        assert self.dtype is DType.I64
        return Index(self.fn, self.fn.let(f"load i64, {self._aligned(1)}"))

    def prefetch(self) -> None:
        """Into the second cache. Any address will do: it cannot fault."""
        self.fn.do(f"call void @llvm.prefetch(ptr {self.name}, i32 0, i32 2, i32 1)")


class Builder:
    def __init__(self) -> None:
        self.lines, self._stack, self._block, self._numbers = (
            list[str](),
            list[str](),
            "entry",
            count(),
        )
        self.task = Index(self, "%task")

    def text(self, name: str = ENTRY) -> str:
        indented = (
            line if line.endswith(":") else f"  {line}" for line in self._stack + self.lines
        )
        return "\n".join([f"{self.header(name)} {{", "entry:", *indented, "  ret void", "}\n"])

    def header(self, name: str) -> str:
        return f"define void @{name}(ptr noalias %arguments, i64 %task, ptr %scratch) nounwind"

    def do(self, text: str) -> None:
        self.lines.append(text)

    def let(self, text: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def argument(self, position: int, dtype: DType) -> Pointer:
        slot = Pointer(self, "%arguments", DType.I64).at(position)
        return Pointer(self, self.let(f"load ptr, ptr {slot.name}"), dtype)

    def scratch(self) -> Pointer:
        """The running thread's own memory."""
        return Pointer(self, "%scratch", DType.F32)

    def local(self, count: int) -> Pointer:
        """A few f32 on the stack."""
        self._stack.append(
            f"{(name := f'%v{next(self._numbers)}')} = alloca [{count} x float], align 64"
        )
        return Pointer(self, name, DType.F32)

    def constant(self, number: float, dtype: DType, width: int) -> Vector:
        if element_type(dtype).startswith("i"):
            half = 1 << dtype.bits - 1
            spelt = str((int(number) + half) % (2 * half) - half)
        else:  # Every float is spelt as the bits of a double.
            with np.errstate(over="ignore"):
                spelt = "0x" + struct.pack(">d", dtype.numpy.type(number)).hex()
        return Vector(self, f"splat ({element_type(dtype)} {spelt})", dtype, width, number)

    def vector(self, lanes: Sequence[str], dtype: DType) -> Vector:
        """Of these operands."""
        value = Vector(self, "poison", dtype, len(lanes))
        for number, lane in enumerate(lanes):
            value = value.new(f"insertelement {value}, {lane}, i64 {number}")
        return value

    def splat(self, number: Number, width: int) -> Vector:
        """As i32."""
        value = self.constant(0, DType.I32, width)
        low = self.let(f"trunc i64 {number} to i32")
        return value.new(f"insertelement {value}, i32 {low}, i64 0").shuffled([0] * width)

    def iota(self, width: int) -> Vector:
        return Vector(self, f"<{', '.join(f'i32 {i}' for i in range(width))}>", DType.I32, width)

    def minimum(self, a: Number, b: Number) -> Number:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return Index(self, self.let(f"call i64 @llvm.smin(i64 {a}, i64 {b})"))

    def maximum(self, a: Number, b: Number) -> Number:
        return a + b - self.minimum(a, b)

    def less(self, a: Number, b: Number) -> str | bool:
        if isinstance(a, int) and isinstance(b, int):
            return a < b
        return self.let(f"icmp slt i64 {a}, {b}")

    def choose(self, condition: str | bool, if_true: Number, if_false: Number) -> Number:
        if isinstance(condition, bool):
            return if_true if condition else if_false
        return Index(self, self.let(f"select i1 {condition}, i64 {if_true}, i64 {if_false}"))

    def _enter(self, label: str) -> None:
        self.do(f"{label}:")
        self._block = label

    def when(self, condition: str | bool) -> Iterator[None]:
        """`for _ in fn.when(c):` is `if c:`. What cannot run is not written."""
        if isinstance(condition, bool):
            yield from [None] * condition
            return
        label = f"if{next(self._numbers)}"
        self.do(f"br i1 {condition}, label %{label}, label %{label}.end")
        self._enter(label)
        yield
        self.do(f"br label %{label}.end")
        self._enter(f"{label}.end")

    def spin(self, condition: Callable[[], str]) -> None:
        """Until it holds."""
        self.do(f"br label %{(label := f'spin{next(self._numbers)}')}")
        self._enter(label)
        self.do(f"br i1 {condition()}, label %{label}.end, label %{label}")
        self._enter(f"{label}.end")

    def range(self, trips: Number) -> Iterator[Number]:
        """`for i in fn.range(n):` is a loop in the kernel, whose body is written once."""
        for _ in self.when(self.less(0, trips)):
            with self._loop(trips, []) as i:
                yield i

    def fold(
        self,
        trips: Number,
        body: Callable[[Number, list[Vector]], Sequence[Vector]],
        initial: Sequence[Vector],
        metadata: str = "",
    ) -> list[Vector]:
        """`carried = body(i, carried)`, at least once unless `trips` is a plain 0."""
        carried = list(initial)
        if trips:
            with self._loop(trips, carried, metadata) as i:
                carried[:] = body(i, list(carried))
        return carried

    @contextmanager
    def _loop(self, trips: Number, carried: list[Vector], metadata: str = "") -> Iterator[Number]:
        """On entry `carried` becomes the phis. The body leaves their next values in it."""
        if trips == 1:
            yield 0
            return
        label, before, initial = f"loop{next(self._numbers)}", self._block, list(carried)
        self.do(f"br label %{label}")
        self._enter(label)
        at = len(self.lines)
        i = Index(self, self.let("phi"))
        carried[:] = phis = [value.new("phi") for value in initial]
        yield i
        following = i + 1
        edges = [(i.name, "i64", 0, following)] + [
            (phi.name, phi.type, first.name, last.name)
            for phi, first, last in zip(phis, initial, carried, strict=True)
        ]
        self.lines[at : at + len(edges)] = [
            f"{name} = phi {type} [{first}, %{before}], [{last}, %{self._block}]"
            for name, type, first, last in edges
        ]
        goes_on = self.less(following, trips)
        self.do(f"br i1 {goes_on}, label %{label}, label %{label}.end{metadata}")
        self._enter(f"{label}.end")
