"""Where a Tenstorrent binary keeps its state, and in which type."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import tcomp
from tcomp.binary.globals import state_ports
from tcomp.core.options import Options
from tcomp.frontend.text import to_text
from tcomp.layout.placement import ON_HOST, Space
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.pipelines.tt_mlir import export
from tcomp.runtime.audit import audit
from tests.harness import refusal
from tests.pipelines.decoder import Decoder

ON_CACHES = ("_cache", "attention", "_decode", "deallocate")
CASES = {
    "bf16": (Decoder(), {}, "bf16", Space.DRAM),
    "ragged": (Decoder(context=70, width=24, users=3, window=4), {}, "bf16", Space.DRAM),
    "i64": (Decoder(index="i64"), {}, "bf16", Space.DRAM),
    "f32": (Decoder("f32"), {}, "f32", Space.HOST),
    "f16": (Decoder("f16"), {}, "f16", Space.HOST),
    "-O0": (Decoder("f32"), {"optimize": False}, "f32", Space.HOST),
    "narrow": (Decoder("f32"), {"narrow": True}, "bf16", Space.DRAM),
    "narrow f16": (Decoder("f16", index="i64"), {"narrow": True}, "bf16", Space.DRAM),
    "mixed": (Decoder("f32"), {"dtype": "bf16"}, "bf16", Space.DRAM),
    "mixed on cpu": (Decoder("f32"), {"dtype": "bf16", "target": "cpu"}, "bf16", None),
}


def package_of(source, **options):
    return lower(load_ttir(source), Options(**options))


@pytest.mark.parametrize(("model", "options", "dtype", "space"), CASES.values(), ids=CASES)
def test_only_updates_and_attention_touch_a_cache(model, options, dtype, space):
    package = package_of(model.source(), **options)
    for program in package.programs:
        (cache,) = {
            program.tensors[p.tensor] for p in state_ports(program) if p.state != "position"
        }
        assert cache.spec.dtype == dtype
        assert space in (None, cache.placement.space)
        whole = {i for i, each in enumerate(program.tensors) if each.spec.shape == cache.spec.shape}
        touching = [op.name for op in program.ops if whole.intersection(op.operands)]
        assert len(touching) == 3
        assert all(name.endswith(ON_CACHES) for name in touching)
    model.assert_run_by(tcomp.Binary(package).session().run)


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_transfers_do_not_grow_with_the_cache(dtype):
    short, long = (audit(package_of(Decoder(dtype, context).source())) for context in (64, 4096))
    assert [u.transferred for u in short.usages] == [u.transferred for u in long.usages]


def test_matmuls_on_a_cache_of_f16_join_it_on_the_host():
    def transferred(context):
        g = tcomp.Graph()
        x, at = g.input((1, 2, 1, 32), "f16"), g.input((1,), "i32")
        cache = g.state(np.zeros((1, 2, context, 32)), "f16")
        g.assign(cache, new := cache.update_cache(x, at))
        is_seen = g.constant(np.arange(context), "i32") <= at
        g.output(is_seen.where(x @ new.permute(0, 1, 3, 2), -np.inf).softmax(-1) @ new)
        return tcomp.inspect(g)["programs"][0]["transfers"]

    assert transferred(64) == transferred(1024)


def test_strict_mode_keeps_state():
    model = Decoder(context=70, width=24, users=2)
    model.assert_run_by(partial(tcomp.compile(model.source()).session().run, strict=True))


def test_an_index_of_64_bits_does_not_wrap_into_the_table():
    binary = tcomp.compile(Decoder(index="i64").source())
    assert "outside the 40 rows" in refusal(lambda: binary.run([[2**32]], function="decode"))


def test_a_total_stays_in_f32():
    g = tcomp.Graph()
    total = g.state(np.full(4, 256, np.float32), name="total")
    g.assign(total, total + g.input((4,)))
    session = tcomp.compile(g, dtype="bf16").session()
    for _ in range(3):
        session.run(np.ones(4, np.float32))
    np.testing.assert_array_equal(
        session.state()["total"], np.full(4, 259, np.float32), strict=True
    )


def test_state_is_held_to_the_end_of_a_run():
    g = tcomp.Graph()
    state = g.state(np.zeros((256, 256), np.float32), name="a")
    g.assign(state, state.exp().sin().cos())
    summary = tcomp.inspect(g)
    assert summary["peak_bytes"]["dram"] == 3 * summary["state_bytes"]


def test_programs_must_agree_on_a_placement():
    on_device = package_of(Decoder().source())
    decode = on_device.programs[1]
    moved = {port.tensor for port in state_ports(decode) if port.state == "keys"}
    tensors = [
        t._replace(placement=ON_HOST) if i in moved else t for i, t in enumerate(decode.tensors)
    ]
    programs = on_device.programs[0], replace(decode, tensors=tuple(tensors))
    message = refusal(audit, replace(on_device, programs=programs))
    assert "state 'keys' must have one placement" in message


@pytest.mark.parametrize("stage", ["ttir", "ttnn"])
def test_text_for_tt_mlir_reads_back_with_its_state(stage):
    model = Decoder(context=70, width=24, users=2, window=4)
    export(stage, module := load_ttir(model.source()), Options(fallback=False))
    text = to_text(module)
    assert "prefill_attention" not in text
    assert "fill_cache" not in text
    assert ("paged_update_cache" in text) == ("sliding_window_size" in text) == (stage == "ttnn")
    model.assert_run_by(tcomp.compile(tcomp.parse(text)).session().run)
