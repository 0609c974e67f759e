"""`check` on language models: no false alarm through a session, and their accuracy on a text."""

import dataclasses
import math
import string

import pytest

import tcomp
from tcomp.checker.accuracy import accuracy, passage_of
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.core.options import Options
from tests.harness import SAMPLES, break_kernel, cli, refusal

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import tokenizers  # noqa: E402
from transformers.integrations.executorch import convert_and_export_with_cache  # noqa: E402

from tests.slow.language_models import saved  # noqa: E402

CONTEXT = 24
TEXT = "The harbour was quiet when the last ferry came in at night."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model with a window, whose tokens are characters."""
    folder, _ = saved("mistral", tmp_path_factory.mktemp("mistral"))
    letters = {letter: i for i, letter in enumerate(string.printable[:96])}
    spelling = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=spelling).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def source(folder):
    return tcomp.pretrained(folder, batch=2, context=CONTEXT)


def scored(source, text=TEXT, **options):
    """Without the other questions."""
    compilation = Compilation(source, Options("cpu", **options), Tolerance())
    return accuracy(compilation, passage_of(source, text))


def test_the_perplexity_is_transformers_own_loss_over_the_windows(source):
    report = tcomp.check(source, text=TEXT, target="cpu")
    assert report.ok, report
    ids = source.tokenizer(TEXT, return_tensors="pt").input_ids
    windows = [ids[:, first : first + CONTEXT + 1] for first in (0, CONTEXT, 2 * CONTEXT)]
    with torch.no_grad():
        total = sum(source.model(x, labels=x).loss.item() * (x.numel() - 1) for x in windows)
    assert report.perplexity == pytest.approx(math.exp(total / (ids.numel() - 1)), rel=1e-5)
    assert (report.top1_agreement, report.perplexity_change) == (1, pytest.approx(0, abs=1e-5))
    assert "the text of 59 tokens ok\n  top-1 agreement with transformers: 100.0%" in str(report)


def test_the_command_checks_a_model_in_bf16(folder, tmp_path):
    (text := tmp_path / "text.txt").write_text(TEXT * 3)
    words = ["check", f"hf:{folder}", "--load-dtype=bf16", "--context=160", "--text", text]
    status, out, err = cli(*words)
    assert (status, "the text of 177 tokens ok" in out) == (0, True), out + err
    assert out.startswith(f"hf:{folder.name}: @prefill ok")
    text.write_bytes(b"\xff" * 99)
    assert "text.txt: error: the text must be UTF-8" in cli(*words).err


@pytest.mark.parametrize(("name", "is_merged"), [("llama", False), ("phi3", True)])
def test_a_reproducer_keeps_the_plans_cuts_or_says_so(name, is_merged, monkeypatch, tmp_path):
    source = tcomp.pretrained(saved(name, tmp_path / name)[0], context=CONTEXT)
    break_kernel(monkeypatch, "ttnn.matmul", lambda right, *_: right * 1.1)
    report = str(tcomp.check(source, function="decode", target="n300", reproducer=tmp_path))
    assert report.startswith(f"hf:{name}: @decode FAILED")
    assert ("the whole program has other shards" in report) == is_merged
    assert "tcomp.wanted" in (tmp_path / "decode.0.mlir").read_text()


def test_a_fault_in_the_export_shows_only_on_a_text(source, folder):
    """The exported programs are their own oracle, so a wrong window is on both sides."""
    other = transformers.AutoModelForCausalLM.from_pretrained(folder, sliding_window=13)
    found = scored(dataclasses.replace(source, model=other))
    assert found.verdict == "FAILED"
    assert found.reason.startswith("after token 13, the logits are off by")


def test_a_precision_that_ruins_the_text_is_degraded(source):
    assert scored(source, weight_dtype="bfp8").verdict == "ok"
    assert scored(source, weight_dtype="bfp4").verdict == "degraded"


def test_what_cannot_be_scored_is_refused(source, folder):
    assert "only by a language model" in refusal(tcomp.check, SAMPLES / "mlp.mlir", text=TEXT)
    assert "must be a str, got bytes" in refusal(tcomp.check, source, text=TEXT.encode())
    for text, has in (("", "0"), ("a" * 31, "31"), ("a" * 8193, "8,193")):
        assert f"32 to 8,192 tokens, and this has {has}" in refusal(tcomp.check, source, text=text)
    weightless = tcomp.pretrained(folder, context=CONTEXT, weights=False)
    for function in (tcomp.check, tcomp.interpret):
        assert "this source has no weights" in refusal(function, weightless)


@pytest.mark.filterwarnings("ignore")
def test_hugging_faces_own_export_is_ok(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, sliding_window=None)
    cache = {"batch_size": 1, "max_cache_len": CONTEXT}
    model.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    report = tcomp.check(convert_and_export_with_cache(model))
    assert report.ok, report
    assert "PyTorch" in str(report) and "followed a session for 3 steps" in str(report)
