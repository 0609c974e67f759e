"""Sessions on a GPU's own kernels: state stays in its memory, and programs share their weights."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tcomp
from tests.harness import cli, graph_of, normal, refusal

HEADS, WIDTH = 2, 8


def stepper(context, dtype="f32"):
    """It writes a row of its cache, attends to the rows so far, and moves on."""
    g = tcomp.Graph()
    cache = g.state(np.full((1, HEADS, context, WIDTH), np.nan), dtype, name="cache")
    position, x = g.state([0], "i32", name="position"), g.input((1, 1, HEADS, WIDTH), dtype)
    g.assign(cache, new := cache.update_cache(x.permute(0, 2, 1, 3), position))
    g.assign(position, position + 1)
    g.output(x.scaled_dot_product_attention_decode(new, new, position))
    return g


def attended(steps):
    rows = np.concatenate(steps).reshape(-1, HEADS, WIDTH)
    weights = np.exp(np.einsum("hw,khw->kh", rows[-1], rows) / np.sqrt(WIDTH))
    return np.einsum("kh,khw->hw", weights / weights.sum(0), rows)


def assert_steps(session, count=3, seed=0):
    steps = []
    for step in range(count):
        steps.append(normal(1, 1, HEADS, WIDTH, seed=seed + step))
        np.testing.assert_allclose(session.run(steps[-1])[0][0, 0], attended(steps), atol=1e-5)
    return steps


def test_a_step_copies_and_allocates_the_same_whatever_the_cache(cuda):
    copied = []
    for context in (4, 64):
        session = tcomp.compile(stepper(context), target="sm_80").to("cuda").session()
        steps = assert_steps(session)
        cuda.calls.clear()
        session.run(steps[0])
        copied.append([arguments[2] for name, arguments in cuda.calls if "Memcpy" in name])
        assert not cuda.count("cuMemAlloc_v2") and not cuda.count("cuGraphCreate")
        assert session.state()["position"] == 4
    assert copied[0] == copied[1] and max(copied[0]) == steps[0].nbytes


def test_an_update_launches_threads_only_for_its_row(tmp_path):
    (source := tmp_path / "a.mlir").write_text(str(stepper(4096)))
    lines = cli("compile", source, "--emit", "ptx").out.splitlines()
    launches = [line for line in lines if ": tensor.scatter" in line or ": func.return" in line]
    assert any("scatter_" in line for line in launches)
    assert all("<<<1, 32, " in line for line in launches)


def test_threads_have_sessions_of_their_own_which_free_their_memory(standin):
    machine, binary = standin(), tcomp.compile(stepper(4), target="sm_80").to("cuda")
    assert_steps(binary.session())
    idle = machine.alive.copy()
    assert_steps(session := binary.session())
    assert machine.alive["memory"] == idle["memory"] + 2
    del session
    assert machine.alive == idle
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda seed: assert_steps(binary.session(), seed=seed), (1, 5, 9)))


def test_a_step_past_the_cache_is_refused():
    session = tcomp.compile(stepper(4), target="sm_80").to("emulator").session()
    x, *_ = assert_steps(session, 4)
    assert "index 4 is outside the 4 positions of the cache" in refusal(session.run, x)
    session.reset()
    assert_steps(session)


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


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
def test_programs_of_any_length_pack_a_weight_alike(target):
    weight = np.random.default_rng(0).integers(-1, 2, (256, 4096)).astype(ml_dtypes.bfloat16)
    programs = {
        f"rows{rows}": graph_of(lambda x: x @ weight, (rows, 256), dtype="bf16")
        for rows in (1, 512)
    }
    held = tcomp.compile(programs, target=target).summary()["weight_bytes"]
    assert held == pytest.approx(weight.nbytes, abs=16)  # And the zeros that pad.
