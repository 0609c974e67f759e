"""The comparison passes what rounding explains, and nothing else."""

import numpy as np
import pytest

import tcomp
from tcomp.checker import Checker
from tcomp.golden.compare import Tolerance, Verdict
from tcomp.options import Options
from tcomp.testing import assert_close
from tests.harness import graph_of, normal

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


def verdict(graph, arrays, spoil):
    checker = Checker(graph, Options(), Tolerance())
    (result,) = checker.binary.run(*arrays)
    return checker.judge(0, arrays, [spoil(result).astype(result.dtype)]).verdict


def deep(x):
    for i in range(6):
        x = (x @ x._graph.constant(normal(64, 64, seed=i) / 8, x.dtype)).tanh()
    return x


@pytest.mark.parametrize(("dtype", "factor"), [("f32", 1.0001), ("bf16", 1.1)])
def test_the_tolerance_follows_the_programs_own_types(dtype, factor):
    graph = graph_of(deep, (32, 64), dtype=dtype)
    arrays = tcomp.interpret(graph_of(lambda x: x.astype(dtype), (32, 64)), normal(32, 64))
    assert verdict(graph, arrays, lambda result: result) is Verdict.PASS
    assert verdict(graph, arrays, lambda result: result * factor) is Verdict.FAIL


def test_data_movement_is_exact():
    def one_step(result):
        return changed(result, np.nextafter(result.flat[7], np.float32(9)))

    assert verdict(graph_of(lambda x: x.T, (8, 8)), [normal(8, 8)], one_step) is Verdict.FAIL


def test_an_argmax_may_flip_only_between_near_equals():
    graph, x = graph_of(lambda x: x.exp().argmax(0), (3,)), np.float32([0.1, 0.1 + 1e-8, -1])
    assert [verdict(graph, [x], lambda _, i=i: np.array(i)) for i in range(3)] == [
        Verdict.PASS,
        Verdict.PASS,
        Verdict.FAIL,
    ]


def test_a_result_that_is_all_nan_is_inconclusive():
    report = tcomp.check(graph_of(lambda x: (-x.abs() - 1).sqrt(), (8,)))
    assert not report.ok
    assert "inconclusive" in str(report)


def test_generated_arguments_exercise_the_program():
    graph = tcomp.Graph()
    x = graph.input((64,), "i32").embedding(graph.input((7, 256)))
    for _ in range(30):
        x = x @ graph.input((256, 256))
    graph.output(x.batch_norm_inference(*(graph.input((256,)) for _ in range(4)), axis=1))
    report = tcomp.check(graph)
    assert report.ok
    low, high = map(float, str(report).partition("values from ")[2].split(" to "))
    assert -100 < low < -1 < 1 < high < 100


def test_the_sign_of_a_chosen_zero_is_free_and_that_of_a_product_is_not():
    x = np.float32([-0.0, 4])
    for build, expected in ((lambda x: x.relu(), Verdict.PASS), (lambda x: x * 2, Verdict.FAIL)):
        graph = graph_of(lambda x, build=build: build(x).reciprocal(), (2,))
        assert verdict(graph, [x], lambda y: np.where(np.isinf(y), -y, y)) is expected


def test_batch_norm_with_an_infinite_scale():
    graph = graph_of(
        lambda x: x.batch_norm_inference(*np.float32([[np.inf], [0], [1], [1]]), axis=1), (2, 1)
    )
    assert tcomp.compile(graph).run(np.float32([[3], [-3]]))[0].tolist() == [[np.inf], [-np.inf]]


@pytest.mark.parametrize("target", ["wormhole", "gfx942"])
def test_a_norm_may_round_its_mean(target):
    rows = 1 + normal(500, 1) / 9 + np.float32([0.02, -0.02])
    assert tcomp.check(graph_of(lambda x: x.layer_norm(), rows.shape), rows, target=target)


def test_a_value_that_is_finite_by_rounding_alone_is_inconclusive_and_no_other():
    x = np.float32([[0.3] * 31, normal(31)])
    graph = graph_of(lambda x: x.layer_norm().reciprocal() + (x + 1).sqrt(), x.shape)
    assert (x[1] < -1).any()

    def tiny_norm(y):
        return np.where(np.arange(2)[:, None], y, 1e5)

    assert verdict(graph, [x], tiny_norm) is Verdict.INCONCLUSIVE
    assert verdict(graph, [x], lambda y: np.nan_to_num(tiny_norm(y))) is Verdict.FAIL
    assert verdict(graph, [x], lambda y: tiny_norm(y) * 1.01) is Verdict.FAIL


def test_integers_that_follow_from_ties_are_inconclusive_only_within_their_scatter():
    graph = graph_of(lambda x: x.exp().sort(0)[1] * 2, (64,))
    tied, apart = np.full(64, 0.3, np.float32), normal(64)
    assert verdict(graph, [tied], np.flip) is Verdict.INCONCLUSIVE
    assert verdict(graph, [tied], lambda y: y + 1000) is Verdict.FAIL
    assert verdict(graph, [apart], np.flip) is Verdict.FAIL
