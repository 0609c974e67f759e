"""What the device would refuse is refused at load, at its line."""

import pytest

import tcomp
from tests.harness import cli, refusal
from tests.runtime.ttnn_text import free, program, tensor, unary

T, ROWS, HOST = tensor(64, 64), tensor(64, 64, tiled=False), tensor(64, 64, "system_memory")
BATCHED = T.replace("64x64xf32", "1x64x64xf32").replace(
    "(d0, d1) -> (d0, d1)", "(d0, d1, d2) -> (d1, d2)"
)
VIEW = unary("%v", "reshape", "%a", T, BATCHED, "<{shape = [1 : i32, 64 : i32, 64 : i32]}>")


@pytest.mark.parametrize(
    ("argument", "lines", "line", "words"),
    [
        (T, [free("%a", T), unary("%0", "exp", "%a", T)], 3, "was deallocated at <text>:2"),
        (T, [unary("%0", "exp", "%a", T), free("%a", T), free("%a", T)], 4, "was deallocated"),
        (T, [unary("%0", "exp", "%a", T), free("%0", T)], 4, "result 'out0'"),
        (T, [VIEW, free("%a", T, "true"), unary("%0", "exp", "%v", BATCHED)], 4, "deallocated"),
        (T, [unary("%0", "exp", "%a", T), unary("%1", "exp", "%0", T)], 2, "leaks"),
        (
            ROWS,
            [unary("%0", "cumsum", "%a", ROWS, ROWS, "<{dim = 1 : i32}>")],
            2,
            "must be in tile layout",
        ),
        (HOST, [unary("%0", "exp", "%a", HOST, T)], 2, "must be on the device"),
        (T, [unary("%0", "exp", "%a", T, HOST)], 2, "gives tile on the device"),
        (HOST, [unary("%0", "from_device", "%a", HOST)], 2, "from the device to the host"),
        (T, [unary("%0", "to_layout", "%a", T, HOST)], 2, "cannot move"),
    ],
)
def test_refusals(argument, lines, line, words):
    message = refusal(tcomp.compile, program(argument, *lines))
    assert message.startswith(f"<text>:{line}:")
    assert words in message


def test_a_view_outlives_the_tensor_that_it_came_from():
    lines = VIEW, free("%a", T), unary("%0", "exp", "%v", BATCHED), free("%v", BATCHED)
    source = program(T, *lines)
    assert tcomp.compile(source).summary()["programs"][0]["peak_bytes"]["dram"] == 2 * 64 * 64 * 4
    assert tcomp.check(source, strict=True)


def test_dram_past_the_device_is_refused_and_inspect_reports_it(tmp_path):
    big = tensor(45056, 45056)
    source = program(big, unary("%0", "exp", "%a", big))
    message = refusal(tcomp.compile, source)
    assert message.startswith("<text>:2:")
    assert "does not fit wormhole" in message
    assert "16,240,345,088 bytes" in message
    assert tcomp.compile(source, target="blackhole").summary()["programs"][0]["fits"]
    (tmp_path / "big.mlir").write_text(str(source))
    outcome = cli("inspect", tmp_path / "big.mlir", "--json")
    assert outcome.status == 0
    assert '"fits": false' in outcome.out


def test_l1_counts_on_the_fullest_core():
    def sharded(grid):
        type_ = tensor(512, 512, "l1", sharding="block_sharded", grid=grid)
        return program(type_, unary("%0", "exp", "%a", type_))

    assert "2,097,152 bytes" in refusal(tcomp.compile, sharded((1, 1)))
    assert tcomp.compile(sharded((2, 2))).summary()["programs"][0]["peak_bytes"]["l1"] == 2**19
    assert "wormhole has 8x8 cores" in refusal(tcomp.compile, sharded((16, 1)))
