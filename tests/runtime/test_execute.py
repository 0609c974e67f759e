"""Reusing buffers must never show."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.runtime.execute import KERNELS
from tests.harness import SAMPLES, graph_of, normal, refusal


def shared_values(x):
    y = x.exp()
    view = y.reshape(-1)
    return y.relu() + 1, view * view, x, x.T, y, y, x._graph.constant(normal(3))


@pytest.mark.parametrize("strict", [False, True])
def test_a_run_changes_neither_its_inputs_nor_earlier_results(strict):
    graph, x = graph_of(shared_values, (4, 4)), normal(4, 4)
    binary = tcomp.compile(graph)
    first = binary.run(x, strict=strict)
    for result, expected in zip(first, tcomp.interpret(graph, x), strict=True):
        tcomp.testing.assert_close(result, expected)
    kept = [result.copy() for result in first]
    for result in binary.run(x, strict=strict):
        assert not any(np.shares_memory(result, other) for other in (x, *first))
        result[...] = 0
    np.testing.assert_equal([x, first, binary.run(x, strict=strict)], [normal(4, 4), kept, kept])
    assert not np.shares_memory(first[4], first[5])


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
def test_threads_can_share_a_binary(target, strict):
    graph = graph_of(lambda x: (x @ normal(64, 64)).tanh() * x, (64, 64))
    binary, inputs = tcomp.compile(graph, target=target), [normal(64, 64, seed=i) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: binary.run(x, strict=strict), inputs))
    np.testing.assert_equal(together, [binary.run(x, strict=strict) for x in inputs])


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i32", "f64", "i64"])
@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("column", [0, slice(1)])
def test_a_column_of_a_dead_tensor_is_negated(column, width, dtype):
    graph = graph_of(lambda x: -(x + x)[:, column], (40, width), dtype=dtype)
    x = np.arange(40 * width).reshape(40, width).astype(DType.of(dtype).numpy)
    np.testing.assert_equal(tcomp.compile(graph).run(x), [-(x + x)[:, column]])


def test_an_index_out_of_range_is_refused_at_its_line():
    binary = tcomp.compile(graph_of(lambda i: i.embedding(normal(5, 4)), (2,), dtype="i32"))
    message = refusal(binary.run, np.int32([1, 5]))
    assert message.startswith(__file__)
    assert "index 5 is outside the 5 rows" in message


def test_running_a_binary_loads_no_compiler(tmp_path):
    tcomp.compile(SAMPLES / "mlp.mlir").save(tmp_path / "mlp.tcb")
    script = (
        "import sys, tcomp.cli; status = tcomp.cli.main(['run', sys.argv[1]]);"
        "print(status, {'xdsl', 'ml_dtypes', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "mlp.tcb"], text=True
    )
    assert printed.endswith("0 set()\n")


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [("i8", 7), ("i32", 9), ("i32", 12), ("i32", 31), ("i64", 23), ("i64", 27), ("ui64", 40)],
)
def test_integer_products_are_exact_on_both_sides_of_what_floats_hold(dtype, bits):
    kind = DType.of(dtype)
    a, b = (
        np.random.default_rng(0).integers(2 ** (bits - 1), 2**bits, (2, 33, 33)).astype(kind.numpy)
    )
    b = -b if kind.is_signed else b
    (product,) = tcomp.compile(graph_of(lambda a, b: a @ b, a.shape, b.shape, dtype=dtype)).run(
        a, b
    )
    np.testing.assert_array_equal(product, a @ b)


def test_a_misaligned_weight_is_aligned_at_load():
    """As one mapped from a safetensors file may be. BLAS would need a copy in each run."""
    weight = np.zeros(4 * 6 + 1, np.uint8)[1:].view(np.float32).reshape(2, 3)
    weight[...] = normal(2, 3)
    loaded = KERNELS["ttnn.constant"].function(value=weight, result=TensorSpec.of(weight))
    assert (weight.flags.aligned, loaded.flags.aligned) == (False, True)
    np.testing.assert_array_equal(loaded, weight)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu2"])
def test_arrays_from_another_process_stay_as_they_are(target, strict):
    """An unpickled array's type only equals numpy's own, so a cast to that gives a view."""
    x, weight = (pickle.loads(pickle.dumps(normal(4, 8, seed=seed))) for seed in (0, 1))
    graph = graph_of(lambda a, b: (a.cumsum(0) + a.floor() + weight, b), x.shape, x.shape)
    binary = tcomp.compile(graph, target=target)
    _, same = binary.run(x, y := pickle.loads(pickle.dumps(x)), strict=strict)
    np.testing.assert_array_equal([x, weight], [normal(4, 8, seed=seed) for seed in (0, 1)])
    assert not np.shares_memory(same, y)
