"""After a change of layout, each core's memory is what numpy says."""

import random
import re

import numpy as np
import pytest

import tcomp
from tests.harness import SAMPLES, cli, normal, refusal
from tests.runtime.ttnn_text import tensor
from tests.transforms.ttmetal.layouts import Grid, bank, chain, result_buffer, stored


def random_grid(choose, shape, spaces):
    return Grid(
        shape,
        grid=(choose.randint(1, 4), choose.randint(1, 4)),
        tiled=choose.random() < 0.6,
        space=choose.choice(spaces),
        pitch=shape[1] + choose.choice([0, 0, 3, -shape[1] % 32]),
        transposed=choose.random() < 0.2,
        fill=choose.choice(["undef", "undef", "one"]),
    )


SEEDS = 20


@pytest.mark.parametrize("number", range(SEEDS))
def test_map_grid_tiling_and_memory_change_at_once(number):
    choose = random.Random(number)
    shape = (choose.randint(1, 3), *choose.choices([1, 7, 32, 45, 64], k=2))
    before = random_grid(choose, shape, ["l1", "l1", "dram", "system"])
    after, x = random_grid(choose, shape, ["l1"]), normal(*shape)
    if number % 4 == 0:  # Only the tiling changes.
        before = Grid(**{**vars(after), "tiled": not after.tiled})
    buffer = result_buffer(chain(before, after), x)
    for y, z in np.ndindex(after.grid):
        expected = after.on_core(x, y, z)
        got = bank(buffer, 8 * y + z, expected.size)
        if after.fill == "one":
            np.testing.assert_array_equal(got, np.nan_to_num(expected, nan=1))
        np.testing.assert_array_equal(got[~np.isnan(expected)], expected[~np.isnan(expected)])
    assert tcomp.check(tcomp.parse(chain(before, after, before)))


def test_tiles_go_round_the_dram_channels():
    shape, x = (1, 130, 100), normal(1, 130, 100)
    buffer = result_buffer(
        chain(Grid(shape, (3, 2), True), Grid(shape, tiled=True, space="dram")), x
    )
    for number, tile in enumerate(stored(x[0], shape[1:], True).reshape(-1, 1024)):
        got = bank(buffer, number % 12, 2048).reshape(2, 1024)[number // 12]
        np.testing.assert_array_equal(got, tile)


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("kind", "grid"),
    [("height_sharded", (10, 1)), ("width_sharded", (1, 3)), ("block_sharded", (2, 3))],
)
def test_ttnn_shardings(kind, grid, tiled):
    x, after = normal(300, 70), tensor(300, 70, "l1", tiled=tiled, sharding=kind, grid=grid)
    buffer = result_buffer(chain(tensor(300, 70), after), x)
    height, width = buffer.tensor.placement.shards.shape
    for number, (y, z) in enumerate(np.ndindex(grid)):
        part = x[y * height : (y + 1) * height, z * width : (z + 1) * width]
        expected = stored(part, (height, width), tiled)
        core = 8 * y + z if kind == "block_sharded" else number
        np.testing.assert_array_equal(bank(buffer, core, expected.size), expected)


def today(written, alignments="1x32x32", spread="sharded"):
    layout = (
        f"logical_shape = 2x40x100, dim_alignments = {alignments}, "
        f"collapsed_intervals = dense<[[0, -1]]> : tensor<1x2xi64>, l1, {spread}"
    )
    return f"tensor<{written}, #ttcore.metal_layout<{layout}>>"


@pytest.mark.parametrize(
    ("written", "tiled"), [("2x4x2x1x!ttcore.tile<32x32, f32>", True), ("2x4x64x32xf32", False)]
)
def test_todays_spelling_is_passed_in_its_logical_shape(written, tiled):
    x, text = normal(2, 40, 100), chain(today("1x1x128x128xf32"), today(written))
    buffer = result_buffer(text, x)
    for y, z in np.ndindex(2, 4):
        expected = stored(x[y, :, 32 * z : 32 * z + 32], (64, 32), tiled)
        np.testing.assert_array_equal(bank(buffer, 8 * y + z, expected.size), expected)
    assert f"tensor<{written}, #layout" in (printed := str(tcomp.parse(text)))
    assert tcomp.check(tcomp.parse(printed))


