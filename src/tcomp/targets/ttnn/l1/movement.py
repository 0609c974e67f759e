"""Ops that move data. Tiles stream through two at a time, but a row is held whole.

An op on tiles falls back to rows wherever it would cut a tile, so the same rules apply to it then.
The sources are in the library's ttnn/cpp/ttnn/operations/data_movement.
"""

import math
from collections.abc import Sequence

from tcomp.core.dtypes import TILE, ceil_div, round_up
from tcomp.targets.ttnn.l1.launch import WIDE_TILE, Launch, Rule, tiles

_NOC_ALIGNMENT = 16


def relayout(op: Launch) -> int:
    """Tilizing and untilizing shrink their blocks to what is free, down to two tiles each way."""
    return 4 * op.tile + 512


def _by_rows(op: Launch, need: int) -> int:
    """The need of a kernel for rows, and of the conversions around it."""
    return max(need, relayout(op)) if op.is_tiled else need


def _transpose(op: Launch) -> int:
    """Whatever moves the last axis works on blocks of 32x32, in either layout."""
    return 6 * op.tile + 64


def _pad(op: Launch) -> int:
    """pad_rm_reader_writer_multi_core_default_program_factory.cpp."""
    if op.is_tiled:
        return 6 * op.tile
    row = round_up(op.result[-1] * op.itemsize, op.device.l1_alignment)
    staged = row % op.device.dram_alignment or any(op.get("padding")[-2:-1])
    batch = row * ceil_div(2048, row)
    budget = op.device.l1_size // 2 - op.device.l1_base
    # It refuses a row that is over its budget, of which two would not fit beside the fill.
    depth = min(budget // batch, 16) or 2
    return depth * batch + op.row(op.result[-1]) * (2 if staged else 1)


def _sliced_rows(op: Launch, first_column: int, steps: Sequence[int]) -> int:
    """slice_program_factory_rm.cpp, and its twin for strides, which holds the operand's rows."""
    if any(step != 1 for step in steps):
        return 2 * op.row(op.shape()[-1])
    row = op.row(op.result[-1])
    if first_column * op.itemsize % op.device.dram_alignment:
        return 2 * max(round_up(row, 2 * op.device.dram_alignment), 4096)
    return 2 * min(max(row, 4096), 16384)  # It reads an aligned row in chunks if it must.


def _slice(op: Launch) -> int:
    shape, steps = op.shape(), op.get("step", ())
    begins = [begin % size for begin, size in zip(op.get("begins"), shape, strict=False)] or [0]
    whole_tiles = len(shape) > 1 and begins[-1] % TILE == begins[-2] % TILE == 0
    if op.is_tiled and whole_tiles and all(step == 1 for step in steps):
        return 2 * op.tile + 64
    return _by_rows(op, _sliced_rows(op, begins[-1], steps))


def _mesh_partition(op: Launch) -> int:
    """A slice, which for the second chip begins where the first one's ends."""
    dim = op.get("dim") % len(op.shape())
    begins = [size * (axis == dim) for axis, size in enumerate(op.result)]
    return _slice(op._replace(attributes={"begins": begins, "step": [1] * len(begins)}))


def _slice_dynamic(op: Launch) -> int:
    """A row that is not taken whole may begin anywhere."""
    return _sliced_rows(op, int(op.result[-1] < op.shape()[-1]), op.get("step", ()))


def _repeat(op: Launch) -> int:
    """repeat_codegen_supported.cpp: two rows of the result. Failing that, those of the operand.

    Then a row is doubled until it is aligned: repeat_program_factory_last_dim.cpp.
    """
    shape, result = op.shape(), op.result
    whole_tiles = len(shape) > 1 and shape[-1] % TILE == shape[-2] % TILE == 0
    if op.is_tiled and (whole_tiles or (2 < len(shape) <= 4 and shape[-2:] == result[-2:])):
        return 8 * op.tile
    row, need = shape[-1] * op.itemsize, 0
    if result[-1] > shape[-1]:
        need = math.lcm(row, _NOC_ALIGNMENT)
    if math.prod(result[:-1]) > math.prod(shape[:-1]):
        need = max(need, result[-1] * op.itemsize)
    if 2 <= len(shape) <= 4 and 2 * op.row(result[-1]) <= op.device.l1_capacity:
        need = op.row(result[-1])
    return _by_rows(op, 2 * (need + 256))


def _repeat_interleave(op: Launch) -> int:
    """A concatenation of rows, after a transposition if it is the last axis that repeats."""
    shape = op.shape()
    from_end = op.get("dim") % len(shape) - len(shape)
    if len(shape) == 1:
        flat = 0 if op.is_tiled else _reshaped_rows(op.itemsize, op.result[-1] * op.itemsize)
        return max(_transpose(op), flat)
    if op.is_tiled and from_end < -2 and len(shape) <= 4:
        return 8 * op.tile
    row = op.row(shape[-2] if from_end == -1 else shape[-1])
    return max(_transpose(op), _paged(op, row), 2 * row * (2 * row <= op.unreserved))


def _paged(op: Launch, page: int) -> int:
    """concat_program_factory.cpp: two pages, if they take under half of a core."""
    return page * (2 if 2 * page <= op.device.l1_size // 2 - op.device.l1_base else 1)


def _concat(op: Launch) -> int:
    """concat.cpp. Rows that are not aligned are transposed, and joined as columns."""
    result = op.result
    axis = op.get("dim") % len(result)
    sizes = [op.shape(i)[axis] for i in range(len(op.operands))]
    cuts_tiles = len(result) == 1 or (axis >= len(result) - 2 and any(n % TILE for n in sizes))
    if op.is_tiled and not cuts_tiles:
        return 2 * op.tile
    if axis < len(result) - 1 or all(op.row(size) == size * op.itemsize for size in sizes):
        return _by_rows(op, _paged(op, op.row(result[-1])))
    height = result[-2] if len(result) > 1 else 1
    if op.row(height) > op.unreserved:  # It then works on so many rows at a time.
        height = op.unreserved // (2 * op.itemsize)
        return max(_paged(op, op.row(height)), _paged(op, op.row(result[-1])))
    return max(_transpose(op), _paged(op, op.row(height)))


def _reshaped_rows(source: int, result: int) -> int:
    """reshape_rm_program_factory.cpp, for rows of so many bytes. Two kernels may share a core."""
    need = 2 * (round_up(source, 64) + 64) + round_up(result, 64) + 16
    shared = (source % result == 0 or result % source == 0) and result % _NOC_ALIGNMENT == 0
    return need * (2 if shared else 1)


def _reshape(op: Launch) -> int:
    (*_, rows, columns), (*_, new_rows, new_columns) = (1, *op.shape()), (1, *op.result)
    if not op.is_tiled:
        same = columns == new_columns
        return 0 if same else _reshaped_rows(columns * op.itemsize, new_columns * op.itemsize)
    is_view = columns == new_columns and (rows == new_rows or rows % TILE == new_rows % TILE == 0)
    return 0 if is_view else 2 * op.tile + 16 * TILE * TILE  # A map may list each element.


def _permute(op: Launch) -> int:
    """permute_rm_program_factory.cpp."""
    order = op.get("permutation")
    keeps_rows = not op.is_tiled and order and order[-1] == len(order) - 1
    return 2 * op.row(op.result[-1]) if keeps_rows else _transpose(op)


def _sum(op: Launch) -> int:
    """On rows, it moves a leading axis to the height, and drops an axis by reshaping."""
    need, shape = 11 * WIDE_TILE, op.shape()
    if op.is_tiled:
        return need
    axes = {axis % len(shape) - len(shape) for axis in op.get("dim_arg", ())}
    if any(axis < -2 for axis in axes):
        need = max(need, 2 * op.row(shape[-1]))
    if -1 in axes and not op.get("keep_dim"):
        need = max(need, _reshaped_rows(op.itemsize, op.result[-1] * op.itemsize))
    return max(need, 29 * WIDE_TILE if len(axes) > 1 else 0)


def _copy(op: Launch) -> int:
    """Two pages, and where two rows are too many, three pieces of one."""
    if op.is_tiled:
        return 2 * op.tile
    rows = 2 * op.row(op.result[-1])
    return rows if rows <= op.unreserved else 3 << 18


def _embedding(op: Launch) -> int:
    """Whole tiles of indices and of columns are tilized at once, 32 rows at a time. Measured."""
    indices, width = op.shape(0)[-1], op.shape(1)[-1]
    row = 2 * width
    if indices % TILE or width % TILE:
        return max(min(2 * round_up(row, 64), 1 << 20), 4 * WIDE_TILE) + 512
    both = 2 * TILE * row + 128
    return both if both <= op.unreserved else 1 << 19


def _scatter(op: Launch) -> int:
    """Five buffers at most, which share what is free: scatter_common.hpp."""
    return 5 * min(4 * op.shape()[op.get("dim", -1)], WIDE_TILE)


def _update_cache(op: Launch) -> int:
    """Bands of tiles across the head: one for each of 32 users, and some in hand. Measured."""
    at_once = 1 if op.shape()[0] % 2 else 2
    bands = TILE + 2 + at_once * (6 if op.itemsize == 2 else 4)
    return bands * tiles(op.shape()[-1]) * op.tile


RULES: dict[str, Rule] = {
    "to_layout": relayout,
    "to_memory_config": _copy,
    "assign": _copy,
    "pad": _pad,
    "slice_static": _slice,
    "slice_dynamic": _slice_dynamic,
    "mesh_partition": _mesh_partition,
    "repeat": _repeat,
    "repeat_interleave": _repeat_interleave,
    "concat": _concat,
    "reshape": _reshape,
    "permute": _permute,
    "sum": _sum,
    "embedding": _embedding,
    "gather": _transpose,
    "scatter": lambda op: max(_scatter(op), _transpose(op)),
    "update_cache": _update_cache,
}
