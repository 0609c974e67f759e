"""Whole models and random ops on both arrays."""

from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.targets.aie import CORE
from tcomp.transforms.aie import mapping
from tests.harness import assert_checks, cli
from tests.pipelines.aie.programs import attention, matmul, ragged_mlp, random_graph

NPUS = ("npu1", "npu2")


@pytest.mark.parametrize("target", NPUS)
def test_mnist_runs_wholly_on_the_array(corpus, target):
    assert_checks(corpus / "ttir" / "models" / "mnist.mlir", target=target, fallback=False)


@pytest.mark.parametrize("model", [ragged_mlp, attention])
def test_models_on_npu2(model):
    assert_checks(model(), target="npu2")
    (program,) = tcomp.compile(model(), target="npu2").summary()["programs"]
    assert [entry["op"] for entry in program["on_host"]] == ["ttir.softmax"]


@pytest.mark.parametrize("target", NPUS)
@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8", "i16", "i32"])
@pytest.mark.parametrize("sizes", [(1, 1000, 1000), (211, 223, 227), (130, 4096, 70)])
def test_matmuls(sizes, dtype, target):
    assert_checks(matmul(*sizes, dtype), target=target, fallback=False)


@pytest.mark.parametrize("seed", range(4, 64))
def test_random_ops(seed, monkeypatch):
    if seed % 3 == 0:  # Small tiles make long sequences of small programs.
        monkeypatch.setattr(mapping, "CORE", replace(CORE, memory_bytes=2048))
    assert_checks(random_graph(np.random.default_rng(seed)), target=NPUS[seed % 2], fallback=False)


@pytest.mark.parametrize("seed", range(8))
def test_the_reference_agrees_with_the_simulator_on_emitted_designs(seed, tmp_path):
    source, design = tmp_path / "source.mlir", tmp_path / "design.mlir"
    source.write_text(str(random_graph(np.random.default_rng(seed))))
    assert cli("compile", source, "--emit", "aie", "-o", design).status == 0
    assert_checks(design)
