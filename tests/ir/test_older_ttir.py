"""The ops and spellings that TTIR has had since 2025, against numpy."""
# ruff: noqa: E501  (A case is one line of a table.)

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.harness import normal, ops_of, refusal
from tests.transforms.stablehlo.programs import assert_gives, parse, program, type_of

IMAGE, KERNEL, BIAS = normal(2, 3, 5, 6), normal(4, 3, 2, 3, seed=1), normal(1, 4, 1, 1, seed=2)
TABLE, ROWS, AT = normal(7, 3), normal(3, 3, seed=1), np.array([[5], [0], [5]], np.int32)
PADDED = np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (1, 1)])
WINDOWS = sliding_window_view(PADDED, (2, 3), (2, 3))[:, :, ::2]
CONVOLVED = np.einsum("nchwij,ocij->nohw", WINDOWS, KERNEL)


def convolution(
    operands, image="0, input_feature = 1, input_spatial_dimensions = 2x3", reverse="false"
):
    layout = f"input_batch = {image}, kernel_output_feature = 0, kernel_input_feature = 1, kernel_spatial_dimensions = 2x3, output_batch = 0, output_feature = 1, output_spatial_dimensions = 2x3"
    return f'"ttir.convolution"({operands}) <{{batch_group_count = 1 : i64, convolution_layout = #ttir<convolution_layout {layout}>, feature_group_count = 1 : i64, input_dilation = array<i64: 1, 1>, padding = array<i64: 1, 0, 1, 1>, weight_dilation = array<i64: 1, 1>, window_reversal = array<i1: false, {reverse}>, window_strides = array<i64: 2, 1>}}>'


def pooling(
    method,
    operands="%0",
    window="1, 1, 2, 3",
    strides="1, 1, 2, 1",
    padding="0, 0, 0, 0, 1, 0, 1, 1",
):
    ones = ", ".join("1" for _ in window.split(","))
    return f'"ttir.pooling"({operands}) <{{base_dilations = array<i64: {ones}>, padding = array<i64: {padding}>, pooling_method = #ttir<pooling_method {method}>, window_dilations = array<i64: {ones}>, window_dimensions = array<i64: {window}>, window_strides = array<i64: {strides}>}}>'


def largest(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 1)], constant_values=-np.inf)
    return sliding_window_view(padded, (2, 3), (2, 3))[:, :, ::2].max((4, 5))


def scattered(combine):
    table = TABLE.copy()
    for (at,), row in zip(AT, ROWS, strict=True):
        table[at] = combine(table[at], row)
    return table


GATHER = '"ttir.gather"(%0, %1) <{collapsed_slice_dims = array<i64: 0>, index_vector_dim = 1 : si64, indices_are_sorted = false, offset_dims = array<i64: 1>, operand_batching_dims = array<i64>, slice_sizes = array<i64: 1, 3>, start_index_map = array<i64: 0>, start_indices_batching_dims = array<i64>}>'
SCATTER = '"ttir.scatter"(%0, %1, %2) <{index_vector_dim = 1 : i32, indices_are_sorted = false, input_batching_dims = array<i32>, inserted_window_dims = array<i32: 0>, scatter_dims_to_operand_dims = array<i32: 0>, scatter_indices_batching_dims = array<i32>, unique_indices = false, update_window_dims = array<i32: 1>}>'
ADDING = ' ({ ^bb0(%a: <1xf32>, %b: <1xf32>): %e = tensor.empty() : <1xf32> %s = "ttir.add"(%a, %b, %e) <{operandSegmentSizes = array<i32: 2, 1>}> : (<1xf32>, <1xf32>, <1xf32>) -> <1xf32> "ttir.yield"(%s) : (<1xf32>) -> () })'
EVERY = np.repeat(AT, 3, 1)
SHARD = '"ttir.mesh_shard"(%0) <{shard_dims = array<i64: -1>, shard_direction = #ttcore.shard_direction<full_to_shard>, shard_shape = array<i64: 1>, shard_type = #ttcore.shard_type<identity>}>'
ANGLES = normal(1, 1, 5, 6)
ROTATED = IMAGE * np.cos(ANGLES) + np.concatenate([-IMAGE[..., 3:], IMAGE[..., :3]], 3) * np.sin(
    ANGLES
)
QKV = normal(1, 2, 12)

