"""Tenstorrent's block floats, which the ttnn library calls `bfloat8_b` and `bfloat4_b`.

Sixteen neighbours in a row share one 8-bit exponent, the largest of theirs. Each keeps a sign and
a magnitude of 7 bits (bfp8) or 3 (bfp4) with no hidden one, so a value far below the largest of
its group loses its digits:

>>> rounded(np.array([6.3, -1.4, 0.3]), "bfp4")
array([ 6., -1.,  0.], dtype=float32)

Storage is by tile. Each matrix is padded with zeros to 32x32 tiles in row-major order, and a tile
is four row-major 16x16 faces, so each row of a face is one group. A tile's bytes are its 64
exponents and then its 1,024 values, low nibble first. A vector is a matrix of one row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcomp.core.dtypes import DType, convert
from tcomp.core.errors import Error

_Bytes = NDArray[np.uint8]
_Floats = NDArray[np.float32]

FORMATS = {"bfp8": 8, "bfp4": 4}
"""The bits that each format gives a value, with its sign."""

_TILE = 32
GROUP = 16
_GROUPS_IN_TILE = _TILE * _TILE // GROUP
_GROUPS_AT_ONCE = 4096  # Keeps the temporaries in cache.


def tile_bytes(format: str) -> int:
    """
    >>> tile_bytes("bfp8"), tile_bytes("bfp4")
    (1088, 576)
    """
    return _GROUPS_IN_TILE + _TILE * _TILE * _bits(format) // 8


def packed_bytes(shape: tuple[int, ...], format: str) -> int:
    return math.prod(_tile_counts(shape)) * tile_bytes(format)


def pack(values: ArrayLike, format: str) -> _Bytes:
    """The bytes that the library stores for `values`, taken as f32."""
    bits = _bits(format)
    array = np.asarray(values, np.float32)
    batch, down, across = _tile_counts(array.shape)
    padded = _padded(array, (batch, down * _TILE, across * _TILE))
    faces = padded.reshape(batch * down, 2, GROUP, across, 2, GROUP).transpose(0, 3, 1, 4, 2, 5)
    groups = faces.reshape(-1, GROUP)

    exponents, codes = np.empty((len(groups), 1), np.uint8), np.empty(groups.shape, np.uint8)
    for part in _parts(groups):
        exponents[part], codes[part] = _encode(groups[part], bits)
    if bits == 4:
        codes = codes[:, 0::2] | codes[:, 1::2] << np.uint8(4)
    tiles = (exponents.reshape(-1, _GROUPS_IN_TILE), codes.reshape(-1, _TILE * _TILE * bits // 8))
    return np.concatenate(tiles, axis=1).ravel()


def unpack(data: _Bytes, shape: tuple[int, ...], format: str) -> _Floats:
    """The tensor of `shape` that `data` stores."""
    exponents, codes = _fields(_tiles(data, shape, format), format)
    groups = np.empty(codes.shape, np.float32)
    for part in _parts(groups):
        groups[part] = _decode(exponents[part], codes[part], _bits(format))
    return _cropped(_untiled(groups, shape), shape)


@dataclass(frozen=True, eq=False)
class Blocks:
    """A tensor that is still packed."""

    data: _Bytes
    shape: tuple[int, ...]
    format: str

    def __post_init__(self) -> None:
        _tiles(self.data, self.shape, self.format)

    def values(self) -> _Floats:
        return unpack(self.data, self.shape, self.format)

    def as_bf16(self) -> NDArray[Any]:
        """Which holds every value."""
        return convert(self.values(), DType.BF16)

    @property
    def factors_exactly(self) -> bool:
        """Not if a value may be flushed to zero, or is near the end of f32's range."""
        exponents = _tiles(self.data, self.shape, self.format)[:, :_GROUPS_IN_TILE]
        return not ((exponents > 240) | ((exponents > 0) & (exponents < 8))).any()

    def matrices(self) -> list["Blocks"]:
        """One for each index of the axes before the last two, in order."""
        count, *shape = _as_matrices(self.shape)
        return [Blocks(data, tuple(shape), self.format) for data in self.data.reshape(count, -1)]

    def rows(self, start: int, stop: int) -> "Blocks":
        """Of one matrix, from the start of a tile."""
        *_, height, width = self.shape
        stop, step = min(stop, height), -(-width // _TILE) * tile_bytes(self.format)
        data = self.data[start // _TILE * step : -(-stop // _TILE) * step]
        return Blocks(data, (stop - start, width), self.format)

    def integers(self) -> NDArray[np.int8]:
        """Of one matrix. Each value is its integer times its group's scale:

        >>> blocks = Blocks(pack([[6.3, -1.4]], "bfp4"), (1, 2), "bfp4")
        >>> blocks.integers().tolist(), blocks.scales().tolist()
        ([[6, -1]], [[1.0]])
        """
        bits, (*_, height, width) = _bits(self.format), self.shape
        _, codes = _fields(_tiles(self.data, self.shape, self.format), self.format)
        signs = (codes << 8 - bits).view(np.int8) >> 7
        integers = ((codes & (1 << bits - 1) - 1).view(np.int8) ^ signs) - signs
        return _untiled(integers, self.shape)[0, :height, :width]

    def scales(self) -> NDArray[Any]:
        """Powers of two, in bf16."""
        bits, (*_, height, width) = _bits(self.format), self.shape
        exponents = _tiles(self.data, self.shape, self.format)[:, :_GROUPS_IN_TILE].reshape(-1, 1)
        powers = np.maximum(exponents.astype(np.int16) + (2 - bits), 0) << 7
        return _untiled(powers, self.shape)[0, :height, : -(-width // GROUP)].view(DType.BF16.numpy)


def _tiles(data: _Bytes, shape: tuple[int, ...], format: str) -> _Bytes:
    if data.size != (needed := packed_bytes(shape, format)):
        raise Error(
            f"a {format} tensor of shape {list(shape)} takes {needed:,} bytes, not {data.size:,}"
        )
    return data.reshape(-1, tile_bytes(format))


def _fields(tiles: _Bytes, format: str) -> tuple[_Bytes, _Bytes]:
    """A row for each group: its exponent, and its values' signs and magnitudes."""
    exponents, codes = tiles[:, :_GROUPS_IN_TILE].reshape(-1, 1), tiles[:, _GROUPS_IN_TILE:]
    if _bits(format) == 4:
        codes = np.stack((codes & 0xF, codes >> 4), axis=-1)
    return exponents, codes.reshape(-1, GROUP)


def _untiled(groups: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """From a row for each group, to the padded matrices."""
    (batch, down, across), each = _tile_counts(shape), groups.shape[1]
    faces = groups.reshape(batch * down, across, 2, 2, GROUP, each).transpose(0, 2, 4, 1, 3, 5)
    return faces.reshape(batch, down * _TILE, across * 2 * each)


def rounded(values: ArrayLike, format: str) -> _Floats:
    """What is left of `values` once they are packed and unpacked."""
    bits = _bits(format)
    array = np.asarray(values, np.float32)
    batch, rows, columns = _as_matrices(array.shape)
    padded = _padded(array, (batch, rows, columns + -columns % GROUP))
    groups = padded.reshape(-1, GROUP)
    result = np.empty_like(groups)
    for part in _parts(groups):
        result[part] = _decode(*_encode(groups[part], bits), bits)
    return _cropped(result.reshape(padded.shape), array.shape)


def _encode(groups: _Floats, bits: int) -> tuple[_Bytes, _Bytes]:
    """Each group's exponent, and each value's sign and magnitude."""
    words = np.ascontiguousarray(groups).view(np.uint32)
    exponents = (words >> 23).astype(np.uint8)
    shared = exponents
    while shared.shape[1] > 1:  # By halves, because numpy is slow to reduce a short axis.
        shared = np.maximum(shared.ravel()[0::2], shared.ravel()[1::2]).reshape(len(groups), -1)

    # The library aligns by truncation and only then rounds, so some near ties round as ties.
    aligned = (words & 0x7FFFFF | 0x800000) >> np.minimum(shared - exponents, 31)
    dropped = 25 - bits
    nearest = aligned + ((1 << dropped - 1) - 1) + (aligned >> dropped & 1) >> dropped
    magnitudes = np.minimum(nearest.astype(np.uint8), (1 << bits - 1) - 1)
    magnitudes *= exponents != 0
    negative = np.signbit(groups) & (magnitudes != 0)
    return shared, magnitudes | negative.view(np.uint8) << bits - 1


def _decode(exponents: _Bytes, codes: _Bytes, bits: int) -> _Floats:
    # A magnitude's top bit stands for 1, which the group's exponent then scales.
    magnitudes = (codes & (1 << bits - 1) - 1).astype(np.float32) * np.float32(2.0 ** (2 - bits))
    fields = magnitudes.view(np.int32)
    fields += exponents.astype(np.int32) - 127 << 23
    fields *= (fields >= 1 << 23) & (codes << 9 - bits != 0)  # Zeros, and denormals.
    fields |= (codes >> bits - 1).astype(np.int32) << 31
    return magnitudes


def _bits(format: str) -> int:
    if format not in FORMATS:
        raise Error(f"{format} is not a block float; the formats are {', '.join(FORMATS)}")
    return FORMATS[format]


def _as_matrices(shape: tuple[int, ...]) -> tuple[int, int, int]:
    *batch, rows, columns = (1, 1, *shape)
    return math.prod(batch), rows, columns


def _tile_counts(shape: tuple[int, ...]) -> tuple[int, int, int]:
    batch, rows, columns = _as_matrices(shape)
    return batch, -(-rows // _TILE), -(-columns // _TILE)


def _padded(array: _Floats, shape: tuple[int, int, int]) -> _Floats:
    matrices = array.reshape(_as_matrices(array.shape))
    if matrices.shape == shape:
        return matrices
    return np.pad(matrices, [(0, to - now) for to, now in zip(shape, matrices.shape, strict=True)])


def _cropped(padded: _Floats, shape: tuple[int, ...]) -> _Floats:
    _, rows, columns = _as_matrices(shape)
    return np.ascontiguousarray(padded[:, :rows, :columns]).reshape(shape)


def _parts(groups: NDArray[Any]) -> Iterator[slice]:
    return (slice(at, at + _GROUPS_AT_ONCE) for at in range(0, len(groups), _GROUPS_AT_ONCE))
