"""A GPU target's f32 matmul against numpy's, from plain arguments to a plain result.

In the default mode, packing whole tiles is a change of strides, and a ragged size costs a padded
copy. Strict mode moves every element to its packed address, and reads it back lane by lane.
"""

import numpy as np
from timing import medians

import tcomp


def measure(size: int) -> None:
    graph = tcomp.Graph()
    graph.output(graph.input((size, size), "f32") @ graph.input((size, size), "f32"))
    binary = tcomp.compile(graph, target="gfx942")
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    for strict in (False, True):
        np.testing.assert_allclose(binary.run(a, b, strict=strict)[0], a @ b, atol=1e-3)
    times = medians(
        numpy=lambda: a @ b,
        default=lambda: binary.run(a, b),
        strict=lambda: binary.run(a, b, strict=True),
    )
    numpy = times.pop("numpy")
    ratios = ", ".join(f"{mode} {seconds / numpy:.2f}x" for mode, seconds in times.items())
    print(f"{size}x{size}x{size}: numpy {numpy * 1e3:.1f} ms; {ratios}")


if __name__ == "__main__":
    measure(1024)
    measure(1000)
