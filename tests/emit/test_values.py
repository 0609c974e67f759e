"""Scripts against the reference, on the stand-in for the library."""

import sys

import pytest

from tcomp.backend.python import generate
from tcomp.driver import Checker
from tcomp.golden.compare import Tolerance, Verdict
from tcomp.options import Options
from tests.emit import standin
from tests.emit.models import MODELS
from tests.ops.table import CASES


@pytest.fixture
def assert_computes(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ttnn", standin.ttnn)

    def assert_computes(source, arrays, **options):
        checker = Checker(source, Options(**options), Tolerance())
        script, defined = generate(checker.package, "w.npz"), {"__file__": tmp_path / "model.py"}
        with (tmp_path / "w.npz").open("wb") as file:
            script.weights.write(file)
        exec(script.text, defined)
        report = checker.judge(0, arrays, defined["forward"](standin.Device(), *arrays))
        assert report.verdict is Verdict.PASS, str(report)

    return assert_computes


def on_the_device_and_off_it(case):
    return dict.fromkeys([case.dtypes[0], *sorted({"f64", "i64"}.intersection(case.dtypes))])


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(c, t, id=f"{c.name}-{t}") for c in CASES for t in on_the_device_and_off_it(c)],
)
def test_op(assert_computes, case, dtype):
    assert_computes(case.source(dtype), case.arrays(dtype))


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model(assert_computes, model, optimize, dtype):
    assert_computes(model.source(dtype), model.arrays(dtype), optimize=optimize)
