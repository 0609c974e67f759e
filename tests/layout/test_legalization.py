import math
import random

import numpy as np
import pytest

from tcomp import Error
from tcomp.core.dtypes import DType
from tcomp.layout.access import Access
from tcomp.layout.descriptors import DescriptorLimits
from tcomp.layout.legalization import legalize
from tcomp.targets.aie import CORE, MEM, SHIM

# Limits so small that short walks meet every one of them.
TINY = [
    DescriptorLimits((7, 7), max_stride=40, max_length=30),
    DescriptorLimits((99, 5, 5), max_stride=64, max_length=99, max_iterations=3),
]


def assert_fits(access, limits, dtype):
    """The rules again, apart from `DescriptorLimits.violation`."""
    per_word, rank = 4 // dtype.itemsize, len(limits.max_sizes)
    sizes, strides = list(access.sizes), list(access.strides)
    assert len(sizes) == rank + (limits.max_iterations > 1)
    assert access.offset % per_word == sizes[-1] % per_word == 0
    assert per_word == 1 or strides[-1] == 1
    assert all(stride % per_word == 0 for stride in strides[:-1])
    assert max(strides) <= limits.max_stride * per_word
    assert math.prod(sizes[:-rank]) <= limits.max_iterations
    sizes, strides = [*sizes[-rank:-1], sizes[-1] // per_word], strides[-rank:]
    assert math.prod(sizes) <= limits.max_length
    assert all(stride or size == 1 for size, stride in zip(sizes, strides, strict=True))
    if set(sizes[:-1]) != {1} or strides[-1] != 1:
        assert all(size <= most for size, most in zip(sizes, limits.max_sizes, strict=True))


def check(access, limits, dtype):
    parts = legalize(access, limits, dtype)
    visits = np.concatenate([part.addresses() for part in parts])
    np.testing.assert_array_equal(visits, access.addresses())
    for part in parts:
        assert_fits(part, limits, dtype)
        assert limits.violation(part, dtype) is None
    return parts


@pytest.mark.parametrize("limits", TINY)
@pytest.mark.parametrize("dtype", [DType.I8, DType.BF16, DType.F32])
def test_random_walks_keep_their_order_and_fit(limits, dtype):
    rng, per_word = random.Random(0), 4 // dtype.itemsize
    for _ in range(120):
        dims = [
            (rng.randint(1, 11), per_word * rng.choice([0, 1, 2, 6, 12, 33, 70]))
            for _ in range(rng.randint(0, 2))
        ]
        step = rng.choice([0, 1, 1, 3, 50]) if per_word == 1 else 1
        dims.append((per_word * rng.choice([1, 2, 6, 12, 13, 37, 120]), step))
        check(Access.of(per_word * rng.randint(0, 9), dims), limits, dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "sizes", "strides", "descriptors"),
    [
        (SHIM, DType.I32, (1024, 1024), (1, 1024), 1),
        (SHIM, DType.I32, (1000003,), (1,), 1),
        (SHIM, DType.I32, (5, 100003), (0, 1), 1),
        (SHIM, DType.I32, (64, 2, 2, 2), (0, 64, 8, 1), 2),
        (SHIM, DType.I32, (1031, 8), (16, 1), 1),
        (SHIM, DType.BF16, (5, 1031, 8), (20000, 16, 1), 1),
        (SHIM, DType.I32, (1031,), (3,), 1),
        (MEM, DType.I32, (1031, 8), (16, 1), 2),
        (SHIM, DType.I32, (3, 4), (2**20 + 1, 1), 3),
        (SHIM, DType.I32, (1024, 4), (4096, 1), 1),
        (SHIM, DType.I32, (4, 1), (1, 2**21), 1),
        (SHIM, DType.BF16, (100, 2046), (4096, 1), 1),
        (MEM, DType.I8, (2, 3, 4, 5, 8), (9000, 1000, 100, 12, 1), 2),
        (CORE, DType.I32, (16384,), (1,), 2),
        (CORE, DType.I32, (3, 8), (0, 1), 3),
    ],
)
def test_descriptor_counts(kind, dtype, sizes, strides, descriptors):
    assert len(check(Access(0, sizes, strides), kind.limits, dtype)) == descriptors


def test_an_access_that_fits_is_left_alone():
    access = Access(8, (2, 2000, 4, 8), (0, 32, 8, 1))
    assert legalize(access, SHIM.limits, DType.I32) == [access]


@pytest.mark.parametrize(
    ("access", "dtype", "message"),
    [
        (Access(1, (4,), (1,)), DType.I8, "word alignment.* offset is 1"),
        (Access(0, (8, 8), (1, 8)), DType.I8, "innermost stride must be 1, but it is 8"),
        (Access(0, (8,), (2,)), DType.I16, "innermost stride must be 1, but it is 2"),
        (Access(0, (4, 3), (8, 1)), DType.BF16, "innermost size is 3"),
        (Access(0, (4, 2), (7, 1)), DType.BF16, "a stride is 7"),
        (Access(0, (4,), (1,)), DType.F64, "at most 4 bytes"),
        (Access(0, (10**9, 2, 4), (8, 0, 1)), DType.I32, "1,000,000,000 descriptors.* stride of 0"),
    ],
)
def test_refusals_name_the_rule(access, dtype, message):
    with pytest.raises(Error, match=message):
        legalize(access, SHIM.limits, dtype)
