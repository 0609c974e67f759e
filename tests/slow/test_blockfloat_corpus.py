"""Our block floats against the ttnn library's own host packer."""

import numpy as np
import pytest

from tcomp.core import blockfloat

SETS = ["wide", "spread", "ties8", "ties4", "ties16", "special", "ragged"]


@pytest.fixture(scope="module")
def cases(corpus):
    with np.load(corpus / "ttnn" / "host-cases.npz") as file:
        return dict(file)


def test_every_set_is_tried(cases):
    assert {name.removesuffix("_in") for name in cases if name.endswith("_in")} == set(SETS)


@pytest.mark.parametrize("format", blockfloat.FORMATS)
@pytest.mark.parametrize("name", SETS)
def test_bytes_and_values_are_the_librarys(cases, name, format):
    given, values, data = (cases[f"{name}_{part}"] for part in ("in", format, f"{format}_bytes"))
    np.testing.assert_array_equal(blockfloat.pack(given, format), data, strict=True)
    np.testing.assert_array_equal(blockfloat.unpack(data, given.shape, format), values, strict=True)
    np.testing.assert_array_equal(blockfloat.rounded(given, format), values, strict=True)
