from functools import reduce

import numpy as np

from tests.ops.case import FLOATS, NUMBERS, RAGGED, between, case, mask, one_of, positive, written


def _reducing(name, oracle, given=RAGGED, dtypes=FLOATS):
    return [
        case(
            f"{name}-{label}",
            lambda x, axes=axes, keep=keep: getattr(x, name)(axes, keep),
            lambda t, x, axes=axes, keep=keep: oracle(t, x, axes or (0, 1, 2), keep),
            given,
            dtypes=dtypes,
        )
        for label, axes, keep in (
            ("last", (-1,), True),
            ("two", (0, 2), False),
            ("all", None, False),
        )
    ]


def _prod(t, x, axes, keep):
    for axis in sorted(axes, reverse=True):
        x = x.prod(axis, keep)
    return x


def _cumulative(combiner, reverse, oracle):
    return written(
        f"cumulative-{combiner}",
        "cumulative",
        f"dim = 1, reduction = #ttcore.reduce_type<{combiner}>, reverse = {reverse}",
        "3x11xTYPE",
        oracle,
        (3, 11),
    )


def _bitwise(name):
    return written(
        f"reduce_bitwise_{name}",
        f"reduce_bitwise_{name}",
        "dim_arg = [0, 2], keep_dim = false",
        "40xTYPE",
        lambda t, x: reduce(getattr(t, f"bitwise_{name}"), x[0].T),
        one_of((-1, -2, -5, 1, 8, 7, 15), 1, 40, 5),
        dtypes=("i32", "i8"),
    )


CASES = [
    _cumulative("max", "false", lambda t, x: x.cummax(1).values),
    _cumulative("min", "true", lambda t, x: x.flip(1).cummin(1).values.flip(1)),
    _cumulative("logsumexp", "false", lambda t, x: x.logcumsumexp(1)),
    *map(_bitwise, ("and", "or", "xor")),
    *_reducing("sum", lambda t, x, *how: x.sum(*how, dtype=x.dtype), dtypes=(*FLOATS, "i32")),
    *_reducing("mean", lambda t, x, *how: x.mean(*how)),
    *_reducing("max", lambda t, x, *how: x.amax(*how), dtypes=NUMBERS),
    *_reducing("min", lambda t, x, *how: x.amin(*how), dtypes=NUMBERS),
    *_reducing("reduce_or", lambda t, x, *how: x.any(*how), mask(*RAGGED, true=0.01), ("i1",)),
    *_reducing("reduce_and", lambda t, x, *how: x.all(*how), mask(*RAGGED, true=0.99), ("i1",)),
    case("argmax", lambda x: x.argmax(1), lambda t, x: x.argmax(1).int(), RAGGED, dtypes=NUMBERS),
    case("argmax-all", lambda x: x.argmax(), lambda t, x: x.argmax().int(), RAGGED),
    case("softmax", lambda x: x.softmax(), lambda t, x: x.softmax(-1), RAGGED),
    case("softmax-middle", lambda x: x.softmax(1), lambda t, x: x.softmax(1), RAGGED),
    case(
        "layer_norm",
        lambda x, w, b: x.layer_norm(w, b, epsilon=0.25),
        lambda t, x, w, b: t.nn.functional.layer_norm(x, (37,), w, b, 0.25),
        RAGGED,
        (37,),
        (37,),
    ),
    case(
        "layer_norm-two-axes",
        lambda x: x.layer_norm(axes=2),
        lambda t, x: t.nn.functional.layer_norm(x, (33, 37)),
        RAGGED,
    ),
    case(
        "rms_norm",
        lambda x, w: x.rms_norm(w, epsilon=0.25),
        lambda t, x, w: t.nn.functional.rms_norm(x, (37,), w, 0.25),
        RAGGED,
        (37,),
    ),
    *(
        case(
            f"batch_norm-rank-{len(shape)}",
            lambda x, w, b, m, v: x.batch_norm_inference(w, b, m, v, axis=1, epsilon=0.25),
            lambda t, x, w, b, m, v: t.nn.functional.batch_norm(x, m, v, w, b, eps=0.25),
            shape,
            *[(5,)] * 3,
            positive(5),
        )
        for shape in ((2, 5, 6, 7), (9, 5))
    ),
    *_reducing("prod", _prod, between(0.9, 1.1, 3, 5, 37)),
    case(
        "cumsum",
        lambda x: x.cumsum(1),
        lambda t, x: x.cumsum(1, dtype=x.dtype),
        RAGGED,
        dtypes=NUMBERS,
    ),
    case(
        "cumprod", lambda x: x.cumprod(-1), lambda t, x: x.cumprod(-1), between(0.8, 1.2, *RAGGED)
    ),
    *(
        case(
            f"sort-{axis}",
            lambda x, axis=axis, down=down: x.sort(axis, down),
            lambda t, x, axis=axis, down=down: x.sort(dim=axis, descending=down, stable=True),
            RAGGED,
            dtypes=NUMBERS[::-1],
        )
        for axis, down in ((-1, False), (1, True))
    ),
    case(
        "sort-nan",
        lambda x: x.sort(descending=True),
        lambda t, x: x.sort(descending=True, stable=True),
        one_of([0.0, -0.0, 1, np.nan, np.inf, -np.inf], 3, 37),
    ),
    *(
        case(
            f"topk-{axis}",
            lambda x, axis=axis, down=down: x.topk(3, axis, down),
            lambda t, x, axis=axis, down=down: [
                part.narrow(axis, 0, 3) for part in x.sort(dim=axis, descending=down, stable=True)
            ],
            RAGGED,
        )
        for axis, down in ((-1, True), (1, False))
    ),
    *(
        case(
            f"group_norm-rank-{len(shape)}",
            lambda x, w, b: x.group_norm(2, w, b, axis=1, epsilon=0.25),
            lambda t, x, w, b: t.nn.functional.group_norm(x, 2, w, b, 0.25),
            shape,
            (6,),
            (6,),
        )
        for shape in ((2, 6, 9), (2, 6, 5, 7), (2, 6, 3, 4, 5))
    ),
]
