"""The work of a `ttmetal.dispatch`: checked against its two buffers at load, and then run."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import TensorType
from tcomp.core.dtypes import TILE
from tcomp.core.errors import Error
from tcomp.layout.access import Access, Copy
from tcomp.layout.noc import MAX_READS, Read, execute_reads
from tcomp.layout.placement import Layout, Space
from tcomp.runtime.devices.tenstorrent.memory import Buffer
from tcomp.targets.tenstorrent import Device


class Located(NamedTuple):
    tensor: TensorType
    address: int


class Work(NamedTuple):
    reads: list[Read]
    """In bytes, between the banks of the whole device."""
    retiles: bool
    fill: float | None

    def run(self, source: Buffer, destination: Buffer) -> None:
        if self.fill is not None:
            destination.fill(self.fill)
        spaces = (side.memory.banks[side.tensor.placement.space] for side in (source, destination))
        execute_reads(self.reads, *spaces)
        if self.retiles:
            _retile(source, destination)


def work_of(
    attributes: Mapping[str, Any], device: Device, source: Located, destination: Located
) -> Work:
    if (count := len(attributes["work"])) > MAX_READS:
        raise Error(f"a dispatch may hold {MAX_READS:,} reads, and this one has {count:,}")
    sides = _Side("source", device, source), _Side("destination", device, destination)
    reads, retiles = [], False
    for step in attributes["work"]:
        if step["op"] == "ttmetal.noc_async_read":
            (start, reading), (end, writing) = (side.of(step) for side in sides)
            reads.append(Read(start, end, Copy(reading, writing)))
        else:
            _check_retile(step["op"], device, source.tensor, destination.tensor)
            retiles = True
    return Work(reads, retiles, attributes.get("fill"))


class _Side:
    """The buffer that a dispatch's reads come from, or go to."""

    def __init__(self, role: str, device: Device, buffer: Located) -> None:
        placement = buffer.tensor.placement
        self._role, self._start = role, buffer.address
        self._size = device.bank_bytes(*buffer.tensor)
        self._banks = dict(zip(device.nodes(placement), device.banks(placement), strict=True))

    def of(self, read: Mapping[str, Any]) -> tuple[int, Access]:
        """The bank and the bytes that `read` names here."""
        role, start, end = self._role, self._start, self._start + self._size
        if (node := tuple(read[role])) not in self._banks:
            raise Error(f"a read's {role} is {list(node)}, which holds no part of that buffer")
        sizes = (*read.get("counts", ()), read["size"])
        access = Access(read[f"{role}_address"], sizes, (*read.get(f"{role}_strides", ()), 1))
        if access.offset < start or access.end > end or access.count > self._size:
            raise Error(
                f"a read's {role} is {access.count:,} bytes from {access.offset:,} to "
                f"{access.end:,} of {list(node)}, outside its buffer, {start:,} to {end:,}"
            )
        return self._banks[node], access


def _check_retile(name: str, device: Device, source: TensorType, result: TensorType) -> None:
    rows, tiles = (source, result) if name == "ttmetal.tilize" else (result, source)
    a, b = (device.storage(*tensor) for tensor in (rows, tiles))
    if not (
        (rows.placement.layout, tiles.placement.layout) == (Layout.ROW_MAJOR, Layout.TILE)
        and rows.placement.space is tiles.placement.space is Space.L1
        and (a.linear, a.grid, a.shard, None) == (b.linear, b.grid, b.shard, b.interleave)
        and list(device.banks(rows.placement)) == list(device.banks(tiles.placement))
    ):
        raise Error(
            f"{name} changes only the tiling of each core's shard, "
            f"not {source.placement} to {result.placement}"
        )


def _retile(source: Buffer, destination: Buffer) -> None:
    """Spelt out in numpy and not planned, so that it and the layout algebra check one another."""
    tilizes = destination.tensor.placement.layout is Layout.TILE
    data = destination.bytes()
    before, after = source.elements(source.bytes()), destination.elements(data)
    storage = source.memory.device.storage(*(destination if tilizes else source).tensor)
    (*outer, height, width), (down, across) = storage.shard, storage.stored_shard[-2:]
    count, face = storage.banks * math.prod(outer), TILE // 2
    tiles = (after if tilizes else before).reshape(count, down, across, 2, 2, face, face)
    padded = tiles.transpose(0, 1, 3, 5, 2, 4, 6).reshape(count, down * TILE, across * TILE)
    if tilizes:
        padded[:, :height, :width] = before.reshape(count, height, width)
        faces = padded.reshape(count, down, 2, face, across, 2, face)
        after[...] = faces.transpose(0, 1, 4, 2, 5, 3, 6).reshape(after.shape)
    else:
        after[...] = np.reshape(padded[:, :height, :width], after.shape)
    destination.set_bytes(data)
