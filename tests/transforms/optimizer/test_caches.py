"""KV caches, however they are spelt: the ops that are found, and their meaning at any position."""

from collections import Counter

import numpy as np
import pytest
from xdsl.context import Context

import tcomp
from tcomp.checker.reference.interpreter import interpret
from tcomp.ir.functions import programs
from tcomp.ir.types import spec_of
from tcomp.pipelines.common import optimizing, simplifying
from tcomp.pipelines.driver import load_ttir
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile
from tests.harness import assert_checks
from tests.transforms.optimizer.graphs import normal

USERS, HEADS, LENGTH, WIDTH = CACHE = (2, 2, 8, 4)
KEYS = np.arange(LENGTH)
LOWEST = float(np.finfo(np.float32).min)
_NAMES = {
    "ttir.update_cache": "update",
    "ttir.fill_cache": "fill",
    "ttir.scaled_dot_product_attention_decode": "decode",
    "ttir.prefill_attention": "prefill",
}


def _outcome(function, arrays):
    try:
        return interpret(function, arrays)
    except tcomp.Error:
        return None


def found(source):
    """The cache ops, once the program is seen to give the same, or fail alike, at any position."""
    (before,), (after,) = programs(load_ttir(source)), programs(module := load_ttir(source))
    for step in (*simplifying(), *optimizing(Profile(dict.fromkeys(Fused, ANY_TYPE)))):
        step.apply(Context(), module)
    specs, runs = [spec_of(argument) for argument in before.args], 0
    floats = [normal(*shape, seed=i) for i, (shape, _) in enumerate(specs)]
    for position in (-LENGTH - 1, -1, 0, 1, 5, LENGTH - 1, LENGTH + 1):
        arrays = [
            x if dtype.is_float else (position - np.arange(x.size) % 2).reshape(shape)
            for x, (shape, dtype) in zip(floats, specs, strict=True)
        ]
        arrays = [np.asarray(x).astype(s.dtype.numpy) for x, s in zip(arrays, specs, strict=True)]
        wanted, got = _outcome(before, arrays), _outcome(after, arrays)
        assert (wanted is None) == (got is None), position
        runs += wanted is not None
        for a, b in zip(got or (), wanted or (), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5, err_msg=f"at {position}")
    assert runs >= 2
    return Counter(_NAMES[op.name] for op in after.body.ops if op.name in _NAMES)


def fused(q, k, v, mask):
    return q.scaled_dot_product_attention(k, v, mask)


def _repeated(cache):
    return (
        cache.unsqueeze(2)
        .broadcast_to((USERS, HEADS, 2, *CACHE[2:]))
        .reshape(USERS, -1, *CACHE[2:])
    )


def added(q, k, v, mask):
    return (q @ _repeated(k).transpose(2, 3) * 0.5 + mask).softmax(-1) @ _repeated(v)


def chosen(q, k, v, seen):
    k, v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
    return seen.where(q @ k.transpose(2, 3) * 0.5, LOWEST).softmax(-1) @ v


def scattered(cache, positions, x):
    return cache.scatter(positions.broadcast_to(x.shape), x, 2)


def subscripted(cache, positions, x):
    return scattered(cache, (positions < 0).where(positions + LENGTH, positions), x)


def only_read(cache, positions, x):
    return cache


def layer(mask, attend=fused, write=scattered, count=1, starts=1, dtype="i64"):
    """`mask` is given positions of Users x 1 x Count x 1."""
    g = tcomp.Graph()
    q, x = g.input((USERS, 2 * HEADS, count, WIDTH)), g.input((USERS, HEADS, count, WIDTH))
    positions = g.input((starts,), dtype).reshape(-1, 1, 1, 1)
    if count > 1:
        positions += g.constant(np.arange(count)[:, None], dtype)
    k, v = write(g.input(CACHE), positions, x), write(g.input(CACHE), positions, -x)
    g.output(attend(q, k, v, mask(positions)), k, v)
    return g


def causal(at):
    return at >= KEYS


