import runpy
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tcomp.tiling import TensorTiler2D
from tests.harness import assert_checks, cli

SAMPLES = Path(__file__).parents[3] / "samples" / "aie"


@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "expected"),
    [
        ("dma_transpose", [(64, 32), (32, 64)], np.int32, lambda x, _: x.T),
        ("matrix_plus_scalar", [(16, 64)] * 2, np.int32, lambda x, _: x + 7),
        ("row_wise_bias_add", [(96, 128), (128,), (96, 128)], np.float32, lambda x, b, _: x + b),
    ],
)
def test_designs_in_text(name, shapes, dtype, expected):
    path, random = SAMPLES / f"{name}.mlir", np.random.default_rng(0)
    inputs = [random.normal(0, 100, shape).astype(dtype) for shape in shapes]
    np.testing.assert_array_equal(tcomp.compile(path).run(*inputs)[-1], expected(*inputs))
    assert cli("check", path).status == 0


@pytest.mark.parametrize("name", ["access_order", "whole_array_matmul"])
def test_designs_in_python_pass_their_own_assertions(name, capsys):
    runpy.run_path(SAMPLES / f"{name}.py", run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "tiles",
    [
        TensorTiler2D.step_tiler((8, 16), (2, 2), (2, 2), (2, 2), iter_col_major=True),
        TensorTiler2D.simple_tiler((4, 6), (2, 3), pattern_repeat=2),
        TensorTiler2D.simple_tiler((4, 7), (2, 3), overlap=(1, 1)),
    ],
)
def test_the_device_writes_the_tilers_access_order(tiles):
    design = runpy.run_path(SAMPLES / "access_order.py")["access_order"](tiles)
    (written,) = tcomp.compile(design).run(np.full(tiles.tensor_dims, -1, np.int32))
    np.testing.assert_array_equal(written, tiles.access_order())


def test_a_built_design_prints_and_checks():
    design = runpy.run_path(SAMPLES / "whole_array_matmul.py")["whole_array_matmul"](256, 64, 128)
    assert_checks(tcomp.parse(str(design)))
