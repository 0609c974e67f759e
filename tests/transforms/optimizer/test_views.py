"""Reshapes and permutes: cancelling them, and the padding that they pass through."""

import json
import math
import random

import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks, cli, ops_of
from tests.transforms.optimizer.graphs import graph, left_of, normal, work

FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)
IMAGE = (2, 3, 4, 5)


@pytest.mark.parametrize(
    "between",
    [
        lambda x, c: x.exp() * x + c.reshape(5, 1, 1),
        lambda x, c: x._graph.concat([x[:, 1:3].sigmoid(), x], 1).pad(
            [(0, 0), (0, 1), (2, 0), (0, 0)]
        ),
        lambda x, c: x - x.max([2, 3], keepdims=True),
        lambda x, c: x * x.mean([2, 3]).reshape(2, 5, 1, 1),
        lambda x, c: x.reshape(2, 5, 12).transpose().transpose().reshape(2, 5, 3, 4),
    ],
)
def test_inverse_permutes_cancel(between):
    assert "permute" not in left_of(
        lambda x, c: between(x.permute(FIRST), c).permute(LAST), IMAGE, (5,)
    )


def test_permutes_cancel_across_a_reshape():
    assert left_of(lambda x: x.permute(FIRST).reshape(2, 5, 12).transpose(), IMAGE) == {
        "reshape": 1
    }


@pytest.mark.parametrize(
    ("chain", "reshapes"),
    [
        (lambda x: x.reshape(2, 3, 4, 1, 5).permute(0, 2, 3, 1, 4).reshape(2, 4, 3, 5), 0),
        (lambda x: x.reshape(2, 12, 5).transpose().reshape(10, 12), 1),
        (lambda x: x.reshape(2, 3, 20).transpose().reshape(2, 10, 2, 3), 1),
    ],
)
def test_a_permute_between_reshapes_needs_fewer(chain, reshapes):
    left = left_of(chain, IMAGE)
    assert (left["permute"], left.get("reshape", 0)) == (1, reshapes)


def test_columns_are_sliced_before_a_reshape_that_keeps_them():
    assert left_of(lambda x: x.reshape(6, 4, 5)[..., 1:4].reshape(24, 3), IMAGE)["reshape"] == 1
    assert left_of(lambda x: x.reshape(6, 4, 5)[:, 1:, 1:4].reshape(18, 3), IMAGE)["reshape"] == 2


def test_nothing_is_joined_to_a_tensor():
    assert left_of(lambda x: x._graph.concat([x[:0], x.exp()]), IMAGE) == {"exp": 1}


def test_inverse_reshapes_cancel():
    def flattened(x, y, bias):
        return (x.reshape(64, 8).exp() + y.reshape(64, 8) + bias).layer_norm().reshape(x.shape)

    assert "reshape" not in left_of(flattened, (2, 32, 8), (2, 32, 8), (8,))


def test_a_permute_is_not_copied_onto_each_branch():
    def branches(x):
        x = x.permute(FIRST)
        return x.exp(), x.tanh(), x.abs()

    assert left_of(branches, IMAGE)["permute"] == 1


def random_shape(rng, size):
    shape = []
    for _ in range(rng.randrange(1, 5)):
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return (*shape, size)


def random_step(rng, x, earlier):
    axis = rng.randrange(x.ndim)
    order = rng.sample(range(x.ndim), x.ndim)
    back = [order.index(i) for i in range(x.ndim)]
    alike = rng.choice([y for y in earlier if math.prod(y.shape) == math.prod(x.shape)])
    return rng.choice(
        [
            lambda: x.permute(order),
            lambda: x.reshape(random_shape(rng, math.prod(x.shape))),
            lambda: x.permute(order).tanh().permute(back),
            lambda: x + alike.reshape(x.shape),
            lambda: x - x.max(axis, keepdims=True),
            lambda: x * x.mean(axis).unsqueeze(axis).broadcast_to(x.shape).sigmoid(),
            lambda: x + x.permute(order).sum(0).tanh().unsqueeze(0).permute(back),
            lambda: x.softmax(axis),
            lambda: x._graph.concat([x, -x], axis)[(slice(None),) * axis + (slice(1, None, 2),)],
        ]
    )()


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_keep_their_values(seed):
    rng = random.Random(seed)

    def chain(x):
        values = [x]
        for _ in range(8):
            values.append(random_step(rng, values[-1], values))
        return values[-1], rng.choice(values[1:])

    shape = rng.choice([(4, 6, 6), (48, 4, 24)])
    target = rng.choice(["wormhole", "blackhole"])
    dtype = DType(rng.choice(["f32", "bf16"]))
    assert_checks(graph(chain, shape, dtype=dtype), convert(normal(*shape), dtype), target=target)