def windowed(at):
    return (at >= KEYS).logical_and(at - 3 < KEYS)


def adding(seen, hidden):
    return lambda at: seen(at).where(at._graph.constant(0, "f32"), hidden)


def _looked_up(at):
    table = at._graph.constant(np.tri(LENGTH, dtype=bool)[None, None])
    return table.gather(at.broadcast_to((*at.shape[:3], LENGTH)), 2)


CAUSAL = {
    "le": (causal, fused),
    "lt": (lambda at: at + 1 > KEYS, fused),
    "not": (lambda at: (at - KEYS < 0).logical_not(), chosen),
    "window": (windowed, fused),
    "window-or": (lambda at: (at < KEYS).logical_or(at - KEYS >= 3).logical_not(), chosen),
    "product": (lambda at: (at < KEYS).typecast("f32") * LOWEST, added),
    "complement": (lambda at: (1 - windowed(at).typecast("f32")) * -1e30, fused),
    "table": (_looked_up, fused),
}


@pytest.mark.parametrize("spelling", CAUSAL)
def test_a_causal_mask_is_found_in_any_spelling(spelling):
    assert found(layer(*CAUSAL[spelling])) == {"update": 2, "decode": 1}
    assert found(layer(*CAUSAL[spelling], count=3)) == {"fill": 2, "prefill": 1}


def test_each_user_may_have_a_position():
    assert found(layer(windowed, starts=USERS)) == {"update": 2, "decode": 1}
    assert found(layer(causal, starts=USERS, count=3)) == {}


@pytest.mark.parametrize(
    ("mask", "attend"),
    [
        (causal, fused),
        (causal, chosen),
        (adding(causal, -np.inf), added),
        (adding(causal, LOWEST), added),
    ],
)
def test_a_position_that_no_write_has_checked_may_be_outside(mask, attend):
    """There the source gives zeros, NaN or the mean of the values, or sees every key."""
    assert found(layer(mask, attend, only_read, starts=USERS)) == {"decode": 1}
    assert found(layer(mask, attend, only_read, count=3)) == {}


def test_a_subscript_counts_from_the_end_and_a_mask_does_not():
    assert found(layer(windowed, write=subscripted)) == {"update": 2, "decode": 1}
    assert found(layer(windowed, chosen, subscripted)) == {"update": 2}
    assert found(layer(causal, write=subscripted, count=3)) == {}


def test_bounds_may_show_that_a_position_is_inside():
    def bounded(at):
        return windowed(at.maximum(0).minimum(LENGTH - 1))

    assert found(layer(bounded, chosen, only_read)) == {"decode": 1}
    assert found(layer(windowed, write=only_read)) == {}


@pytest.mark.parametrize(
    "mask",
    [
        lambda at: at <= KEYS,
        lambda at: at >= KEYS[::-1],
        lambda at: at >= 2 * KEYS,
        lambda at: causal(at).logical_and(KEYS != 1),
        lambda at: causal(at).logical_or(KEYS == LENGTH - 1),
        lambda at: causal(at).logical_and(at * 2 - 6 < KEYS),
        lambda at: at + np.arange(2 * HEADS)[:, None, None] >= KEYS,
        lambda at: causal(at).logical_and(at.typecast("ui32") - 3 < KEYS.astype(np.uint32)),
        adding(causal, -10.0),
    ],
)
def test_other_masks_stay(mask):
    assert found(layer(mask)) == {"update": 2}


def test_a_mask_of_other_positions_than_those_written_is_not_taken_for_checked():
    assert found(layer(lambda at: at > KEYS)) == {"update": 2, "decode": 1}
    assert found(layer(lambda at: at > KEYS, count=3)) == {"fill": 2}


