"""The speed estimate's rules, against arithmetic done by hand, and the summary's keys for it."""

import pytest

import tcomp
from tcomp.runtime.estimate import costs, total
from tcomp.runtime.estimate.copies import Tracer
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


def on_host(rows, line, **options):
    """f64 stays there. %t has so many rows, and %u has four."""
    types = {"T": f"tensor<{rows}x1024xf64>", "U": "tensor<4x1024xf64>", "I": "tensor<4x1024xi32>"}
    lines = [each.format(**types) for each in line.split(";")]
    arguments = "%t: {T}, %u: {U}, %i: {I}, %j: tensor<4xi32>".format(**types)
    return estimate(tcomp.parse(function(arguments, *lines)), **options)["host_seconds"]


@pytest.mark.parametrize(
    "line",
    [
        '%0 = "ttir.embedding"(%j, %t) : (tensor<4xi32>, {T}) -> {U}',
        '%0 = "ttir.gather"(%t, %i) <{{dim = 0 : i32}}> : ({T}, {I}) -> {U}',
        '%0 = "ttir.slice_static"(%t) <{{begins = [1 : i32, 0 : i32], ends = [5 : i32, 1024 : i32],'
        " step = [1 : i32, 1 : i32]}}> : ({T}) -> {U}",
    ],
)
def test_the_host_reads_only_what_it_selects(line):
    assert 0 < on_host(8, line) == on_host(100_000, line) < 1e-4


def test_the_host_copies_only_what_it_may_not_write_over():
    negated = '%0 = "ttir.neg"(%t) : ({T}) -> {T}'
    how = "dim = 0 : i32, scatter_reduce_type = #ttcore.reduce_type<sum>"
    scatter = '%1 = "ttir.scatter"(INTO, %i, %u) <{{' + how + "}}> : ({T}, {I}, {U}) -> {T}"
    copying = on_host(100_000, negated)
    assert on_host(100_000, scatter.replace("INTO", "%t")) == pytest.approx(copying, rel=0.01)
    in_place = on_host(100_000, f"{negated};{scatter.replace('INTO', '%0')}")
    assert in_place == pytest.approx(copying, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"target": "t3000"}, {"target": "t3000", "shard": {"arg0": 0}}], ids=["same", "cut"]
)
def test_one_host_works_for_all_chips_but_does_nothing_twice(options):
    line = '%0 = "ttir.neg"(%t) : ({T}) -> {T}'
    assert on_host(80_000, line, **options) == pytest.approx(on_host(80_000, line), rel=0.01)


@pytest.mark.parametrize(
    ("collective", "copies"),
    [
        ('"ttir.all_reduce"(%a) <{cluster_axis = 1 : ui32, SUM}>', 2),
        ('"ttir.collective_permute"(%a) <{source_target_pairs = PAIR}>', 8),
    ],
)
def test_a_collective_changes_how_many_chips_differ(collective, copies):
    t = "tensor<64x64xf32>"
    collective = collective.replace("SUM", "reduce_type = #ttcore.reduce_type<sum>")
    collective = collective.replace("PAIR", "dense<[[0, 1]]> : tensor<1x2xi64>")
    source = tcomp.parse(function(f"%a: {t}", f"%0 = {collective} : ({t}) -> {t}"))
    package = tcomp.compile(source, target="t3000", mesh=(2, 4))._package
    (only,) = package.programs
    found = Tracer(package.mesh).copies(only, [package.mesh])
    assert found[only.outputs[0].tensor].size == copies
