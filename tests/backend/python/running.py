"""Running a script on the stand-in for the library."""

import sys
from functools import partial

import pytest

from tcomp.backend.python import generate
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.checker.trial import Trial
from tcomp.core.dtypes import TensorSpec
from tcomp.core.options import Options
from tests.backend.python import standin, standin_mesh


def forward_of(folder, package):
    script, defined = generate(package, "weights.npz"), {"__file__": folder / "model.py"}
    with (folder / "weights.npz").open("wb") as file:
        script.weights.write(file)
    is_mesh = package.mesh.size > 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "ttnn", (standin_mesh if is_mesh else standin).ttnn)
        exec(script.text, defined)
    device = standin_mesh.MeshDevice(package.mesh) if is_mesh else standin.Device()
    return partial(defined["forward"], device)


def assert_computes(folder, source, arrays, **options):
    compilation = Compilation(source, Options(**options), Tolerance())
    results = forward_of(folder, compilation.package)(*arrays)
    specs = [
        compilation.package.programs[0].spec(p) for p in compilation.package.programs[0].outputs
    ]
    assert list(map(TensorSpec.of, results)) == specs
    for comparison in Trial(compilation, 0, arrays).as_a_whole(results):
        assert comparison.ok, str(comparison)
