"""Real models with their trained weights, against PyTorch."""

import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tcomp.frontend.source import Module, load
from tests.harness import assert_checks

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

ROOT = Path(__file__).parents[2]
MODELS = runpy.run_path(str(ROOT / "benchmarks" / "models.py"))["MODELS"]
SMALL = {
    **{name: {"batch": 2, "length": 12} for name in ("distilbert", "distilgpt2", "llama")},
    **{name: {"batch": 2, "size": 64} for name in ("resnet50", "vit")},
}


def assert_near(actual, expected):
    expected = expected.numpy(force=True)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-3 * np.abs(expected).max()


def imported(model, inputs):
    """As TTIR, so that each compilation need not decompose the model again."""
    return Module(load(torch.export.export(model, inputs)))


def with_only_its_words(wrapped, inputs):
    """Cuts the vocabulary, which is up to half of the weights, to the tokens in the inputs."""
    if wrapped.names[0] != "input_ids":
        return inputs
    used, tokens = inputs[0].unique(return_inverse=True)
    table = wrapped.model.get_input_embeddings().weight
    table.data = table.data[used]
    return tokens, *inputs[1:]


@pytest.fixture(scope="module", params=MODELS)
def example(request):
    model, inputs = MODELS[request.param](**SMALL[request.param])
    inputs = with_only_its_words(model, inputs)
    with torch.no_grad():
        return imported(model, inputs), inputs, model(*inputs)


def test_matches_pytorch(example):
    source, inputs, expected = example
    (logits,) = tcomp.compile(source).run(*inputs)
    assert_near(logits, expected)


def test_checks_in_bf16_with_no_op_on_the_host(example):
    source, inputs, _ = example
    assert_checks(source, *inputs, dtype="bf16", fallback=False)


def test_restoring_the_worst_ranked_weights_helps_more_than_restoring_others():
    model, _ = MODELS["distilbert"]()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.model.name_or_path)
    # With only a few sentences, which errors happen to cancel decides the outcome.
    verdicts = ["superb", "dull", "fine", "not bad", "long", "odd", "cheap", "awful"]
    sentences = [
        f"{what} was {how}" for what in ("acting", "dinner", "service") for how in verdicts
    ]
    tokens = tokenizer(sentences, padding=True, return_tensors="pt")
    inputs = with_only_its_words(model, (tokens.input_ids, tokens.attention_mask))
    program, expected = imported(model, inputs), model(*inputs).numpy(force=True)
    ranked = list(tcomp.check(program, *inputs, weight_dtype="bfp4").weights)

    def error_with(restored):
        binary = tcomp.compile(
            program, weight_dtype={"*": "bfp4"} | dict.fromkeys(restored, "bf16")
        )
        return np.linalg.norm(binary.run(*inputs)[0] - expected) / np.linalg.norm(expected)

    draws = [random.Random(seed).sample(sorted(ranked), 5) for seed in range(3)]
    assert error_with(ranked[:5]) < np.mean(list(map(error_with, draws)))


def test_torch_compile_generates_the_same_tokens():
    wrapped, (prompt,) = MODELS["llama"](length=5)
    model, settings = wrapped.model, {"max_new_tokens": 3, "do_sample": False}
    expected = model.generate(prompt, **settings)
    model.forward = torch.compile(model.forward, backend="tcomp")
    assert model.generate(prompt, **settings).equal(expected)


def test_a_file_that_returns_a_transformers_class_compiles_in_a_fresh_process(tmp_path):
    wrapped, inputs = MODELS["llama"](length=5)
    program = torch.export.export(wrapped.model, inputs, {"use_cache": False})
    torch.export.save(program, tmp_path / "llama.pt2")
    code = "import sys, tcomp; tcomp.compile('llama.pt2').save('llama.tcb');"
    code += "assert 'transformers' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    binary = tcomp.load(tmp_path / "llama.tcb")
    assert binary.summary()["programs"][0]["outputs"][0]["name"] == "logits"
    assert_near(binary.run(*inputs)[0], wrapped(*inputs))


def test_the_sample_classifies_a_sentence(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["distilbert.py", "A dull and tedious film."])
    runpy.run_path(str(ROOT / "samples" / "distilbert.py"))
    assert capsys.readouterr().out.startswith("NEGATIVE (99.")
