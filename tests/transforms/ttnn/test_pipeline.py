"""Each pass alone, and what the whole does about types that the device lacks."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tests.harness import SAMPLES, cli, function, graph_of, normal, ops_of, refusal

STEPS = [
    ("--inline", "func.func @main"),
    ("--ttir-to-ttir-decomposition", "ttir.matmul"),
    ("--canonicalize", "ttir.matmul"),
    ("--convert-ttir-to-ttnn", "ttnn.repeat"),
    ("--ttnn-fold-broadcasts", "ttnn.add"),
    ("--ttnn-layout", "#ttnn_layout"),
    ("--ttnn-workaround", "ttnn.to_tensor_spec"),
    ("--ttnn-host-fallback", "tcomp.host"),
    ("--ttnn-fold-conversions", "ttnn.to_tensor_spec"),
    ("--const-eval-hoist-transform", "ttcore.load_cached"),
    ("--ttnn-decompose-layouts", "ttnn.from_device"),
    ("--ttnn-deallocate", "ttnn.deallocate"),
]


def a_bit_of_everything(x, bias):
    product = x.dot_general(normal(6, 5), ((3,), (0,))) + bias.broadcast_to(1, 4, 4, 5)
    return product.max_pool2d(2)


def test_each_pass_runs_alone_on_text_and_keeps_the_values(tmp_path):
    graph, path = graph_of(a_bit_of_everything, (1, 4, 4, 6), (5,)), tmp_path / "step.mlir"
    arrays = normal(1, 4, 4, 6), normal(5)
    (expected,) = tcomp.interpret(graph, *arrays)
    path.write_text(str(graph))
    for flag, sign in STEPS:
        assert cli("opt", path, flag, "-o", path).status == 0, flag
        assert sign in path.read_text(), flag
        np.testing.assert_array_equal(tcomp.interpret(path, *arrays)[0], expected, flag)
    tcomp.testing.assert_close(tcomp.compile(path).run(*arrays)[0], expected)


def test_the_pipeline_has_upstreams_name():
    sample, flag = SAMPLES / "broadcast.mlir", "--ttir-to-ttnn-backend-pipeline"
    assert cli("opt", sample, flag).out == cli("compile", sample, "--emit", "ttnn").out


def test_a_bf16_constant_is_compared_as_bf16():
    t = "tensor<1xbf16>"
    source = tcomp.parse(
        function(
            f"%a: {t}",
            f'%c = "ttir.constant"() <{{value = dense<0.99> : {t}}}> : () -> {t}',
            f'%0 = "ttir.lt"(%a, %c) : ({t}, {t}) -> tensor<1xi1>',
        )
    )
    x = np.array([0.98828125], DType.BF16.numpy)
    assert tcomp.compile(source).run(x)[0].tolist() == [False]
    assert tcomp.interpret(source, x)[0].tolist() == [False]


def test_a_type_that_the_device_lacks_goes_to_the_host_whole():
    graph, x = graph_of(lambda x: x * x, (2,), dtype="i64"), np.int64([3, 2**20])
    binary = tcomp.compile(graph)
    assert binary.run(x)[0].tolist() == [9, 2**40]
    (entry,) = binary.summary()["programs"][0]["on_host"]
    assert entry["op"] == "ttnn.multiply"
    assert "not i64" in entry["reason"]
    assert "ttnn.multiply" in refusal(tcomp.compile, graph, fallback=False)


def test_narrow_puts_it_on_the_device_and_keeps_the_declared_types():
    graph = graph_of(lambda x: x * x, (2,), dtype="i64")
    (result,) = tcomp.compile(graph, narrow=True, fallback=False).run(np.int64([3, -4]))
    assert (result.tolist(), result.dtype) == ([9, 16], np.int64)
    assert not tcomp.check(graph, np.int64([3, 2**20]), narrow=True)


def test_a_mask_stays_on_the_device():
    graph = graph_of(lambda a, b: (a < b).where(a, b), (8, 8), (8, 8))
    assert "ttnn.from_device" not in ops_of(graph)


def test_weights_are_prepared_once():
    graph = tcomp.Graph()
    graph.output(graph.input((4, 8)) + graph.constant(normal(8, 4)).T.exp())
    (program,) = tcomp.compile(graph).summary()["programs"]
    assert set(program["ops"]) == {"ttnn.add", "ttnn.deallocate"}
    assert "ttnn.exp" in program["load_time_ops"]


@pytest.mark.parametrize("length", [4, 40])
def test_memory_does_not_grow_with_a_chain(length):
    def chain(x):
        for _ in range(length):
            x = x.sin()
        return x

    (program,) = tcomp.compile(graph_of(chain, (32, 32))).summary()["programs"]
    assert program["peak_bytes"]["dram"] == 2 * 4096


def test_what_another_target_left_on_the_host_is_placed_anew(tmp_path):
    (tmp_path / "a.mlir").write_text(str(graph_of(lambda x: x.softmax(), (4, 4))))
    text = cli("compile", tmp_path / "a.mlir", "--emit", "aie").out
    assert "tcomp.host" in text
    assert tcomp.check(tcomp.parse(text), fallback=False)


def test_a_refusal_advises_only_what_may_help():
    def advice(keys, **options):
        graph = graph_of(lambda x: x.sort()[0], (4, 8), dtype=keys)
        return refusal(tcomp.compile, graph, fallback=False, **options).partition("\n")[0]

    assert "--narrow may put more on the device" in advice("f32")
    assert "--narrow alone rounds that to bf16" in advice("f32", dtype="bf16")
    assert "--narrow" not in advice("i32", narrow=True) + advice("i32", dtype="bf16")
