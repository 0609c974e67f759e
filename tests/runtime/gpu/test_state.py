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


def writer(context):
    g = tcomp.Graph()
    cache = g.state(np.zeros((1, HEADS, context, WIDTH), "f"), name="cache")
    g.assign(cache, cache.update_cache(g.input((1, HEADS, 1, WIDTH)), g.input((1,), "i32")))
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


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
def test_programs_of_any_length_pack_a_weight_alike(target):
    weight = np.random.default_rng(0).integers(-1, 2, (250, 4096)).astype(ml_dtypes.bfloat16)
    programs = {
        f"rows{rows}": graph_of(lambda x: x @ weight, (rows, 250), dtype="bf16")
        for rows in (1, 512)
    }
    held = tcomp.compile(programs, target=target).summary()["weight_bytes"]
    assert held == pytest.approx(256 * 4096 * 2, abs=16)  # Whole tiles, and the zero that pads.


def test_programs_upload_a_weight_once_and_take_turns_with_a_workspace(standin):
    machine, weight = standin(), normal(16, 16)
    programs = {f"rows{n}": graph_of(lambda x: x @ weight, (n, 16)) for n in (1, 64)}
    binary = tcomp.compile(programs, target="sm_80").to("cuda")
    for rows in (1, 64, 1):
        (y,) = binary.run(x := normal(rows, 16), function=f"rows{rows}")
        np.testing.assert_allclose(y, x @ weight, atol=1e-5)
        assert machine.alive["memory"] == 2


@pytest.mark.parametrize("target", ["sm_80", "npu2"])
def test_a_cache_counts_once_and_is_no_transfer(target):
    small, large = (tcomp.compile(writer(length), target=target).summary() for length in (64, 4096))
    assert large["state_bytes"] == 4096 * HEADS * WIDTH * 4
    assert large["state_bytes"] <= large["peak_bytes"]["dram"] < 1.1 * large["state_bytes"]
    assert small["programs"][0]["transfers"] == large["programs"][0]["transfers"]


def test_programs_that_fit_alone_may_not_fit_together():
    def holder(name):
        g = tcomp.Graph()
        cache = g.state(np.broadcast_to(np.float32(0), (1, 1, 1 << 16, 7 << 13)), name=name)
        g.assign(cache, cache.update_cache(g.input((1, 1, 1, 7 << 13)), 0))
        return g

    programs = {name: holder(name) for name in "abc"}  # 14 GiB each, of 38.
    assert tcomp.compile(dict(list(programs.items())[:2]), target="sm_80").summary()["fits"]
    assert "does not fit sm_80" in refusal(tcomp.compile, programs, target="sm_80")
