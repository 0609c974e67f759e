"""What becomes one kernel, and that fusing changes no bit."""

import pickle

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tcomp.runtime.native.kernels.block_panels import BlockFloats
from tcomp.runtime.native.views import Weight
from tests.harness import graph_of, normal
from tests.runtime.native.launching import kinds, launches, needs_vectors

pytestmark = needs_vectors

W, BIAS, FILTERS = normal(48, 48, seed=1), normal(48, seed=2), normal(48, 48, 3, 3, seed=3)


def ran(build, *shapes, target="cpu", **options):
    binary = tcomp.compile(graph_of(build, *shapes), target=target, **options).to("native")
    return binary, binary.run(*(normal(*shape) for shape in shapes))


@pytest.mark.parametrize("target", ["cpu", "wormhole", "gfx942"])
def test_a_matmul_takes_its_bias_activation_and_residual(target):
    binary, _ = ran(lambda x: (x @ W + BIAS).gelu() + x, (64, 48), target=target)
    assert kinds(binary).count("Matmul") == 1
    assert target == "gfx942" or len(kinds(binary)) == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda x: (x.transpose(0, 1).exp() * BIAS + 1).tanh().reshape(3, 40, 6, 8),
        lambda x: (y := x * 2 + 1) * y.sigmoid() - y.abs(),
        lambda x: ((x - BIAS) * x).sum(1).sqrt() + 1,
        lambda x: (x + BIAS).softmax(-1) * 2,
        lambda x: x.layer_norm(weight=BIAS, bias=BIAS).relu(),
    ],
)
def test_a_chain_is_one_loop(build):
    assert kinds(ran(build, (40, 3, 48))[0]) == ["Loops"]


def test_what_two_kernels_read_is_stored_once():
    binary, _ = ran(lambda x: ((y := (x @ W).exp()).sum(0), y @ W), (10, 48))
    assert sorted(kinds(binary)) == ["Loops", "Matmul", "Matmul"]


def test_a_convolution_writes_into_the_next_ones_padded_image():
    binary, _ = ran(lambda x: x.conv2d(FILTERS).relu().conv2d(FILTERS, padding=1), (1, 9, 9, 48))
    copies = [each for each in launches(binary) if getattr(each.kernel, "value", None)]
    assert kinds(binary).count("Matmul") == 2
    assert not any(each.kernel.value.views for each in copies), "they only fill the border"


def test_equal_layers_share_their_code():
    def layers(x):
        for i in range(6):
            x = (x @ normal(48, 48, seed=i)).relu()
        return x

    binary, _ = ran(layers, (8, 48))
    assert (len(launches(binary)), len({each.kernel for each in launches(binary)})) == (6, 1)


@pytest.mark.parametrize("dtype", [None, "bf16"])
def test_fusing_changes_no_bit(dtype):
    def steps(x):
        a = x @ W
        b = (a * BIAS + x).gelu()
        c = b.sum(0, keepdims=True)
        return a, b, c, (c * 3).softmax(-1)

    _, apart = ran(steps, (50, 48), dtype=dtype)
    _, fused = ran(lambda x: steps(x)[-1], (50, 48), dtype=dtype)
    np.testing.assert_array_equal(fused[0], apart[-1])


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(
    ("format", "bytes_each"), [("bf16", 2), ("bfp8", 1.0625), ("bfp4", 0.5625)]
)
def test_weights_stay_packed(format, bytes_each, is_turned, target):
    weight = normal(128, 128)
    binary, (got,) = ran(
        lambda x: x.linear(weight, transpose_b=is_turned),
        (1, 128),
        target=target,
        weight_dtype=format,
    )
    (launch,) = (each for each in launches(binary) if hasattr(each.kernel, "right"))
    held = [view.buffer for view in launch.arguments if isinstance(view.buffer, Weight)]
    assert sum(buffer.data().nbytes for buffer in held) == weight.size * bytes_each
    assert isinstance(launch.kernel.right, BlockFloats) == (held[0].dtype is DType.I8)
    np.testing.assert_allclose(got, binary.to("numpy").run(normal(1, 128))[0], rtol=1e-2, atol=1e-4)


def test_tiny_block_floats_are_still_flushed():
    weight = normal(32, 32) * np.float32(2e-38)
    binary, (got,) = ran(lambda x: (x * 1e30) @ weight, (3, 32), weight_dtype="bfp8")
    np.testing.assert_allclose(got, binary.to("numpy").run(normal(3, 32))[0], rtol=1e-4, atol=1e-13)


def test_results_are_new_and_arguments_stay():
    binary, _ = ran(lambda x: (y := x.exp(), y.reshape(-1), y[:2], x.transpose(0, 1), x), (4, 5))
    x = normal(4, 5)
    first, kept = binary.run(x), x.copy()
    expected = [each.copy() for each in first]
    for i, result in enumerate(first):
        assert not any(np.shares_memory(result, other) for other in (x, *first[:i]))
    binary.run(x + 1)
    for got, wanted in zip((x, *first), (kept, *expected), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("join", ["sum", "results"])
def test_work_done_in_chunks_keeps_one_chunk_in_memory(join):
    def chunks(x):
        parts = [((x * (i + 2)) @ x.transpose()).softmax(-1) @ x for i in range(12)]
        return sum(parts[1:], parts[0]) if join == "sum" else tuple(parts)

    binary, _ = ran(chunks, (256, 8))
    (segment,) = (step.call for step in binary._ready[0, False].__self__._steps)
    assert segment._arena < 2.5 * 256 * 256 * 4


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda x: x.transpose() * 2 + x, ["Transposing"]),
        (lambda x: x.transpose() @ x[:, :1], ["Loops", "Matmul"]),
        (lambda x: (x.transpose() @ x[:8].transpose()).transpose(), ["Matmul"]),
    ],
)
def test_a_transposed_argument_is_not_gathered(build, expected):
    binary, (got,) = ran(build, (100, 100))
    assert kinds(binary) == expected
    np.testing.assert_allclose(got, binary.to("numpy").run(normal(100, 100))[0], atol=1e-4)


def test_a_thin_weight_is_not_padded():
    binary, _ = ran(lambda x: x @ normal(1 << 16, 2), (3, 1 << 16))
    held = {view.buffer for each in launches(binary) for view in each.arguments}
    assert [each.size for each in held if isinstance(each, Weight)] == [2 << 16]


@pytest.mark.parametrize("device", ["native", "numpy"])
def test_a_small_result_keeps_no_large_array_alive(device):
    binary = tcomp.compile(graph_of(lambda x: x.sin()[0], (50, 4)), target="cpu").to(device)
    assert binary.run(normal(50, 4))[0].base is None


def test_a_binary_that_has_run_can_be_pickled():
    binary, results = ran(lambda x: (x @ W).relu(), (5, 48))
    np.testing.assert_equal(pickle.loads(pickle.dumps(binary)).run(normal(5, 48)), results)
