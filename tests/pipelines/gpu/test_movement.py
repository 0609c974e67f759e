"""TTIR's data movement and indexing on a GPU: nothing on the host, and the host's very answers."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import TensorSpec
from tests.harness import assert_checks, refusal

GPU = {"target": "sm_80", "fallback": False}


def traced(build, *arrays):
    graph = tcomp.Graph()
    built = build(*(graph.input(x.shape, x.dtype) for x in arrays))
    graph.output(*(built if isinstance(built, list) else [built]))
    return graph


def run(build, *arrays):
    return tcomp.compile(traced(build, *arrays), **GPU).run(*arrays)


def written(op, attributes, result, *arrays):
    types = [f"tensor<{TensorSpec.of(x)}>" for x in arrays]
    names = [f"%arg{i}" for i in range(len(arrays))]
    return tcomp.parse(f"""
        func.func @main({", ".join(map(": ".join, zip(names, types, strict=True)))}) -> {result} {{
          %0 = "ttir.{op}"({", ".join(names)}) <{{{attributes}}}> : ({", ".join(types)}) -> {result}
          return %0 : {result}
        }}""")


X, CACHE = np.ones((5, 3), "f"), np.ones((2, 1, 5, 3), "f")
SUMMING = "dim = 0 : i32, scatter_reduce_type = #ttcore.reduce_type<sum>"


def bad_indices(index, dtype):
    pair = np.array([1, index]).astype(dtype)
    column = pair.reshape(2, 1)
    yield "embedding", "", "tensor<2x3xf32>", pair, X
    yield "gather", "dim = 0 : i32", "tensor<2x1xf32>", X, column
    yield "scatter", SUMMING, "tensor<5x3xf32>", X, column, X[:2, :1]
    yield "slice_dynamic", "", "tensor<2x3xf32>", X, pair, pair
    update = np.ones((1, 1, 2, 3), "f")
    yield "update_cache", "batch_offset = 0 : i32", "tensor<2x1x5x3xf32>", CACHE, update, pair


@pytest.mark.parametrize(
    "row",
    [
        *bad_indices(-1, "i8"),
        *bad_indices(-1, "u4"),
        ("slice_dynamic", "", "tensor<4x3xf32>", X, *[np.array([3, 0], "i4")] * 2),
    ],
    ids=lambda row: row[0],
)
def test_a_bad_index_is_refused_in_the_hosts_words(row):
    source, arrays = written(*row), row[3:]
    on_host = refusal(tcomp.compile(source, target="cpu").run, *arrays)
    assert "is outside the" in on_host
    assert refusal(tcomp.compile(source, **GPU).run, *arrays) == on_host


def test_a_gather_after_a_matmul_reads_no_padding():
    """The padding of these indices would be -7."""
    a, table = np.eye(3, dtype="f2") + 7, np.arange(9, dtype="f").reshape(3, 3)
    eye = np.eye(3, dtype="f2")
    (result,) = run(lambda a, b, t: t.gather(((a @ b) - 7).astype("i32"), 0), a, eye, table)
    np.testing.assert_array_equal(result, np.take_along_axis(table, np.eye(3, dtype=int), 0))


def test_argmax_takes_the_first_largest_and_nan_before_all():
    x = np.array([[1, 3, 3, 0], [1, np.nan, np.inf, np.nan], [-np.inf] * 4, [-1, -0.0, 0, 0]], "f")
    np.testing.assert_array_equal(run(lambda x: x.argmax(1), x)[0], x.argmax(1))


@pytest.mark.parametrize("length", [16, 17, 600])
def test_a_running_sum_has_any_length(length):
    x = np.random.default_rng(0).integers(-9, 9, (2, length, 3)).astype("f")
    x[0, -2, 0] = np.inf
    np.testing.assert_array_equal(run(lambda x: x.cumsum(1), x)[0], x.cumsum(1))


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_unsigned_integers_are_read_as_such(dtype):
    top = np.iinfo(dtype).max
    a, b = np.array([top, top - 6, 3, 0], dtype), np.array([2, top, top // 2 + 1, 1], dtype)
    x = np.array([-1, 1e30, np.nan, 200.7], "f")

    def build(a, b, x):
        return [a.div(b), a < b, a.maximum(b), a.max(0), a.astype("f64"), x.astype(a.dtype), a * b]

    expected = a // b, a < b, np.maximum(a, b), top, a.astype("d"), [0, top, 0, 200], a * b
    for result, value in zip(run(build, a, b, x), expected, strict=True):
        np.testing.assert_array_equal(result, np.array(value, result.dtype))


def test_integer_powers_and_shifts_at_their_edges():
    x, n = np.array([[-128], [-3], [-1], [0], [1], [3], [127]], "i1"), np.arange(-9, 12, dtype="i1")

    def build(x, n):
        return [x.pow(n), x**5, x.logical_left_shift(n), x.logical_right_shift(n), x.right_shift(n)]

    for result, value in zip(
        run(build, x, n), tcomp.interpret(traced(build, x, n), x, n), strict=True
    ):
        np.testing.assert_array_equal(result, value)


def test_weights_are_moved_at_load_but_not_multiplied():
    graph, weight = tcomp.Graph(), np.ones((64, 64), "f")
    w = graph.constant(weight)
    graph.output(graph.input((64, 32), "f32") + w[:, ::2])
    graph.output(graph.input((640, 64), "f32") + w.repeat_interleave(10, 0))
    (program,) = tcomp.compile(graph, **GPU).summary()["programs"]
    assert "tensor.extract_slice" in program["load_time_ops"]
    assert "linalg.generic" not in program["load_time_ops"]
    assert_checks(graph, **GPU)


STABLEHLO = """
func.func @main(%x: tensor<5x4xf32>, %i: tensor<TYPE>, %j: tensor<TYPE>, %at: tensor<3x2xTYPE>)
    -> (tensor<2x3xf32>, tensor<5x4xf32>, tensor<3x2xf32>) {
  %0 = stablehlo.dynamic_slice %x, %i, %j, sizes = [2, 3]
    : (tensor<5x4xf32>, tensor<TYPE>, tensor<TYPE>) -> tensor<2x3xf32>
  %1 = stablehlo.round_nearest_even %0 : tensor<2x3xf32>
  %2 = stablehlo.dynamic_update_slice %x, %1, %j, %i
    : (tensor<5x4xf32>, tensor<2x3xf32>, tensor<TYPE>, tensor<TYPE>) -> tensor<5x4xf32>
  %3 = "stablehlo.gather"(%x, %at) <{slice_sizes = array<i64: 1, 2>,
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
      start_index_map = [0, 1], index_vector_dim = 1>}>
    : (tensor<5x4xf32>, tensor<3x2xTYPE>) -> tensor<3x2xf32>
  return %0, %2, %3 : tensor<2x3xf32>, tensor<5x4xf32>, tensor<3x2xf32>
}"""


@pytest.mark.parametrize(("name", "dtype"), [("i8", "i1"), ("ui64", "u8")])
def test_stablehlos_slices_are_moved_inside(name, dtype):
    binary = tcomp.compile(tcomp.parse(STABLEHLO.replace("TYPE", name)), **GPU)
    x, (least, most) = (
        np.arange(20, dtype="f").reshape(5, 4) / 2,
        (np.iinfo(dtype).min, np.iinfo(dtype).max),
    )
    at = np.array([[least, most], [2, 1], [most, least]], dtype)
    for (i, j), (row, column), (top, left) in zip(
        at, [(0, 1), (2, 1), (3, 0)], [(3, 0), (1, 1), (0, 1)], strict=True
    ):
        cut, updated, gathered = binary.run(x, np.array(i), np.array(j), at)
        np.testing.assert_array_equal(cut, x[row : row + 2, column : column + 3])
        expected = x.copy()
        expected[top : top + 2, left : left + 3] = cut.round()
        np.testing.assert_array_equal(updated, expected)
        np.testing.assert_array_equal(gathered, [x[0, 2:], x[2, 1:3], x[4, :2]])


def scattering(rows, count):
    x, updates = f"tensor<{rows}x3xf32>", f"tensor<{count}x3xf32>"
    return tcomp.parse(f"""
        func.func @main(%x: {x}, %at: tensor<{count}x1xi32>, %new: {updates}) -> {x} {{
          %0 = "stablehlo.scatter"(%x, %at, %new) <{{scatter_dimension_numbers = #stablehlo.scatter<
            update_window_dims = [1], inserted_window_dims = [0],
            scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}> ({{
          ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %c = stablehlo.add %a, %b : tensor<f32>
            stablehlo.return %c : tensor<f32>
          }}) : ({x}, tensor<{count}x1xi32>, {updates}) -> {x}
          return %0 : {x}
        }}""")


def test_stablehlos_scatter_drops_what_is_outside():
    at, new = np.array([[4], [-1], [1], [5], [4]], "i4"), np.arange(15, dtype="f").reshape(5, 3)
    expected = X.copy()
    expected[[1, 4]] += [new[2], new[0] + new[4]]
    np.testing.assert_array_equal(
        tcomp.compile(scattering(5, 5), **GPU).run(X, at, new)[0], expected
    )


def test_a_large_scatter_stays_on_the_host():
    message = refusal(tcomp.compile, scattering(4096, 1000), **GPU)
    assert "a kernel would test 1,000 indices for each element" in message
