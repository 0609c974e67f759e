"""The rest of what the quick tests sample: every op, every GPU, and more random swizzles."""

import pytest

from tcomp.targets import FAMILIES
from tests.harness import assert_checks
from tests.ops.table import CASES
from tests.pipelines.gpu import test_models as models
from tests.pipelines.gpu import test_swizzled_generics as generics

ON_THE_HOST = ("cumprod", "sort", "topk", "max_pool2d_with_indices")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_op_agrees_with_the_reference(case):
    dtype = case.dtypes[len(case.name) % len(case.dtypes)]
    may_fall_back = case.name.startswith(ON_THE_HOST)
    assert_checks(case.source(dtype), *case.arrays(dtype), target="gfx942", fallback=may_fall_back)


@pytest.mark.parametrize("target", [name for name in FAMILIES["gpu"] if name not in models.SAMPLE])
def test_models_on_the_other_gpus(target):
    models.test_attention_runs_on_the_device(target)
    for dtype in ("f32", "f16"):
        models.test_a_ragged_mlp_stays_packed(target, dtype)


@pytest.mark.parametrize("seed", range(generics.SEEDS, 60))
def test_more_random_generics(seed):
    generics.test_random_generics_under_random_swizzles(seed)
