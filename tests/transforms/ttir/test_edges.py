"""The values at the edges of each op's definition, from the runtime and from the reference."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tcomp.dialects.ttnn import ACTIVATIONS
from tests.harness import assert_checks, ops_of, refusal
from tests.transforms.ttir.text import program

_LEAST = -(2**31)


def graph_of(build, *arrays):
    graph = tcomp.Graph()
    built = build(*(graph.input(array.shape, array.dtype) for array in arrays))
    graph.output(*(built if isinstance(built, tuple) else [built]))
    return graph


def assert_gives(source, arrays, expected):
    for results in (tcomp.compile(source).run(*arrays), tcomp.interpret(source, *arrays)):
        np.testing.assert_array_equal(results[-1], expected)


@pytest.mark.parametrize(
    ("op", "dtype", "lhs", "rhs", "expected"),
    [
        ("remainder", "i4", [17, -17, 17, -17], [3, 3, -3, -3], [2, -2, 2, -2]),
        ("remainder", "i4", [5, -5, _LEAST, _LEAST], [0, 0, -1, 3], [5, -5, 0, -2]),
        ("remainder", "u4", [2**32 - 1, 7], [10, 0], [5, 7]),
        ("remainder", "f4", [-1e-30, -3, 1], [2, np.inf, 0], np.float32([-1e-30, -3, np.nan])),
        ("logical_left_shift", "i4", [1, 1, 1], [31, 32, -1], [_LEAST, 0, 0]),
        ("logical_left_shift", "u1", [255, 1], [1, 8], [254, 0]),
        ("logical_right_shift", "i4", [-1, -1, -1], [31, 32, -1], [1, 0, 0]),
        ("logical_right_shift", "i1", [-1, -128], [1, 7], [127, 1]),
        ("right_shift", "i4", [_LEAST, -1, 5, -5], [31, 32, 32, -1], [-1, -1, 0, -1]),
        ("right_shift", "u4", [2**31], [31], [1]),
    ],
)
def test_two_operands(op, dtype, lhs, rhs, expected):
    arrays = np.array(lhs, dtype), np.array(rhs, dtype)
    assert_gives(graph_of(getattr(tcomp.Tensor, op), *arrays), arrays, expected)


def test_bounds_beyond_the_type_saturate():
    source = program("clamp_scalar", "min = 300, max = 400", "2xui8", "2xui8")
    assert_gives(source, [np.uint8([0, 200])], [255, 255])


def test_a_constant_takes_its_results_type():
    source = program("constant", "value = dense<[-1.5, 2.0]> : tensor<2xf32>", "", "2xi32")
    assert_gives(source, [], [-1, 2])


def test_the_last_of_several_writes_stays():
    arrays = np.zeros(2, np.float32), np.int32([1, 1, 1]), np.float32([1, 2, 3])
    assert_gives(graph_of(lambda x, i, new: x.scatter(i, new, 0), *arrays), arrays, [0, 3])


def test_pooling_never_chooses_its_padding():
    image = np.full((1, 2, 2, 1), -np.inf, np.float32)
    graph = graph_of(lambda x: x.max_pool2d_with_indices(2, padding=1), image)
    assert_gives(graph, [image], np.arange(4).reshape(image.shape))


def test_ceil_mode_drops_one_window_at_most():
    image = np.ones((1, 3, 3, 1), np.float32)
    assert_checks(graph_of(lambda x: x.max_pool2d(2, padding=6, ceil_mode=True), image))


@pytest.mark.parametrize("index", [-1, 4])
@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x.gather(i, 0),
        lambda x, i: x.scatter(i, x[:1], 0),
        lambda x, i: x.slice_dynamic(i, [1]),
    ],
    ids=["gather", "scatter", "slice_dynamic"],
)
def test_an_index_out_of_range_is_an_error(build, index):
    arrays = np.zeros(4, np.float32), np.int32([index])
    graph = graph_of(build, *arrays)
    assert "outside the 4 elements" in refusal(tcomp.compile(graph).run, *arrays)
    assert "outside the 4 elements" in refusal(tcomp.interpret, graph, *arrays)


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"target": "gfx942"}], ids=str)
@pytest.mark.parametrize("dtype", [DType.F32, DType.BF16, DType.F16])
@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x.slice_dynamic(i, [1]),
        lambda x, i: i.embedding(x.reshape(4, 1)),
        lambda x, i: x.reshape(1, 1, 4, 1).update_cache(x[:1].reshape(1, 1, 1, 1), i),
    ],
    ids=["slice_dynamic", "embedding", "update_cache"],
)
def test_a_negative_or_nan_float_index_is_an_error(build, dtype, options):
    x = np.arange(4).astype(DType.BF16.numpy)
    graph = graph_of(build, x, np.zeros(1, dtype.numpy))
    binary = tcomp.compile(graph, **options)
    for index in (-0.5, 2.5):
        arrays = x, np.array([index], dtype.numpy)
        np.testing.assert_array_equal(binary.run(*arrays), tcomp.interpret(graph, *arrays))
    for index in (-1, -3, np.nan, -np.inf, np.inf):
        for strict in (False, True):
            message = refusal(binary.run, x, np.array([index], dtype.numpy), strict=strict)
            assert "is outside the 4" in message or "cannot begin" in message


def test_float_indices_are_guarded_on_the_device():
    arrays = np.zeros(3, np.float32), np.zeros((4, 2), DType.BF16.numpy)
    binary = tcomp.compile(graph_of(lambda i, table: i.embedding(table), *arrays), fallback=False)
    assert "a negative or NaN index" in refusal(binary.run, np.float32([0, -2, 1]), arrays[1])


def test_bits_are_not_narrowed():
    graph = graph_of(lambda x: x.bitcast_convert("i64"), np.zeros(2))
    assert "works on the bits of f64" in refusal(tcomp.compile, graph, narrow=True)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_product_applies_its_activation(name):
    a, b = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)
    fused = program("ttnn.matmul", f'activation = "{name}"', "4x4xf32 4x4xf32", "4x4xf32")
    (expected,) = tcomp.interpret(program(name, "", "4x4xf32", "4x4xf32"), a @ b)
    for (result,) in (tcomp.compile(fused).run(a, b), tcomp.interpret(fused, a, b)):
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_tuning_is_dropped_unless_it_names_an_activation():
    def matmul(config):
        return program("ttnn.matmul", config, "2x2xf32 2x2xf32", "2x2xf32")

    assert_checks(
        matmul("compute_config = #ttnn.device_compute_kernel_config<math_fidelity = lofi>")
    )
    fused = "matmul_program_config = #ttnn.matmul_config<fused_activation = <op_type = i0>>"
    assert "got 'i0'" in refusal(matmul, fused)


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda x: x.scaled_dot_product_attention(x, x), "scaled_dot_product_attention"),
        (lambda x: x.sort(), "sort"),
        (lambda x: x.topk(2), "topk"),
        (lambda x: x.max_pool2d_with_indices(2), "max_pool2d_with_indices"),
        (lambda x: x.group_norm(2, axis=1), "group_norm"),
    ],
)
def test_f32_keeps_its_precision_on_the_host_unless_narrowed(build, name):
    graph = graph_of(build, np.zeros((1, 2, 4, 32), np.float32))
    assert f"ttnn.{name}: the device takes bf16" in refusal(tcomp.compile, graph, fallback=False)
    assert ops_of(graph, narrow=True, fallback=False)[f"ttnn.{name}"] == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64])
def test_narrowed_integers_keep_the_edges_of_division(dtype):
    least = np.iinfo(dtype).min if dtype is not np.int64 else -9
    a, b = np.array([[7, -7, 0, least, 100], [0, 0, 0, -1, 7]]).astype(dtype)
    quotient = tcomp.compile(graph_of(lambda a, b: a.div(b), a, b), narrow=True)
    expected = np.int64([-1, -1, -1, 0]) - np.int64([0, 0, 0, least])
    assert quotient.run(a, b)[0].tolist() == [*expected.astype(dtype), 14]


def test_narrowed_products_of_short_integers_wrap():
    x = np.int8([[100, 3], [-7, 90]])
    product, folded = tcomp.compile(graph_of(lambda x: (x @ x, x.prod(1)), x), narrow=True).run(x)
    assert np.array_equal(product, x @ x) and np.array_equal(folded, x.prod(1, np.int8))


def test_narrowed_powers_of_zero():
    a, b = np.int8([[0, 0, 0, 2, -1], [-1, 0, 3, -1, -3]])
    power = tcomp.compile(graph_of(lambda a, b: a**b, a, b), narrow=True)
    assert power.run(a, b)[0].tolist() == [0, 1, 0, 0, -1]


def test_a_graph_refuses_the_ranks_that_text_does():
    g, shape = tcomp.Graph(), (1,) * 25
    for message in (
        refusal(g.input, shape),
        refusal(g.constant, np.ones(shape, np.float32)),
        refusal(g.input(shape[1:]).unsqueeze, 0),
    ):
        assert "may have 24 dimensions, and this one has 25" in message
        assert "test_edges.py" in message or "harness.py" in message


def test_a_constant_takes_a_weight_type_by_its_name():
    g, w = tcomp.Graph(), np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    x, eye = g.input((32, 32)), np.eye(32, dtype=np.float32)
    g.output(*(x @ g.constant(w, name=name) for name in ("up", "down")))
    up, down = tcomp.compile(g, weight_dtype={"down": "bfp4"}).run(eye)
    assert np.array_equal(up, w) and not np.array_equal(down, w)


def test_a_graph_refuses_what_is_no_name_and_no_bound():
    g = tcomp.Graph()
    assert "a name must be a string, got 3" in refusal(g.input, (2,), name=3)
    assert "use maximum or minimum" in refusal(g.input((2,)).clamp, None, 1)


def test_the_bits_of_a_computed_value_are_not_narrowed():
    graph = graph_of(lambda x: x.exp().bitcast_convert("i32"), np.float32([1]))
    (bits,) = tcomp.compile(graph, dtype="bf16").run(np.float32([1]))
    np.testing.assert_allclose(bits.view(np.float32), np.e, rtol=1e-6)


def test_what_ttir_refuses_a_tensor_spells_otherwise():
    def build(x):
        one = x[:1]
        return x @ x, one.squeeze(0), x.transpose(0, 0), x.repeat(0), one.squeeze(0)[None]

    x = np.float32([1, 2, 3])
    reread = tcomp.parse(str(graph_of(build, x)))
    assert [result.tolist() for result in tcomp.compile(reread).run(x)] == [
        14,
        1,
        [1, 2, 3],
        [],
        [1],
    ]


def test_attention_reaches_the_device_in_shapes_that_it_takes():
    graph = tcomp.Graph()
    x, mask = graph.input((2, 3, 5, 8), "bf16"), graph.input((2, 1, 1, 5), "bf16")
    graph.output(x.scaled_dot_product_attention(x, x, mask))
    ops = ops_of(graph, fallback=False)
    assert (ops["ttnn.pad"], ops["ttnn.repeat"], ops["ttnn.slice_static"]) == (1, 1, 1)
    assert_checks(graph)


@pytest.mark.parametrize("largest", [True, False])
def test_a_few_of_many_with_ties(largest):
    x = np.random.default_rng(0).integers(0, 40, (3, 200)).astype(np.float32)
    expected = np.argsort(-x if largest else x, kind="stable")[:, :9]
    assert_gives(graph_of(lambda x: x.topk(9, largest=largest), x), [x], expected)


@pytest.mark.parametrize(
    ("axis", "result", "expected"), [("dim_arg = 0 : si64", "2xf32", [3, 8]), ("", "f32", 24)]
)
def test_the_librarys_own_product(axis, result, expected):
    assert_gives(
        program("ttnn.prod", axis, "2x2xf32", result), [np.float32([[1, 2], [3, 4]])], expected
    )


def test_the_product_of_nothing():
    x = np.zeros((2, 0), np.float32)
    assert_gives(graph_of(lambda x: x.prod(1), x), [x], [1, 1])


@pytest.mark.parametrize("target", ["wormhole", "gfx942"])
def test_a_hidden_infinity_shows_in_attention_as_in_its_formula(target):
    g = tcomp.Graph()
    query, key, value = (g.input((1, 1, 200, 2), "bf16") for _ in range(3))
    g.output(query.scaled_dot_product_attention(key, value, is_causal=True))
    arrays = np.ones((3, 1, 1, 200, 2), np.float32)
    arrays[2, ..., -1, 0] = np.inf
    (result,) = tcomp.compile(g, target=target).run(*arrays.astype(DType.BF16.numpy))
    assert np.isnan(result[..., :-1, 0]).all()
    assert (result[..., 1] == 1).all()


def test_the_sum_of_a_mask_is_a_count():
    x = np.float32([1, -1, 2, 3])
    assert_gives(graph_of(lambda x: (x > 0).sum(), x), [x], 3)
    assert_gives(graph_of(lambda x: (x > 0).cumsum(0), x), [x], [1, 1, 2, 3])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("i4", 2**24 + 1), ("i8", 2**62 + 1), ("f8", 0.1), ("f8", 1e300), ("f8", np.nan)],
)
def test_padding_is_the_value_given(dtype, value):
    x = np.array([1, 2], dtype)
    expected = np.array([value, 1, 2, value, value], dtype)
    assert_gives(graph_of(lambda x: x.pad([(1, 2)], value), x), [x], expected)


@pytest.mark.parametrize("axes", [0, -1, 3])
def test_a_norm_refuses_axes_that_are_not_there(axes):
    x = tcomp.Graph().input((2, 4))
    for norm in (x.layer_norm, x.rms_norm):
        assert f"from 1 to 2 for 2x4xf32, got {axes}" in refusal(norm, axes=axes)


@pytest.mark.parametrize("axis", [2, -3])
def test_a_group_norm_refuses_an_axis_that_is_not_there(axis):
    x = tcomp.Graph().input((2, 4))
    assert f"axis {axis} is out of range for 2x4xf32" in refusal(x.group_norm, 1, axis=axis)


def test_attention_refuses_a_mask_of_integers():
    x = tcomp.Graph().input((1, 1, 2, 4))
    assert "got 2x2xi32" in refusal(x.scaled_dot_product_attention, x, x, np.tri(2, dtype="i4"))


def test_a_python_float_keeps_its_precision_beside_wide_integers():
    x = np.arange(1, 4, dtype=np.int32)
    (y,) = tcomp.compile(graph_of(lambda t: t * 0.1, x)).run(x)
    np.testing.assert_array_equal(y, x * 0.1)


@pytest.mark.parametrize("method", ["topk", "cumsum", "sum", "reshape", "max_pool2d", "upsample2d"])
def test_a_size_or_axis_is_any_integer_and_nothing_else(method):
    call = getattr(tcomp.Graph().input((1, 1, 1, 1)), method)
    assert repr(call(np.int64(1))) == repr(call(1))
    assert "expected an integer, got 1.5" in refusal(call, 1.5)


def test_a_slice_that_begins_at_nan_is_refused():
    arrays = np.ones(4, np.float32), np.full(1, np.nan)
    graph = graph_of(lambda x, begins: x.slice_dynamic(begins, [1]), *arrays)
    assert "index nan is outside" in refusal(tcomp.interpret, graph, *arrays)
    assert "cannot begin at [nan]" in refusal(tcomp.compile(graph).run, *arrays)
