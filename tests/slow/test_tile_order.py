"""Our tile order against the ttnn library's own host packer."""

import math

import numpy as np
import pytest

from tcomp.layout.banks import scatter
from tcomp.layout.tenstorrent import Storage


@pytest.mark.parametrize("shape", [(64, 64), (2, 3, 40, 70)])
def test_stored_order_is_the_librarys(corpus, shape):
    with np.load(corpus / "ttnn" / "host-cases.npz") as cases:
        expected = cases["order_" + "x".join(map(str, shape))]
    for placement in (
        Storage.interleaved(shape, 1, tiled=True),
        Storage.by_strategy(shape, "height", (2, 1), tiled=True),
    ):
        memory = np.full((placement.banks, placement.bank_size), -1)
        scatter(np.arange(math.prod(shape)).reshape(shape), placement, memory)
        np.testing.assert_array_equal(memory.ravel(), expected)
