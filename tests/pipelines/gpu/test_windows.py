"""Convolution and pooling on GPUs, and which matmuls are worth tiling."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks, graph_of, normal, ops_of

TILED = "iree_codegen.inner_tiled"
IMAGE = (2, 7, 6, 4)


def conv(weight, kind="conv2d", **settings):
    outputs = weight[0] if kind == "conv2d" else weight[1] * settings.get("groups", 1)
    return lambda x, w, b: getattr(x, kind)(w, b, **settings), IMAGE, weight, (outputs,)


def transposed(weight, **settings):
    return conv(weight, "conv_transpose2d", **settings)


CONVOLUTIONS = {
    "pointwise": (1, conv((5, 4, 1, 1))),
    "uneven": (1, conv((5, 4, 3, 2), stride=(2, 3), dilation=(1, 2), padding=(0, 2, 3, 1))),
    "groups": (1, conv((18, 2, 2, 2), groups=2)),
    "depthwise": (0, conv((4, 1, 3, 3), groups=4, padding=1, stride=2)),
    "small groups": (0, conv((6, 2, 2, 3), groups=2, dilation=2)),
    "transposed": (1, transposed((4, 3, 4, 3), stride=(3, 2), dilation=(2, 1), padding=1)),
    "with gaps": (
        1,
        transposed((4, 3, 3, 2), stride=4, dilation=(2, 4), output_padding=1, groups=2),
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_is_a_tiled_matmul_unless_its_groups_are_small(name):
    products, layer = CONVOLUTIONS[name]
    graph = graph_of(*layer, dtype="bf16")
    assert ops_of(graph, target="gfx942").get(TILED, 0) == products
    assert_checks(graph, target="gfx942", fallback=False, device="numpy")


def test_a_transposed_convolution_multiplies_no_weight_by_a_gap():
    graph = graph_of(lambda x, w: x.conv_transpose2d(w, stride=3), (1, 2, 1, 1), (1, 1, 2, 1))
    x, w = np.float32([1, 2]).reshape(1, 2, 1, 1), np.float32([np.inf, 5]).reshape(1, 1, 2, 1)
    (y,) = tcomp.compile(graph, target="gfx942", fallback=False).run(x, w)
    assert y.ravel().tolist() == [np.inf, 5, 0, np.inf, 10]


@pytest.mark.parametrize(
    ("pool", "dtype", "row", "expected"),
    [
        ({"padding": (0, 1), "ceil_mode": True}, "i8", [-9, -7, -8, -5], [-7, -5, -5]),
        ({"dilation": (1, 2)}, "bf16", [1, 9, 2, 9, 3, 9, np.nan], [3, np.nan]),
        ({"count_include_pad": False}, "f16", [2, 4, 6, 14], [3, 8, 14]),
        ({"count_include_pad": True}, "f32", [2, 4, 6, 14], [2, 8, 7]),
    ],
)
def test_pooling_at_the_edges(pool, dtype, row, expected):
    def build(x):
        if "count_include_pad" not in pool:
            return x.max_pool2d((1, 3), stride=2, **pool)
        return x.avg_pool2d((1, 3), stride=2, padding=(0, 1), ceil_mode=True, **pool)

    x = convert(np.reshape(row, (1, 1, -1, 1)), DType(dtype))
    binary = tcomp.compile(graph_of(build, x.shape, dtype=dtype), target="sm_80", fallback=False)
    np.testing.assert_equal(binary.run(x)[0].ravel().astype(float), expected)


def cnn(dtype):
    """In PyTorch's layout, with a residual block."""
    graph = tcomp.Graph()

    def weight(*shape, mean=0):
        values = mean + normal(*shape, seed=sum(shape) + mean) / np.prod(shape[1:] or 16) ** 0.5
        return graph.constant(values, dtype)

    def layer(x, outputs, size):
        x = x.conv2d(weight(outputs, x.shape[1], size, size), padding=size // 2, layout="NCHW")
        statistics = (weight(outputs, mean=mean) for mean in (1, 0, 0, 2))
        return x.batch_norm_inference(*statistics, axis=1)

    x = layer(graph.input((2, 3, 9, 10), dtype), 12, 3).relu()
    x = x.max_pool2d(3, stride=2, padding=1, layout="NCHW")
    x = (layer(layer(x, 6, 3).relu(), 12, 1) + x).relu().avg_pool2d(2, layout="NCHW")
    graph.output(x.reshape((2, 48)).linear(weight(10, 48), weight(10), transpose_b=True))
    return graph


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_what_follows_a_convolution_is_one_generic_on_its_accumulator(dtype):
    """In f16 a batch norm is not folded into the weights, so it is in that generic too."""
    ops = tcomp.compile(cnn(dtype), target="gfx942")._package.programs[0].ops
    after = [
        [op for op in ops if tiled.results[0] in op.operands]
        for tiled in ops
        if tiled.name == TILED
    ]
    assert [[op.name for op in users] for users in after] == [["linalg.generic"]] * 4
    following = [[op.name for op in ops if last.results[0] in op.operands] for (last,) in after]
    assert all("linalg.generic" not in names for names in following)
    assert following[1] == ["tcomp.repack"], "a 1x1 convolution takes the tiles as they are"
    assert [op.name for op in ops].count("linalg.pack") == 4, "weights are packed at load"


@pytest.mark.parametrize("target", ["gfx942", "sm_90a"])
def test_a_batch_of_short_dot_products_is_not_padded_to_tiles(target):
    dtype = DType.F32 if target == "gfx942" else DType.BF16
    a, b = (convert(normal(*shape).round(), dtype) for shape in ((5000, 1, 3), (5000, 3, 1)))
    graph = graph_of(lambda a, b: a @ b, a.shape, b.shape, dtype=dtype.value)
    binary = tcomp.compile(graph, target=target, fallback=False)
    assert binary.summary()["programs"][0]["peak_bytes"]["dram"] <= 2 * (a.nbytes + b.nbytes)
    np.testing.assert_array_equal(binary.run(a, b)[0], a @ b)


@pytest.mark.parametrize("target", ["gfx942", "sm_80", "sm_90a"])
@pytest.mark.parametrize(
    "layer",
    [
        (lambda x, w: x @ w, (1, 4096), (4096, 4096)),
        (lambda q, k: q @ k, (32, 1, 64), (32, 64, 2048)),
        (lambda x, w: x.conv2d(w, padding=1), (1, 224, 224, 3), (16, 3, 3, 3)),
    ],
    ids=["decode", "decode scores", "first convolution"],
)
def test_one_small_size_leaves_a_matmul_tiled(target, layer):
    assert ops_of(graph_of(*layer, dtype="bf16"), target=target)[TILED] == 1
