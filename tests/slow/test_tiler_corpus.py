"""The tilers against the patterns that mlir-aie's give."""

import json

import pytest

import tcomp
from tcomp.tiling import TensorTiler, TensorTiler2D


@pytest.fixture(scope="module")
def rows(corpus):
    return [json.loads(line) for line in (corpus / "tiler/cases.jsonl").read_text().splitlines()]


def tile(tiler, row, **changes):
    return getattr(tiler, row["method"])(**row["kwargs"] | changes)


@pytest.mark.parametrize("tiler", [TensorTiler2D, TensorTiler])
def test_every_offset_size_and_stride_matches(rows, tiler):
    accepted = [row for row in rows if "taps" in row]
    assert accepted
    for row in accepted:
        found = [
            {"offset": pattern.offset, "sizes": pattern.sizes, "strides": pattern.strides}
            for pattern in tile(tiler, row)
        ]
        assert found == row["taps"], row["id"]


def test_every_refusal_matches_with_its_reason(rows):
    reasons = {
        "bad_repeat": "pattern_repeat must",
        "group_does_not_divide": "do not divide into groups",
        "not_2d": "tiles a matrix",
        "repeat_needs_fifth_dim": "needs a fifth",
        "tile_does_not_divide": "does not divide into tiles",
    }
    refused = [row for row in rows if "taps" not in row]
    assert refused
    for row in refused:
        with pytest.raises(ValueError, match=reasons[row["why"]]) as caught:
            tile(TensorTiler2D, row)
        assert isinstance(caught.value, tcomp.Error)


def test_the_general_tiler_adds_a_fifth_dimension_for_a_repeat(rows):
    limited = [row for row in rows if row.get("why") == "repeat_needs_fifth_dim"]
    assert limited
    for row in limited:
        once = tile(TensorTiler2D, row, pattern_repeat=1)
        for single, repeated in zip(once, tile(TensorTiler, row), strict=True):
            expected = list(single.access_generator()) * row["kwargs"]["pattern_repeat"]
            assert list(repeated.access_generator()) == expected, row["id"]


@pytest.mark.parametrize("kind", ["shim", "mem", "core"])
def test_legalizing_keeps_the_order_of_every_tiling(rows, kind):
    for row in rows:
        if "taps" in row:
            patterns = tile(TensorTiler2D, row)
            descriptors = patterns.legalize("npu2", kind, "i32")
            assert list(descriptors.access_generator()) == list(patterns.access_generator())
