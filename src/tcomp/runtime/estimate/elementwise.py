"""Ops that work on one tile at a time, and those that reduce or normalize rows of tiles."""

import math
from functools import partial

from tcomp.core.dtypes import DType, ceil_div
from tcomp.layout.placement import Layout
from tcomp.runtime.estimate.cost import FAIR, GUESS, ROUGH, SURE, Cost
from tcomp.runtime.estimate.traffic import Rule, cores_for, is_local, streamed, tile_count
from tcomp.targets import rates
from tcomp.targets.tenstorrent import matrix_shape
from tcomp.targets.ttnn.l1.launch import Launch, tiles


def pointwise(op: Launch, doubt: float = FAIR, cycles: float | None = None) -> Cost:
    """`cycles` are for each tile, if they are not those of a simple function."""
    count = tile_count(op.results[0])
    cores = cores_for(op, count)
    return streamed(
        op, doubt, cores, cycles=ceil_div(count, cores) * (cycles or rates.VECTOR_CYCLES)
    )


def _arithmetic(op: Launch) -> Cost:
    """The matrix unit has too few bits for anything but bf16 and block floats."""
    is_narrow = op.results[0][0].dtype is DType.BF16
    return pointwise(op, FAIR, rates.MATRIX_CYCLES if is_narrow else rates.VECTOR_CYCLES)


def _approximated(op: Launch, doubt: float = ROUGH) -> Cost:
    return pointwise(op, doubt, rates.SERIES_CYCLES)


def by_rows(op: Launch, doubt: float = ROUGH, passes: float = 1) -> Cost:
    """Unless the input is sharded, one core takes a whole row of tiles, however long."""
    rows, width = matrix_shape(op.shape(), Layout.TILE)
    cores, cycles = cores_for(op, rows), passes * rates.NORM_CYCLES
    if is_local(op.typed(0)):
        rows, across = op.shard_tiles(0)
        work = rows * (across * cycles + rates.ROW_CYCLES * (1 + 2 * (across < width)))
    else:
        work = ceil_div(rows, cores) * (width * cycles + rates.ROW_CYCLES)
    return streamed(op, doubt, cores, cycles=work)


def _reduction(op: Launch) -> Cost:
    """A core takes all the tiles that go into one of the result."""
    cores = cores_for(op, tile_count(op.results[0]))
    return streamed(op, ROUGH, cores, cycles=tile_count(op.typed(0)) / cores * rates.MATRIX_CYCLES)


def _argmax(op: Launch) -> Cost:
    """The cores' scalar processors compare one element at a time."""
    cores = cores_for(op, tile_count(op.typed(0)))
    return streamed(op, GUESS, cores, cycles=math.prod(op.shape()) / cores * rates.SCALAR_CYCLES)


def _sort(op: Launch) -> Cost:
    """A bitonic network has about log²(n) / 2 stages."""
    stages = tiles(op.shape()[op.get("dim", -1)]).bit_length() ** 2 / 2
    return by_rows(op, GUESS, passes=1 + stages)


_APPROXIMATED = """
    acos asin asinh atan atan2 cbrt cos divide erf erfc expm1 gelu gelu_tanh log log1p mish
    pow_scalar pow_tensor reciprocal remainder rsqrt sigmoid silu sin sqrt tan tanh
"""
_NORMS = "dit_rms_norm_unary_fused layer_norm layer_norm_post_all_gather rms_norm softmax"

RULES: dict[str, Rule] = {
    "exp": partial(_approximated, doubt=SURE),
    **dict.fromkeys(_APPROXIMATED.split(), _approximated),
    **dict.fromkeys(("add", "subtract", "multiply", "binary_ng"), _arithmetic),
    **dict.fromkeys(_NORMS.split(), by_rows),
    **dict.fromkeys(("rms_norm_pre_all_gather", "layer_norm_pre_all_gather"), _reduction),
    **dict.fromkeys(("sum", "mean", "max", "min", "prod"), _reduction),
    **dict.fromkeys(("cumsum", "cumprod"), partial(by_rows, doubt=GUESS)),
    **dict.fromkeys(("sort", "topk"), _sort),
    "group_norm": lambda op: pointwise(op, ROUGH, rates.GROUP_NORM_CYCLES),
    "argmax": _argmax,
}
