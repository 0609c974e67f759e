import numpy as np

from tests.ops.case import EVERY_TYPE, RAGGED, case, indices

_SOME_TYPES = ("f32", "bf16", "i64", "i1")


def _moving(name, build, oracle, *inputs, dtypes=_SOME_TYPES):
    return case(name, build, oracle, *(inputs or [RAGGED]), dtypes=dtypes)


def _updated(t, cache, update, index):
    cache = cache.clone()
    cache[1:3, :, index.item()] = update[0].transpose(0, 1)
    return cache


def _made(op, attributes, value):
    return case(
        op,
        f'%0 = "ttir.{op}"() <{{{attributes}}}> : () -> tensor<2x35xTYPE>',
        lambda t: t.full((2, 35), value, dtype=t.float32),
        dtypes=("f32",),
    )


_SHAPE = "shape = array<i32: 2, 35>"

CASES = [
    _moving(
        "reshape", lambda x: x.reshape(11, -1), lambda t, x: x.reshape(11, -1), dtypes=EVERY_TYPE
    ),
    _moving("squeeze", lambda x: x.squeeze(-2), lambda t, x: x.squeeze(-2), (3, 1, 5)),
    _moving("unsqueeze", lambda x: x.unsqueeze(-1), lambda t, x: x.unsqueeze(-1), (3, 5)),
    _moving("permute", lambda x: x.permute(2, 0, 1), lambda t, x: x.permute(2, 0, 1), (3, 4, 35)),
    _moving("transpose", lambda x: x.transpose(1, -1), lambda t, x: x.transpose(1, -1)),
    _moving("repeat", lambda x: x.repeat(2, 1, 3), lambda t, x: x.repeat(2, 1, 3)),
    _moving("broadcast", lambda x: x.broadcast_to(RAGGED), lambda t, x: x.expand(RAGGED), (33, 1)),
    _moving("slice", lambda x: x[1:, 2:-3:2, -30:], lambda t, x: x[1:, 2:-3:2, -30:]),
    _moving(
        "concat",
        lambda a, b: a._graph.concat([a, b, a], -2),
        lambda t, a, b: t.cat([a, b, a], -2),
        RAGGED,
        (3, 2, 37),
    ),
    _moving(
        "pad",
        lambda x: x.pad([(0, 1), (2, 0), (3, 4)], 1),
        lambda t, x: t.nn.functional.pad(x, (3, 4, 2, 0, 0, 1), value=1),
    ),
    _moving(
        "embedding", lambda i, w: i.embedding(w), lambda t, i, w: w[i], indices(9, 2, 35), (9, 40)
    ),
    _moving(
        "embedding-rank-3",
        lambda i, w: i.embedding(w),
        lambda t, i, w: w[i],
        indices(9, 2, 3, 4, dtype="i64"),
        (9, 40),
    ),
    _moving(
        "update_cache",
        lambda cache, x, i: cache.update_cache(x, i, batch_offset=1),
        _updated,
        (4, 3, 35, 8),
        (1, 3, 2, 8),
        indices(35, 1),
        dtypes=("f32", "bf16"),
    ),
    case(
        "update_cache-still-read",
        lambda cache, x, i: (cache.update_cache(x, i, batch_offset=1), -cache),
        lambda t, cache, x, i: (_updated(t, cache, x, i), -cache),
        (4, 3, 35, 8),
        (1, 3, 2, 8),
        indices(35, 1),
        dtypes=("f32",),
    ),
    case(
        "constant",
        lambda x: x + np.arange(37, dtype=np.float32),
        lambda t, x: x + t.arange(37),
        RAGGED,
        dtypes=("f32",),
    ),
    _made("zeros", _SHAPE, 0),
    _made("ones", _SHAPE, 1),
    _made("full", f"{_SHAPE}, fill_value = -2.5 : f32", -2.5),
    case(
        "empty",
        "%0 = ttir.empty() : tensor<2x35xTYPE>",
        lambda t: t.zeros(2, 35),
        dtypes=("f32",),
    ),
]
