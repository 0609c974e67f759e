"""A result that the precision ruins is never ok, and the report's remedy mends it."""

import re
import shlex

import numpy as np
import pytest

import tcomp
from tcomp.frontend.text import to_text
from tests.harness import cli, graph_of, normal, verdict_of

W = normal(32, 32) / 6


def cancelling(x):
    hidden = (x @ W).tanh()
    shifted = hidden + 1000
    return (shifted - 1000) @ W


def one_column(x):
    offsets = np.float32([0] * 31 + [200])
    return (x @ W + offsets) - offsets


def late_positions(x):
    times = np.where(np.arange(256)[:, None] < 250, 1, 96).astype(np.float32)
    return (x @ W + times * 2) - times * 2


def overflowing(x):
    return ((x @ W).abs() + 256 - 256).log()


def outliers(x):
    """Each group of sixteen has one weight that leaves the others no digits."""
    weight = W.copy()
    weight[:, ::16] = 50
    return (x @ x._graph.constant(weight, name="spiky"))[:, 1:16] @ W[:15]


@pytest.mark.parametrize(
    ("build", "flags", "words", "blamed"),
    [
        (cancelling, "--dtype bf16", "moves by", "ttir.(add|subtract)"),
        (one_column, "--dtype bf16", "in [:, 31]", "ttir.(add|subtract)"),
        (late_positions, "--dtype bf16", "in [25", "ttir.(add|subtract)"),
        (overflowing, "--dtype bf16", "are finite", "ttir.(add|subtract)"),
        (outliers, "--weight-dtype bfp8", "moves by", r"\S+  bfp"),
        (outliers, "--dtype bf16 --weight-dtype bfp4", "moves by", r"\S+  bfp"),
    ],
)
def test_the_report_blames_and_mends(build, flags, words, blamed, tmp_path):
    source = tmp_path / "my model.mlir"
    source.write_text(to_text(graph_of(build, (256, 32))._module(), locations=True))
    status, out, _ = cli("check", source, *flags.split())
    assert status == 1
    assert out.splitlines()[0].endswith(" degraded")
    assert words in out
    assert re.search(rf"adds to the results:\n +\S+  {blamed}", out)
    remedy = shlex.split(re.search(r"to mend it: add (.*) \(", out)[1])
    assert len(remedy) <= 6
    assert cli("check", source, *flags.split(), *remedy).status == 0


def test_it_is_the_precision_that_is_to_blame():
    graph = graph_of(cancelling, (8, 32))
    assert verdict_of(graph) == "ok"
    assert verdict_of(graph, dtype="bf16") == "degraded"
    assert verdict_of(graph, dtype="bf16", atol=1e3) == "degraded"


@pytest.mark.parametrize("options", [{"narrow": True}, {"dtype": "bf16"}])
def test_one_integer_that_no_longer_fits(options):
    graph, x = graph_of(lambda x: x * x, (100,), dtype="i64"), np.arange(100)
    assert verdict_of(graph, x, **options) == "ok"
    x[7] = 2**20
    text = str(tcomp.check(graph, x, **options))
    assert "degraded: 1 of 100 integers change" in text
    assert "ttir.multiply" in text.partition("to mend it: compile without")[2]


@pytest.mark.parametrize(
    "ending",
    [
        lambda y: (y.sigmoid() * 255 + 0.5).floor().astype("ui8"),
        lambda y: y.argmax(-1),
        lambda y: y.topk(8)[1],
        lambda y: y > 0,
    ],
    ids=["pixels", "argmax", "top-k", "threshold"],
)
def test_integers_may_step_and_near_ties_may_flip(ending):
    def network(x):
        return ending(x.conv2d(normal(16, 3, 3, 3) / 5).relu().conv2d(normal(32, 16, 3, 3) / 12))

    graph, x = graph_of(network, (1, 16, 16, 3)), normal(1, 16, 16, 3)
    assert (tcomp.compile(graph, dtype="bf16").run(x)[0] != tcomp.interpret(graph, x)[0]).any()
    assert verdict_of(graph, x, dtype="bf16") == "ok"


@pytest.mark.parametrize(
    "choose",
    [lambda y: y.argmax(-1), lambda y: y.topk(3)[1], lambda y: y.sort(-1)[1]],
    ids=["argmax", "top-k", "sort"],
)
def test_scores_that_share_an_offset_are_no_near_ties(choose):
    x, mask = normal(64, 32), np.float32([0] * 8 + [-1e9] * 24)
    assert verdict_of(graph_of(lambda x: choose(x @ W + 1000), x.shape), x, dtype="bf16") == (
        "degraded"
    )
    for offset in (3, mask):
        graph = graph_of(lambda x, offset=offset: choose(x @ W + offset), x.shape)
        assert verdict_of(graph, x, dtype="bf16") == "ok"


@pytest.mark.parametrize(("length", "verdict"), [(256, "ok"), (300, "degraded")])
def test_a_count_that_floats_carry_must_be_exact(length, verdict):
    ones = np.triu(np.ones((length, length), np.float32))
    graph = graph_of(lambda x: (x.astype("f32") @ ones).astype("i32"), (1, length), dtype="i32")
    assert verdict_of(graph, np.ones((1, length), np.int32), dtype="bf16") == verdict


@pytest.mark.parametrize("seed", range(4))
def test_a_window_may_fade_into_underflow(seed):
    window = np.exp(-(np.arange(128.0)[:, None] ** 2) / 50).astype(np.float32)
    graph = graph_of(lambda x: x @ W * window, (128, 32))
    assert verdict_of(graph, normal(128, 32, seed=seed), dtype="bf16") == "ok"


def test_a_faint_row_is_still_judged():
    window = np.exp(-np.arange(64, dtype=np.float32))[:, None]
    offsets = np.where(np.arange(64)[:, None] == 50, 512, 0).astype(np.float32)
    graph = graph_of(lambda x: (x @ W + offsets - offsets) * window, (64, 32))
    assert "in [50, :]" in str(tcomp.check(graph, normal(64, 32), dtype="bf16"))
