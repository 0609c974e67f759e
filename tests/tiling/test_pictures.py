import math
import random
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.quiver import Quiver
from PIL import Image

from tcomp.core.dtypes import TILE
from tcomp.tiling import TensorTile, TensorTiler, TensorTiler2D, visualize_shards
from tcomp.tiling.pictures.shards import held
from tcomp.tiling.sharding import Sharding
from tests.harness import refusal


@pytest.fixture
def shown(monkeypatch):
    """The figures that are shown, as a notebook would receive them."""
    matplotlib.use("agg")
    figures = []
    monkeypatch.setattr(pyplot, "show", lambda: figures.append(pyplot.gcf()))
    yield figures
    assert not pyplot.get_fignums()


def labels(axes):
    return {(round(text._y), round(text._x)): text.get_text() for text in axes.texts}


def arrows(axes):
    """The row and column at each end of each arrow."""
    return {
        ((round(y), round(x)), (round(y + down), round(x + right)))
        for each in axes.findobj(Quiver)
        for x, y, right, down in zip(each.X, each.Y, each.U, each.V, strict=True)
    }


def test_a_small_picture_numbers_and_joins_its_elements(shown):
    pattern = TensorTile((3, 4), 1, [2, 2, 2], [0, 1, 4])
    pattern.visualize(title="$1 or $_", plot_access_count=True)
    pattern.visualize(show_arrows=False)
    order, count, *_ = shown[0].axes
    assert labels(order) == {(0, 1): "4", (1, 1): "5", (0, 2): "6", (1, 2): "7"}
    assert labels(count) == dict.fromkeys(labels(order), "2")
    assert arrows(order) == {((0, 1), (1, 1)), ((1, 1), (0, 2)), ((0, 2), (1, 2))}
    assert not arrows(shown[1].axes[0])
    shown[0].canvas.draw()  # The title is not read as mathematics, which it would fail as.


def test_arrows_follow_each_pattern_and_do_not_join_two(shown):
    TensorTiler.simple_tiler((2, 2, 2), (2, 1, 2), tile_col_major=True).visualize()
    column_major = [((0, 0), (2, 0)), ((2, 0), (0, 1)), ((0, 1), (2, 1))]
    below = [((a + 1, b), (c + 1, d)) for (a, b), (c, d) in column_major]
    assert arrows(shown[0].axes[0]) == {*column_major, *below}


def test_a_large_picture_marks_its_tiles_and_shows_the_start_up_close(shown):
    TensorTiler2D.simple_tiler((1024, 1024), (512, 512), iter_col_major=True).visualize()
    whole, close_up, _ = shown[0].axes
    quarters = {(row // 512, column // 512): text for (row, column), text in labels(whole).items()}
    assert quarters == {(0, 0): "0", (1, 0): "1", (0, 1): "2", (1, 1): "3"}
    assert labels(close_up) == {(r, c): str(512 * r + c) for r in range(8) for c in range(8)}


def test_one_visited_column_of_thousands_is_still_painted(shown):
    TensorTile((64, 4096), 1001, [64], [4096]).visualize()
    assert (shown[0].axes[0].images[0].get_array() >= 0).any(axis=1).all()


def test_an_animation_has_a_blank_frame_and_then_each_pattern(tmp_path):
    animation = TensorTiler2D.simple_tiler((2, 4), (2, 2)).animate(animate_access_count=True)
    animation.save(tmp_path / "tiles.gif", writer="pillow")
    assert Image.open(tmp_path / "tiles.gif").n_frames == 3
    assert labels(animation._fig.axes[0]) == {(0, 2): "0", (0, 3): "1", (1, 2): "2", (1, 3): "3"}
    assert animation._repr_html_().count("data:image/png") == 3


def test_many_patterns_share_frames():
    animation = TensorTiler2D.simple_tiler((40, 40), (2, 2)).animate()
    frames = list(animation.new_frame_seq())
    animation._fig.draw_without_rendering()
    animation._func(frames[-2])
    assert len(frames) == 59
    assert animation._fig.axes[0].get_title() == "Access order in patterns 392 to 398"


def test_shards_are_drawn_where_the_layout_stores_elements():
    rng = random.Random(0)
    for _ in range(60):
        shape = [rng.randint(1, most) for most in (2, 3, 70, 70)[rng.randint(0, 2) :]]
        grid, tiled = [rng.randint(1, 3), rng.randint(1, 3)], rng.random() < 0.7
        sharding = Sharding.of(shape, grid, tiled, rng.choice([None, "height", "width", "block"]))
        placement, (height, width) = sharding.placement, sharding.stored
        stored = np.zeros(placement.banks * placement.bank_size, bool)
        stored[placement.layout().address(np.arange(math.prod(shape)))] = True
        if tiled:
            faces = stored.reshape(-1, height // TILE, width // TILE, 2, 2, 16, 16)
            stored = faces.transpose(0, 1, 3, 5, 2, 4, 6)
        drawn = np.zeros((placement.banks, height, width), bool)
        for core in range(placement.banks):
            for top, left, rows, columns in held(placement, core):
                drawn[core, top : top + rows, left : left + columns] = True
        np.testing.assert_array_equal(drawn, stored.reshape(drawn.shape))


def test_only_cores_that_hold_elements_are_named(shown):
    visualize_shards((96, 40), (2, 2), strategy="height")
    for axes in shown[0].axes:
        assert [text.get_text() for text in axes.texts] == ["0,0", "0,1", "1,0"]


def test_refusals_leave_no_file(tmp_path):
    draw = TensorTile((2, 2), 0, [4], [1]).visualize
    assert "one of png" in refusal(draw, file_path=tmp_path / "a.docx")
    assert "cannot write" in refusal(draw, file_path=tmp_path / "no/a.png", show_plot=False)
    assert "rows by columns" in refusal(visualize_shards, (8, 8), (2, 2, 2))
    assert not list(tmp_path.iterdir())


def test_only_pictures_need_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None; from tcomp.cli import main\n"
        "assert 'tcomp.tiling' not in sys.modules\n"
        "assert (main(['tile', '4x4']), main(['tile', '4x4', '-o', 'never.png'])) == (0, 2)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "`plot` extra" in done.stderr
