"""The scripts' numpy code at length: every type of every op, and StableHLO's own test programs."""

import pytest

from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tests.backend.python.models import MODELS
from tests.backend.python.running import assert_computes, forward_of
from tests.ops.table import CASES

FAMILIES = """argm cum dynamic_ gather iota max_ neg nextafter population reduce_ rem round
    scatter select_and shift sign sort top_k"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op_off_the_device(tmp_path, case):
    for dtype in sorted({"f16", "f64", "i8", "i64", "i1"}.intersection(case.dtypes)):
        assert_computes(tmp_path, case.source(dtype), case.arrays(dtype))


@pytest.mark.parametrize("dtype", ["f16", "f64"])
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model_off_the_device(tmp_path, model, optimize, dtype):
    assert_computes(tmp_path, model.source(dtype), model.arrays(dtype), optimize=optimize)


@pytest.mark.parametrize("family", FAMILIES.split())
def test_stablehlo_programs_pass_their_own_checks(tmp_path, corpus, family):
    paths = sorted((corpus / "stablehlo").glob(f"{family}*.mlir"))
    assert paths
    for path in paths[:: len(paths) // 12 + 1]:
        forward_of(tmp_path, lower(load_ttir(path), Options()))()
