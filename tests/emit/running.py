"""Running a script on the stand-in for the library."""

import sys
from functools import partial

import pytest

from tcomp.backend.python import generate
from tcomp.checker import Checker
from tcomp.golden.compare import Tolerance, Verdict
from tcomp.options import Options
from tests.emit import standin


def forward_of(folder, package):
    script, defined = generate(package, "weights.npz"), {"__file__": folder / "model.py"}
    with (folder / "weights.npz").open("wb") as file:
        script.weights.write(file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "ttnn", standin.ttnn)
        exec(script.text, defined)
    return partial(defined["forward"], standin.Device())


def assert_computes(folder, source, arrays, **options):
    checker = Checker(source, Options(**options), Tolerance())
    report = checker.judge(0, arrays, forward_of(folder, checker.package)(*arrays))
    assert report.verdict is Verdict.PASS, str(report)
