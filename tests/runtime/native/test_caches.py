"""KV caches are written in place where nobody can tell, and read only up to the position."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tcomp.runtime.native import threads
from tcomp.runtime.native.views import Weight
from tests.harness import normal, refusal
from tests.runtime.native.launching import kinds, launches, needs_vectors

pytestmark = needs_vectors

CACHE = (1, 2, 40, 16)
W = normal(32, 32, seed=1)


def at(position):
    return np.array([position], np.int32)


def model(count, dtype="f32"):
    """A layer that takes `count` tokens."""
    g = tcomp.Graph()
    x, start = g.input((count, 32), dtype), g.input((1,), "i32")
    cache = g.state(np.zeros(CACHE, DType(dtype).numpy), name="cache")
    heads = (x @ g.constant(W, dtype)).reshape(1, count, 2, 16)
    rows = heads.permute(0, 2, 1, 3)
    if count == 1:
        new = cache.update_cache(rows, start)
        g.output(heads.scaled_dot_product_attention_decode(new, new, start))
    else:
        new = cache.fill_cache(rows, start)
        g.output(rows.prefill_attention(new, new, start))
    g.assign(cache, new)
    return g


@pytest.mark.parametrize(("target", "dtype"), [("cpu", "f32"), ("wormhole", "bf16")])
@pytest.mark.parametrize("count", [1, 8])
def test_a_step_writes_its_rows_and_no_others(count, dtype, target):
    binary = tcomp.compile(model(count, dtype), target=target).to("native")
    session, x = binary.session(), normal(count, 32).astype(DType(dtype).numpy)
    session.run(x, at(0))
    before = session._values["cache"]
    session.run(x, at(count))
    assert np.shares_memory(session._values["cache"], before)
    assert kinds(binary).count("CacheWrite") == 1
    whole = [each for each in launches(binary) if each.arguments[0].shape == CACHE]
    assert len(whole) == 1, "nothing else writes as much as a cache"


def test_programs_share_their_panels():
    binary = tcomp.compile({"prefill": model(8), "decode": model(1)}, target="cpu").to("native")
    for name, count in (("prefill", 8), ("decode", 1)):
        binary.run(normal(count, 32), at(0), function=name)
    read = [view.buffer for each in launches(binary) for view in each.arguments]
    first, second = (buffer for buffer in read if isinstance(buffer, Weight))
    assert first is second


@pytest.mark.parametrize(("count", "position"), [(1, 40), (1, -1), (8, 33), (8, -2)])
def test_a_position_outside_is_refused_as_by_numpy(count, position):
    binary = tcomp.compile(model(count), target="cpu")
    native, by_numpy = (
        refusal(binary.to(device).run, normal(count, 32), at(position))
        for device in ("native", "numpy")
    )
    assert native == by_numpy and "outside the 40 positions" in native


@pytest.mark.parametrize(
    "use",
    [
        lambda old, new: (new, old),
        lambda old, new: (new * old,),
        lambda old, new: (new, old.permute(3, 2, 1, 0)[1:]),
        lambda old, new: ((old @ W[:16, :16]) + new,),
        lambda old, new: (new.sin() + old.reshape(2, -1).reshape(*CACHE),),
        lambda old, new: (new, old.fill_cache(new[:, :, 3:9] + 1)),
        lambda old, new: (new.fill_cache(new[:, :, 3:9], [5]),),
    ],
)
@pytest.mark.parametrize("source", [lambda x: x.cumsum(2), lambda x: x @ W[:16, :16]])
def test_a_cache_that_is_read_again_keeps_its_values(source, use):
    g = tcomp.Graph()
    old, row = source(g.input(CACHE, "f32")), g.input((1, 2, 1, 16), "f32")
    g.output(*use(old, old.update_cache(row, g.input((1,), "i32"))))
    binary, arrays = tcomp.compile(g, target="cpu"), (normal(*CACHE), normal(1, 2, 1, 16), at(4))
    pairs = zip(*(binary.to(device).run(*arrays) for device in ("native", "numpy")), strict=True)
    for got, wanted in pairs:
        np.testing.assert_allclose(got, wanted, atol=1e-3)


def test_an_argument_is_not_overwritten():
    g = tcomp.Graph()
    g.output(g.input(CACHE, "f32").update_cache(normal(1, 2, 1, 16), g.input((1,), "i32")))
    (got,) = tcomp.compile(g, target="cpu").to("native").run(cache := np.zeros(CACHE, "f4"), at(4))
    assert not cache.any() and np.flatnonzero(got.any((0, 1, 3))).tolist() == [4]


def attending(count, length, window=None):
    g = tcomp.Graph()
    k, v = (g.input((1, 2, length, 16), "f32") for _ in "kv")
    start = g.input((1,), "i32")
    if count == 1:
        q = g.constant(normal(1, 1, 6, 16))
        g.output(q.scaled_dot_product_attention_decode(k, v, start, sliding_window=window))
    else:
        q = g.constant(normal(1, 6, count, 16))
        g.output(q.prefill_attention(k, v, start, sliding_window=window))
    return tcomp.compile(g, target="cpu")


@pytest.mark.parametrize("count", [1, 40])
def test_a_nan_shows_only_if_some_query_sees_it(count):
    binary, last = attending(count, 100, window=20), 30 + count - 1
    native, by_numpy = binary.to("native"), binary.to("numpy")
    for operand in (0, 1):
        for position, shows in ((10, False), (11, True), (last, True), (last + 1, False)):
            caches = [normal(1, 2, 100, 16, seed=i) for i in (1, 2)]
            caches[operand][0, 1, position, 3] = np.nan
            (got,) = native.run(*caches, at(30))
            assert np.isnan(got).any() == shows
            np.testing.assert_allclose(got, by_numpy.run(*caches, at(30))[0], atol=1e-5)


@pytest.mark.parametrize("count", [1, 40])
def test_neither_the_context_nor_the_threads_change_a_bit(count, monkeypatch):
    caches, results = [normal(1, 2, 4000, 16, seed=i) for i in (1, 2)], []
    for length, workers in ((300, 1), (4000, 3)):
        monkeypatch.setattr(threads, "count", lambda workers=workers: workers)
        binary = attending(count, length).to("native")
        results.append(binary.run(*(x[:, :, :length] for x in caches), at(250)))
    np.testing.assert_equal(*results)
