"""A script's state and weights, from one call to the next."""

import runpy
import sys
from functools import partial

import numpy as np
import pytest

import tcomp
from tcomp.backend.python import generate
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tests.backend.python import standin
from tests.pipelines.decoder import Decoder

CACHE, ENTRY = "tensor<1x1x32x32xf32>", "tensor<1x1x1x32xf32>"
MARKED = f"""
func.func @main(%cache: {CACHE} {{ttcore.argument_type = #ttcore.argument_type<kv_cache>}},
                %x: {ENTRY}, %at: tensor<1xi32>) -> ({CACHE}, tensor<1x1x32xf32>) {{
  %0 = "ttir.update_cache"(%cache, %x, %at) <{{batch_offset = 0 : i32}}>
    : ({CACHE}, {ENTRY}, tensor<1xi32>) -> {CACHE}
  %1 = "ttir.sum"(%0) <{{dim_arg = [3 : i32], keep_dim = false}}> : ({CACHE}) -> tensor<1x1x32xf32>
  return %0, %1 : {CACHE}, tensor<1x1x32xf32>
}}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """A source's `forward` and `reset`, on a device, and that device."""
    monkeypatch.setitem(sys.modules, "ttnn", standin.ttnn)

    def load(source):
        script, device = generate(lower(load_ttir(source), Options()), "w.npz"), standin.Device()
        (tmp_path / "model.py").write_text(script.text)
        with (tmp_path / "w.npz").open("wb") as file:
            script.weights.write(file)
        defined = runpy.run_path(str(tmp_path / "model.py"))
        return partial(defined["forward"], device), partial(defined["reset"], device), device

    return load


@pytest.mark.parametrize(
    "model",
    [Decoder(index="i64"), Decoder(context=70, width=24, users=3, window=4), Decoder("f16")],
    ids=["whole tiles", "ragged", "on the host"],
)
def test_calls_go_on_from_the_last_until_a_reset(load, model):
    forward, reset, _ = load(model.source())
    model.assert_run_by(forward)
    forward(np.zeros((model.users, 5), int), [3], [0] * model.users, function="prefill")
    reset()
    model.assert_run_by(forward)


def test_caches_and_weights_are_sent_once(load):
    model = Decoder(context=1024)
    forward, _, device = load(model.source())
    model.assert_run_by(forward)
    caches = 2 * 2 * 1024 * 32 * 2
    assert 0 < device.transferred - caches - model.table.nbytes < model.table.nbytes // 2


def test_a_call_that_fails_loses_the_state(load):
    forward, reset, _ = load((model := Decoder()).source())
    with pytest.raises(ValueError, match="index 64 is outside the 64 positions"):
        forward(np.zeros((1, 5), int), [60], [5], function="prefill")
    with pytest.raises(ValueError, match="call reset"):
        forward([[0]], function="decode")
    reset()
    model.assert_run_by(forward)


def test_a_cache_that_is_an_argument_may_be_passed(load):
    forward, _, _ = load(tcomp.parse(MARKED))
    x = np.ones((1, 1, 1, 32), np.float32)
    cache, sums = forward(np.full((1, 1, 32, 32), 2.0), x, [1])
    assert cache[0, 0, :3, 0].tolist() == [2, 1, 2]
    (sums,) = forward(3 * x, [2])
    assert sums[0, 0, :4].tolist() == [64, 32, 96, 64]


@pytest.mark.parametrize("dtype", ["bf16", "f16"], ids=["on the device", "on the host"])
def test_an_update_reaches_no_weight_and_no_other_state(load, dtype):
    ramp = np.arange(32 * 32).reshape(1, 1, 32, 32) % 7
    clear, step = tcomp.Graph(), tcomp.Graph()
    for name in "ab":
        clear.assign(clear.state(0 * ramp, dtype, name=name), clear.constant(ramp, dtype))
    a, b = (step.state(0 * ramp, dtype, name=name) for name in "ab")
    x, at = step.input((1, 1, 1, 32), dtype), step.input((1,), "i32")
    step.assign(a, a := a.update_cache(x, at))
    step.output(a, b)
    forward, _, _ = load({"clear": clear, "step": step})
    for position in (0, 1):
        forward(function="clear")
        a, b = forward(np.full((1, 1, 1, 32), 9.0), [position], function="step")
        assert np.flatnonzero((a != ramp).any(-1)).tolist() == [position]
        assert (b == ramp).all()
