from tests.ops.case import FLOATS, NUMBERS, RAGGED, case, mask, positive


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


CASES = [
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
]
