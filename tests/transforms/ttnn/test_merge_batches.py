"""A batch that becomes one matrix gives the same values, and reads its weights once."""

import numpy as np
import pytest

import tcomp
from tests.harness import function, graph_of, normal


def _layer(x, w, scale):
    """Each kind of op that may change shape, and some that end a region."""
    y = (x * scale) @ w
    half = y.shape[-1] // 2
    y = y._graph.concat([-y[..., half:], y[..., :half]], -1) + x
    y = (y - y.max(-1, keepdims=True)).softmax(-1) @ w
    return y[1:] @ w + y.sum(0, keepdims=True), y.softmax(0) @ w


@pytest.mark.parametrize("scale", [(64,), (4, 1, 1), (1, 1, 64)])
@pytest.mark.parametrize("shape", [(4, 1, 64), (4, 32, 64), (8, 4, 1, 64)])
def test_values(shape, scale):
    shapes = shape, (64, 64), scale
    g, arrays = graph_of(_layer, *shapes), [normal(*s, seed=i) for i, s in enumerate(shapes)]
    for got, wanted in zip(tcomp.compile(g).run(*arrays), tcomp.interpret(g, *arrays), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)


def test_32_users_take_little_longer_than_one():
    def seconds(users, **options):
        shapes = (users, 1, 4096), (4096, 4096)
        g = graph_of(lambda x, w: (x @ w).relu() @ w + x, *shapes, dtype="bf16")
        return tcomp.inspect(g, **options)["programs"][0]["estimate"]["seconds"]

    assert seconds(32) < 1.4 * seconds(1) < seconds(32, optimize=False) / 16


def _sharing(data, weights, left, flips, size=64, dtype="f32", repeated=True):
    """The weights, by a batch of matrices that have `size` columns, or rows if `left`."""
    batch = data[:-2]

    def spelt(*shape):
        return f"tensor<{'x'.join(map(str, shape))}x{dtype}>"

    def turned(shape, flip):
        return (*shape[:-2], shape[-1], shape[-2]) if flip else shape

    matrix = turned((size, 2 * size), left != flips[0])
    x, w = spelt(*turned(data, left != flips[1])), spelt(*weights, *matrix)
    full = spelt(*batch, *matrix) if repeated else w
    repeats = [b // own if repeated else 1 for b, own in zip(batch, weights, strict=True)]
    factors = [("%0", full, flips[0]), ("%x", x, flips[1])][:: 1 if left else -1]
    (a, a_type, flip_a), (b, b_type, flip_b) = factors
    how = f"transpose_a = {flip_a}, transpose_b = {flip_b}".lower()
    result = spelt(*turned((*data[:-1], 2 * size), left))
    dims = ", ".join(map(str, [*repeats, 1, 1]))
    return tcomp.parse(
        function(
            f"%x: {x}, %w: {w} {{ttcore.argument_type = #ttcore.argument_type<parameter>}}",
            f'%0 = "ttir.broadcast"(%w) <{{broadcast_dimensions = array<i64: {dims}>}}>'
            f" : ({w}) -> {full}",
            f'%1 = "ttir.matmul"({a}, {b}) <{{{how}}}> : ({a_type}, {b_type}) -> {result}',
            f'%2 = "ttir.relu"(%1) : ({result}) -> {result}',
        )
    )


@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("weights", "rows"), [((1, 1), 1), ((1, 3), 2), ((6, 1), 1)])
def test_shared_weights_are_not_repeated(weights, rows, left, flips):
    source = _sharing((6, 3, rows, 64), weights, left, flips, repeated=rows == 1)
    binary = tcomp.compile(source)
    assert "ttnn.repeat" not in binary.summary()["programs"][0]["ops"]
    (only,) = binary._package.programs
    arrays = [normal(*only.spec(port).shape, seed=i) for i, port in enumerate(only.inputs)]
    np.testing.assert_allclose(binary.run(*arrays), tcomp.interpret(source, *arrays), atol=1e-4)


@pytest.mark.parametrize(("weight_dtype", "size"), [(None, 2), ("bfp8", 17 / 16)])
@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("left", [False, True])
def test_shared_weights_are_read_once(left, repeated, weight_dtype, size):
    source = _sharing((32, 1, 4096), (1,), left, (False, left), 4096, "bf16", repeated)
    summary, stored = tcomp.inspect(source, weight_dtype=weight_dtype), 4096 * 8192 * size
    assert summary["programs"][0]["estimate"]["seconds"] < 6 * stored / 288e9
    assert summary["peak_bytes"]["dram"] < stored + 48 * 2**20  # Padded columns take 40 MiB.
