"""The index algebra, against numpy's arithmetic at every point."""

import random

import numpy as np
import pytest

from tcomp.runtime.native.gpu.affine import Affine, Variable, axes, flattened, inverted, unflattened

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 25)


def values(index, points):
    def of(atom):
        if isinstance(atom, Variable):
            return points[atom.number]
        assert atom.of.lowest >= 0
        return values(atom.of, points) // atom.step % atom.size

    return sum((c * of(atom) for c, atom in index.terms), index.constant + 0 * points[0])


def random_index(draw, shape):
    """The same arithmetic on symbols and on arrays."""
    points = np.indices(shape)
    made = list(zip(axes(shape), points, strict=True))
    for _ in range(draw.randint(1, 8)):
        (a, b), n, k = draw.choices(made, k=2), draw.choice(SIZES), draw.randint(-9, 9)
        step = draw.choice(
            [
                lambda x, y, n=n: x * n + y,
                lambda x, y, k=k: x * k + k,
                lambda x, y, n=n: x // n,
                lambda x, y, n=n: x % n,
                lambda x, y, n=n: x // n * n + x % n - y,
            ]
        )
        made.append(tuple(map(step, a, b)))
    return *made[-1], points


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_and_substituting_keep_values_and_bounds(seed):
    draw = random.Random(seed)
    for _ in range(150):
        shape = tuple(draw.choices(SIZES, k=3))
        index, expected, points = random_index(draw, shape)
        np.testing.assert_array_equal(values(index, points), expected)
        assert index.lowest <= expected.min() <= expected.max() <= index.highest
        flat = index.at(dict(enumerate(unflattened(Affine.variable(0, expected.size), shape))))
        np.testing.assert_array_equal(values(flat, [np.arange(expected.size)]), expected.ravel())


def test_an_inverse_reaches_each_place_exactly_once():
    draw, found = random.Random(0), 0
    for _ in range(400):
        shape = tuple(draw.choices(SIZES, k=2))
        digits = [d for axis in axes(shape) for d in divmod(axis, draw.choice(SIZES))]
        digits = draw.sample(digits, draw.choice([3, 4, 4, 4]))
        index = flattened(digits, tuple(d.highest + draw.choice([1, 1, 2]) for d in digits))
        index += draw.choice([0, 0, 0, 3])
        read, value = values(index, np.indices(shape)), np.arange(size := index.highest + 9)
        if inverse := inverted(index, shape, Affine.variable(0, size)):
            place, bounds = inverse
            kept = np.all([value >= 0, *(values(x, [value]) < n for x, n in bounds)], axis=0)
            assert kept.sum() == read.size
            reached = read[tuple(values(x, [value])[kept] for x in place)]
            np.testing.assert_array_equal(reached, value[kept])
            found += 1
    assert found > 100