def rotary(x, turns):
    return (x.reshape(*x.shape[:-1], 64, 1, 2) * turns).sum(-1).reshape(x.shape)


def turned(pairs):
    return pairs._graph.concat([-pairs[..., 1:], pairs[..., :1]], -1)


def interleaved_rotary(x, cos, sin):
    return x * cos + turned(x.reshape(*x.shape[:-1], 64, 2)).reshape(x.shape) * sin


def pixel_shuffle(x):
    n, c, h, w = x.shape
    parts = x.reshape(n, c // 4, 2, 2, h, w).permute(0, 1, 4, 2, 5, 3)
    return parts.reshape(n, c // 4, 2 * h, 2 * w).tanh()


def pixel_unshuffle(x):
    n, c, h, w = x.shape
    parts = x.reshape(n, c, h // 2, 2, w // 2, 2).sigmoid().permute(0, 1, 3, 5, 2, 4)
    return parts.reshape(n, 4 * c, h // 2, w // 2)


def window_partition(x):
    n, h, w, c = x.shape
    windows = x.reshape(n, h // 2, 2, w // 2, 2, c).permute(0, 1, 3, 2, 4, 5).reshape(-1, 4, c)
    return windows.layer_norm().reshape(n, h * w, c)


PADDED = {
    "rotary": (rotary, (1, 32, 5, 128), (1, 32, 1, 64, 2, 2)),
    "interleaved rotary": (interleaved_rotary, (1, 4, 32, 128), (32, 128), (32, 128)),
    "pixel shuffle": (pixel_shuffle, (1, 12, 32, 32)),
    "pixel unshuffle": (pixel_unshuffle, (1, 3, 64, 64)),
    "window partition": (window_partition, (1, 16, 16, 64)),
    "windows of pixels": (
        lambda x: x.reshape(8, 8, 8, 8, 3).permute(0, 2, 1, 3, 4).reshape(64, 192),
        (64, 192),
    ),
    "rotary by matrices": (
        lambda x, turns: (turns @ x.reshape(32, 5, 64, 2, 1)).reshape(x.shape),
        (32, 5, 128),
        (32, 1, 64, 2, 2),
    ),
    "swapped pairs": (lambda x: x.reshape(64, 64, 2).reverse(2).reshape(x.shape), (64, 128)),
    "norms of pairs": (lambda x: x.reshape(64, 64, 2).rms_norm().reshape(x.shape), (64, 128)),
    "maxout": (lambda x: x.reshape(64, 128, 2).max(-1), (64, 256)),
    "softmax of pairs": (lambda x: x.reshape(64, 128, 2).softmax().reshape(64, 256), (64, 256)),
    "pairs taken apart": (lambda x: x.reshape(4096, 2).transpose().reshape(64, 128), (64, 128)),
    "triples put together": (lambda x: x.reshape(3, 4096).transpose().reshape(96, 128), (96, 128)),
    "turned pairs in one row": (
        lambda x: turned(x.reshape(1, 4096, 1, 2)).reshape(64, 128),
        (64, 128),
    ),
    "a repeat of each": (
        lambda x: x.unsqueeze(-1).broadcast_to(64, 128, 2).reshape(64, 256),
        (64, 128),
    ),
}


def tensors(source, **options):
    return tcomp.compile(source, **options).summary()["programs"][0]["largest_tensors"]


@pytest.mark.parametrize(("target", "dtype"), [("wormhole", "f32"), ("blackhole", "bf16")])
@pytest.mark.parametrize("name", PADDED)
def test_padding_stays_within_ten_times_the_largest_tensor(name, target, dtype):
    formula, *shapes = PADDED[name]
    g = graph(formula, *shapes, dtype=dtype)
    plain = tensors(g, target=target, optimize=False)
    limit = 10 * max(tensor["logical_bytes"] for tensor in plain)
    assert max(tensor["stored_bytes"] for tensor in tensors(g, target=target)) <= limit
    assert_checks(g, target=target)


def test_the_rotary_embedding_that_took_five_gigabytes(tmp_path):
    source = tmp_path / "rotary.mlir"
    source.write_text(str(graph(rotary, (1, 4096, 5, 128), (1, 4096, 1, 64, 2, 2))))

    def stored(*flags):
        program = json.loads(cli("inspect", source, "--json", *flags).out)["programs"][0]
        return [tensor["stored_bytes"] for tensor in program["largest_tensors"]]

    assert 5_368_709_120 in stored("-O0")
    assert max(stored()) <= 10 * 4096 * 5 * 64 * 2 * 2 * 4


def test_movement_before_an_op_that_wants_rows_changes_no_layout():
    g = graph(lambda x: x.reshape(64, 64).pad([(1, 1), (0, 0)]), (2, 32, 64))
    assert work(g) == {"reshape": 1, "pad": 1} and "ttnn.to_layout" not in ops_of(g)
