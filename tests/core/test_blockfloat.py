import math
from fractions import Fraction

import numpy as np
import pytest

from tcomp.core import blockfloat
from tcomp.layout.banks import scatter
from tcomp.layout.tenstorrent import Storage
from tests.harness import refusal

both_formats = pytest.mark.parametrize("format", blockfloat.FORMATS)


def by_definition(group, bits):
    """One group, in exact arithmetic."""
    unit = Fraction(2) ** (max(math.frexp(value)[1] for value in group) - 24)
    step, largest = 2 ** (25 - bits), 2 ** (bits - 1) - 1
    counts = (min(round(Fraction(abs(Fraction(v)) // unit, step)), largest) for v in group)
    return [math.copysign(n * step * unit, v) for n, v in zip(counts, group, strict=True)]


@both_formats
def test_groups_round_as_defined(format):
    random = np.random.default_rng(0)
    scales = 2.0 ** (random.integers(-6, 6, (40, 16)) + random.integers(-80, 80, (40, 1)))
    groups = (random.normal(size=scales.shape) * scales).astype(np.float32)
    expected = [by_definition(group, blockfloat.FORMATS[format]) for group in groups.tolist()]
    np.testing.assert_array_equal(blockfloat.rounded(groups, format), expected)


@both_formats
@pytest.mark.parametrize("shape", [(), (5,), (33, 17), (2, 3, 40, 70), (300, 300), (0, 4), (3, 0)])
def test_any_shape_survives_the_round_trip(shape, format):
    values = np.random.default_rng(1).normal(size=shape[::-1]).astype(np.float32).T
    data, kept = blockfloat.pack(values, format), blockfloat.rounded(values, format)
    assert kept.shape == shape
    np.testing.assert_array_equal(blockfloat.unpack(data, shape, format), kept, strict=True)
    np.testing.assert_array_equal(blockfloat.pack(kept, format), data)


def test_values_are_stored_in_tile_order():
    values = np.random.default_rng(2).integers(64, 128, (2, 40, 70))
    placement = Storage.interleaved(values.shape, 1, tiled=True)
    memory = np.zeros((1, placement.bank_size), int)
    scatter(values, placement, memory)
    stored = blockfloat.pack(values, "bfp8").reshape(-1, blockfloat.tile_bytes("bfp8"))
    np.testing.assert_array_equal(stored[:, 64:].ravel(), memory.ravel())


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([1.999, -1.999], [1.75, -1.75]),
        ([1e-40, -1e-45], [0, 0]),
        ([-np.inf, 3.0], [-np.inf, 0]),
        ([np.nan, 3.0], [np.nan, 0]),
    ],
)
def test_extremes(given, kept):
    np.testing.assert_array_equal(blockfloat.rounded(given, "bfp4"), kept)


def test_refusals():
    assert "the formats are bfp8, bfp4" in refusal(blockfloat.pack, [1.0], "bfp2")
    short = np.zeros(1088, np.uint8)
    assert "takes 2,176 bytes, not 1,088" in refusal(blockfloat.unpack, short, (33, 4), "bfp8")
