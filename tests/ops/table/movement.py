import numpy as np

from tests.ops.case import EVERY_TYPE, RAGGED, case, written

_SOME_TYPES = ("f32", "bf16", "i64", "i1")


def _moving(name, build, oracle, *inputs, dtypes=_SOME_TYPES):
    return case(name, build, oracle, *(inputs or [RAGGED]), dtypes=dtypes)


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
    case(
        "to_layout",
        "%e = ttir.empty() : tensor<2x35xTYPE>\n"
        "%0 = ttir.to_layout %arg0, %e : tensor<2x35xTYPE> into tensor<2x35xTYPE>"
        " -> tensor<2x35xTYPE>",
        lambda t, x: x,
        (2, 35),
        dtypes=("f32",),
    ),
    _moving(
        "repeat_interleave",
        lambda x: x.repeat_interleave(3, -2),
        lambda t, x: x.repeat_interleave(3, -2),
    ),
    _moving("reverse", lambda x: x.reverse(0, -1), lambda t, x: x.flip(0, -1)),
    _moving(
        "rearrange",
        lambda x: x.rearrange("a b c -> b (c a)"),
        lambda t, x: x.permute(1, 2, 0).flatten(1),
    ),
    case(
        "arange",
        lambda x: x + x._graph.arange(5, -69, -2),
        lambda t, x: x + t.arange(5, -69, -2),
        RAGGED,
        dtypes=("i32",),
    ),
    written(
        "arange-spread",
        "arange",
        "start = 1, end = 5, step = 2, arange_dimension = 0",
        "2x35xTYPE",
        lambda t: t.tensor([[1.0], [3.0]]).expand(2, 35),
    ),
    written(
        "rand",
        "rand",
        "size = [2, 35], low = -1.0, high = 3.0, seed = 7 : ui32",
        "2x35xTYPE",
        lambda t: t.tensor(np.random.default_rng(7).uniform(-1, 3, (2, 35))),
    ),
    written(
        "get_dimension_size",
        "get_dimension_size",
        "dimension = 1",
        "1xi32",
        lambda t, x: t.tensor([33]),
        RAGGED,
    ),
]
