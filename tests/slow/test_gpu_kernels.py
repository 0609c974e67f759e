"""Whole models, every op and random graphs on generated kernels, and what the assemblers say."""

import itertools

import numpy as np
import pytest

import tcomp
from tcomp.checker.compare.arrays import Verdict
from tcomp.runtime.devices.gpu.listing import listing
from tcomp.runtime.native.gpu.lowering import RULES
from tcomp.targets import ASSEMBLY
from tcomp.targets.gpu import GPUS
from tcomp.targets.mma import TiledMMA
from tests.fuzz.differential import trial
from tests.fuzz.graphs import Builder
from tests.harness import assert_checks, graph_of, verdict_of
from tests.ops.table import CASES
from tests.runtime.gpu.assemblers import assert_assembles
from tests.runtime.gpu.gpus import devices_for, has_real
from tests.runtime.gpu.models import MODELS
from tests.runtime.gpu.test_kernels import assert_multiplies

each_target = pytest.mark.parametrize("target", ASSEMBLY)
each_type = pytest.mark.parametrize("dtype", ["f16", "bf16"])
each_model = pytest.mark.parametrize("model", MODELS)
TARGETS = list(ASSEMBLY)


def listing_of(source, target):
    return listing(tcomp.compile(source, target=target)._package)


@each_model
@each_type
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
def test_a_model_checks(model, dtype, target):
    for device in devices_for(target):
        assert_checks(model(dtype), target=target, device=device, fallback=False)


@each_model
@each_type
@each_target
def test_a_model_assembles_with_no_spills(model, dtype, target, tmp_path):
    assert assert_assembles(listing_of(model(dtype), target), target, tmp_path) >= 4


@each_target
def test_the_largest_tiles(target, tmp_path):
    assert_multiplies(target, "f16", 2000, 2040, 330)
    layer = graph_of(lambda a, b, c: (a @ b).gelu() + c, *[(4096, 4096)] * 3, dtype="bf16")
    assert assert_assembles(listing_of(layer, target), target, tmp_path) == 3


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_90a"])
@pytest.mark.parametrize("depth", [64, 133, 256])
def test_large_tiles_with_few_steps_do_not_spill(target, depth, tmp_path):
    product = graph_of(lambda a, b: a @ b, (4000, depth), (depth, 4001), dtype="f16")
    assert_assembles(listing_of(product, target), target, tmp_path)


@each_target
def test_long_rows_and_heavy_epilogues_do_not_spill(target, tmp_path):
    def layer(a, b):
        y = (a @ b).typecast("f32")
        y = y.tan() + y.atan2(y.cos()) + y.remainder(y + 1)
        centred = y - y.mean(-1, keepdims=True)
        return centred * ((centred * centred).sum(-1, keepdims=True) + y.max(-1, True)).rsqrt()

    graph = graph_of(layer, (4096, 512), (512, 8192), dtype="bf16")
    assert_assembles(listing_of(graph, target), target, tmp_path)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
@pytest.mark.parametrize("factors", [(1, 1, 3, 1, 3), (2, 1, 1, 2, 8), (2, 1, 5, 2, 1)])
def test_tiles_that_a_source_may_ask_for(monkeypatch, target, factors, tmp_path):
    monkeypatch.setattr(type(GPUS[target]), "_tiled", lambda _, how, *__: TiledMMA(how, *factors))
    assert_multiplies(target, "f16", 70, 50, 700)
    product = graph_of(lambda a, b: a @ b, (70, 700), (700, 50), dtype="f16")
    assert_assembles(listing_of(product, target), target, tmp_path)


def test_a_generic_of_six_hundred_operands_is_cut(tmp_path):
    graph = graph_of(lambda *terms: sum(terms[1:], terms[0]), *[(5,)] * 600)
    terms = np.arange(3000, dtype=np.float32).reshape(600, 5)
    (total,) = tcomp.compile(graph, target="sm_80").to("emulator").run(*terms)
    np.testing.assert_array_equal(total, terms.sum(0))
    assert assert_assembles(listing_of(graph, "sm_80"), "sm_80", tmp_path) > 1


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_amds_other_instructions(target, dtype, tmp_path):
    assert_multiplies(target, dtype, 70, 50, 90)
    product = graph_of(lambda a, b: a @ b, (999, 999), (999, 999), dtype=dtype)
    assert_assembles(listing_of(product, target), target, tmp_path)


@pytest.mark.skipif(not has_real(), reason="the emulator would take minutes")
def test_a_tensor_of_over_four_billion_elements():
    x = np.resize(np.arange(-100, 99, dtype=np.int8), (1 << 16, (1 << 16) + 8))
    graph = graph_of(lambda x: ((-x).max(0), (-x)[-3:], x[::4096].max(1)), x.shape, dtype="i8")
    results = tcomp.compile(graph, target="sm_80", fallback=False).to("cuda").run(x)
    np.testing.assert_equal(results, [-x.min(0), -x[-3:], x[::4096].max(1)])


@pytest.mark.parametrize("depth", [768, 8192])
def test_long_sums_of_one_sign_check(depth):
    graph = graph_of(lambda a, b: a.abs() @ b.abs(), (32, depth), (depth, 32), dtype="f16")
    for device in devices_for("sm_80"):
        assert_checks(graph, target="sm_80", device=device)


@pytest.mark.parametrize(
    ("device", "lost", "verdict"),
    [("cuda", 2e-5, "ok"), ("cuda", 1e-4, "FAILED"), ("emulator", 2e-5, "FAILED")],
)
def test_only_a_real_matrix_unit_may_truncate(standin, monkeypatch, device, lost, verdict):
    standin()
    true = RULES[name := "iree_codegen.inner_tiled"]
    monkeypatch.setitem(RULES, name, lambda *x, **attributes: true(*x, **attributes) * (1 - lost))
    graph = graph_of(lambda a, b: a.abs() @ b.abs(), (16, 1024), (1024, 16), dtype="f16")
    assert verdict_of(graph, target="sm_80", device=device) == verdict


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_op(case):
    dtype, target = (each[len(case.name) % len(each)] for each in (case.dtypes, TARGETS))
    for device in devices_for(target):
        assert_checks(case.source(dtype), *case.arrays(dtype), target=target, device=device)


@pytest.mark.parametrize("number", range(50))
def test_random_graphs(number):
    target = TARGETS[number % len(TARGETS)]
    for device in devices_for(target):
        for name, report in trial(number, device=device, targets=[target], layers=number < 15):
            assert report.verdict is not Verdict.FAIL, f"{name}: {report}"


@pytest.mark.parametrize(
    ("first", "target"),
    [
        *itertools.product(range(0, 500, 100), ["sm_80", "sm_90", "gfx942"]),
        (0, "sm_90a"),
        (0, "gfx90a"),
    ],
)
def test_random_graphs_assemble(first, target, tmp_path):
    graphs = {f"graph{number}": Builder(number).build()[0] for number in range(first, first + 100)}
    text = "\n".join(
        str(graph).replace("@main", f"@{name}").partition("\n")[2].rpartition("}")[0]
        for name, graph in graphs.items()
    )
    assert assert_assembles(listing_of(tcomp.parse(text), target), target, tmp_path) > 100
