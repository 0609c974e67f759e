import itertools
import math
import random

import numpy as np
import pytest

import tcomp
from tcomp.tiling import TensorTiler, TensorTiler2D


def groups_of_slices(length, tile, overlap, repeats, step):
    """One axis's groups, by listing its tiles and dealing them out."""
    tiles = [slice(0, tile)]
    while tiles[-1].stop < length:
        tiles.append(slice(tiles[-1].stop - overlap, tiles[-1].stop - overlap + tile))
    short = [[tiles.pop()]] if tiles[-1].stop > length else []
    blocks = [tiles[at : at + repeats * step] for at in range(0, len(tiles), repeats * step)]
    return [block[at::step] for block in blocks for at in range(min(step, len(block)))] + short


def crossed(choices, order):
    for picked in itertools.product(*(choices[axis] for axis in order)):
        yield tuple(picked[order.index(axis)] for axis in range(len(order)))


def test_random_tilings_agree_with_numpy_slices():
    rng = random.Random(0)
    for _ in range(300):
        rank = rng.randint(2, 4)
        shape, tile, repeats, steps = (
            [rng.randint(1, most) for _ in range(rank)] for most in (12 - 2 * rank, 4, 3, 2)
        )
        overlap = [rng.choice([0, rng.randrange(size)]) for size in tile]
        within, between, outer = (rng.sample(range(rank), rank) for _ in range(3))
        times = rng.randint(1, 2)
        found = TensorTiler.step_tiler(
            shape,
            tile,
            repeats,
            steps,
            allow_partial=True,
            pattern_repeat=times,
            prune_step=rng.random() < 0.5,
            overlap=overlap,
            ragged=True,
            tile_order=within,
            tile_group_order=between,
            iter_order=outer,
        )
        tensor = np.arange(math.prod(shape)).reshape(shape)
        axes = list(map(groups_of_slices, shape, tile, overlap, repeats, steps))
        expected = [
            [n for part in crossed(group, between) for n in tensor[part].transpose(within).flat]
            * times
            for group in crossed(axes, outer)
        ]
        assert [list(pattern.access_generator()) for pattern in found] == expected


def test_windows_of_a_convolution():
    image = np.arange(30).reshape(5, 6)
    (pattern,) = TensorTiler2D.group_tiler((5, 6), (3, 3), (3, 4), overlap=(2, 2))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    assert list(pattern.access_generator()) == windows.ravel().tolist()


def test_positional_arguments_are_in_mlir_aies_order():
    by_name = {"tile_group_col_major": True, "allow_partial": True, "pattern_repeat": 3}
    expected = TensorTiler2D.group_tiler((6, 4), (2, 2), (2, 1), **by_name)
    assert TensorTiler2D.group_tiler((6, 4), (2, 2), (2, 1), 0, 1, 0, 3, True) == expected
    assert TensorTiler2D.step_tiler((6, 4), (2, 2), (2, 1), None, 0, 1, 0, True, 3) == expected
    _, second, *_ = TensorTiler2D.simple_tiler((6, 4), (2, 2), False, True, 3)
    assert (second.offset, second.sizes, second.strides) == (8, [3, 1, 2, 2], [0, 0, 4, 1])


@pytest.mark.parametrize(("prune_step", "sizes"), [(True, [1, 2, 6, 2]), (False, [2, 3, 2, 2])])
def test_prune_step_fuses_tiles_that_continue_one_another(prune_step, sizes):
    (pattern,) = TensorTiler2D.group_tiler(
        (6, 4), (2, 2), (3, 2), tile_group_col_major=True, prune_step=prune_step
    )
    assert pattern.sizes == sizes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tensor_dims": (2, 4, 4)}, "TensorTiler takes any rank"),
        ({"tile_dims": (2, 3), "allow_partial": True}, "axis 1 of 8x8 does not divide .* of 3"),
        ({"tile_dims": (16, 2)}, "axis 0 of 8x8 does not divide"),
        ({"tile_dims": (2, 2, 2)}, "tile_dims needs a number for each axis"),
        ({"tile_dims": None}, "tile_dims must"),
        ({"tile_group_dims": (3, 1)}, "4 whole tiles of 2, .* groups of 3"),
        ({"tile_group_dims": (2, 2), "pattern_repeat": 2}, "needs a fifth"),
        ({"pattern_repeat": 0}, "pattern_repeat must"),
        ({"overlap": (2, 0)}, "less than a tile"),
        ({"tile_order": (0, 0)}, "each of 2 axes once"),
        ({"iter_order": (1, 0), "iter_col_major": True}, "give one"),
        ({"tensor_dims": (2**30, 2**30)}, "at most 1,048,576 patterns"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ValueError, match=message) as caught:
        TensorTiler2D.group_tiler(**{"tensor_dims": (8, 8), "tile_dims": (2, 2)} | changes)
    assert isinstance(caught.value, tcomp.Error)
