"""Weights and caches on a mesh: a layer whose heads are cut, against the whole layer."""

import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import tcomp
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.runtime.binary import Binary
from tcomp.runtime.mesh.stacking import _Rewrite
from tcomp.runtime.native import packing
from tests.harness import graph_of, normal, refusal
from tests.runtime.mesh.on_chips import assert_as_on_one_chip, presharded
from tests.runtime.native.launching import needs_vectors

MESH, USERS, LENGTH, WIDTH = Mesh(1, 2), 2, 40, 16
W = normal(32, 4 * WIDTH, seed=1) / 4
DEVICES = ["numpy", pytest.param("native", marks=needs_vectors)]


def layer(count, weight):
    """It takes `count` tokens of each user, and has the heads that `weight` gives."""
    g, heads = tcomp.Graph(), weight.shape[1] // WIDTH
    x, start = g.input((USERS, count, 32), "f32"), g.input((USERS if count == 1 else 1,), "i32")
    cache = g.state(np.zeros((USERS, heads, LENGTH, WIDTH), np.float32), name="cache")
    rows = (x @ g.constant(weight)).reshape(USERS, count, heads, WIDTH)
    if count == 1:
        new = cache.update_cache(rows.permute(1, 2, 0, 3), start)
        query = rows.permute(1, 0, 2, 3)
        g.output(query.scaled_dot_product_attention_decode(new, new, start).permute(1, 2, 0, 3))
    else:
        new = cache.fill_cache(query := rows.permute(0, 2, 1, 3), start)
        g.output(query.prefill_attention(new, new, start))
    g.assign(cache, new)
    return g


def compiled(weight, weight_dtype):
    return tcomp.compile(
        {"prefill": layer(8, weight), "decode": layer(1, weight)}, weight_dtype=weight_dtype
    )


@cache
def uncut(weight_dtype):
    return compiled(W, weight_dtype).to("numpy")


@cache
def by_heads(weight_dtype):
    """Each chip's package, made one: its weights are stacked, and its results are halves."""
    first, second = (compiled(half, weight_dtype)._package for half in np.split(W, 2, 1))

    def stacked(op, other):
        if (key := {"ttnn.constant": "value", "bfp.constant": "data"}.get(op.name)) is None:
            return op
        both = np.stack([op.attributes[key], other.attributes[key]])[None]
        stack = both if key == "value" else both.ravel()
        return replace(op, attributes={**op.attributes, key: stack, "chips": (1, 2)})

    def halved(program, port):
        users, heads, *rest = program.spec(port).shape
        return replace(
            port, sharding=MeshSharding.along(MESH, (users, 2 * heads, *rest), (None, 1))
        )

    programs = tuple(
        replace(
            program,
            setup=tuple(map(stacked, program.setup, other.setup)),
            inputs=tuple(halved(program, port) if port.state else port for port in program.inputs),
            outputs=tuple(halved(program, port) for port in program.outputs),
        )
        for program, other in zip(first.programs, second.programs, strict=True)
    )
    state = {"cache": np.broadcast_to(np.float32(0), (USERS, 4, LENGTH, WIDTH))}
    return replace(first, programs=programs, state=state, mesh=MESH)


def steps(session, **how):
    yield session.run(normal(USERS, 8, 32), np.int32([2]), function="prefill", **how)
    for i, positions in enumerate([[10, 10], [11, 4]]):
        yield session.run(
            normal(USERS, 1, 32, seed=i), np.int32(positions), function="decode", **how
        )


@pytest.mark.parametrize("weight_dtype", [None, "bfp8"])
@pytest.mark.parametrize("way", [*DEVICES, "strict"])
def test_a_session_follows_the_whole_layer(way, weight_dtype):
    session = Binary(by_heads(weight_dtype), way.replace("strict", "numpy")).session()
    whole = uncut(weight_dtype).session()
    for actual, expected in zip(steps(session, strict=way == "strict"), steps(whole), strict=True):
        np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
    for each in (session, copy.copy(session)):
        np.testing.assert_allclose(each.state()["cache"], whole.state()["cache"], atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_cache_stays_cut_and_is_written_in_place(device):
    session = Binary(by_heads(None), device).session()
    first, *later = (session._values["cache"].stack for _ in steps(session))
    assert first.shape == (1, 2, USERS, 2, LENGTH, WIDTH)
    assert all(np.shares_memory(first, stack) for stack in later)


@needs_vectors
@pytest.mark.parametrize("weight_dtype", ["bfp8", "bfp4"])
def test_programs_share_a_stack_of_block_floats_that_stays_packed(weight_dtype, monkeypatch):
    packed, pack = [], packing.Packer._pack
    monkeypatch.setattr(packing.Packer, "_pack", lambda *a: packed.append(pack(*a)) or packed[-1])
    session = Binary(by_heads(weight_dtype), "native").session()
    whole = uncut(weight_dtype).session()
    for actual, expected in zip(steps(session), steps(whole), strict=True):
        np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
    assert [type(each).__name__ for each in packed] == ["BlockFloats"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("count", "start"), [(1, [3, 40]), (1, [-1, 0]), (8, [33]), (8, [50])])
def test_a_position_outside_is_refused_as_on_one_chip(count, start, device):
    given = normal(USERS, count, 32), np.int32(start)
    function = "decode" if count == 1 else "prefill"
    on_mesh, alone = (
        refusal(partial(binary.run, function=function), *given).partition("index")[2]
        for binary in (Binary(by_heads(None), device), uncut(None))
    )
    assert on_mesh == alone != ""


def test_each_chip_may_have_positions_of_its_own():
    arrays = normal(USERS, 1, 32), np.int32([3, 9]), normal(USERS, 4, LENGTH, WIDTH)
    assert_as_on_one_chip(layer(1, W), arrays)


@pytest.mark.parametrize("keys", [(1, 1), (2, 1), (1, 3)])
def test_chips_that_share_keys_attend_in_one_call(keys, monkeypatch):
    def attend(query, key, position):
        one = query[:, :, :1].permute(2, 0, 1, 3)
        decoded = one.scaled_dot_product_attention_decode(key, key * 2, position)
        return decoded, query.scaled_dot_product_attention(key, key * 2, is_causal=True)

    g, arrays = tcomp.Graph(), (normal(2, 6, 4, 8), normal(2, 3, 4, 8, seed=1), np.int32([3, 1]))
    g.output(*attend(*(g.input(x.shape, x.dtype) for x in arrays)))
    monkeypatch.delattr(_Rewrite, "_for_each_chip")
    assert_as_on_one_chip(g, arrays, chips=[(2, 3), keys, keys])


def test_a_presharded_argument_is_a_stack_or_the_same_for_all():
    package = tcomp.compile(graph_of(lambda a, b: a - b, (3,), (3,)))._package
    mesh, stack, same = Mesh(2, 4), normal(2, 4, 3), normal(3, seed=1)
    binary = Binary(replace(package, programs=(presharded(*package.programs, mesh),), mesh=mesh))
    for a, b in [(stack, same), (same, stack[:, :1]), (same, same)]:
        (result,) = binary.run(a, b)
        assert result.flags.writeable and result.flags.c_contiguous
        np.testing.assert_array_equal(result, np.broadcast_to(a - b, stack.shape), strict=True)
    message = refusal(binary.run, stack[0], same)
    assert "shape (2, 4, 3), or (3,) to give every chip the same, and type float32" in message