CASES = {
    "convolution": (convolution("%0, %1"), [IMAGE, KERNEL], [CONVOLVED]),
    "with a bias": (convolution("%0, %1, %2"), [IMAGE, KERNEL, BIAS], [CONVOLVED + BIAS]),
    "channels last": (convolution("%0, %1", "0, input_feature = 3, input_spatial_dimensions = 1x2"), [IMAGE.transpose(0, 2, 3, 1), KERNEL], [CONVOLVED]),
    "reversed": (convolution("%0, %1", reverse="true"), [IMAGE, KERNEL[..., ::-1]], [CONVOLVED]),
    "max pooling": (pooling("Max", "%0, %1"), [IMAGE, -IMAGE], [largest(IMAGE), largest(-IMAGE)]),
    "sum pooling": (pooling("Sum"), [IMAGE], [WINDOWS.sum((4, 5))]),
    "average pooling": (pooling("Average"), [IMAGE], [WINDOWS.mean((4, 5))]),
    "average of a matrix": (pooling("Average", "%0", "1, 3", "1, 1", "0, 0, 0, 0"), [TABLE], [TABLE.mean(1, keepdims=True)]),
    "max of integers": (pooling("Max", "%0", "2, 1", "1, 1", "1, 0, 0, 0"), [-AT - 1], [np.int32([[-6], [-1], [-1]])]),
    "gather": (GATHER, [TABLE, AT], [TABLE[AT[:, 0]]]),
    "gather by floats": (GATHER, [TABLE, np.float32(AT)], [TABLE[AT[:, 0]]]),
    "scatter": (SCATTER, [TABLE, AT, ROWS], [scattered(lambda _, new: new)]),
    "scatter with a body": (SCATTER + ADDING, [TABLE, AT, ROWS], [scattered(np.add)]),
    "scatter_in_dim": ('"ttir.scatter_in_dim"(%0, %1, %2) <{dim = 0 : i32}>', [TABLE, EVERY, ROWS], [scattered(lambda _, new: new)]),
    "embedding_backward": ('"ttir.embedding_backward"(%1, %0, %2)', [TABLE, AT, ROWS], [np.eye(7, dtype=np.float32)[:, AT[:, 0]] @ ROWS]),
    "gather_dim": ('"ttir.gather_dim"(%0, %1) <{dim = 0 : i32}>', [TABLE, EVERY], [TABLE[AT[:, 0]]]),
    "rotary_embedding": ('"ttir.rotary_embedding"(%0, %1, %2)', [IMAGE, np.cos(ANGLES), np.sin(ANGLES)], [ROTATED]),
    "batch_norm": ('"ttir.batch_norm"(%0, %1, %1, %1, %2) <{dimension = 1 : i32, epsilon = 0.0 : f32, training = false}>', [TABLE, ROWS[0], np.float32([4] * 3)], [(TABLE - ROWS[0]) / 2 * ROWS[0] + ROWS[0]]),
    "mesh_shard": (SHARD, [TABLE], [TABLE]),
    "sort": ('"ttir.sort"(%0) <{descending = false, dim = 0 : si32, stable = false}>', [TABLE], [np.sort(TABLE, 0), np.int32(np.argsort(TABLE, 0))]),
    "split heads": ('"ttir.split_query_key_value_and_split_heads"(%0) <{num_heads = 2 : ui32, transpose_key = false}>', [QKV], list(QKV.reshape(1, 2, 3, 2, 2).transpose(2, 0, 3, 1, 4))),
}  # fmt: skip


def source(op, inputs, outputs, destinations=False):
    """With `destinations`, as it was written until late 2025."""
    names = op[op.index("(") + 1 : op.index(")")]
    types = [type_of(inputs[int(name.strip(" %"))]) for name in names.split(",")]
    results = list(map(type_of, outputs))
    empties = [f"%e{i} = ttir.empty() : {each}" for i, each in enumerate(results) if destinations]
    op = op.replace(names, names + "".join(f", %e{i}" for i in range(len(empties))), 1)
    op += f" : ({', '.join(types + results * destinations)}) -> ({', '.join(results)})"
    return program(op, inputs, outputs, " ".join(empties))


@pytest.mark.parametrize("destinations", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_values(name, destinations):
    op, inputs, outputs = CASES[name]
    assert_gives(source(op, inputs, outputs, destinations), inputs, outputs, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "op"),
    [("max pooling", "max_pool2d"), ("average pooling", "avg_pool2d"), ("gather", "embedding")],
)
def test_a_general_op_becomes_the_librarys_own(name, op):
    assert f"ttnn.{op}" in ops_of(source(*CASES[name]), narrow=True)


@pytest.mark.parametrize(
    ("destinations", "segments"), [(False, "1, 1, 1, 0"), (True, "1, 1, 1, 0, 1")]
)
def test_attention_before_it_had_sinks(destinations, segments):
    op = f'"ttir.scaled_dot_product_attention"(%0, %0, %0) <{{is_causal = true, operandSegmentSizes = array<i32: {segments}>}}>'
    x = IMAGE[:, :, :1]
    assert_gives(source(op, [x], [x], destinations), [x], [x])


