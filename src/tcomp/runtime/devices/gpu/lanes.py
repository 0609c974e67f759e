"""Which element of its operands each lane of a matrix instruction holds in each register.

These are the formulas of the hardware, from the PTX ISA's matrix fragments and AMD's matrix
instruction calculator. They owe nothing to how the compiler derives a swizzle. Strict mode and the
emulator both compute by them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from tcomp.targets.mma import ACC, LHS, Intrinsic


class Registers(NamedTuple):
    lanes: int
    """That hold distinct elements."""
    run: int
    """How many of its registers a lane fills with one load."""
    element: Callable[[Any, Any], tuple[Any, Any]]
    """From a lane and a register: (m, k) of the left, (n, k) of the right, (m, n) of the sum."""


def registers(intrinsic: Intrinsic, operand: int) -> Registers:
    if intrinsic.family == "NV_MMA_SYNC":
        return _nvidia(operand)
    if intrinsic.family == "NV_WGMMA":
        assert operand == ACC, "its factors are in shared memory"
        return Registers(128, 2, warpgroup_sum)
    return _amd_sum(intrinsic) if operand == ACC else _amd_factor(intrinsic)


def _amd_factor(intrinsic: Intrinsic) -> Registers:
    """A lane has part of one row. In RDNA 3 it has all, and the upper lanes repeat the lower."""
    lanes, rows = {"MFMA": 64, "WMMAR4": 32, "WMMAR3": 16}[intrinsic.family], intrinsic.m
    run = rows * intrinsic.k // lanes
    return Registers(lanes, run, lambda lane, r: (lane % rows, lane // rows * run + r))


def _amd_sum(intrinsic: Intrinsic) -> Registers:
    """A lane has part of one column."""
    if intrinsic.family == "WMMAR3":
        return Registers(32, 1, lambda lane, r: (2 * r + lane // 16, lane % 16))
    if intrinsic.family == "WMMAR4":
        return Registers(32, 8, lambda lane, r: (lane // 16 * 8 + r, lane % 16))
    if intrinsic.types[ACC] == "f64":
        return Registers(64, 1, lambda lane, r: (4 * r + lane // 16, lane % 16))
    if intrinsic.m == 32:
        return Registers(64, 4, lambda lane, r: (r // 4 * 8 + lane // 32 * 4 + r % 4, lane % 32))
    return Registers(64, 4, lambda lane, r: (lane // 16 * 4 + r, lane % 16))


def _nvidia(operand: int) -> Registers:
    """mma.m16n8k16. Four lanes share a row, and each holds pairs of neighbours."""

    def element(lane: Any, r: Any) -> tuple[Any, Any]:
        row, column = lane // 4, lane % 4 * 2 + r % 2
        if operand == LHS:
            return row + r // 2 % 2 * 8, column + r // 4 * 8
        return (row + r // 2 * 8, column) if operand == ACC else (row, column + r // 2 * 8)

    return Registers(32, 2, element)


def warpgroup_sum(lane: Any, r: Any) -> tuple[Any, Any]:
    """wgmma.m64nNk16. Each of four warps has 16 rows: N / 8 sums of mma.m16n8k16 in a row."""
    row, column = _nvidia(ACC).element(lane % 32, r % 4)
    return lane // 32 * 16 + row, r // 4 * 8 + column


def core_matrix_offset(row: Any, k: Any, leading: int, stride: int) -> Any:
    """Where wgmma finds a 16-bit element of a K-major factor in shared memory, with no swizzle.

    A core matrix is 8 rows of 8 elements, row after row. The next along K is `leading` elements
    on, and the next along M or N is `stride`.

    >>> core_matrix_offset(9, 10, leading=64, stride=128)
    202
    """
    return row // 8 * stride + k // 8 * leading + row % 8 * 8 + k % 8
