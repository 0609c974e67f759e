"""Writing functions on memrefs, with numpy working out what each view holds."""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np
from xdsl.context import Context

import tcomp
from tcomp.core.dtypes import DType
from tcomp.frontend import text
from tcomp.ir.parser import split
from tcomp.ir.verify import verify

TRIPLE = re.compile(r"\[([^][]*)\] \[([^][]*)\] \[([^][]*)\]")


def after(source, *passes):
    module = text.parse(split(source, "<text>"))
    for step in passes:
        step.apply(Context(), module)
    verify(module)
    return text.to_text(module)


def dmas(source):
    """For each DMA, the target's and the source's lists as they are printed."""
    lines = (line for line in source.splitlines() if "dma_cpy_nd" in line)
    return [tuple(match[0] for match in TRIPLE.finditer(line)) for line in lines]


def numbered(shape, dtype="i32", first=1):
    return (np.arange(math.prod(shape)) + first).reshape(shape).astype(DType(dtype).numpy)


def assert_gives(source, arguments, expected, **options):
    """By the reference, and by the binary."""
    module = tcomp.parse(source)
    binary = tcomp.compile(module, **options)
    for results in (tcomp.interpret(module, *arguments), binary.run(*arguments)):
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True, err_msg=source)
    return binary


class Memref(NamedTuple):
    name: str
    places: np.ndarray
    """A numpy view of `arange(size of the buffer)`."""
    type: str
    space: int
    dynamic: bool = False

    @property
    def shape(self):
        return self.places.shape


class Function:
    def __init__(self, dtype="i32"):
        self.dtype, self.lines, self.arguments, self.values = dtype, [], [], []
        self._names = (f"%v{n}" for n in itertools.count())

    def __str__(self):
        return "\n".join([f"func.func @f({', '.join(self.arguments)}) {{", *self.lines, "return }"])

    def _type(self, shape, *rest):
        return f"memref<{', '.join(['x'.join([*map(str, shape), self.dtype]), *rest])}>"

    def buffer(self, shape, space=0):
        name, type_ = next(self._names), self._type(shape, *[str(space)] * bool(space))
        self.arguments.append(f"{name}: {type_}")
        self.values.append(numbered(shape, self.dtype, 1 + sum(map(np.size, self.values))))
        return Memref(name, np.arange(math.prod(shape)).reshape(shape), type_, space)

    def index(self, value):
        self.arguments.append(f"{(name := next(self._names))}: index")
        self.values.append(np.int64(value))
        return name

    def _view(self, source, places, op, word, dynamic=False):
        assert np.shares_memory(places, source.places)
        dynamic |= source.dynamic
        strides = [stride // places.itemsize for stride in places.strides]
        layout = f"strided<{strides}, offset: {'?' if dynamic else places.flat[0]}>"
        type_ = self._type(places.shape, layout, *[str(source.space)] * bool(source.space))
        self.lines.append(f"{(name := next(self._names))} = {op} : {source.type} {word} {type_}")
        return Memref(name, places, type_, source.space, dynamic)

    def subview(self, source, starts, sizes, steps=None, dropped=(), dynamic=()):
        steps = steps or [1] * len(sizes)
        slices = (slice(a, a + n * s, s) for a, n, s in zip(starts, sizes, steps, strict=True))
        places = source.places[(*slices, ...)].squeeze(tuple(dropped))
        offsets = ", ".join(self.index(a) if i in dynamic else str(a) for i, a in enumerate(starts))
        op = f"memref.subview {source.name}[{offsets}] {list(sizes)} {list(steps)}"
        return self._view(source, places, op, "to", bool(dynamic))

    def expand(self, source, factors):
        shape, axes = [n for group in factors for n in group], itertools.count()
        groups = [[next(axes) for _ in group] for group in factors]
        op = f"memref.expand_shape {source.name} {groups} output_shape {shape}"
        return self._view(source, source.places.reshape(shape), op, "into")

    def collapse(self, source, groups):
        """None if numpy cannot do it without a copy."""
        places = source.places.reshape([math.prod(source.shape[i] for i in g) for g in groups])
        if not np.shares_memory(places, source.places):
            return None
        return self._view(source, places, f"memref.collapse_shape {source.name} {groups}", "into")

    def copy(self, source, target):
        ins, outs = (f"{side.name} : {side.type}" for side in (source, target))
        self.lines.append(f"linalg.copy ins({ins}) outs({outs})")

    def tile(self, op, source, target, axes, tiles, order=None):
        permuted = f"outer_dims_perm = {order} " if order else ""
        self.lines.append(
            f"linalg.{op} {source.name} {permuted}inner_dims_pos = {axes} inner_tiles = {tiles} "
            f"into {target.name} : {source.type} -> {target.type}"
        )


def packed(array, axes, tiles, order):
    """By the definition: an index is its tile's number times the tile, plus its place there."""
    tile = [dict(zip(axes, tiles, strict=True)).get(axis, 1) for axis in range(array.ndim)]
    at = np.indices([array.shape[axis] // tile[axis] for axis in order] + tiles)
    index = [at[order.index(axis)] * tile[axis] for axis in range(array.ndim)]
    for position, axis in enumerate(axes):
        index[axis] = index[axis] + at[array.ndim + position]
    return array[tuple(index)]
