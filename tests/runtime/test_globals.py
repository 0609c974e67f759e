from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.binary.writer import write
from tcomp.runtime import setup
from tests.harness import refusal

RANDOM = np.random.default_rng(0)
A, B = (RANDOM.standard_normal((64, 96), np.float32) for _ in range(2))


def layer(name, rows, weight, kept=None):
    g = tcomp.Graph(name)
    y = g.input((rows, 64)) @ g.constant(weight).exp()
    if kept:
        g.assign(state := g.state(np.zeros((32, 96), np.float32), name=kept), state + y.sum())
    g.output(y)
    return str(g)


def together(*programs):
    return tcomp.parse("\n// -----\n".join(programs))


@pytest.mark.parametrize("target", ["cpu", "wormhole", "npu2"])
@pytest.mark.parametrize("optimize", [True, False])
def test_programs_are_audited_beside_each_others_weights_and_state(target, optimize):
    def summary(*programs):
        return tcomp.inspect(together(*programs), target=target, optimize=optimize)

    alone = summary(first := layer("f", 32, A))
    same, other = summary(first, layer("g", 32, A)), summary(first, layer("g", 32, B, "s"))
    assert alone["weight_bytes"] >= A.nbytes
    assert (same["weight_bytes"], same["peak_bytes"]) == (
        alone["weight_bytes"],
        alone["peak_bytes"],
    )
    assert (other["weight_bytes"], other["state_bytes"]) == (2 * alone["weight_bytes"], 32 * 96 * 4)
    beside = other["programs"][0]["peak_bytes"]["dram"] - alone["peak_bytes"]["dram"]
    assert beside == alone["weight_bytes"] + other["state_bytes"]


def test_programs_that_fit_one_by_one_may_not_fit_together():
    def holding(name):
        g = tcomp.Graph(name)
        cache = g.state(np.broadcast_to(bfloat16(0), (1, 32, 2**20, 128)), name=name)
        g.assign(cache, cache.update_cache(g.input((1, 32, 1, 128), "bf16"), g.input((1,), "i32")))
        return str(g)

    assert tcomp.inspect(together(holding("a")))["state_bytes"] == 8 << 30
    assert tcomp.inspect(together(holding("a"), holding("a").replace("@a", "@b")))["fits"]
    assert not tcomp.inspect(both := together(holding("a"), holding("b")))["fits"]
    assert "@a does not fit wormhole: here it needs 16.0 GiB" in refusal(tcomp.compile, both)


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
def test_a_shared_weight_is_stored_and_set_up_once(target, tmp_path, monkeypatch):
    tcomp.compile(together(layer("f", 32, A), layer("g", 1, A)), target=target).save(tmp_path / "a")
    assert (tmp_path / "a").read_bytes().count(A.tobytes()) == 1
    binary, load, made = tcomp.load(tmp_path / "a"), setup._load, []
    monkeypatch.setattr(setup, "_load", lambda *a: made.append(a[1].op.name) or load(*a))
    for name, rows in (("g", 1), ("f", 32)):
        (y,) = binary.run(x := np.ones((rows, 64), np.float32), function=name)
        np.testing.assert_allclose(y, x @ np.exp(A), rtol=1e-5)
    assert made.count("ttnn.exp") == 1


def test_programs_must_agree_on_a_state():
    first, g = layer("f", 32, A, "s"), tcomp.Graph("h")
    g.output(g.state(np.ones((32, 96), np.float32), name="s"))
    assert "starts from different values in @f and @h" in refusal(
        tcomp.compile, together(first, str(g))
    )
    g = tcomp.Graph("h")
    g.output(g.state(np.zeros(3, np.float32), name="s"))
    assert "state 's' is 32x96xf32 and 3xf32" in refusal(tcomp.compile, together(first, str(g)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda p: replace(p, state={}),
        lambda p: replace(p, state={"s": np.zeros(3, np.float32)}),
        lambda p: replace(p, programs=(replace(q := p.programs[0], outputs=q.outputs[:1]),)),
        lambda p: replace(p, programs=(replace(p.programs[0], globals={10**6: 0}),)),
    ],
)
def test_a_file_whose_globals_disagree_is_refused(damage, tmp_path):
    with (tmp_path / "a.tcb").open("wb") as file:
        write(damage(tcomp.compile(together(layer("f", 32, A, "s")))._package), file)
    assert "the binary is malformed" in refusal(tcomp.load, tmp_path / "a.tcb")
