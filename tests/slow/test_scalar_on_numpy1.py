"""Scripts copy the scalar functions, and run them on the numpy that the ttnn library needs."""

import inspect
import json
import os
import subprocess
import sys

import numpy as np

from tcomp import scalar
from tcomp.backend.python.excerpt import excerpt_for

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


def test_both_numpys_give_the_same(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target"]
    subprocess.run([*install, tmp_path / "old", "numpy<2"], check=True)
    code = f"CALLS = [{', '.join(calls())}]\n{_MAIN}"
    imports, definitions = excerpt_for(code.replace("import json", "json = None"))
    (script := tmp_path / "functions.py").write_text("\n".join([imports, *definitions, code]))

    def run(**environment):
        words = [sys.executable, script]
        return json.loads(subprocess.check_output(words, env=os.environ | environment))

    (version, old), (_, new) = run(PYTHONPATH=str(tmp_path / "old")), run()
    assert version.startswith("1.")
    for name, values in new.items():
        if "f" in name.split()[1]:
            np.testing.assert_allclose(old[name], values, 1e-5, 1e-37, err_msg=name)
        else:
            assert old[name] == values, name
