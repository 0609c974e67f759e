"""A 512x512x512 bf16 matmul on the simulated npu1: the compiler's design against the one by hand.

That has the tiles and the transfers of mlir-aie's whole-array example, and an f32 result.
"""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
from timing import medians

import tcomp

SIZE = 512
SAMPLE = Path(__file__).parents[1] / "samples" / "aie" / "whole_array_matmul.py"


def main() -> None:
    g = tcomp.Graph()
    g.output(g.input((SIZE, SIZE), "bf16") @ g.input((SIZE, SIZE), "bf16"))
    compiled = tcomp.compile(g, target="npu1")
    by_hand = tcomp.compile(runpy.run_path(str(SAMPLE))["whole_array_matmul"](SIZE, SIZE, SIZE))

    # Small whole numbers, so that the sums are exact in any order.
    a, b = np.random.default_rng(0).integers(-8, 8, (2, SIZE, SIZE)).astype(ml_dtypes.bfloat16)
    zeros, expected = np.zeros((SIZE, SIZE), np.float32), a.astype("f") @ b.astype("f")
    np.testing.assert_array_equal(compiled.run(a, b)[0], expected.astype(a.dtype))
    np.testing.assert_array_equal(by_hand.run(a, b, zeros)[-1], expected)

    seconds = medians(
        5, compiled=lambda: compiled.run(a, b), by_hand=lambda: by_hand.run(a, b, zeros)
    )
    for name, binary in (("compiled", compiled), ("by_hand", by_hand)):
        moved = binary.summary()["programs"][0]["transfers"]
        print(
            f"{name:>8}: {moved['bytes']:,} bytes in {moved['descriptors']} descriptors, "
            f"simulated in {seconds[name]:.2f} s"
        )
    print(f"compiled / by hand: {seconds['compiled'] / seconds['by_hand']:.2f} of the time")


if __name__ == "__main__":
    main()
