"""A program whose values fit the device is not refused for its padding."""

import numpy as np
import pytest

import tcomp
from tcomp.pipelines import padding
from tests.harness import refusal

ORDER = (0, 4, 5, 1, 6, 2, 7, 3)


def permuted(x, order):
    return x.transpose(order) if isinstance(x, np.ndarray) else x.permute(order)


def video_shuffle(x):
    _, c, t, h, w = x.shape
    parts = permuted(x.reshape((1, 1, 2, 2, c // 4, t, h, w)), ORDER)
    return parts.reshape((1, c // 4, t, 2 * h, 2 * w))


def channels_last_shuffle(x):
    n, h, w, c = x.shape
    parts = permuted((x + x).reshape((n, h, w, 2, 2, c // 4)), (0, 1, 3, 2, 4, 5))
    return parts.reshape((n, 2 * h, 2 * w, c // 4))


def graph(formula, shape, dtype):
    g = tcomp.Graph()
    g.output(formula(g.input(shape, dtype)))
    return g


def summary(binary):
    return binary.summary()["programs"][0]


@pytest.fixture
def small(tmp_path):
    """A Wormhole with so many bytes of DRAM."""

    def card(size):
        (tmp_path / "card.toml").write_text(f"dram_channels = 1\ndram_base = 0\ndram_end = {size}")
        return tmp_path / "card.toml"

    return card


@pytest.mark.parametrize(("target", "frames"), [("wormhole", 29), ("n150", 100), ("p100", 250)])
def test_a_video_shuffle_fits_with_no_help_from_the_host(target, frames):
    g = graph(video_shuffle, (1, 1024, frames, 120, 212), "bf16")
    assert summary(tcomp.compile(g, target=target))["host_ops"] == 0


@pytest.mark.parametrize(
    ("formula", "shape", "dtype", "uses_host"),
    [
        (video_shuffle, (1, 32, 3, 32, 64), "f32", False),
        (video_shuffle, (1, 32, 3, 32, 64), "ui16", False),
        (channels_last_shuffle, (8, 32, 64, 4), "f32", True),
    ],
)
def test_a_tighter_plan_gives_the_same_values(small, formula, shape, dtype, uses_host):
    g, x = graph(formula, shape, dtype), np.arange(np.prod(shape)).reshape(shape) % 65_521
    x, room = x.astype(np.float32 if dtype == "f32" else np.uint16), 3 * 4 * x.size
    assert summary(tcomp.compile(g))["peak_bytes"]["dram"] > room
    binary = tcomp.compile(g, target=small(room))
    assert bool(summary(binary)["host_ops"]) == uses_host
    np.testing.assert_array_equal(binary.run(x, strict=True)[0], formula(x))


def test_the_host_is_no_resort_without_fallback(small):
    g = graph(channels_last_shuffle, (8, 32, 64, 4), "f32")
    assert "does not fit" in refusal(tcomp.compile, g, target=small(800_000), fallback=False)


def test_values_that_overflow_the_device_are_still_refused():
    g = graph(lambda x: x.permute((1, 0)), (45_001, 45_001), "f32")
    assert "does not fit wormhole" in refusal(tcomp.compile, g)


def test_no_plan_is_tried_for_a_program_with_room_to_spare(monkeypatch):
    monkeypatch.delattr(padding, "clone")
    assert summary(tcomp.compile(graph(video_shuffle, (1, 32, 3, 24, 36), "f32")))["fits"]


def test_a_convolutions_weights_are_not_taken_for_tiles(monkeypatch):
    monkeypatch.delattr(padding, "clone")
    g = tcomp.Graph()
    g.output(g.input((1, 2, 2, 2048), "f32").conv2d(g.input((2048, 2048, 1, 1), "f32")))
    assert summary(tcomp.compile(g))["fits"]


def test_rows_too_long_for_l1_are_no_way_round_padding():
    g = graph(channels_last_shuffle, (227_701, 100, 37, 4), "f32")
    assert summary(tcomp.compile(g, target="p150"))["fits"]


def test_an_argument_that_is_only_returned_needs_no_tiles(small):
    x = np.arange(512 * 64, dtype=np.float32).reshape(512, 1, 64)
    binary = tcomp.compile(graph(lambda x: x, x.shape, "f32"), target=small(2 * x.nbytes))
    np.testing.assert_array_equal(binary.run(x, strict=True)[0], x)
