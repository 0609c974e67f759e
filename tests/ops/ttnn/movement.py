import numpy as np

from tests.ops.ttnn.program import one


def _made(op, attributes, result, values):
    return one(op, attributes, result, lambda: values, device=True)


def _heads(x, count):
    return np.stack(np.split(x, count, -1), 1)


def _windows(table, indices):
    corners = indices[0].T.clip(0, (7, 3))
    return np.concatenate([table[:, i : i + 3, j : j + 2].reshape(2, 6) for i, j in corners], 1)


def _filled(table, indices):
    index = indices[0, 0]
    return np.where(((index >= 0) & (index < 9))[:, None], table[:, index.clip(0, 8)], 0)


def _added(table, indices, source):
    for b, position in np.ndindex(2, 20):
        if 0 <= (at := indices[b, 0, position]) <= 7:
            table[b, at : at + 2] += source[b, 2 * position : 2 * position + 2]
    return table


def _grid(sizes, windows):
    return f"sizes = array<i64: {sizes}>, windows = array<i64: {windows}>"


PROGRAMS = [
    _made("zeros", "shape = #ttnn.shape<2x3>", "2x3xi32", np.zeros((2, 3))),
    _made("ones", "shape = #ttnn.shape<2x3>", "2x3xbf16", np.ones((2, 3))),
    _made("empty", "shape = #ttnn.shape<2x3>", "2x3", np.zeros((2, 3))),
    _made("arange", "start = 3 : si64, end = 13 : si64, step = 2 : si64", "5", np.arange(3, 13, 2)),
    _made(
        "rand",
        "size = #ttnn.shape<2x3>, low = 1.0 : f32, high = 3.0 : f32, seed = 7 : ui32",
        "2x3",
        np.random.default_rng(7).uniform(1, 3, (2, 3)),
    ),
    one("transpose", "dim0 = -1 : si32, dim1 = 0 : si32", "4x3x2", np.transpose, "2x3x4"),
    one("concatenate_heads", "", "2x5x12", lambda x: np.dstack(x.swapaxes(0, 1)), "2x3x5x4"),
    one(
        "split_query_key_value_and_split_heads",
        "num_heads = 4 : ui32, num_kv_heads = 2 : ui32, transpose_key = true",
        "2x4x5x3, 2x2x3x5, 2x2x5x3",
        lambda x: (_heads(x[..., :12], 4), _heads(x[..., 12:18], 2).mT, _heads(x[..., 18:], 2)),
        "2x5x24",
    ),
    one(
        "rows_gather",
        f"column = true, {_grid('10, 5', '3, 2')}",
        "2x42",
        _windows,
        *("2x10x5", "1x2x7xi32"),
    ),
    one(
        "rows_gather",
        f"fill_out_of_bounds = true, {_grid(9, 1)}",
        "2x20x4xbf16",
        _filled,
        *("2x9x4xbf16", "1x1x20xi32"),
        name="rows_gather-fill",
    ),
    one(
        "rows_scatter",
        f"reduce = #ttcore.reduce_type<sum>, {_grid(9, 2)}",
        "2x9x4",
        _added,
        *("2x9x4", "2x1x20xi32", "2x40x4"),
    ),
]
