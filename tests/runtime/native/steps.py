"""Every step that a generic's body can hold, in every type, as a kernel and as numpy runs it."""

import ctypes
import re
from functools import cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import DType, convert, round_up
from tcomp.runtime.kernels.kernel import stored_as, widened
from tcomp.runtime.kernels.linalg.scalars import Body
from tcomp.runtime.native import jit
from tcomp.runtime.native.arith import computed
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.device import Call, Entry
from tcomp.runtime.native.gpu.vendors.amd import AMD
from tcomp.runtime.native.gpu.vendors.nvidia import Nvidia
from tcomp.runtime.native.ir import Builder
from tcomp.runtime.native.kernels.evaluation import Lanes, evaluate
from tcomp.runtime.native.views import View
from tcomp.scalar import arith
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Accuracy

THREADS = 64
FLOATS = [t for t in DType if t.is_float]
INTEGERS = [DType.BOOL, DType.I8, DType.I16, DType.I32, DType.I64]
CONVERSIONS = {
    "arith.bitcast": [(a, b) for a, b in permutations(DType, 2) if a.bits == b.bits],
    "arith.extf": [(a, b) for a, b in product(FLOATS, FLOATS) if a.bits < b.bits],
    "arith.truncf": [(a, b) for a, b in product(FLOATS, FLOATS) if a.bits > b.bits],
    "arith.trunci": [(a, b) for a, b in product(INTEGERS, INTEGERS) if a.bits > b.bits],
    "arith.index_cast": [p for p in product(INTEGERS, INTEGERS) if DType.I64 in p],
    **{f"arith.fpto{sign}i": [*product(FLOATS, INTEGERS)] for sign in "su"},
    **{f"arith.{sign}itofp": [*product(INTEGERS, FLOATS)] for sign in "su"},
    **{
        f"arith.ext{sign}i": [(a, b) for a, b in product(INTEGERS, INTEGERS) if a.bits < b.bits]
        for sign in "su"
    },
}
BINARY = ("math.powf", "math.copysign", "math.atan2")


