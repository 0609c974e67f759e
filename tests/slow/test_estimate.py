"""The speed estimate, against the timings that Tenstorrent has published."""

import runpy

import pytest

import tcomp
from tcomp.runtime.summary import detailed
from tests.harness import ROOT, SAMPLES


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return runpy.run_path(str(ROOT / "benchmarks/estimate.py"))


def test_ops(benchmark, corpus, tmp_path):
    cases = benchmark["cases"](benchmark["published"](corpus, "op"), tmp_path)
    groups = benchmark["groups"]([benchmark["result"](case) for case in cases])
    assert len(groups["all"]) > 400
    assert benchmark["error"](groups["large matmuls"]) <= 0.2
    assert benchmark["error"](groups["language models' matmuls"]) <= 0.2
    assert benchmark["error"](groups["all"]) <= 0.2
    assert benchmark["in_range"](groups["all"]) >= 0.8
    assert max(each.width for each in groups["all"]) <= 9.01


def test_a_decode_rate_on_eight_chips(benchmark, corpus, tmp_path):
    pytest.importorskip("transformers")
    models, published = benchmark["estimate_models"], benchmark["published"](corpus, "model")
    row = next(row for row in published if row["model"] == "Qwen 3 32B")
    rate = models.decode_rate(models.MODELS[row["model"]], row["device"], tmp_path)
    assert 0.5 < rate["estimate"] / row["value"] < 2


def test_a_dump_is_not_charged_for_its_first_run(corpus):
    """Folding its batch norms takes a hundred times as long as its convolutions."""
    (main,) = tcomp.inspect(corpus / "dumps/resnet50/ttnn.mlir")["programs"]
    assert main["flops"]["device"] / 74e12 < main["estimate"]["seconds"] < 0.02


def test_tokens_a_second_count_the_host(tmp_path):
    config = pytest.importorskip("transformers").AutoConfig.from_pretrained(SAMPLES / "llama-8b")
    config.num_hidden_layers = 1
    config.save_pretrained(tmp_path)
    one, many = (
        tcomp.inspect(tcomp.pretrained(tmp_path, weights=False, batch=batch, context=128))
        for batch in (1, 32)
    )
    decode = next(
        program["estimate"] for program in many["programs"] if program["name"] == "decode"
    )
    rate = many["tokens_per_second"]
    assert rate["low"] < rate["estimate"] < rate["high"]
    assert 1 / rate["estimate"] > decode["seconds"] + decode["host_seconds"]
    assert rate["estimate"] > 0.8 * one["tokens_per_second"]["estimate"]
    assert "for each of 32 users" in detailed(many)
