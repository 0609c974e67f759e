import json

import pytest
from PIL import Image

from tcomp.tiling import TensorTiler
from tests.harness import cli


def tile(line, *more):
    return cli("tile", *line.split(), *more)


def test_a_tiling_is_a_table():
    assert tile("4x8 --tile 2x4").out.splitlines() == [
        "4 patterns over 4x8",
        "   offset  sizes         strides",
        "0       0  [1, 1, 2, 4]  [0, 0, 8, 1]",
        "1       4  [1, 1, 2, 4]  [0, 0, 8, 1]",
        "2      16  [1, 1, 2, 4]  [0, 0, 8, 1]",
        "3      20  [1, 1, 2, 4]  [0, 0, 8, 1]",
    ]


def test_every_flag_reaches_the_tiler():
    outcome = tile(
        "5x12x9 --tile 2x3x2 --group 2x2x3 --step 1x2x1 --overlap 0x1x0 --repeat 2 --ragged "
        "--partial --tile-order 2,0,1 --group-order 1,0,2 --iter-order 0,2,1 --json"
    )
    expected = TensorTiler.step_tiler(
        *((5, 12, 9), (2, 3, 2), (2, 2, 3), (1, 2, 1)),
        overlap=(0, 1, 0),
        pattern_repeat=2,
        ragged=True,
        allow_partial=True,
        tile_order=(2, 0, 1),
        tile_group_order=(1, 0, 2),
        iter_order=(0, 2, 1),
    )
    assert json.loads(outcome.out)["patterns"] == [
        {"offset": each.offset, "sizes": each.sizes, "strides": each.strides} for each in expected
    ]


def test_descriptors_for_a_device():
    outcome = tile("600x16 --offset 8 --sizes 600,8 --strides 16,1 --dma core --dtype i32")
    assert outcome.out.splitlines() == [
        "1 pattern over 600x16, as 1 descriptor of i32 on npu1's core tile",
        "   offset  sizes        strides",
        "0       8  [3, 200, 8]  [3200, 16, 1]",
    ]


@pytest.mark.parametrize(
    ("line", "name", "frames"),
    [("4x4 --count", "a.png", 1), ("2x4 --tile 2x2", "a.gif", 3), ("53x63 --grid 3x2", "a.png", 1)],
)
def test_pictures(tmp_path, line, name, frames):
    assert tile(line, "-o", tmp_path / name).status == 0
    image = Image.open(tmp_path / name)
    assert (image.format.lower(), image.n_frames) == (name[2:], frames)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("8by8", "such as 64x32"),
        ("8x8 --tile 3x3", "allow ragged"),
        ("8x8 --sizes 4", "both --sizes and --strides"),
        ("8x8 --offset 0 --tile 2x2", "--offset does not go with --tile"),
        ("8x8 --grid 2x2 --dtype i8", "--grid does not go with --dtype"),
        ("8x8 --row-major", "need a --grid"),
        ("8x8 --grid 2x2 --strategy diagonal", "height, width or block"),
        ("8x8 --count", "needs -o"),
        ("8x8 --tile-order 1,0 --dtype i8", "innermost stride must be 1"),
    ],
)
def test_refusals(line, message):
    outcome = tile(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
