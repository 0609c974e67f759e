"""Scripts copy scalar functions and kernels, and run them on the numpy that ttnn needs."""

import inspect
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tcomp
from tcomp import scalar
from tcomp.backend.python import generate
from tcomp.backend.python.excerpt import excerpt_for
from tcomp.testing import assert_close
from tests.ops.table import CASES

_FLOATS, _INTEGERS = ("f4", "f8"), ("i1", "u1", "i4", "u4", "i8", "u8")
_ON_BITS = """and or xor not popcnt count_leading_zeros mulhi shift_left shift_right_logical
    shift_right_arithmetic ceil_divide"""
_ON_BOTH = "divide remainder floored_remainder power relu relu6 clip sign select"
_NEED_SCIPY = "erf_inv lgamma digamma polygamma zeta bessel_i1e"

_MAIN = """
import json
np.seterr(all="ignore")
found = {}
for name, function, count, dtype, extra in CALLS:
    values = np.array([-100.3, -3, -1, -0.0, 0.4, 1, 2.5, 7, 100])
    values = values.astype(dtype) if "f" in dtype else values.astype("i8").astype(dtype)
    operands = [np.roll(values, 4 * i) for i in range(count)]
    whole = function(*operands, *extra)
    singly = [function(*map(np.asarray, row), *extra) for row in zip(*operands)]
    found[f"{name} {dtype}"] = [np.asarray(x).astype(dtype).item() for x in (*whole, *singly)]
print(json.dumps([np.__version__, found]))
"""


def calls():
    for name, function in scalar.BY_NAME.items():
        if name in (*_NEED_SCIPY.split(), "imag", "convert"):
            continue  # Each is one call of a library.
        run, extra = function.on_arrays, (5, 2) if name == "reduce_precision" else ()
        if isinstance(run, np.ufunc):
            continue
        count = len(inspect.signature(run).parameters) - function.takes_out - len(extra)
        dtypes = _INTEGERS if name in _ON_BITS.split() else _FLOATS
        for dtype in dtypes + _INTEGERS * (name in _ON_BOTH.split()):
            yield f"({name!r}, {function.in_scripts}, {count}, {dtype!r}, {extra})"


@pytest.fixture(scope="module")
def on_both_numpys(tmp_path_factory):
    """Runs code that prints numpy's version and its findings, and gives the old and the new."""
    folder = tmp_path_factory.mktemp("numpy1")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target"]
    subprocess.run([*install, folder / "old", "numpy<2", "ml_dtypes"], check=True)

    def run(code, is_whole=False):
        if not is_whole:
            imports, definitions = excerpt_for(code.replace("import json", "json = None"))
            code = "\n".join([imports, *definitions, code])
        (script := folder / "functions.py").write_text(code)
        (version, old), (_, new) = (
            json.loads(subprocess.check_output([sys.executable, script], env=os.environ | extra))
            for extra in ({"PYTHONPATH": str(folder / "old")}, {})
        )
        assert version.startswith("1.")
        return old, new

    return run


def test_both_numpys_give_the_same(on_both_numpys):
    old, new = on_both_numpys(f"CALLS = [{', '.join(calls())}]\n{_MAIN}")
    for name, values in new.items():
        if "f" in name.split()[1]:
            np.testing.assert_allclose(old[name], values, 1e-5, 1e-37, err_msg=name)
        else:
            assert old[name] == values, name


_KERNELS = """
import json
x = np.sin(np.arange(280, dtype="f")).reshape(4, 70)
square, zero, far = x[:, :4] + 4 * np.eye(4), np.zeros((), "f"), np.array(2**64 - 1, "u8")
rows = np.array([3, 1, 3, 2**64 - 1], "u8")
add, less = (broadcasting(lambda a, b, f=f: [f(a, b)]) for f in (np.add, np.less))
numbers = ((1,), (0,), (), (), (0,), 1)
flags = dict(left_side=False, lower=True, unit_diagonal=False, transpose_a="TRANSPOSE")
like_x, one_each = TensorSpec([4, 70], "f"), TensorSpec([4, 1], "f")
found = [
    cholesky(square, lower=False),
    triangular_solve(square, x.T, **flags),
    dynamic_slice(x, far, far, slice_sizes=[2, 3]),
    dynamic_update_slice(x, x[:2, :3], far, far),
    gather_windows(x, rows, dimension_numbers=dict(zip(_GATHER_FIELDS, numbers)), result=like_x),
    *scatter_windows(
        x, rows, x, bodies=[add], results=[like_x],
        scatter_dimension_numbers=dict(zip(_SCATTER_FIELDS, numbers)),
    ),
    *reduce_with(x, zero, bodies=[add], dimensions=[1], results=[TensorSpec([4], "f")]),
    *reduce_window(
        x, zero, bodies=[add], window_dimensions=[1, 71], padding=[[0, 0], [1, 0]],
        results=[one_each],
    ),
    select_and_scatter(
        x, x[:, :1], zero, bodies=[less, add], window_dimensions=[1, 70], result=like_x
    ),
    *sort_with(x, bodies=[less], dimension=1, results=[like_x]),
    *top_k(x, k=3),
]
print(json.dumps([np.__version__, [each.tolist() for each in found]]))
"""


def test_the_host_kernels_give_the_same(on_both_numpys):
    for old, new in zip(*on_both_numpys(_KERNELS), strict=True):
        np.testing.assert_allclose(old, new, atol=1e-5)


_EACH_SCRIPT = """
import json, pathlib, runpy, sys, unittest.mock
import numpy as np
sys.modules["ttnn"] = unittest.mock.MagicMock()
found = {}
for script in pathlib.Path(FOLDER).glob("*.py"):
    arrays = np.load(script.with_suffix(".npz")).values()
    found[script.stem] = [x.tolist() for x in runpy.run_path(script)["forward"](None, *arrays)]
print(json.dumps([np.__version__, found]))
"""


def test_each_op_on_the_host_gives_the_binarys_values(on_both_numpys, tmp_path):
    expected = {}
    for case in CASES:
        for dtype in {"f64", "i64"}.intersection(case.dtypes):
            binary, name = tcomp.compile(case.source(dtype)), f"{case.name}-{dtype}"
            script = generate(binary._package, f"{name}.weights")
            if "upload(" not in script.text:
                (tmp_path / f"{name}.py").write_text(script.text)
                with (tmp_path / f"{name}.weights").open("wb") as file:
                    script.weights.write(file)
                np.savez(tmp_path / name, *case.arrays(dtype))
                expected[name] = binary.run(*case.arrays(dtype))
    assert len(expected) > 150
    old, _ = on_both_numpys(f"FOLDER = {str(tmp_path)!r}{_EACH_SCRIPT}", is_whole=True)
    for name, results in expected.items():
        for values, result in zip(old[name], results, strict=True):
            assert_close(np.array(values, result.dtype).reshape(result.shape), result)
