"""Integers keep every bit on their way through the device, and stay there."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tcomp.pipelines import tenstorrent
from tcomp.pipelines.padding import Plan
from tests.harness import cli, graph_of

ROW = (1, 1000)
"""Tiles would pad it 32 times over, so ops on it are given other shapes."""


def ends_of(dtype, shape=ROW):
    """Next to both ends of the range that --narrow keeps."""
    limits, random = np.iinfo(DType.of(dtype.replace("64", "32")).numpy), np.random.default_rng(0)
    steps = random.integers(0, min(limits.max, 600), shape)
    values = np.where(random.integers(0, 2, shape), limits.max - steps, limits.min + steps)
    return values.astype(DType.of(dtype).numpy)


def run_on_device(build, x, **options):
    graph = graph_of(build, x.shape, dtype=x.dtype)
    return tcomp.compile(graph, fallback=False, **options).run(x)[0]


@pytest.mark.parametrize("dtype", ["ui8", "i8", "ui16", "i16", "ui32", "i32", "ui64", "i64"])
@pytest.mark.parametrize("plan", [Plan(), Plan(padding=1)])
def test_movement_is_exact_when_narrowed(monkeypatch, dtype, plan):
    monkeypatch.setattr(tenstorrent, "plan_that_fits", lambda *_: plan)
    x = ends_of(dtype)
    moved = run_on_device(lambda x: x.reverse(1).pad([(0, 0), (1, 2)], 7), x, narrow=True)
    np.testing.assert_array_equal(moved, np.pad(x[:, ::-1], [(0, 0), (1, 2)], constant_values=7))


def test_a_plan_too_tight_for_a_scalar_still_ends(monkeypatch):
    monkeypatch.setattr(tenstorrent, "plan_that_fits", lambda *_: Plan(padding=1))
    x = ends_of("i32", (32, 32))
    np.testing.assert_array_equal(run_on_device(lambda x: x + 1, x), x + 1)


def test_a_sum_past_the_digits_of_f32_is_exact():
    x = np.arange(20_000_001, 20_001_001).reshape(ROW)
    np.testing.assert_array_equal(run_on_device(lambda x: x + 1, x, dtype="bf16"), x + 1)


@pytest.mark.parametrize("dtype", ["i32", "ui32"])
def test_extremes_are_exact_when_narrowed(dtype):
    x = ends_of(dtype, (40, 3))
    np.testing.assert_array_equal(run_on_device(lambda x: x.max(1), x, narrow=True), x.max(1))
    np.testing.assert_array_equal(run_on_device(lambda x: x.min(1), x, narrow=True), x.min(1))


def test_an_integer_is_its_own_floor():
    x = ends_of("i32", (4, 4))
    np.testing.assert_array_equal(run_on_device(lambda x: x.floor().ceil(), x), x)


@pytest.mark.parametrize(
    ("build", "formula"),
    [
        (lambda x: x.cumsum(1), lambda x: x.cumsum(1, dtype=np.uint32)),
        (lambda x: x.argmax(1), lambda x: x.argmax(1)),
        (lambda x: x.clamp(100, x.reverse(1)), lambda x: x.clip(100, x[:, ::-1])),
    ],
)
def test_what_the_library_lacks_for_ui32_is_not_done_in_floats(build, formula):
    x = ends_of("ui32", (4, 8))
    np.testing.assert_array_equal(run_on_device(build, x, narrow=True), formula(x))


def test_a_padded_mask_stays_on_the_device():
    x, widths = ends_of("i8", (1, 3, 5, 3)) > 0, [(0, 0), (1, 1), (1, 1), (0, 0)]
    np.testing.assert_array_equal(run_on_device(lambda x: x.pad(widths), x), np.pad(x, widths))


def test_a_short_sum_wraps_once_it_has_its_shape_back():
    x = ends_of("i16")
    np.testing.assert_array_equal(run_on_device(lambda x: x + x, x), x + x)
    halved = tcomp.compile(graph_of(lambda x: (x + x).reshape(10, 100) > 0, ROW, dtype="i16"))
    np.testing.assert_array_equal(halved.run(x)[0], (x + x).reshape(10, 100) > 0)


def test_bytes_are_widened_before_they_are_padded_into_tiles(tmp_path):
    def to_planes(image):
        return image.permute(0, 3, 1, 2).typecast("f32")

    x = ends_of("ui8", (1, 30, 50, 3))
    np.testing.assert_array_equal(run_on_device(to_planes, x), x.transpose(0, 3, 1, 2))
    (tmp_path / "a.mlir").write_text(str(graph_of(to_planes, x.shape, dtype="ui8")))
    lines = cli("compile", tmp_path / "a.mlir", "--emit", "ttnn").out.splitlines()
    (tilize,) = (line for line in lines if "ttnn.to_layout" in line)
    assert "1x3x30x50xsi32" in tilize


def test_a_reshape_is_not_moved_onto_the_wide_side_of_a_cast():
    x = ends_of("i64")
    reshaped = run_on_device(lambda x: x.reshape(10, 100), x, narrow=True)
    np.testing.assert_array_equal(reshaped, x.reshape(10, 100))


@pytest.mark.parametrize("options", [{"narrow": True}, {"dtype": "bf16"}])
def test_a_mask_of_i64_becomes_truth_values_on_the_device(options):
    graph = graph_of(lambda x: x.typecast("i1"), (4,), dtype="i64")
    (got,) = tcomp.compile(graph, fallback=False, **options).run(np.int64([0, 1, -1, 2**32]))
    assert got.tolist() == [False, True, True, True]
