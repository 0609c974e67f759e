"""Moving tiles between grids: the time to plan it as the tensor grows, and the time to do it."""

import numpy as np
from timing import medians

from tcomp.layout.banks import gather, scatter
from tcomp.layout.noc import execute_reads, plan_reads
from tcomp.layout.tenstorrent import Storage


def grids(shape: tuple[int, int]) -> tuple[Storage, Storage]:
    """Strips of rows on 64 cores, and blocks on 8x8."""
    return Storage.sharded(shape, (64, 1), tiled=True), Storage.sharded(shape, (8, 8), tiled=True)


def main() -> None:
    small, large = (4096, 512), (4096 * 25, 512 * 40)
    times = medians(
        small=lambda: plan_reads(*grids(small)), large=lambda: plan_reads(*grids(large))
    )
    print(
        f"planning {small}: {times['small'] * 1e3:.1f} ms, {len(plan_reads(*grids(small)))} reads"
    )
    print(f"planning 1,000 times the elements: ratio {times['large'] / times['small']:.2f}")

    values = np.random.default_rng(0).random((4096, 4096), np.float32)
    source, destination = grids(values.shape)
    before, after = (np.zeros((64, source.bank_size), np.float32) for _ in range(2))
    scatter(values, source, before)
    reads, copy = plan_reads(source, destination), np.zeros_like(values)
    times = medians(
        regrid=lambda: execute_reads(reads, before, after), copy=lambda: np.copyto(copy, values)
    )
    np.testing.assert_array_equal(gather(destination, after), values)
    ratio = times["regrid"] / times["copy"]
    print(f"moving 64 MiB: {times['regrid'] * 1e3:.1f} ms, ratio to a numpy copy {ratio:.2f}")


if __name__ == "__main__":
    main()
