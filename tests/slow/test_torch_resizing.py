"""Interpolation and adaptive pools: eager mode's values, at a cost that follows the data."""

import math
import tracemalloc
from itertools import product

import pytest
import torch
from torch.nn import functional as F

import tcomp
from tests.harness import refusal
from tests.slow.eager import assert_as_eager, channels_last, exported, on_tensors, randn

SIZES = ({"size": (5, 31)}, {"size": (13, 4)}, {"scale_factor": (1.7, 0.45)})


def resized_in_every_way(image):
    results = {}
    for mode, size, antialias in product(("bilinear", "bicubic"), SIZES, (False, True)):
        how = {"mode": mode, **size, "antialias": antialias, "align_corners": size is SIZES[1]}
        results[str(how)] = F.interpolate(image, **how)
    for mode in ("nearest", "nearest-exact"):
        results[mode] = F.interpolate(image, **SIZES[2], mode=mode)
    return results


def test_bytes_are_rounded_as_in_eager_mode():
    image = (randn(2, 3, 13, 17) * 100 + 128).clamp(0, 255).byte()
    image[1] = 255
    source = assert_as_eager(resized_in_every_way, channels_last(image))
    assert all((y[1] == 255).all() for y in on_tensors(tcomp.compile(source).run)(image))


def test_bytes_are_refused_where_pytorch_has_no_kernel():
    signal = torch.zeros(1, 1, 8, dtype=torch.uint8)
    for mode in ("linear", "area"):
        program = exported(lambda x, mode=mode: F.interpolate(x, 3, mode=mode), signal)
        assert "no kernel for ui8" in refusal(tcomp.compile, program)


@pytest.mark.parametrize("flaw", [math.nan, math.inf])
def test_one_flaw_reaches_only_its_neighbours(flaw):
    def cases(image):
        return resized_in_every_way(image) | {
            "linear": F.interpolate(image[0], 40, mode="linear"),
            "trilinear": F.interpolate(image[None], (3, 6, 20), mode="trilinear"),
            "averages": [F.adaptive_avg_pool2d(image, (4, 7)), F.adaptive_avg_pool3d(image, 3)],
            "maxima": F.adaptive_max_pool2d(image, (4, 7), return_indices=True),
        }

    image = randn(1, 2, 13, 17)
    image[0, 0, 5, 9] = flaw
    assert_as_eager(cases, image, atol=1e-5)


def test_nearest_follows_the_kernel_that_eager_picks():
    def cases(x):
        return {"f32": F.interpolate(x.float(), (140, 4)), "f64": F.interpolate(x, (140, 4))}

    assert_as_eager(cases, randn(1, 1, 147, 2).double())


def test_a_long_signal_takes_memory_in_proportion():
    def cases(signal):
        return {
            "linear": F.interpolate(signal, 44_100, mode="linear"),
            "antialiased": F.interpolate(signal[None], (1, 3), mode="bicubic", antialias=True),
            "averages": [F.adaptive_avg_pool1d(signal, count) for count in (7, 44_100)],
            "maxima": [F.adaptive_max_pool1d(signal, count, True) for count in (1, 7001)],
        }

    signal = randn(1, 1, 48_000)
    program = exported(cases, signal)
    tracemalloc.start()
    try:
        results = on_tensors(tcomp.compile(program).run)(signal)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    torch.testing.assert_close(results, torch.utils._pytree.tree_leaves(cases(signal)))
