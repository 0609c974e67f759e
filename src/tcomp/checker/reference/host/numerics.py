"""Linear algebra by numpy's solvers, and random bits one block at a time in Python's integers."""

import itertools
import math

import numpy as np

from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import host
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of

rules = Rules()

_WORD = 2**32


@rules.of(host.CholeskyOp)
def _cholesky(op: host.CholeskyOp, run: Run, a: Array) -> list[Array]:
    a, lower = convert(a, DType.F64), plain(op.lower)
    factors = np.empty_like(a)
    for batch in np.ndindex(a.shape[:-2]):
        try:
            factors[batch] = np.linalg.cholesky(a[batch] if lower else a[batch].T)
        except np.linalg.LinAlgError:
            factors[batch] = np.tril(a[batch] * np.nan)
    return [run.arithmetic.result(factors if lower else factors.mT, op.spec.dtype)]


@rules.of(host.TriangularSolveOp)
def _triangular_solve(op: host.TriangularSolveOp, run: Run, a: Array, b: Array) -> list[Array]:
    a, b = (np.tril if plain(op.lower) else np.triu)(convert(a, DType.F64)), convert(b, DType.F64)
    if plain(op.unit_diagonal):
        a = np.where(np.eye(a.shape[-1]), 1, a)
    if op.transpose_a.data != "NO_TRANSPOSE":
        a = a.mT
    try:
        x = np.linalg.solve(a, b) if plain(op.left_side) else np.linalg.solve(a.mT, b.mT).mT
    except np.linalg.LinAlgError:
        x = b * np.nan
    return [run.arithmetic.result(x, op.spec.dtype)]


def _words(value: int, count: int) -> list[int]:
    return [value // _WORD**i % _WORD for i in range(count)]


def _threefry(key: int, counter: int) -> list[int]:
    keys = [*_words(key, 2), 0x1BD11BDA ^ key % _WORD ^ key // _WORD]
    x = _words(counter, 2)
    for step in range(21):
        if step % 4 == 0:
            n = step // 4
            x = [(x[0] + keys[n % 3]) % _WORD, (x[1] + keys[(n + 1) % 3] + n) % _WORD]
        if step < 20:
            total = sum(x) % _WORD
            rotated = sum(divmod(x[1] << (13, 15, 26, 6, 17, 29, 16, 24)[step % 8], _WORD))
            x = [total, rotated ^ total]
    return x


def _philox(key: int, counter: int) -> list[int]:
    x, keys = _words(counter, 4), _words(key, 2)
    for step in range(10):
        k0, k1 = (keys[0] + step * 0x9E3779B9) % _WORD, (keys[1] + step * 0xBB67AE85) % _WORD
        (high0, low0), (high1, low1) = (
            divmod(x[0] * 0xD2511F53, _WORD),
            divmod(x[2] * 0xCD9E8D57, _WORD),
        )
        x = [high1 ^ x[1] ^ k0, low1, high0 ^ x[3] ^ k1, low0]
    return x


@rules.of(host.RngBitGeneratorOp)
def _random_bits(op: host.RngBitGeneratorOp, run: Run, state: Array) -> list[Array]:
    (shape, dtype), (key, counter, *upper) = spec_of(op.output), state.tolist()
    size, width = math.prod(shape), 2 if dtype.bits == 64 else 1
    if op.rng_algorithm.data != "THREE_FRY":
        counter += (upper[0] if upper else key) << 64
        used = math.ceil(size * width / 4)
        words = [word for i in range(used) for word in _philox(key, counter + i)]
    elif width == 2:
        used, words = size, [word for i in range(size) for word in _threefry(key, counter + i)]
    else:
        sizes = shape or (1,)
        axis = min(range(len(sizes)), key=lambda i: sizes[i] % 2 and 1 + 1 / sizes[i])
        blocks = [math.ceil(n / 2) if i == axis else n for i, n in enumerate(sizes)]
        used, words = math.prod(blocks), []
        for at in itertools.product(*map(range, sizes)):
            block = np.ravel_multi_index((*at[:axis], at[axis] // 2, *at[axis + 1 :]), blocks)
            words.append(_threefry(key, counter + int(block))[at[axis] % 2])
    values = [sum(words[i * width + j] * _WORD**j for j in range(width)) for i in range(size)]
    after = [key, (counter + used) % 2**64, ((counter + used) >> 64) % 2**64][: len(state)]
    return [np.array(after, np.uint64), convert(np.array(values, np.uint64).reshape(shape), dtype)]