class Case(NamedTuple):
    spelt: str
    types: tuple[DType, ...]
    result: DType
    constant: float | None = None
    """The last operand, if the kernel knows it."""

    def __str__(self):
        known = () if self.constant is None else (str(self.constant),)
        return f"{self.spelt}({','.join((*self.types, *known))})->{self.result}"

    @property
    def step(self):
        name, _, predicate = self.spelt.partition(" ")
        return {"op": name, "predicate": predicate, "operands": tuple(range(len(self.types)))}

    @property
    def is_approximate(self):
        function = arith.FUNCTIONS.get(self.spelt, m.convert)
        return self.spelt == "math.exp2" or function.accuracy is Accuracy.APPROXIMATE

    def by_numpy(self, *arrays):
        arity = len(self.types)
        body = Body({"types": (*self.types, self.result), "steps": [self.step], "yielded": [arity]})
        with np.errstate(all="ignore"):
            return body.evaluator([arity])(list(map(stored_as, arrays, self.types)))[0]

    def write(self, fn, width, at=0):
        """Argument 0 is the result, and the operands follow, all as they are stored."""
        views = [View.new((width,), t) for t in self.types]
        operands = list(map(Expression.of, views))
        if self.constant is not None:
            operands[-1] = Expression.full((width,), self.constant, self.types[-1])
        value = computed(self.step, operands, self.types, self.result)
        assert value.dtype is widened(self.result)
        pointers = {view: fn.argument(i, view.dtype).at(at) for i, view in enumerate(views, 1)}
        lanes = Lanes(pointers, dict.fromkeys(views, 1), width, width)
        fn.argument(0, self.result).at(at).store(evaluate(fn, value, lanes, {}))

    def entry(self, chip, width, blocks=1):
        fn = (Nvidia if chip.startswith("sm") else AMD)(1 + len(self.types), blocks, THREADS)
        self.write(fn, width, fn.number((fn.block * THREADS + fn.thread) * width))
        name = re.sub(r"\W", "_", f"{self}_{width}_{blocks}")
        return Entry(name, chip, fn.module(name), blocks, THREADS, 0)

    def generated(self, *arrays, width=4, on=None):
        """On the host, or on a device and its chip."""
        count = len(arrays[0])
        size = round_up(count, 256 * width)
        buffers = [np.zeros(size, self.result.numpy)]
        buffers += (np.resize(convert(x, t), size) for x, t in zip(arrays, self.types, strict=True))
        if on:
            self._launch(*on, buffers, width)
        else:
            self._call(buffers, width)
        return stored_as(buffers[0][:count], self.result)

    def _call(self, buffers, width):
        fn = Builder()
        for i in fn.range(fn.task):
            self.write(fn, width, i * width)
        table = np.array([x.ctypes.data for x in buffers], np.int64)
        code = jit.compiled(fn.text(), fn.text, jit.supported()[0])
        call = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(code.address)
        call(table.ctypes.data, len(buffers[0]) // width, 0)

    def _launch(self, device, chip, buffers, width):
        memories = [device.allocate(x.nbytes) for x in buffers]
        for memory, x in zip(memories, buffers, strict=True):
            device.upload(memory.address, x)
        entry = self.entry(chip, width, len(buffers[0]) // (THREADS * width))
        device.record([Call(entry, [memory.address for memory in memories])])()
        device.download(memories[0].address, buffers[0])

    def samples(self, count):
        """The special values meet one another, and then come `count` others."""
        random = np.random.default_rng(0)
        grid = np.meshgrid(*(special(t)[:: len(self.types) // 3 + 1] for t in self.types))
        return [
            np.concatenate([corner.ravel(), drawn(random, t, count)])
            for corner, t in zip(grid, self.types, strict=True)
        ]

    def check(self, count, **how):
        arrays = self.samples(count)
        if self.constant is not None:
            arrays[-1][:] = self.constant
        got, wanted = self.generated(*arrays, **how), self.by_numpy(*arrays)
        is_wrong = got != wanted
        if self.result.is_float:
            with np.errstate(all="ignore"):
                is_wrong &= ~(np.isnan(got) & np.isnan(wanted))
                if self.is_approximate:
                    is_wrong &= ~(np.abs(got - wanted) <= self._allowed(arrays[0], wanted))
            if not self.spelt.startswith(("arith.max", "arith.min")):  # Either zero may win.
                is_wrong |= (np.signbit(got) != np.signbit(wanted)) & ~np.isnan(wanted)
        found = [x[is_wrong][:5] for x in (*arrays, got, wanted)]
        assert not is_wrong.any(), f"{self} at {found[:-2]} is {found[-2]}, not {found[-1]}"

    def _allowed(self, x, wanted):
        """Both may be a few steps off, which is at most one of a narrower type's."""
        step = np.spacing(np.abs(convert(wanted, self.result))).astype(np.float64)
        if self.result.bits == 16:
            return step
        is_tail = (self.spelt, self.result) == ("math.erfc", DType.F32)
        return step * (6 + is_tail * np.minimum(x * x, 100))


def _signatures(spelt):
    name = spelt.split()[0]
    if name in CONVERSIONS:
        return [((source,), result) for source, result in CONVERSIONS[name]]
    if name == "arith.select":
        return [((DType.BOOL, t, t), t) for t in FLOATS + INTEGERS]
    if name == "math.fpowi":
        return [((t, exponent), t) for t, exponent in product(FLOATS, INTEGERS)]
    is_binary = name in BINARY or (name.startswith("arith") and name != "arith.negf")
    arity = 3 if name == "math.fma" else 1 + is_binary
    types = FLOATS if spelt in arith.ON_FLOATS or name == "arith.cmpf" else INTEGERS
    return [((t,) * arity, DType.BOOL if name.startswith("arith.cmp") else t) for t in types]


CASES = {
    spelt: [Case(spelt, *signature) for signature in _signatures(spelt)]
    for spelt in ("arith.bitcast", *arith.FUNCTIONS)
}


@cache
def special(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True])
    if not dtype.is_float:
        top = 2 ** (dtype.bits - 1)
        ties = [2**n + 2 ** (n - digits) + 1 for n in (30, 62) for digits in (8, 24)]
        sizes = np.array([0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, top - 1, *ties])
        return convert(np.concatenate([sizes, -sizes, [-top]]), dtype)
    ends = [1, 2 ** round(-np.log2(dtype.epsilon))]  # The least subnormal and normal numbers.
    tiny = np.array(ends, f"u{dtype.itemsize}").view(dtype.numpy).astype(np.float64)
    ties = [1 + 2.0**-digits + side * 2.0**-40 for digits in (8, 11) for side in (-1, 1)]
    halves = [0.5 - dtype.epsilon / 4, 0.5, 1.5, 2.5]
    sizes = [0, 1, 2, 3, 128, 2.0**31, 2.0**63, 2.0**64, dtype.largest, np.inf, np.nan]
    sizes = np.array([*sizes, *tiny, *ties, *halves])
    return convert(np.concatenate([sizes, -sizes]), dtype)


def drawn(random, dtype, count):
    """Half are any bits but a NaN's, and half are of everyday sizes."""
    if dtype is DType.BOOL:
        return random.random(count) < 0.5
    anywhere = np.frombuffer(random.bytes(count * dtype.itemsize), dtype.numpy)
    near = convert(random.uniform(-1, 1, count) * random.choice([1, 2, 10, 110, 750], count), dtype)
    with np.errstate(invalid="ignore"):
        return np.where((random.random(count) < 0.5) | np.isnan(anywhere), near, anywhere)
