"""Threefry and Philox (Salmon et al., 2011), with counters and outputs laid out as XLA's are."""

import math
from collections.abc import Sequence

import numpy as np

from tcomp.core.dtypes import Array, TensorSpec
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels("host")

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def _halves(x: Array) -> tuple[Array, Array]:
    return x.astype(np.uint32), (x >> 32).astype(np.uint32)


def _threefry(key: Array, counters: Array) -> list[Array]:
    keys = [*_halves(key)]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = (half + k for half, k in zip(_halves(counters), keys, strict=False))
    for group in range(1, 6):
        for turn in _ROTATIONS[1 - group % 2]:
            a = a + b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return [a, b]


def _philox(key: Array, low: Array, high: Array) -> list[Array]:
    (k0, k1), (a, b), (c, d) = _halves(key), _halves(low), _halves(high)
    for _ in range(10):
        a_low, a_high = _halves(a.astype(np.uint64) * 0xD2511F53)
        c_low, c_high = _halves(c.astype(np.uint64) * 0xCD9E8D57)
        a, b, c, d = c_high ^ b ^ k0, c_low, a_high ^ d ^ k1, a_low
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return [a, b, c, d]


@kernels.add("rng_bit_generator")
def rng_bit_generator(
    state: Array, *, rng_algorithm: str, results: Sequence[TensorSpec]
) -> list[Array]:
    state, (shape, dtype) = state.astype(np.uint64), results[1]
    size, wide = math.prod(shape), dtype.bits == 64
    key, counter = state[:1].copy(), state[1:2].copy()
    if rng_algorithm != "THREE_FRY":
        blocks = -(-size // (2 if wide else 4))
        low = counter + np.arange(blocks + 1, dtype=np.uint64)
        high = (state[2:] if len(state) == 3 else key) + (low < counter)
        words = np.stack(_philox(key, low[:-1], high[:-1]), -1).ravel()
        state[1:] = [low[-1], high[-1]][: len(state) - 1]
        return [state, (words.view(np.uint64) if wide else words)[:size].reshape(shape)]
    # A block gives two words. They lie side by side along the first even axis, or the longest.
    sizes = (*shape, 2) if wide else shape or (1,)
    even = [axis for axis, n in enumerate(sizes) if n % 2 == 0]
    axis = even[-1] if wide else even[0] if even else sizes.index(max(sizes))
    halved = (*sizes[:axis], -(-sizes[axis] // 2), *sizes[axis + 1 :])
    counters = counter + np.arange(math.prod(halved), dtype=np.uint64).reshape(halved)
    words = np.stack(_threefry(key, counters), axis + 1)
    words = words.reshape(*halved[:axis], 2 * halved[axis], *halved[axis + 1 :])
    state[1] += counters.size
    bits = words.view(np.uint64) if wide else words[tuple(map(slice, sizes))]
    return [state, bits.reshape(shape)]