@pytest.mark.parametrize(("start", "count"), [(0, 3), (2, 3), (5, 3), (4, 1)])
def test_state_that_is_written_at_constant_positions(start, count):
    def program(cache):
        g = tcomp.Graph()
        q, x = g.input((USERS, HEADS, count, WIDTH)), g.input((USERS, HEADS, count, WIDTH))
        old = cache(g)
        new = g.concat([old[:, :, :start], x, old[:, :, start + count :]], 2)
        g.output(fused(q, new, new, g.constant(np.tri(count, LENGTH, start, bool))))
        return g

    wanted = {"update": 1, "decode": 1} if count == 1 else {"fill": 1, "prefill": 1}
    assert found(program(lambda g: g.state(np.zeros(CACHE, np.float32)))) == wanted
    assert found(program(lambda g: g.input(CACHE))) == {}


def _stablehlo(update, index, body):
    cache = "tensor<2x2x8x4xf32>"
    return tcomp.parse(f"""
    func.func @main(%cache: {cache}, %x: tensor<{update}xf32>, %at: tensor<{index}>) -> {cache} {{
      {body.replace("TYPES", f"({cache}, tensor<{index}>, tensor<{update}xf32>) -> {cache}")}
      return %0 : {cache}
    }}""")


@pytest.mark.parametrize(
    ("update", "op"), [("2x2x1x4", "update"), ("1x2x3x4", "fill"), ("2x1x3x4", None)]
)
def test_dynamic_update_slice_clamps(update, op):
    body = f"""%one = stablehlo.constant dense<1> : tensor<i32>
      %0 = stablehlo.dynamic_update_slice %cache, %x, %one, %one, %at, %at : (tensor<2x2x8x4xf32>,
        tensor<{update}xf32>, {", ".join(["tensor<i32>"] * 4)}) -> tensor<2x2x8x4xf32>"""
    assert found(_stablehlo(update, "i32", body)) == ({op: 1} if op else {})


_BY_USER = "input_batching_dims = [0], scatter_indices_batching_dims = [0], "


@pytest.mark.parametrize(
    ("update", "index", "window", "others", "count"),
    [
        ("2x2x4", "1xi32", "0, 1, 2", "index_vector_dim = 0", 1),
        ("2x2x4", "2x1xi32", "1, 2", _BY_USER + "index_vector_dim = 1", 1),
        ("2x4x2", "2xi32", "0, 1", _BY_USER + "index_vector_dim = 1", 1),
        ("2x2x2x4", "2x1xi32", "0, 1, 3", "index_vector_dim = 1", 0),
        ("1x2x4", "1xi32", "0, 1, 2", "index_vector_dim = 0", 0),
    ],
)
def test_stablehlo_scatter_drops_what_is_outside(update, index, window, others, count):
    body = f"""%0 = "stablehlo.scatter"(%cache, %at, %x) <{{scatter_dimension_numbers =
      #stablehlo.scatter<update_window_dims = [{window}], inserted_window_dims = [2],
      scatter_dims_to_operand_dims = [2], {others}>}}> ({{
      ^bb0(%old: tensor<f32>, %new: tensor<f32>):
        stablehlo.return %new : tensor<f32>
      }}) : TYPES"""
    assert found(_stablehlo(update, index, body))["update"] == count


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
@pytest.mark.parametrize("count", [1, 3])
def test_keys_that_are_not_seen_may_hold_anything(count, target):
    source = layer(windowed, count=count)
    q, x = normal(USERS, 2 * HEADS, count, WIDTH), normal(USERS, HEADS, count, WIDTH)
    cache, at = normal(*CACHE, seed=1), np.array([4])
    assert_checks(source, q, x, at, cache, cache, target=target)
    wanted = tcomp.interpret(source, q, x, at, cache, cache)[0]
    cache[:, :, :2], cache[:, :, 4:] = np.nan, np.inf
    binary = tcomp.compile(source, target=target)
    np.testing.assert_allclose(binary.run(q, x, at, cache, cache)[0], wanted, atol=1e-5)
    with pytest.raises(tcomp.Error, match="index 8 is outside the 8 positions of the cache"):
        binary.run(q, x, np.array([LENGTH + 1 - count]), cache, cache)


def test_drawn_positions_leave_room_for_every_query():
    assert_checks(layer(causal, count=LENGTH - 1), target="cpu")
