"""A convolution's matmul runs on the array, and its windows on the host."""

import pytest

import tcomp
from tests.harness import assert_checks, graph_of

IMAGE = (1, 6, 5, 4)


def program_of(graph):
    return tcomp.compile(graph, target="npu1").summary()["programs"][0]


@pytest.mark.parametrize(
    ("kind", "weight", "reason"),
    [
        ("conv2d", (5, 4, 3, 2), "the host gathers its patches"),
        ("conv_transpose2d", (4, 5, 3, 2), "the host adds up the windows"),
    ],
)
def test_the_host_share_is_one_op_with_its_name(kind, weight, reason):
    def layer(x, w):
        return getattr(x, kind)(w, stride=2, padding=1).relu()

    graph = graph_of(layer, IMAGE, weight, dtype="bf16")
    program = program_of(graph)
    (entry,) = program["on_host"]
    assert entry["op"] == f"ttir.{kind}"
    assert reason in entry["reason"]
    assert program["flops"]["host"] == 0 < program["flops"]["device"]
    assert_checks(graph, target="npu1")


def test_a_pointwise_convolution_and_its_activation_are_one_launch():
    program = program_of(graph_of(lambda x, w: x.conv2d(w).relu(), IMAGE, (5, 4, 1, 1)))
    assert (program["host_ops"], program["ops"]["aiex.launch"]) == (0, 1)


@pytest.mark.parametrize(
    ("image", "weight", "dtype", "reason"),
    [
        (IMAGE, (4, 1, 3, 3), "f32", "its 4 groups are too small to be matmuls"),
        (IMAGE, (4, 4, 3, 3), "f16", "not f16"),
        ((1, 4096, 4096, 4), (4, 4, 5, 5), "f32", "its windows would take 6.2 GiB"),
    ],
)
def test_one_that_the_array_cannot_take_stays_whole(image, weight, dtype, reason):
    graph = graph_of(lambda x, w: x.conv2d(w, groups=4 // weight[1]), image, weight, dtype=dtype)
    program = program_of(graph)
    (entry,) = program["on_host"]
    assert (entry["op"], program["flops"]["device"]) == ("ttir.conv2d", 0)
    assert reason in entry["reason"]
