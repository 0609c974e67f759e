"""The multiply-adds of an AIE design."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction

from tcomp.binary.model import Program
from tcomp.core.dtypes import Shape
from tcomp.runtime.devices.aie.array.design import Core, Design
from tcomp.runtime.flops import products
from tcomp.runtime.flops.loops import steps_in

_WORK = "multiply-adds"

Tally = Counter[Hashable]
"""A core's work, and for each of its ports, the objects that it releases."""


def launched(design: Design, shapes: Sequence[Shape]) -> int:
    """For tensors of these shapes, which the launch pads to whole tiles.

    The cores' matmul has the maps of the whole one, so the shapes give its loops.
    """
    ops = (op for core in design.cores for op in core.body.walk() if op.name == "linalg.generic")
    matmul = next((op.attributes for op in ops if products.is_product(op.attributes)), None)
    if matmul is None:
        return 0
    if list(map(len, matmul["maps"])) != list(map(len, shapes)):
        return multiply_adds(design)
    axes = (zip(*pair, strict=True) for pair in zip(matmul["maps"], shapes, strict=True))
    return math.prod({loop: size for each in axes for loop, size in each}.values())


def multiply_adds(design: Design) -> int:
    """A core loops for ever, and gets through as much of that as the host's transfers feed."""
    tallies = [_tally(core.body, {}) for core in design.cores]
    if not any(tally[_WORK] for tally in tallies):
        return 0
    flow: dict[Hashable, Fraction] = {}
    """A FIFO's bytes, a pool's objects, and the share that a core runs of its program."""
    for transfer in design.transfers:
        moved = transfer.walk.count * transfer.dtype.itemsize
        flow[transfer.fifo] = flow.get(transfer.fifo, Fraction()) + moved
    ratios = list(_ratios(design, tallies))
    while found := {
        unknown: flow[known] * ratio
        for one, other, times in ratios
        for known, unknown, ratio in (
            (one, other, Fraction(times)),
            (other, one, Fraction(1, times)),
        )
        if known in flow and unknown not in flow
    }:
        flow |= found
    return sum(int(tally[_WORK] * min(flow.get(n, 0), 1)) for n, tally in enumerate(tallies))


def _ratios(design: Design, tallies: Sequence[Tally]) -> Iterator[tuple[Hashable, Hashable, int]]:
    """Pairs in which the second's flow is so many times the first's. Cores go by number."""
    for fifo in design.fifos.values():
        for end in fifo.ends:
            if end.pool:
                yield end.pool, fifo, len(end.part) * (fifo.repeats if end is fifo.producer else 1)
    for number, (core, tally) in enumerate(zip(design.cores, tallies, strict=True)):
        for port, pool in _pools(core):
            if tally[port]:
                yield number, pool, tally[port]


def _pools(core: Core) -> Iterator[tuple[Hashable, Hashable]]:
    for number, fifo in enumerate(core.fifos):
        for end in fifo.ends:
            if end.tile == core.tile:
                yield (number, end is fifo.producer), end.pool


def _tally(block: Program, constants: dict[int, int]) -> Tally:
    """Of a branch, the side with more work. A loop whose bounds are not constants counts once."""
    tally = Tally()
    for op in block.ops:
        given = op.attributes
        if (
            op.name == "arith.constant"
            and given["value"].dtype.kind == "i"
            and not given["value"].ndim
        ):
            constants[op.results[0]] = int(given["value"])
        elif op.name == "aie.objectfifo.release":
            tally[given["fifo"], given["writes"]] += given["count"]
        elif op.programs:
            inner = max((_tally(each, constants) for each in op.programs), key=lambda t: t[_WORK])
            is_counted = op.name == "scf.for" and constants.keys() >= {*op.operands[:3]}
            trips = steps_in(*(constants[bound] for bound in op.operands[:3])) if is_counted else 1
            tally.update({key: trips * count for key, count in inner.items()})
        else:
            tally[_WORK] += products.multiply_adds(op, block)
    return tally
