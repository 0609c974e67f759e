from tests.ops.case import FLOATS, RAGGED, case, indices, written

_SOME_TYPES = ("f32", "bf16", "i64", "i1")


def _updated(t, cache, update, index):
    cache = cache.clone()
    for user, position in enumerate(index.expand(2)):
        cache[1 + user, :, position] = update[0, :, user]
    return cache


def _filled(t, cache, entries, start=0):
    cache = cache.clone()
    cache[1:3, :, start : start + 5] = entries
    return cache


def _scatter(reduce, torch_name):
    return case(
        f"scatter-{reduce}",
        lambda x, i, source: x.scatter(i, source, 1, reduce=reduce),
        lambda t, x, i, source: x.scatter_reduce(1, i.long(), source, torch_name),
        (3, 9, 37),
        indices(9, 2, 12, 35),
        (2, 12, 35),
        dtypes=(*FLOATS, "i32"),
    )


def _windows(t, table, corners):
    rows = corners[0, 0].long()[:, None] + t.arange(2)
    return t.where((rows[:, 1:] < 9)[..., None], table[:, rows.clamp(max=8)], 0).flatten(1, 2)


def _largest(t, table, corners, source):
    table = table.clone()
    for position, (row, column) in enumerate(corners[0].T):
        if row < 9 and column < 4:
            table[:, row, column] = t.maximum(table[:, row, column], source[:, position])
    return table


CASES = [
    written(
        "rows_gather",
        "rows_gather",
        "sizes = [9], windows = [2], fill_out_of_bounds = true",
        "2x40x4xTYPE",
        _windows,
        (2, 9, 4),
        indices(11, 1, 1, 20),
    ),
    written(
        "rows_scatter",
        "rows_scatter",
        "sizes = [9, 4], windows = [1, 1], column = true, reduce = #ttcore.reduce_type<max>",
        "2x9x4xTYPE",
        _largest,
        (2, 9, 4),
        indices(6, 1, 2, 20),
        (2, 20),
    ),
    case(
        "embedding",
        lambda i, w: i.embedding(w),
        lambda t, i, w: w[i],
        indices(9, 2, 35),
        (9, 40),
        dtypes=_SOME_TYPES,
    ),
    case(
        "embedding-rank-3",
        lambda i, w: i.embedding(w),
        lambda t, i, w: w[i],
        indices(9, 2, 3, 4, dtype="i64"),
        (9, 40),
        dtypes=_SOME_TYPES,
    ),
    case(
        "update_cache",
        lambda cache, x, i: cache.update_cache(x, i, batch_offset=1),
        _updated,
        (4, 3, 35, 8),
        (1, 3, 2, 8),
        indices(35, 1),
        dtypes=("f32", "bf16"),
    ),
    case(
        "update_cache-each-user",
        lambda cache, x, i: cache.update_cache(x, i, batch_offset=1),
        _updated,
        (4, 3, 35, 8),
        (1, 3, 2, 8),
        indices(35, 2),
    ),
    case(
        "update_cache-still-read",
        lambda cache, x, i: (cache.update_cache(x, i, batch_offset=1), -cache),
        lambda t, cache, x, i: (_updated(t, cache, x, i), -cache),
        (4, 3, 35, 8),
        (1, 3, 2, 8),
        indices(35, 1),
        dtypes=("f32", "f64"),
    ),
    case(
        "fill_cache",
        lambda cache, x: cache.fill_cache(x, batch_offset=1),
        _filled,
        (4, 3, 35, 8),
        (2, 3, 5, 8),
    ),
    case(
        "fill_cache-started",
        lambda cache, x, start: cache.fill_cache(x, start, batch_offset=1),
        _filled,
        (4, 3, 35, 8),
        (2, 3, 5, 8),
        indices(31, 1),
    ),
    case(
        "gather",
        lambda x, i: x.gather(i, -2),
        lambda t, x, i: x.gather(-2, i.long()),
        RAGGED,
        indices(33, 2, 40, 35),
        dtypes=_SOME_TYPES,
    ),
    case(
        "scatter",
        lambda x, i, source: x.scatter(i, source, -1),
        lambda t, x, i, source: x.scatter(-1, i.long(), source),
        RAGGED,
        indices(37, 3, 30, 9),
        (3, 30, 9),
        dtypes=_SOME_TYPES,
    ),
    _scatter("sum", "sum"),
    _scatter("prod", "prod"),
    _scatter("min", "amin"),
    _scatter("max", "amax"),
    case(
        "slice_dynamic",
        lambda x, at: x.slice_dynamic(at, (4, 33)),
        lambda t, x, at: x[at[0] :, at[1] :][:4, :33],
        (9, 40),
        indices(6, 2),
        dtypes=_SOME_TYPES,
    ),
    written(
        "slice_dynamic-steps",
        "slice_dynamic",
        "step = [2, 3]",
        "2x9xTYPE",
        lambda t, x, at, _: x[at[0] :: 2, at[1] :: 3][:2, :9],
        (9, 40),
        indices(6, 2),
        indices(6, 2),
    ),
    written(
        "index",
        "index",
        "dim = 1, begin = 2, end = -3, step = 4",
        "3x7x37xTYPE",
        lambda t, x: x[:, 2:-3:4],
        RAGGED,
    ),
    written(
        "index_select",
        "index_select",
        "dim = -1, begin = 2, length = 3",
        "3x33x3xTYPE",
        lambda t, x: x[..., 2:5],
        RAGGED,
    ),
    written(
        "index_select-runs",
        "index_select",
        "dim = 0, begin = 1, length = 2, stride = 3",
        "5x4xTYPE",
        lambda t, x: x[[1, 2, 4, 5, 7]],
        (8, 4),
    ),
]
