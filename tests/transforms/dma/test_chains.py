"""Chains of views on both sides of a pack, against numpy."""

import math
import random

import numpy as np
import pytest

from tcomp.transforms.dma.convert_to_dma import ConvertToDma
from tests.transforms.dma.sources import Function, after, assert_gives, dmas, packed


def factors(rng, size):
    first = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    return [first, size // first]


def plan_chain(rng, shape, length):
    """A buffer's shape, and views of it that end in `shape`. They are chosen from last to first."""
    views, contiguous = [], False
    for _ in range(length):
        kind = rng.choice(["subview", "subview", "expand", "collapse"])
        if kind == "expand" and len(shape) > 1:
            axis = rng.randrange(len(shape) - 1)
            groups = [[n] for n in shape]
            groups[axis : axis + 2] = [shape[axis : axis + 2]]
            views.append(("expand", groups))
            shape = list(map(math.prod, groups))
        elif kind == "collapse" and 0 < len(shape) < 6:
            axis = rng.randrange(len(shape))
            groups = [[i + (i > axis)] + [i + 1] * (i == axis) for i in range(len(shape))]
            views.append(("collapse", groups))
            shape = [*shape[:axis], *factors(rng, shape[axis]), *shape[axis + 1 :]]
            contiguous = True
        else:
            dropped = [rng.randint(0, len(shape))] * (len(shape) < 6 and rng.random() < 0.4)
            sizes = [int(n) for n in np.insert(np.array(shape, int), dropped, 1)]
            # Most cuts of a buffer that is later collapsed would break it up.
            chance = 0.15 if contiguous else 0.6
            cut = [math.prod(sizes) < 3000 and rng.random() < chance for _ in sizes]
            starts = [rng.randint(0, 2) * c for c in cut]
            steps = [rng.choice([1, 1, 2, 3]) if c else 1 for c in cut]
            dynamic = [axis for axis, c in enumerate(cut) if c and rng.random() < 0.3]
            views.append(("subview", starts, sizes, steps, dropped, dynamic))
            ends = (a + (n - 1) * s + 1 for a, n, s in zip(starts, sizes, steps, strict=True))
            shape = [end + rng.randint(0, 1) * c for end, c in zip(ends, cut, strict=True)]
    return shape, views[::-1]


def add_chain(rng, function, shape, length):
    """The position of its buffer among the arguments, and its last view."""

    def build(function, root, views, space):
        view = function.buffer(root, space)
        for name, *parameters in views:
            view = view and getattr(function, name)(view, *parameters)
        return view

    while True:
        root, views = plan_chain(rng, list(shape), length)
        space = rng.randint(0, 2 if math.prod(root) <= 8192 else 0)
        if build(Function(), root, views, space):
            return len(function.values), build(function, root, views, space)


def random_case(seed):
    rng, function = random.Random(seed), Function()
    rank, op = rng.randint(1, 3), rng.choice(["pack", "unpack", "pack", "unpack", "copy"])
    axes = rng.sample(range(rank), rng.randint(0, rank)) if op != "copy" else []
    order = rng.sample(range(rank), rank) if op != "copy" else list(range(rank))
    tiles = [rng.randint(1, 3) for _ in axes]
    shape = [rng.randint(1, 3) * (tiles[axes.index(a)] if a in axes else 1) for a in range(rank)]
    plain_at, plain = add_chain(rng, function, shape, seed % 9)
    plain_places = packed(plain.places, axes, tiles, order)
    tiled_at, tiled = add_chain(rng, function, plain_places.shape, rng.randint(0, 8))

    expected = {at: function.values[at].copy() for at in (plain_at, tiled_at)}
    if op == "unpack":
        function.tile(op, tiled, plain, axes, tiles, order)
        expected[plain_at].flat[plain_places] = expected[tiled_at].flat[tiled.places]
    else:
        if op == "copy":
            function.copy(plain, tiled)
        else:
            function.tile(op, plain, tiled, axes, tiles, order)
        expected[tiled_at].flat[tiled.places] = expected[plain_at].flat[plain_places]
    return str(function), function.values, list(expected.values())


def check_case(seed):
    source, arguments, expected = random_case(seed)
    assert_gives(source, arguments, expected)
    converted = after(source, ConvertToDma(seed % 2 == 0, seed % 4 < 2))
    assert len(dmas(converted)) == 1 and "linalg" not in converted
    assert_gives(converted, arguments, expected, target="npu2")


@pytest.mark.parametrize("seed", range(30))
def test_random_chains_agree_with_numpy(seed):
    check_case(seed)


def long_chain(length, dynamic=()):
    """Each round drops one element from the front."""
    function = Function()
    view = function.buffer([length // 3 + 8])
    for _ in range(length // 3):
        view = function.expand(view, [[1, view.shape[0]]])
        view = function.subview(view, [0, 1], [1, view.shape[1] - 1], dynamic=dynamic)
        view = function.collapse(view, [[0, 1]])
    function.copy(view, function.buffer([8], 1))
    return function
