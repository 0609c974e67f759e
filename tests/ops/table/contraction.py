from tests.ops.case import FLOATS, case, same

CASES = [
    same("matmul", (33, 40), (40, 35), dtypes=(*FLOATS, "i32")),
    case("matmul-folded", lambda a, b: a @ b, lambda t, a, b: a @ b, (2, 3, 5, 40), (40, 7)),
    case("matmul-batches", lambda a, b: a @ b, lambda t, a, b: a @ b, (2, 1, 5, 9), (3, 9, 7)),
    case("matmul-vector", lambda a, b: a @ b, lambda t, a, b: a @ b, (9,), (3, 9, 7)),
    case(
        "matmul-transposed",
        lambda a, b: a.matmul(b, transpose_a=True, transpose_b=True),
        lambda t, a, b: a.mT @ b.mT,
        (2, 9, 5),
        (2, 7, 9),
    ),
    case(
        "linear",
        lambda x, w, b: x.linear(w, b, transpose_b=True),
        lambda t, x, w, b: t.nn.functional.linear(x, w, b),
        (2, 33, 40),
        (35, 40),
        (35,),
    ),
    case(
        "linear-full-bias",
        lambda x, w, b: x.linear(w, b),
        lambda t, x, w, b: x @ w + b,
        (5, 9),
        (9, 7),
        (2, 5, 7),
    ),
    case(
        "dot_general",
        lambda a, b: a.dot_general(b, ((0, 3), (3, 1)), ((2,), (0,))),
        lambda t, a, b: t.einsum("kmbl,blnk->bmn", a, b),
        (3, 4, 2, 5),
        (2, 5, 6, 3),
    ),
]
