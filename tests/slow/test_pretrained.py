"""Language models from transformers, against transformers' own greedy decoding."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

import tcomp
from tcomp.core.dtypes import DType
from tcomp.frontend.hf import text
from tcomp.frontend.hf.architectures import MODEL_TYPES
from tests.harness import cli, refusal
from tests.slow.language_models import VOCABULARY, config_of, rope, saved

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILIES = "gemma gemma2 gemma3_text gpt2 llama mistral phi phi3 qwen2 qwen3".split()  # noqa: SIM905


def prompt(length):
    return np.random.default_rng(length).integers(3, VOCABULARY, length).tolist()


def greedy(model, ids, count):
    ids = torch.tensor(ids)
    settings = {"attention_mask": torch.ones_like(ids), "do_sample": False}
    return model.generate(ids, max_new_tokens=count, **settings)[:, ids.shape[1] :].tolist()


def change(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


@pytest.fixture
def llama(tmp_path):
    return saved("llama", tmp_path / "llama")[0]


@pytest.fixture(scope="module")
def smol_tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOL)


@pytest.mark.parametrize("name", MODEL_TYPES)
def test_every_model_type_gives_transformers_tokens(name, tmp_path):
    folder, model = saved(name, tmp_path)
    source, prompts = tcomp.pretrained(folder, context=96), np.reshape(prompt(80), (4, 20)).tolist()
    texts = zip(prompts, greedy(model, prompts, 64), strict=True)
    ids, wanted = max(texts, key=lambda pair: len(set(pair[1])))
    assert len(set(wanted)) >= 12
    logits = model(torch.tensor([ids + wanted[:-1]])).logits[:, -1].detach()
    for target in ("cpu", "wormhole") if name in FAMILIES else ("cpu",):
        binary = tcomp.compile(source, target=target).to("numpy")
        assert tcomp.generate(binary, ids, max_new_tokens=64).tolist() == [wanted]
        whole = np.array([ids + wanted + [0] * 12])
        (found,) = binary.run(whole, [0], [83], function="prefill")
        np.testing.assert_allclose(found, logits, atol=1e-4 * logits.std())


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
def test_ragged_batches_in_chunks_from_a_file(target, tmp_path):
    folder, model = saved("ministral", tmp_path / "model")
    source = tcomp.pretrained(folder, batch=3, context=300)
    tcomp.compile(source, target=target).save(tmp_path / "model.tcb")
    binary = tcomp.load(tmp_path / "model.tcb")
    for lengths in [(1, 293, 180), (131, 131), (128,)]:
        prompts = [prompt(length) for length in lengths]
        found = tcomp.generate(binary, list(map(torch.tensor, prompts)), max_new_tokens=8)
        assert found.tolist() == [greedy(model, [ids], 8)[0] for ids in prompts]
    stored = (tmp_path / "model.tcb").read_bytes()
    assert str(tmp_path).encode() not in stored and sys.prefix.encode() not in stored
    assert greedy(source.model, prompts, 8) == found.tolist()


@pytest.mark.parametrize("pad", [None, 1])
def test_the_generation_config_is_followed(llama, pad):
    prompts, file = [prompt(20), prompt(21)[1:]], llama / "generation_config.json"
    load = transformers.AutoModelForCausalLM.from_pretrained
    plain = greedy(load(llama), prompts, 30)
    change(file, repetition_penalty=1.5, do_sample=True, temperature=9.0, _from_model_config=False)
    first, second = greedy(load(llama), prompts, 30)
    assert [first, second] != plain
    change(file, eos_token_id=[first[12], second[25]], pad_token_id=pad)
    wanted = greedy(load(llama), prompts, 30)
    binary = tcomp.compile(tcomp.pretrained(llama, batch=2, context=64), target="cpu").to("numpy")
    assert tcomp.generate(binary, torch.tensor(prompts), max_new_tokens=30).tolist() == wanted
    assert len(wanted[0]) < 30


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_configs_as_an_editor_saves_them(llama, encoding):
    change(llama / "generation_config.json", eos_token_id=[7, 9])
    for file in llama.glob("*config.json"):
        file.write_text(file.read_text(), encoding, newline="\r\n")
    assert tcomp.pretrained(llama, context=8).metadata["end_tokens"] == [7, 9]
    (llama / "generation_config.json").write_text('{"eos_token_id": 7,}')
    assert "cannot read its generation config" in refusal(tcomp.pretrained, llama)


def test_a_window_that_the_model_does_not_have_limits_its_context(llama):
    change(llama / "config.json", sliding_window=16)
    assert "limit of 16, its config's sliding_window" in refusal(
        tcomp.pretrained, llama, context=17
    )


def test_a_setting_that_is_not_followed_is_named(llama):
    change(llama / "generation_config.json", no_repeat_ngram_size=2)
    with pytest.warns(UserWarning, match="does not follow .* no_repeat_ngram_size=2"):
        tcomp.pretrained(llama, context=8)


def test_weights_that_are_not_used_are_named(tmp_path):
    saved("llama", tmp_path, num_hidden_layers=2)
    change(tmp_path / "config.json", num_hidden_layers=1)
    with pytest.warns(UserWarning, match="no use for the checkpoint's 9 weights: model.layers.1"):
        tcomp.pretrained(tmp_path, context=8)


def test_a_cache_too_large_to_hold_is_refused(llama):
    assert "the cache needs at least" in refusal(tcomp.pretrained, llama, batch=2**33)
    assert "a tensor may have" in refusal(tcomp.pretrained, llama, batch=2**70, weights=False)


def test_smollm2_gives_transformers_tokens(smol_tokenizer):
    source = tcomp.pretrained(SMOL, context=128, dtype="f32")
    ids = text.encoded(smol_tokenizer, "Tell me a long story about a lighthouse.", as_chat=True)
    (wanted,) = greedy(source.model, [ids], 64)
    assert len(wanted) == 64
    for target in ("cpu", "wormhole"):
        binary = tcomp.compile(source, target=target)
        assert tcomp.generate(binary, ids, max_new_tokens=64).tolist() == [wanted]


@pytest.mark.parametrize(
    ("stored", "asked", "loaded"),
    [("bfloat16", None, "bf16"), ("bfloat16", "f32", "f32"), ("float16", None, "f16")],
)
def test_the_checkpoints_own_type_is_the_default(stored, asked, loaded, llama):
    change(llama / "config.json", dtype=stored)
    binary = tcomp.compile(tcomp.pretrained(llama, context=32, dtype=asked), target="cpu")
    (logits,) = binary.to("numpy").run([[5]], function="decode")
    assert DType.of(logits.dtype).value == loaded
    assert tcomp.generate(binary.to("numpy"), [5], max_new_tokens=1) == logits.argmax()


def test_a_config_alone_is_sized_as_its_checkpoint_is(llama):
    whole = tcomp.compile(f"hf:{llama}", target="cpu").summary()
    (llama / "model.safetensors").unlink()
    status, printed, _ = cli("inspect", f"hf:{llama}", "--target=cpu", "--json")
    sized = json.loads(printed)
    assert (status, sized["weight_bytes"]) == (0, whole["weight_bytes"])
    assert sized["state_bytes"] == whole["state_bytes"] == 2 * 2 * 512 * 16 * 4 + 8
    binary = tcomp.compile(tcomp.pretrained(llama, context=8, weights=False), target="cpu")
    assert "without weights" in refusal(tcomp.generate, binary, [1])
    assert "cannot read its weights" in refusal(tcomp.pretrained, llama)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "mamba"}, "the model type 'mamba' is not one that tcomp takes"),
        ({"model_type": "t5"}, "the model type 't5' is not one"),
        ({"model_type": None}, "has no model_type"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "llama model is quantized"),
        ({"is_causal": False}, "not a causal decoder"),
        ({"use_bidirectional_attention": True}, "not a causal decoder"),
        ({"layer_types": ["linear_attention"]}, "has a layer of linear_attention"),
        (rope("proportional"), "the rope_type 'proportional'"),
        ({"hidden_size": "wide"}, "cannot read its config"),
        ({"num_hidden_layers": 2}, "lacks 9 weights: model.layers.1."),
        ({"vocab_size": 90}, "lm_head.weight is [96, 64], not its config's [90, 64]"),
    ],
)
def test_a_model_that_would_be_wrong_is_refused(settings, message, llama):
    change(llama / "config.json", **settings)
    assert message in refusal(tcomp.pretrained, llama)


@pytest.mark.parametrize(
    ("name", "limit"),
    [("gpt2", 512), ("olmo", 512), ("phi3", 256), ("qwen3", 1024)],
)
def test_a_context_past_the_models_limit_is_refused(name, limit, tmp_path):
    config_of(name).save_pretrained(tmp_path)
    message = refusal(tcomp.pretrained, tmp_path, context=limit + 1)
    assert f"{limit + 1:,} tokens is past this model's limit of {limit:,}" in message


def test_bad_files_are_refused(llama):
    weights = load_file(file := llama / "model.safetensors")
    save_file({key: weights[key] for key in weights if key != "lm_head.weight"}, file)
    assert "lacks 1 weight: lm_head.weight" in refusal(tcomp.pretrained, llama)
    file.write_bytes(file.read_bytes()[:-8])
    assert "cannot read its weights" in refusal(tcomp.pretrained, llama)
    assert "name the folder that holds config.json" in refusal(tcomp.pretrained, file)
    assert f"write hf:{llama}" in refusal(tcomp.inspect, llama)
    assert "no such folder" in refusal(tcomp.pretrained, llama / "absent")
    assert "has no config.json" in refusal(tcomp.pretrained, llama.parent)
    (llama / "config.json").write_text("{")
    assert "cannot read its config" in refusal(tcomp.pretrained, llama)


def test_no_code_of_a_repository_runs(llama):
    class Touches:
        def __reduce__(self):
            return open, (str(sign), "w")

    sign = llama / "ran"
    (llama / "own.py").write_text(f"open({str(sign)!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    change(llama / "config.json", auto_map=classes)
    assert type(tcomp.pretrained(llama, context=8).model) is transformers.LlamaForCausalLM
    (llama / "model.safetensors").unlink()
    torch.save({"lm_head.weight": Touches()}, llama / "pytorch_model.bin")
    assert "cannot read its weights" in refusal(tcomp.pretrained, llama)
    change(llama / "config.json", model_type="own")
    assert "needs the code in its repository" in refusal(tcomp.pretrained, llama)
    assert not sign.exists()


def test_text_comes_in_whole_characters(smol_tokenizer):
    said = " naïve 🦊 狐, isn't it ?"
    before, tokens = (smol_tokenizer(part)["input_ids"] for part in ("A", said))
    assert "\ufffd" in map(smol_tokenizer.decode, tokens)
    found = list(text.pieces(smol_tokenizer, before, tokens))
    assert "".join(found) == said and len(found) > 5


def with_words(folder):
    """A tokenizer whose word for token 7 is w7, and which spells a space as SentencePiece does."""
    words = {f"▁w{token}": token for token in range(VOCABULARY)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "▁w0"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    inner.decoder = tokenizers.decoders.Metaspace()
    template = "w1 {{ messages[0].content }}{{ ' w2' if add_generation_prompt }}"
    tokenizer = transformers.TokenizersBackend(tokenizer_object=inner, chat_template=template)
    tokenizer.save_pretrained(folder)


def test_the_command(llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(llama)
    chat, raw = (
        "".join(f" w{token}" for token in greedy(model, [ids], 6)[0]) + "\n"
        for ids in ([1, 8, 9, 2], [8, 9])
    )
    ask = ["--prompt", "w8 w9", "--max-new-tokens=6", "--device=numpy"]
    assert "tokenizer" in cli("generate", "hf:llama", *ask)[2]
    with_words(llama)
    assert "go past the context of 8" in cli("generate", "hf:llama", *ask, "--context=8")[2]
    words = [sys.executable, "-m", "tcomp", "generate", "hf:llama", *ask]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, chat.lstrip(), "")

    assert cli("compile", "hf:llama", "--batch=2", "--context=16", "--load-dtype=f32")[0] == 0
    assert cli("generate", "llama.tcb", *ask, "--raw") == (0, raw, "")
    assert "are for hf:" in cli("generate", "llama.tcb", *ask, "--context=32")[2]
    llama.rename("moved")
    assert "'llama' is not beside it" in cli("generate", "llama.tcb", *ask)[2]
    assert cli("generate", "llama.tcb", *ask, "--raw", "--tokenizer=moved") == (0, raw, "")
