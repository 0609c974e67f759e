"""The speed estimate's rules, against arithmetic done by hand, and the summary's keys for it."""

import pytest

import tcomp
from tcomp.runtime.estimate import costs, total
from tcomp.runtime.summary import brief, detailed
from tests.harness import function, graph_of
from tests.runtime.test_flops import LOOP
from tests.runtime.ttnn_text import program, tensor, unary


def first(source, **options):
    return tcomp.inspect(source, **options)["programs"][0]


def estimate(source, **options):
    return first(source, **options)["estimate"]


def matmul(rows, depth, columns):
    return graph_of(lambda x, w: x @ w, (rows, depth), (depth, columns), dtype="bf16")


@pytest.mark.parametrize(
    ("options", "size", "peak"),
    [
        ({"target": "n150"}, 2, 288e9),
        ({"target": "p100"}, 2, 448e9),
        ({"target": "n150", "weight_dtype": "bfp8"}, 17 / 16, 288e9),
    ],
)
def test_a_few_rows_wait_for_their_weights(options, size, peak):
    found = estimate(matmul(32, 4096, 14336), **options)
    assert found["bound"] == "dram"
    assert 0.6 < 4096 * 14336 * size / found["seconds"] / peak < 0.75
    assert found["low"] < found["seconds"] < found["high"] < 2 * found["low"]


def test_a_square_product_takes_four_passes_on_every_core():
    found = estimate(matmul(8192, 8192, 8192), target="n150")
    assert found["bound"] == "compute"
    assert 0.7 < 256**3 / 64 * 64e-9 / found["seconds"] < 0.85


def test_fidelity_in_ttnn_text():
    t = tensor(4096, 4096)

    def seconds(fidelity):
        config = f"#ttnn.device_compute_kernel_config<math_fidelity = {fidelity}>"
        line = f'%0 = "ttnn.matmul"(%a, %a) <{{compute_config = {config}}}> : ({t}, {t}) -> {t}'
        return estimate(program(t, line))["seconds"]

    assert seconds("hifi4") - seconds("lofi") == pytest.approx(128**3 / 64 * 48e-9)


def test_shards_say_how_many_cores_work():
    def seconds(cores):
        t = tensor(2048, 128, "l1", sharding="height_sharded", grid=(cores, 1))
        return estimate(program(t, unary("%0", "exp", "%a", t)))["seconds"]

    assert 6 < seconds(8) / seconds(64) < 8


def test_a_view_is_free_and_a_small_op_is_all_overhead():
    view = graph_of(lambda x: x.reshape((128, 64)), (2, 64, 64))
    assert estimate(view)["seconds"] == 0
    assert estimate(graph_of(lambda x: -x, (4, 4)))["bound"] == "overhead"


def test_the_ops_add_up_to_the_summary():
    binary = tcomp.compile(graph_of(lambda x, w: (x @ w).softmax(-1), (64, 64), (64, 64)))
    (only,) = binary._package.programs
    each, found = costs(binary._package, only), binary.summary()["programs"][0]["estimate"]
    assert [op.name for op, cost in zip(only.ops, each, strict=True) if cost.seconds] == [
        "ttnn.matmul",
        "ttnn.softmax",
    ]
    assert total(each).seconds == found["seconds"]
    assert sum(found["seconds_by_bound"].values()) == pytest.approx(found["seconds"])


def test_the_host_is_left_out_and_said_to_be():
    summary = tcomp.inspect(graph_of(lambda x: x @ x, (2048, 2048), dtype="f64"))
    found = summary["programs"][0]["estimate"]
    assert (found["seconds"], found["bound"]) == (0, "host")
    assert found["host_seconds"] > 0.1
    assert "that leaves out the host's ops and transfers: roughly 170 ms" in brief(summary)


def test_a_loop_counts_each_trip_or_says_that_it_cannot():
    counted, unknown = (
        tcomp.inspect(tcomp.parse(LOOP.replace("END", e))) for e in ("%nine", "%given")
    )
    four, one = (summary["programs"][0]["estimate"] for summary in (counted, unknown))
    assert four["seconds"] > 2 * one["seconds"]
    assert (four["unbounded_loops"], one["unbounded_loops"]) == (0, 1)
    assert "it counts one trip of 1 loop that data will end" in detailed(unknown)


def gather(chips):
    part, whole = "tensor<1024x1024xbf16>", f"tensor<{chips * 1024}x1024xbf16>"
    how = "all_gather_dim = 0 : si32, cluster_axis = 1 : ui32"
    line = f'%0 = "ttir.all_gather"(%a) <{{{how}}}> : ({part}) -> {whole}'
    return tcomp.parse(function(f"%a: {part}", line))


@pytest.mark.parametrize(
    ("options", "chips", "rate"),
    [
        ({"target": "t3000", "mesh": (1, 8)}, 8, 2 * 11.6e9),
        ({"target": "p300", "mesh": (1, 2)}, 2, 2 * 23.5e9),
        ({"target": "galaxy", "mesh": (8, 4)}, 4, 4 * 11.6e9),
    ],
)
def test_all_pieces_but_one_cross_the_last_link(options, chips, rate):
    found = first(gather(chips), **options)
    assert found["collectives"] == {"count": 1, "bytes": chips * 2**21}
    assert found["estimate"]["bound"] == "links"
    assert 0.65 < (chips - 1) * 2**21 / found["estimate"]["seconds"] / rate < 0.85


def test_other_targets_have_no_estimate():
    found = first(matmul(8, 8, 8), target="cpu")
    assert "estimate" not in found
    assert found["collectives"] == {"count": 0, "bytes": 0}
