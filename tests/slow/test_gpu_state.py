"""State, the ops on caches and whole language models, on GPUs and NPUs."""

import numpy as np
import pytest
import torch

import tcomp
from tcomp.runtime.devices.gpu.listing import listing
from tests.harness import normal, refusal
from tests.runtime.gpu.assemblers import assert_assembles
from tests.runtime.gpu.test_state import HEADS, WIDTH, attended, stepper
from tests.slow.language_models import saved

PLACES = [("sm_80", "emulator", False), ("gfx942", "cpu", False), ("sm_90a", "cpu", True)]
each_place = pytest.mark.parametrize(("target", "device", "strict"), PLACES)


def swapping(g, a, b, row, at):
    return b, a, a


def reading_the_old_value_later(g, a, b, row, at):
    return a.update_cache(row, at), b + a.permute(0, 1, 3, 2), a.sum(2)


def writing_into_the_other(g, a, b, row, at):
    return b.update_cache(row, at), a.update_cache(row, at).update_cache(-row, at + 1), row


def writing_twice_from_one(g, a, b, row, at):
    first = a.update_cache(row, at)
    return first, first.update_cache(-row, at + 1), first


def writing_into_a_shared_product(g, a, b, row, at):
    product = a @ b
    return product.update_cache(row, at), product, row


def by_way_of_the_host(g, a, b, row, at):
    return (-a).sort(-1)[0], g.constant(np.ones(a.shape, "f")), b.sort(-2)[0]


@pytest.mark.parametrize(
    "step",
    [
        swapping,
        reading_the_old_value_later,
        writing_into_the_other,
        writing_twice_from_one,
        writing_into_a_shared_product,
        by_way_of_the_host,
    ],
)
def test_no_update_is_seen_too_soon(step):
    g, start = tcomp.Graph(), np.arange(32, dtype="f").reshape(2, 1, 1, 4, 4) % 5
    a, b = g.state(start[0], name="a"), g.state(start[1], name="b")
    next_a, next_b, result = step(g, a, b, g.input((1, 1, 1, 4)), g.input((1,), "i32"))
    g.assign(a, next_a)
    g.assign(b, next_b)
    g.output(result)
    ours = tcomp.compile(g, target="sm_80").to("emulator").session()
    numpys = tcomp.compile(g, target="cpu").to("numpy").session()
    for at in (1, 2):
        inputs = np.full((1, 1, 1, 4), -at, "f"), np.array([at], "i4")
        np.testing.assert_equal(ours.run(*inputs), numpys.run(*inputs))
        np.testing.assert_equal(ours.state(), numpys.state())


@pytest.mark.parametrize("target", ["sm_80", "gfx942", "gfx1100", "npu1", "npu2"])
def test_a_simulated_session_may_be_strict_at_any_step(target):
    session, steps = tcomp.compile(stepper(4), target=target).session(), []
    for seed, strict in enumerate((True, False, False, True)):
        steps.append(normal(1, 1, HEADS, WIDTH, seed=seed))
        (found,) = session.run(steps[-1], strict=strict)
        np.testing.assert_allclose(found[0, 0], attended(steps), atol=1e-5)


def attending(count, window, dtype, index):
    """One of two users writes `count` rows of a cache of 20, and both attend."""
    g = tcomp.Graph()
    cache, x = g.input((2, 2, 20, 8), dtype), g.input((2, 4, count, 8), dtype)
    start = g.input((2 if count == 1 else 1,), index)
    if count == 1:
        cache = cache.update_cache(x[1:, :2], start[1:], batch_offset=1)
        decode = x.permute(2, 0, 1, 3).scaled_dot_product_attention_decode
        g.output(decode(cache, cache, start, sliding_window=window), cache)
    else:
        cache = cache.fill_cache(x[1:, :2], start, batch_offset=1)
        g.output(x.prefill_attention(cache, cache, start, sliding_window=window), cache)
    return g


@each_place
@pytest.mark.parametrize(
    ("starts", "count", "window", "dtype", "index"),
    [
        ([0, 19], 1, None, "f32", "i32"),
        ([9, 2], 1, 4, "f16", "u32"),
        ([15], 5, None, "f16", "i64"),
        ([7], 5, 3, "f32", "i32"),
    ],
)
def test_attention_reads_only_what_it_sees(
    target, device, strict, starts, count, window, dtype, index
):
    graph, starts = (
        attending(count, window, dtype, index),
        np.array(starts, f"{index[0]}{int(index[1:]) // 8}"),
    )
    cache, x = (
        normal(*shape).astype(f"float{dtype[1:]}") for shape in [(2, 2, 20, 8), (2, 4, count, 8)]
    )
    for user, start in enumerate(np.resize(starts, 2).tolist()):
        cache[user, :, start + count :] = np.nan
        cache[user, :, : max(start + 1 - (window or 20), 0)] = np.inf
    binary = tcomp.compile(graph, target=target, fallback=False).to(device)
    found, wanted = (
        binary.run(cache, x, starts, strict=strict),
        tcomp.interpret(graph, cache, x, starts),
    )
    assert np.isfinite(found[0]).all()
    np.testing.assert_allclose(found[0], wanted[0], atol=4e-3 if dtype == "f16" else 1e-5)
    np.testing.assert_array_equal(found[1], wanted[1])
    for outside in (21 - count, np.iinfo(starts.dtype).max, -1)[: 2 + (index != "u32")]:
        starts[0] = outside
        assert "is outside the 20 positions of the cache" in refusal(binary.run, cache, x, starts)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return saved("llama", tmp_path_factory.mktemp("llama"), num_hidden_layers=1)


@pytest.fixture(scope="module")
def in_f32(llama):
    return tcomp.pretrained(llama[0], context=32)


@pytest.fixture(scope="module")
def in_bf16(llama):
    return tcomp.pretrained(llama[0], context=32, dtype="bf16")


@pytest.mark.parametrize(
    ("target", "device"),
    [("sm_80", "cpu"), ("sm_80", "emulator"), ("gfx942", "cpu"), ("npu2", "cpu")],
)
def test_a_llama_gives_transformers_tokens(llama, in_f32, target, device):
    ids = torch.tensor([[5, 80, 33, 12, 7, 61, 40]])
    wanted = llama[1].generate(ids, max_new_tokens=6, do_sample=False)[:, 7:].tolist()
    binary = tcomp.compile(in_f32, target=target).to(device)
    assert tcomp.generate(binary, ids[0].tolist(), max_new_tokens=6).tolist() == wanted
    assert len(set(wanted[0])) > 3


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_llama_in_bf16_is_all_kernels_and_holds_each_weight_once(
    llama, in_bf16, target, tmp_path
):
    binary = tcomp.compile(in_bf16, target=target, fallback=False)
    assert 1 <= binary.summary()["weight_bytes"] / (2 * llama[1].num_parameters()) < 1.06
    text = listing(binary._package)
    assert "scatter_" in text and assert_assembles(text, target, tmp_path) > 20