@pytest.fixture
def lowered(tmp_path):
    shape, path = (1, 64, 128), tmp_path / "regrid.mlir"
    path.write_text(chain(Grid(shape, tiled=True), Grid(shape, (2, 2), True)))
    path.write_text(cli("compile", path, "--emit", "ttmetal").out)
    return path


def test_each_destination_core_makes_one_read(lowered):
    assert re.findall(
        r"noc_async_read (.*) at \d+ from \[0, 0\] at (\d+) size 8192\n", lowered.read_text()
    ) == [
        ("[0, 0]", "104224"),
        ("[0, 1]", "112416"),
        ("[1, 0]", "120608"),
        ("[1, 1]", "128800"),
    ]
    assert cli("run", lowered, "--identity").status == 0
    transfers = tcomp.compile(lowered).summary()["programs"][0]["transfers"]
    assert transfers == {"descriptors": 4, "bytes": 64 * 128 * 4}


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("at 112416", "at 112420", 1, "values differ"),
        ("[0, 1] at", "[0, 0] at", 1, "got nan"),
        ("at 128800", "at 128832", 2, "outside its buffer"),
        ("[1, 1] at", "[2, 1] at", 2, "holds no part of that buffer"),
        ("alloc at 136992", "alloc at 135968", 2, "overlaps"),
    ],
)
def test_one_wrong_read_or_address_fails_the_run(lowered, old, new, status, words):
    lowered.write_text(lowered.read_text().replace(old, new))
    outcome = cli("run", lowered, "--identity")
    assert outcome.status == status
    assert words in outcome.out + outcome.err


def test_a_regrid_of_too_many_reads_is_refused_at_its_line(monkeypatch):
    monkeypatch.setattr("tcomp.layout.noc.MAX_READS", 1000)
    shape = (1, 1001, 1003)
    text = chain(Grid(shape, (7, 8), True), Grid(shape, tiled=True, space="dram"))
    message = refusal(tcomp.compile, tcomp.parse(text))
    assert message.startswith("<text>:3:1:")
    assert "more than 1,000 reads" in message


def test_a_dispatch_written_by_hand_has_that_limit_too(lowered, monkeypatch):
    monkeypatch.setattr("tcomp.runtime.devices.tenstorrent.noc.MAX_READS", 3)
    assert "may hold 3 reads, and this one has 4" in refusal(tcomp.compile, lowered)


def test_an_empty_tensor_keeps_its_other_axis():
    layout = "(d0, d1) -> (d0, d1), undef, <1x{}>, memref<0x{}xf32, #tt.memory_space<l1>>"
    types = (f"tensor<0x6xf32, #tt.layout<{layout.format(n, 6 // n)}>>" for n in (1, 2))
    binary = tcomp.compile(tcomp.parse(chain(*types)))
    assert binary.run(np.empty((0, 6), np.float32))[0].shape == (0, 6)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (str(Grid((1, 4, 4))).replace("d0 * 4", f"d0 * {10**20}"), "map may span"),
        (today("1x1x128x128xf32").replace("-1]]", f"{10**12}]]"), "must be pairs of axes"),
    ],
)
def test_absurd_maps_are_refused(written, words):
    assert words in refusal(tcomp.parse, chain(written))


def test_l1_is_reused():
    shape = (1, 256, 512)
    binary = tcomp.compile(tcomp.parse(chain(*[Grid(shape), Grid(shape, tiled=True)] * 5)))
    assert binary.summary()["programs"][0]["peak_bytes"]["l1"] == 2 * 256 * 512 * 4


def test_ops_between_layouts_run_on_the_host():
    grid = Grid((1, 40, 40), (2, 2), True)
    text = chain(Grid(grid.shape), grid).replace(
        "return %v1", f'%r = "ttir.multiply"(%v1, %v1) : ({grid}, {grid}) -> {grid}\nreturn %r'
    )
    binary, x = tcomp.compile(tcomp.parse(text)), normal(1, 40, 40)
    np.testing.assert_array_equal(binary.run(x)[0], x * x)
    assert binary.summary()["programs"][0]["host_ops"] == 1


def test_the_sample():
    assert cli("run", SAMPLES / "regrid.mlir", "--identity").status == 0
