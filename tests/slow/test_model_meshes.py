"""Language models, cut by their tensor-parallel plans."""

import json

import pytest

import tcomp
from tests.harness import SAMPLES
from tests.slow.language_models import VOCABULARY, saved
from tests.slow.test_pretrained import greedy, prompt

ODD = {"num_attention_heads": 6, "num_key_value_heads": 3, "head_dim": 16, "hidden_size": 96}


@pytest.mark.parametrize(
    ("name", "changes", "options"),
    [
        ("llama", {**ODD, "vocab_size": VOCABULARY + 5}, {"target": "n300"}),
        ("qwen2", {**ODD, "tie_word_embeddings": True}, {"target": "t3000"}),
        ("gpt2", {}, {"target": "p300"}),
        ("llama", {}, {"mesh": "2x2", "shard": "input_ids=0,-"}),
    ],
)
def test_a_cut_model_gives_transformers_tokens(tmp_path, name, changes, options):
    folder, model = saved(name, tmp_path, **changes)
    binary = tcomp.compile(tcomp.pretrained(folder, batch=2, context=32), **options)
    ids = [prompt(9), prompt(10)[1:]]
    assert tcomp.generate(binary, ids, max_new_tokens=8).tolist() == greedy(model, ids, 8)


def test_llama_70b_is_shared_out_with_two_reductions_a_layer(tmp_path):
    config = json.loads((SAMPLES / "llama-70b/config.json").read_text()) | {"num_hidden_layers": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    source = tcomp.pretrained(tmp_path, weights=False)
    summary = tcomp.inspect(source, target="t3000", weight_dtype="bfp8")
    width, table = 8192, 128256 * 8192
    products = table + 2 * width * (2 * width + 2 * 1024 + 3 * 28672)
    assert summary["weight_bytes"] == pytest.approx((2 * table + products * 17 / 16) / 8, rel=0.01)
    assert summary["state_bytes"] == pytest.approx(2 * 2 * 2048 * 128 * 2, rel=0.001)
    reductions = 2 * 2 + 1  # The last is the embedding's.
    for program, tokens in zip(summary["programs"], (128, 1), strict=True):
        moved = {"count": reductions, "bytes": reductions * tokens * width * 2}
        assert program["collectives"] == moved