VECTORS_OF_ONE = {
    "sum": ('"ttir.sum"(%0) <{dim_arg = [0 : i32, 1 : i32], keep_dim = false}>', [TABLE], [TABLE.sum().reshape(1)]),
    "dot": ('"ttir.dot_general"(%0, %0) <{batch_dims_lhs = array<i64>, batch_dims_rhs = array<i64>, contract_dims_lhs = array<i64: 0>, contract_dims_rhs = array<i64: 0>}>', [ROWS[0]], [ROWS[:1] @ ROWS[0]]),
    "broadcast": ('"ttir.broadcast"(%0) <{dimension = []}>', [ROWS[0, :1]], [np.full((2, 3), ROWS[0, 0])]),
    "gather": (GATHER.replace("dim = 1", "dim = 0").replace("<i64: 1>", "<i64>").replace("1, 3", "1"), [TABLE[:, 0], AT[0]], [TABLE[5, :1]]),
}  # fmt: skip


@pytest.mark.parametrize("name", VECTORS_OF_ONE)
def test_a_scalar_was_a_vector_of_one(name):
    op, inputs, outputs = VECTORS_OF_ONE[name]
    assert_gives(source(op, inputs, outputs, destinations=True), inputs, outputs, rtol=1e-4)


def test_fill_barrier_and_composite():
    text = """
        func.func private @twice(%x: <2xf32>) -> <2xf32> {
          %0 = "ttir.add"(%x, %x) : (<2xf32>, <2xf32>) -> <2xf32>
          return %0 : <2xf32>
        }
        func.func @main() -> <2xf32> {
          %e = tensor.empty() : <2xf32>
          %0 = "ttir.fill"(%e) <{value = dense<[1, 4]> : <2xi32>}> : (<2xf32>) -> <2xf32>
          %1 = "ttcore.optimization_barrier"(%0) : (<2xf32>) -> <2xf32>
          %2 = "ttcore.composite"(%1) <{composite_name = "twice", decomposition = @twice}> : (<2xf32>) -> <2xf32>
          return %2 : <2xf32>
        }"""
    assert_gives(parse(text), [], [np.float32([2, 8])])


TRAINING = '"ttir.batch_norm_training"(%0, %1, %1, RUNNING) <{dimension = 1 : i32, epsilon = 0.0 : f32, momentum = 1.0 : f32}> : (<7x3xf32>, <3xf32>, <3xf32>, <3xf32>, <3xf32>) -> (<7x3xf32>, <3xf32>, <3xf32>)'


def test_a_norm_by_the_statistics_of_its_batch():
    inputs, mean, variance = [TABLE, ROWS[0]], TABLE.mean(0), TABLE.var(0)
    outputs = [(TABLE - mean) / np.sqrt(variance) * ROWS[0] + ROWS[0], mean, variance]
    zeros = '%z = "ttir.zeros"() <{shape = array<i32: 3>}> : () -> <3xf32>'
    assert_gives(
        program(TRAINING.replace("RUNNING", "%z, %z"), inputs, outputs, zeros),
        inputs,
        outputs,
        1e-4,
    )
    assert "running statistics" in refusal(
        program, TRAINING.replace("RUNNING", "%1, %1"), inputs, outputs
    )


REFUSED = [
    ("convolution", "array<i64: 2, 1>", "array<i64: 1, 1>", "ttir.convolution: the result must be 2x4x5x6xf32"),
    ("convolution", "input_feature = 1, input_s", "input_feature = 0, input_s", "must name each axis once"),
    ("convolution", "feature_group_count", "groups", "needs feature_group_count, an integer"),
    ("with a bias", "%1, %2", "%1, %1", "the bias must have shape [1, 4, 1, 1]"),
    ("sum pooling", "Sum", "Median", "needs pooling_method"),
    ("gather", "slice_sizes", "sizes", "needs slice_sizes, a list of integers"),
    ("scatter with a body", "ttir.add", "ttir.subtract", "the body must give the update"),
    ("batch_norm", "training = false", "training = true", "it is a training op"),
    ("mesh_shard", "<identity>", "<maximal>", "got maximal"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "right", "wrong", "words"), REFUSED)
def test_refusals(name, right, wrong, words):
    op, inputs, outputs = CASES[name]
    message = refusal(source, op.replace(right, wrong), inputs, outputs)
    assert words in message and "<text>:2:" in message
