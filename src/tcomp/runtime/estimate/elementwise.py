"""Ops that work on one tile at a time, and those that reduce or normalize rows of tiles."""

import math
from functools import partial

from tcomp.core.dtypes import DType, ceil_div
from tcomp.layout.placement import Layout
from tcomp.runtime.estimate.cost import FAIR, GUESS, ROUGH, SURE, Cost
from tcomp.runtime.estimate.traffic import cores_for, is_local, streamed, tile_count
from tcomp.targets.tenstorrent import matrix_shape
from tcomp.targets.ttnn.l1.launch import Launch, tiles

# A core's cycles for a tile. All are calibrated.
_MATRIX_UNIT = 75
_VECTOR_UNIT = 280
_SERIES = 1850
"""From `exp`, for every function that the vector unit approximates."""
_NORM, _GROUP_NORM = 1150, 8000

_ROW = 3000
"""The cycles to finish a row's statistics, and to pass them on."""
_AMONG_SHARDS = 5000
"""And to combine them, where several cores hold the row."""


def pointwise(op: Launch, cycles: float = _VECTOR_UNIT, doubt: float = FAIR) -> Cost:
    count = tile_count(op.results[0])
    cores = cores_for(op, count)
    return streamed(op, doubt, cores, cycles=ceil_div(count, cores) * cycles)


def _arithmetic(op: Launch) -> Cost:
    """The matrix unit has too few bits for anything but bf16 and block floats."""
    return pointwise(op, _MATRIX_UNIT if op.results[0][0].dtype is DType.BF16 else _VECTOR_UNIT)


def by_rows(op: Launch, cycles: float = _NORM, doubt: float = ROUGH) -> Cost:
    """Unless the input is sharded, one core takes a whole row of tiles, however long."""
    rows, width = matrix_shape(op.shape(), Layout.TILE)
    cores = cores_for(op, rows)
    if is_local(op.typed(0)):
        rows, across = op.shard_tiles(0)
        work = rows * (across * cycles + _ROW + _AMONG_SHARDS * (across < width))
    else:
        work = ceil_div(rows, cores) * (width * cycles + _ROW)
    return streamed(op, doubt, cores, cycles=work)


def _reduction(op: Launch) -> Cost:
    """A core takes all the tiles that go into one of the result."""
    cores = cores_for(op, tile_count(op.results[0]))
    return streamed(op, ROUGH, cores, cycles=tile_count(op.typed(0)) / cores * _MATRIX_UNIT)


def _argmax(op: Launch) -> Cost:
    """The cores' scalar processors compare one element at a time."""
    cores = cores_for(op, tile_count(op.typed(0)))
    return streamed(op, GUESS, cores, cycles=math.prod(op.shape()) / cores * 20)


def _sort(op: Launch) -> Cost:
    """A bitonic network has about log²(n) / 2 stages."""
    stages = tiles(op.shape()[op.get("dim", -1)]).bit_length() ** 2 / 2
    return by_rows(op, _SERIES * (1 + stages), GUESS)


_APPROXIMATED = """
    acos asin asinh atan atan2 cbrt cos divide erf erfc expm1 gelu gelu_tanh log log1p mish
    pow_scalar pow_tensor reciprocal remainder rsqrt sigmoid silu sin sqrt tan tanh
"""

RULES = {
    "exp": partial(pointwise, cycles=_SERIES, doubt=SURE),
    **dict.fromkeys(_APPROXIMATED.split(), partial(pointwise, cycles=_SERIES, doubt=ROUGH)),
    **dict.fromkeys(("add", "subtract", "multiply", "binary_ng"), _arithmetic),
    **dict.fromkeys(("layer_norm", "rms_norm", "dit_rms_norm_unary_fused", "softmax"), by_rows),
    **dict.fromkeys(("sum", "mean", "max", "min", "prod"), _reduction),
    **dict.fromkeys(("cumsum", "cumprod"), partial(by_rows, doubt=GUESS)),
    **dict.fromkeys(("sort", "topk"), _sort),
    "group_norm": partial(pointwise, cycles=_GROUP_NORM, doubt=ROUGH),
    "argmax": _argmax,
}
