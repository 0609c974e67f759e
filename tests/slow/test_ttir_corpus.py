"""Whole files from tt-mlir."""

import re

import pytest

import tcomp
from tests.harness import cli

MODELS = ["mnist", "resnet50_xla", "resnet_hf", "llama_3_2_1b_decoder", "bert_encoder_layer"]


@pytest.mark.parametrize("name", MODELS)
def test_models_give_finite_and_varied_results(corpus, name):
    (path,) = (corpus / "ttir/models").rglob(f"{name}.mlir")
    status, out, _ = cli("check", path)
    assert status == 0, out
    assert "not finite" not in out
    ranges = re.findall(r"values from (\S+) to (\S+)", out)
    assert ranges
    assert all(float(low) < float(high) for low, high in ranges)


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--strict"]])
def test_older_spellings(corpus, flags):
    files = [path for era in ("2024", "2025-01") for path in (corpus / "ttir" / era).iterdir()]
    assert "4 files: 4 ok" in cli("check", *files, *flags).out


def test_reblocking_with_upstreams_flags(corpus, tmp_path):
    binary = tmp_path / "out.ttm"
    passes = "--ttir-implicit-device", "--ttir-allocate", "--convert-ttir-to-ttmetal"
    outcome = cli(
        "opt",
        "--ttir-load-system-desc=path=wormhole",
        *passes,
        f"--ttmetal-serialize-to-binary=output={binary}",
        corpus / "ttir/2024/tiled_reblock.mlir",
    )
    assert outcome.status == 0
    for index in range(3):
        assert (
            cli("run", "--program-index", index, "--identity", "--atol", "1e-02", binary).status
            == 0
        )
    reads = [p["transfers"]["descriptors"] for p in tcomp.load(binary).summary()["programs"]]
    assert reads == [4, 24, 6 + 18 + 18]
