import itertools
import re

import numpy as np
import pytest

import tcomp
from tests.harness import SAMPLES, cli, function, graph_of, normal, ops_of


def ops_in(text):
    return re.findall(r'"tt(?:nn|ir)\.(\w+)"', text)


def test_one_value_against_a_matrix():
    sample = SAMPLES / "broadcast.mlir"
    unoptimized = ops_in(cli("compile", sample, "-O0", "--emit", "ttnn").out)
    assert [op for op in unoptimized if op != "deallocate"] == ["reshape", "repeat", "maximum"]
    assert unoptimized.count("deallocate") == 4
    assert "ttnn.repeat" not in ops_of(sample)
    floor, x = np.float32([0.25]), normal(512, 512)
    for optimize in (False, True):
        (result,) = tcomp.compile(sample, optimize=optimize).run(floor, x)
        np.testing.assert_array_equal(result, np.maximum(floor, x))


@pytest.mark.parametrize("dims", list(itertools.permutations(range(3), 2)))
def test_broadcast_in_dim_takes_its_axes_in_any_order(dims):
    shape = [{dims[0]: 3, dims[1]: 4}.get(axis, 5) for axis in range(3)]
    result = f"tensor<{'x'.join(map(str, shape))}xf32>"
    line = (
        f"%0 = stablehlo.broadcast_in_dim %a, dims = {list(dims)} : (tensor<3x4xf32>) -> {result}"
    )
    source, x = tcomp.parse(function("%a: tensor<3x4xf32>", line)), normal(3, 4)
    expected = np.fromfunction(lambda *at: x[at[dims[0]], at[dims[1]]], shape, dtype=int)
    np.testing.assert_array_equal(tcomp.compile(source).run(x)[0], expected)
    assert ("ttnn.permute" in ops_of(source, optimize=False)) == (dims[0] > dims[1])


def test_both_operands_of_a_divide_fold():
    whole = (1, 23, 40, 128)
    graph = graph_of(
        lambda a, b: a.broadcast_to(whole) / b.broadcast_to(whole), (1, 23, 40, 1), (128,)
    )
    a, b = normal(1, 23, 40, 1), normal(128, seed=1)
    assert "ttnn.repeat" not in ops_of(graph)
    np.testing.assert_array_equal(tcomp.compile(graph).run(a, b)[0], a / b)


def test_a_returned_broadcast_is_one_repeat():
    graph, x = graph_of(lambda x: x.broadcast_to(20, 20), (20, 1)), normal(20, 1)
    assert ops_of(graph)["ttnn.repeat"] == 1
    np.testing.assert_array_equal(tcomp.compile(graph).run(x)[0], np.tile(x, (1, 20)))


@pytest.mark.parametrize("strict", [False, True])
def test_a_repeat_does_not_read_tile_padding(strict):
    binary = tcomp.compile(graph_of(lambda x: x.repeat(1, 4), (2, 1)))
    assert binary.run(np.float32([[1], [2]]), strict=strict)[0].tolist() == [[1] * 4, [2] * 4]


def test_a_repeat_moves_past_an_op_that_it_would_enlarge():
    graph = graph_of(lambda x: x.broadcast_to(20, 20).exp(), (20, 1))
    (program,) = tcomp.compile(graph).summary()["programs"]
    assert [t["shape"] for t in program["largest_tensors"]].count([20, 20]) == 1
    assert tcomp.check(graph)


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda a, b: a.broadcast_to(4, 8) @ b, [(1, 8), (8, 3)]),
        (lambda a, b: a.repeat(2, 1) + b, [(2, 8), (4, 8)]),
        (lambda a, b: a + b, [(1, *[2] * 6), (2,) * 7]),
    ],
    ids=["a matmul", "whole copies", "the seventh axis"],
)
def test_a_repeat_stays_where_the_library_does_not_broadcast(build, shapes):
    graph = graph_of(build, *shapes)
    assert ops_of(graph)["ttnn.repeat"] == 1
    assert tcomp.check(graph, fallback=False)
