"""`generate`, on a model whose next token is a checksum of every token before it."""

import functools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.runtime.session import Session
from tests.harness import SAMPLES, cli, refusal

BATCH, CHUNK, CONTEXT, VOCABULARY, PAD = 3, 32, 80, 53, 0


def following(tokens):
    return sum(token * (i + 1) + 1 for i, token in enumerate(tokens)) % VOCABULARY


def expected(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(following(tokens))
    return tokens[len(prompt) :]


def program(name):
    """Its logits fall by one at each token from the checksum on, and stay positive."""
    g = tcomp.Graph()
    cache = g.state(np.zeros((BATCH, CONTEXT), np.int64), name="cache")
    position = g.state(np.zeros((BATCH, 1), np.int64), name="position")
    if name == "prefill":
        ids, start, lengths = (g.input(shape, "i64") for shape in [(BATCH, CHUNK), (1,), (BATCH,)])
        places = (start + g.arange(CHUNK, dtype="i64")).broadcast_to(ids.shape)
        ends = lengths.minimum(start + CHUNK).reshape((BATCH, 1))
    else:
        ids, places, ends = g.input((BATCH, 1), "i64"), position, position + 1
    g.assign(cache, tokens := cache.scatter(places, ids, 1))
    g.assign(position, ends)
    index = g.arange(CONTEXT, dtype="i64")
    total = ((tokens * (index + 1) + 1) * (index < ends).typecast("i64")).sum(1)
    checksum = total.reshape((BATCH, 1)).remainder(VOCABULARY)
    behind = (g.arange(VOCABULARY, dtype="i64") + VOCABULARY - checksum).remainder(VOCABULARY)
    g.output(100 - behind.typecast("f32"))
    return g


@functools.cache
def package():
    programs = {name: program(name) for name in ("prefill", "decode")}
    return tcomp.compile(programs, target="cpu")._package


def model(**changes):
    metadata = {"context": CONTEXT, "end_tokens": (), "pad_token": PAD, "repetition_penalty": 1.0}
    return tcomp.Binary(replace(package(), metadata=metadata | changes), "numpy")


def prompt(length):
    return np.random.default_rng(length).integers(0, VOCABULARY, length).tolist()


@pytest.fixture
def runs(monkeypatch):
    """The programs that sessions have run."""
    names, run = [], Session.run

    def recorded(session, *arrays, function):
        names.append(function)
        return run(session, *arrays, function=function)

    monkeypatch.setattr(Session, "run", recorded)
    return names


def test_a_prompt_of_any_length_up_to_the_context():
    binary = model()
    for length in range(1, CONTEXT + 1):
        count = min(3, CONTEXT - length + 1)
        found = tcomp.generate(binary, prompt(length), max_new_tokens=count)
        assert found.tolist() == [expected(prompt(length), count)]


@pytest.mark.parametrize("lengths", [(1, 33, 76), (76, 48, 49), (64, 65), (33, 33, 33), (2, 1)])
def test_each_row_is_as_it_would_be_alone(lengths):
    prompts = [np.roll(prompt(length), row) for row, length in enumerate(lengths)]
    found = tcomp.generate(model(), prompts, max_new_tokens=5)
    assert (found.tolist(), found.dtype) == ([expected(row, 5) for row in prompts], np.int64)


@pytest.mark.parametrize(
    ("length", "chunks", "steps"), [(2, 0, 2), (3, 1, 0), (34, 1, 2), (35, 2, 0), (80, 3, 0)]
)
def test_a_short_remainder_is_decoded(length, chunks, steps, runs):
    tcomp.generate(model(), prompt(length), max_new_tokens=1)
    assert runs == ["prefill"] * chunks + ["decode"] * steps


@pytest.mark.parametrize("given", [[4, 5], (4, 5), [[4, 5]], np.uint8([4, 5]), np.int32([[4, 5]])])
def test_the_forms_of_a_prompt(given):
    assert tcomp.generate(model(), given, max_new_tokens=2).tolist() == [expected([4, 5], 2)]


def test_the_default_and_the_least_count():
    assert tcomp.generate(model(), prompt(70)).tolist() == [expected(prompt(70), 11)]
    assert tcomp.generate(model(), [[1], [2]], max_new_tokens=0).shape == (2, 0)


def test_rows_are_padded_after_an_end_token_and_stop_together(runs):
    early, late = expected(prompt(7), 2), expected(prompt(6), 4)
    binary = model(end_tokens=(early[-1], late[-1]), pad_token=-1)
    found = tcomp.generate(binary, [prompt(7), prompt(6)], max_new_tokens=20)
    assert found.tolist() == [[*early, -1, -1], late]
    assert runs == ["prefill", "decode", "decode", "decode"]


def test_a_penalty_passes_over_the_tokens_seen():
    tokens = prompt(30)
    for _ in range(12):
        order = np.roll(np.arange(VOCABULARY), -following(tokens)).tolist()
        tokens.append(next(token for token in order if token not in tokens))
    found = tcomp.generate(model(repetition_penalty=4.0), tokens[:30], max_new_tokens=12)
    assert found.tolist() == [tokens[30:]] != [expected(tokens[:30], 12)]


@pytest.mark.parametrize(
    ("given", "count", "message"),
    [
        (
            prompt(70),
            12,
            "70 tokens and 12 new ones go past the context of 80, which has room for 11",
        ),
        ([[1], prompt(81)], None, "a prompt of 81 tokens goes past the context of 80"),
        ([1], -1, "max_new_tokens must be an integer of at least 0, got -1"),
        ([1], 2.0, "got 2.0"),
        ([], 1, "a prompt is empty"),
        ([[1], []], 1, "a prompt is empty"),
        (np.zeros((0, 4), int), 1, "a prompt is empty"),
        ([1, 53], 1, "the token 53 is outside the vocabulary of 53"),
        ([-1], 1, "the token -1 is outside"),
        ([1.0], 1, "integer token ids, got shape (1,) and type float64"),
        ([[[1]]], 1, "integer token ids, got shape (1, 1)"),
        ([[1], 2], 1, "integer token ids, got shape ()"),
        ("Hello", 1, "the token ids that a tokenizer gives, got str"),
        ([[1]] * 4, 1, "there are 4 prompts, and the binary's batch is 3"),
    ],
)
def test_what_is_refused_before_any_work(given, count, message, runs):
    assert message in refusal(tcomp.generate, model(), given, max_new_tokens=count)
    assert runs == []


def test_only_a_language_model_generates(tmp_path):
    assert "got str" in refusal(tcomp.generate, "model.tcb", [1])
    tcomp.Binary(package()).save(tmp_path / "bare.tcb")
    for file, message in [
        (tmp_path / "bare.tcb", "(@prefill, @decode) is not a language model"),
        (SAMPLES / "mlp.mlir", "hf:NAME_OR_FOLDER or a .tcb file, and this is neither"),
    ]:
        status, _, complaint = cli("generate", file, "--prompt", "Hello")
        assert status == 2 and message in complaint


def test_a_saved_binary_needs_no_compiler_and_no_framework(tmp_path):
    model().save(tmp_path / "model.tcb")
    script = """if True:
        import sys, tcomp
        binary = tcomp.load("model.tcb").to("numpy")
        print(tcomp.generate(binary, [4, 5, 6], max_new_tokens=3).tolist())
        assert not {"torch", "transformers", "xdsl"} & sys.modules.keys()
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == f"{[expected([4, 5, 6], 3)]}\n"


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install 'tcomp[hf]'" in refusal(tcomp.pretrained, "any/model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch": 0}, "batch must be an integer of at least 1, got 0"),
        ({"context": "long"}, "context must be an integer of at least 1, got 'long'"),
        ({"dtype": "int8"}, "a model is loaded as f32 or bf16, got 'int8'"),
    ],
)
def test_bad_settings_are_refused_before_any_import(settings, message):
    assert message in refusal(tcomp.pretrained, "any/model", **settings)
