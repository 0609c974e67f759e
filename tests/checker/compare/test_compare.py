"""The comparison passes what rounding explains, and nothing else."""

import numpy as np
import pytest

from tcomp.checker.compare.drift import drift
from tcomp.core.dtypes import DType, convert
from tcomp.testing import assert_close
from tests.harness import normal

X = normal(1000)


def changed(array, value):
    array = array.copy()
    array.flat[7] = value
    return array


@pytest.mark.parametrize("bounds", [{}, {"pcc": 0.99}, {"atol": 0.01, "rtol": 0.01}])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (100 * X + 7, X),
        (np.float32([1.0]), np.float32([-500.0])),
        (changed(X, 9), X),
        (changed(X, np.nan), X),
        (X, changed(X, np.inf)),
        (changed(X, -np.inf), changed(X, np.inf)),
        (X[None], X),
        (X.astype(np.float64), X),
        (X * np.nan, X * np.nan),
        (np.int32([1, 2]), np.int32([1, 3])),
    ],
)
def test_differences_fail(actual, expected, bounds):
    with pytest.raises(AssertionError):
        assert_close(actual, expected, **bounds)


def test_large_integers_are_compared_exactly():
    with pytest.raises(AssertionError, match="got 4611686018427387905"):
        assert_close(np.int64([2**62 + 1]), np.int64([2**62]))


def test_a_mask_value_does_not_hide_the_others():
    expected = np.where(np.arange(1000) % 3, np.float32(-1e38), X)
    with pytest.raises(AssertionError):
        assert_close(np.where(expected < -1e30, expected, expected * 1.01), expected)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.999])
@pytest.mark.parametrize("mask", [-1e3, -1e4, -1e9])
def test_an_added_mask_does_not_hide_the_scores(mask, share):
    masked = np.arange(1000) < share * 1000
    expected = X + np.float32(mask) * masked
    assert_close(expected + np.float32(1e-5), expected)
    with pytest.raises(AssertionError):
        assert_close(expected + np.float32(0.09) * ~masked, expected)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_large_columns_do_not_hide_a_small_one(turn):
    boxes = convert(np.random.default_rng(0).random((50, 5)) * [640, 640, 640, 640, 1], DType.BF16)
    flipped = boxes.copy()
    flipped[:, 4] = 1 - boxes[:, 4]
    with pytest.raises(AssertionError):
        assert_close(turn(flipped), turn(boxes))


@pytest.mark.parametrize(
    ("shape", "part", "words"),
    [
        ((64, 5), np.s_[:, 4], "[:, 4]"),
        ((1, 512, 8), np.s_[:, 496:], "[:, "),
        ((4096,), np.s_[-64:], "[40"),
        ((2, 40, 6, 6), np.s_[:, 7], "[:, 7, :, :]"),
    ],
)
def test_a_ruined_part_is_found_in_a_good_whole(shape, part, words):
    expected = normal(*shape)
    actual = expected.copy()
    actual[part] *= 0.6
    assert not drift(actual, expected, in_parts=False).ruins
    assert drift(actual, expected).ruins
    assert words in drift(actual, expected).description


@pytest.mark.parametrize("shape", [(1, 1000), (4, 50_000), (8, 50_000), (100_000,), (2, 64, 3, 3)])
@pytest.mark.parametrize("activation", [np.positive, lambda x: np.maximum(x, 0)])
def test_no_part_is_ruined_by_chance(shape, activation):
    values = normal(*shape)
    moved = drift(activation(values + 0.04 * normal(*shape, seed=1)), activation(values))
    assert not moved.ruins, moved.description


def test_a_mask_does_not_hide_what_moves_beside_it():
    mask = np.float32(-1e9) * (np.arange(1000) % 2)
    assert drift(mask + X / 2, mask + X).ruins
