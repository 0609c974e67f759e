"""Layouts that contradict themselves or the device, and saying which device that is."""

import pytest

import tcomp
from tests.harness import cli, refusal
from tests.runtime.ttnn_text import tensor
from tests.transforms.ttmetal.layouts import Grid, chain
from tests.transforms.ttmetal.test_regrid import today

SHAPE = (1, 1024, 512)
SPREAD = Grid(SHAPE, (8, 8))
LOWER = ["--ttir-implicit-device", "--ttir-allocate", "--convert-ttir-to-ttmetal"]


@pytest.mark.parametrize("command", [["compile"], ["run"], ["opt", *LOWER]])
@pytest.mark.parametrize(
    ("layout", "words"),
    [
        (
            str(SPREAD).replace("128x64", "128x32"),
            "a shard is 128x64 scalars, but the layout says 128x32",
        ),
        (
            Grid(SHAPE, (9, 8)),
            "9x8 shards reaches the core in row 8, column 7, and wormhole has 8x8",
        ),
        (Grid(SHAPE), "1,329,376"),
    ],
    ids=["contradiction", "grid", "l1"],
)
def test_refusals_give_the_line_and_the_numbers(tmp_path, monkeypatch, command, layout, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.mlir").write_text(chain(SPREAD, SPREAD, layout, SPREAD))
    status, _, err = cli(*command, "bad.mlir")
    assert status == 2
    assert err.startswith(("bad.mlir:4:", "bad.mlir:5:"))
    assert words in err


@pytest.mark.parametrize(
    ("type_", "words"),
    [
        (
            tensor(64, 64).replace("<2x2x", "<1x2x"),
            "is 2x2 tiles, but its layout has 1x1 shards of 1x2",
        ),
        (
            tensor(64, 64, "l1", sharding="block_sharded", grid=(2, 2)).replace("<2x2>", "<2x1>"),
            "2x1 shards of 1x1",
        ),
        (tensor(64, 64, "l1", sharding="height_sharded", grid=(2, 2)), "cuts along one axis"),
        (today("2x4x64x16xf32"), "collapses to 128x128 scalars"),
        (str(Grid((2, 4, 4))).replace("d0 * 4", "d0 * 2"), "they overlap"),
        (str(Grid((2, 4, 4))).replace("d2), ", "d2 floordiv 2), "), "sums of multiples"),
        (str(Grid((2, 4, 4))).replace("8x4xf32", "8x4xbf16"), "stores bf16"),
    ],
)
def test_a_layout_must_agree_with_its_tensor(type_, words):
    message = refusal(tcomp.parse, chain(type_, type_))
    assert message.startswith("<text>:1:")
    assert words in message


@pytest.fixture
def opt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(grid, path):
        (tmp_path / "a.mlir").write_text(chain(Grid((1, 64, 64)), Grid((1, 64, 64), grid)))
        serialize = "--ttmetal-serialize-to-binary=output=out.ttm"
        return cli("opt", f"--ttir-load-system-desc=path={path}", *LOWER, serialize, "a.mlir")

    return run


def test_a_built_in_device(opt):
    assert opt((9, 9), "wormhole").status == 2
    assert '"ttmetal.dispatch"' in opt((9, 9), "blackhole").out
    assert cli("run", "--program-index", 0, "--identity", "--atol", "1e-02", "out.ttm").status == 0


def test_a_description_goes_into_the_binary(opt, tmp_path):
    (tmp_path / "card.toml").write_text(
        '\ufeffbase = "wormhole"\r\ngrid = [7, 9]\r\nl1_base = 107616\r\n'
    )
    assert "has 7x9 cores" in opt((8, 8), "card.toml").err
    assert "at 107616" in opt((7, 9), "card.toml").out
    assert cli("run", "--identity", "out.ttm").status == 0


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("n300.ttsys", "@\0\0\0\0\0\0\0TTSY", "damaged: it has 12 bytes of 68"),
        ("card.toml", "grid = 7x8", "use wormhole, blackhole, n150"),
        ("card.toml", "", "describes no device"),
        ("card.toml", "cores = 3", "has no 'cores'"),
        ("card.toml", "grid = [0, 8]", "two whole numbers"),
        ("card.toml", "l1_base = 2000000", "must end after its base"),
    ],
)
def test_a_description_that_cannot_be_used_says_what_to_use(opt, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    status, _, err = opt((1, 1), name)
    assert (status, err.startswith(f"{name}: error: "), words in err) == (2, True, True)
