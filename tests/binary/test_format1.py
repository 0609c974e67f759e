"""Binaries of format 1, stored as a release wrote them. They must always load and run."""

from pathlib import Path

import numpy as np
import pytest

import tcomp

FOLDER = Path(__file__).with_name("format1")
X = np.arange(-12, 12, dtype=np.float32).reshape(3, 8)
W = np.arange(40, dtype=np.float32).reshape(8, 5) % 7 - 3
LAYER = np.maximum(X @ W + np.arange(5, dtype=np.float32), 0)
TARGETS = (
    *("wormhole", "blackhole", "npu1", "npu2", "sm_80"),
    *("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"),
)

EXPECTED = {
    **{target: [LAYER, np.cumsum(LAYER, 1)] for target in TARGETS},
    "bfp4": [LAYER, np.cumsum(LAYER, 1)],
    "ttmetal": [X],
    "dma": [X, X.T],
    "loop": [X * 8],
}


@pytest.mark.parametrize(("strict", "device"), [(False, "cpu"), (False, "native"), (True, "cpu")])
@pytest.mark.parametrize("name", EXPECTED)
def test_it_loads_and_runs(name, strict, device):
    binary = tcomp.load(FOLDER / f"{name}.tcb").to(device)
    assert binary.summary()["programs"][0]["fits"]
    arguments = [X, np.zeros((8, 3), np.float32)] if name == "dma" else [X]
    np.testing.assert_equal(binary.run(*arguments, strict=strict), EXPECTED[name])


@pytest.mark.parametrize("name", ["sm_80", "gfx942"])
def test_a_gpus_binary_runs_on_its_own_kernels(name):
    binary = tcomp.load(FOLDER / f"{name}.tcb").to("emulator")
    np.testing.assert_equal(binary.run(X), EXPECTED[name])


@pytest.mark.parametrize(
    ("name", "dram", "l1"),
    [("wormhole", 12 * (2**30 - 1024), 1_498_112), ("blackhole", 8 * 4_276_383_680, 1_474_560)],
)
def test_it_keeps_the_figures_that_it_was_made_for(name, dram, l1):
    capacity = tcomp.load(FOLDER / f"{name}.tcb").summary()["programs"][0]["capacity_bytes"]
    assert (capacity["dram"], capacity["l1"]) == (dram, l1)
