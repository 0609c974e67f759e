"""The host's side of a mapping: what each shim moves, and in which order it is told to."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tcomp.dialects import aie
from tcomp.layout.access import Access
from tcomp.targets.aie import QUEUE_DEPTH
from tcomp.tiling import TensorTile, TensorTiler
from tcomp.transforms.aie.mapping import ROWS, Mapping


def patterns(mapping: Mapping, position: int) -> list[TensorTile]:
    """For each of an operand's streams, its tiles in the order that the cores take them."""
    operand = mapping.nest.operands[position]
    axes, shape, steps = operand.axes, mapping.padded(operand).shape, mapping.steps_of(position)
    if not axes:
        return [TensorTile(shape, 0, [math.prod(steps), *shape], [0, 1])]
    together = [ROWS if mapping.is_private(operand) and a == mapping.by_row else 1 for a in axes]
    groups = TensorTiler.step_tiler(  # With a leading 1, since the tilers have no vectors.
        [1, *shape],
        [1, *(mapping.tile[a] * n for a, n in zip(axes, together, strict=True))],
        tile_group_repeats=[1, *(steps[a] for a in axes)],
        tile_group_steps=[
            1,
            *(mapping.fan_out(a) // n for a, n in zip(axes, together, strict=True)),
        ],
        tile_group_order=[0, *(1 + axes.index(loop) for loop in sorted(axes))],
        prune_step=False,
    )
    # The groups differ only in their offsets.
    walk = groups[0].transformation_dims
    moving = (dim for dim in walk[: -len(axes)] if dim[0] > 1)
    dims = [next(moving) if a in axes else (n, 0) for a, n in enumerate(steps) if n > 1]
    tile = [
        (mapping.tile[a], stride) for a, (_, stride) in zip(axes, walk[-len(axes) :], strict=True)
    ]
    # A column's four tiles go one after another, even where they lie side by side.
    dims += [(n, size * stride) for n, (size, stride) in zip(together, tile, strict=True) if n > 1]
    whole = Access.of(0, dims + tile).coalesced()
    return [TensorTile(shape, group.offset, whole.sizes, whole.strides) for group in groups]


class _Transfer(NamedTuple):
    step: int
    """The first at which it must have been started."""
    position: int
    fifo: str
    walk: Access


def sequence(
    mapping: Mapping, target: str, buffers: Sequence[SSAValue], fifos: Sequence[Sequence[str]]
) -> Iterator[Operation]:
    """Transfers and waits, for a buffer and a list of FIFOs for each operand.

    Each channel has as many descriptors as its queue holds, takes turns with them, and waits for
    one before it reuses it. That cannot deadlock: the transfers go in the order of their steps, so
    all that the awaited one depends on has been started.
    """
    transfers = (
        t
        for position, names in enumerate(fifos)
        for t in _transfers(mapping, target, position, names)
    )
    started = Counter[str]()
    for _, position, fifo, walk in sorted(transfers, key=lambda t: (t.step, t.position)):
        if started[fifo] >= QUEUE_DEPTH:
            yield aie.DmaWaitOp(fifo)
        descriptor = position * QUEUE_DEPTH + started[fifo] % QUEUE_DEPTH
        yield aie.DmaMemcpyNdOp.of(buffers[position], walk, fifo, descriptor)
        started[fifo] += 1
    for fifo, count in started.items():
        yield from (aie.DmaWaitOp(fifo) for _ in range(min(count, QUEUE_DEPTH)))


def _transfers(
    mapping: Mapping, target: str, position: int, fifos: Sequence[str]
) -> Iterator[_Transfer]:
    operand = mapping.nest.operands[position]
    size = mapping.tile_of(operand).size * (ROWS if mapping.is_private(operand) else 1)
    lasts = math.prod(mapping.steps) // math.prod(mapping.steps_of(position))
    # The streams start whole words apart and are otherwise alike, so they split alike.
    first, *_ = streams = patterns(mapping, position)
    parts = first.legalize(target, "shim", operand.dtype)
    for fifo, pattern in zip(fifos, streams, strict=True):
        moved = 0
        for walk in _descriptors(parts, pattern.offset - first.offset):
            yield _Transfer((moved // size + 1) * lasts - 1, position, fifo, walk)
            moved += walk.count


def _descriptors(parts: Sequence[TensorTile], shift: int) -> Iterator[Access]:
    for part in parts:
        walk = Access.of(part.offset + shift, part.transformation_dims)
        if aie.DmaMemcpyNdOp.can_spell(walk):
            yield walk
        else:  # One iteration at a time, which frees that dimension to hold the offset.
            iterations, *once = walk.dims
            yield from (Access.of(start, once) for start in Access.of(walk.offset, [iterations]))
