"""A matrix instruction on a warp's registers, by the formulas in `lanes`."""

from collections.abc import Iterator

from tcomp.core.dtypes import DType
from tcomp.runtime.devices.gpu import lanes
from tcomp.runtime.devices.gpu.emulator.function import Function
from tcomp.runtime.native.ir import Number, Pointer
from tcomp.targets.mma import ACC, LHS, RHS, Intrinsic


def register_bytes(intrinsic: Intrinsic) -> list[int]:
    """How much of each operand a lane holds."""
    m, n, k = intrinsic.m, intrinsic.n, intrinsic.k
    return [
        size
        * DType.of(intrinsic.types[operand]).itemsize
        // lanes.registers(intrinsic, operand).lanes
        for operand, size in ((LHS, m * k), (RHS, n * k), (ACC, m * n))
    ]


def multiply(fn: Function, intrinsic: Intrinsic) -> None:
    """Gathers the three matrices, adds the products in the order of K, and hands the sums back.

    Hardware may add them in another order, and round them differently.
    """
    m, n, k, wide = intrinsic.m, intrinsic.n, intrinsic.k, DType.of(intrinsic.types[ACC])
    left, right, sums = matrices = [fn.array(wide, size) for size in (m * k, k * n, m * n)]
    strides, sizes = ((k, 1), (1, n), (n, 1)), register_bytes(intrinsic)

    def elements(operand: int, start: int) -> Iterator[tuple[Pointer, Pointer]]:
        """Each of its elements: among a lane's registers from byte `start`, and in its matrix."""
        held, dtype = lanes.registers(intrinsic, operand), DType.of(intrinsic.types[operand])
        for lane in fn.range(held.lanes):
            registers = Pointer(fn, fn.lane.after(lane).field("registers").at(start).name, dtype)
            for r in range(sizes[operand] // dtype.itemsize):
                row, column = held.element(lane, r)
                offset: Number = row * strides[operand][0] + column * strides[operand][1]
                yield registers.at(r), matrices[operand].at(offset)

    for operand in (LHS, RHS, ACC):
        for register, element in elements(operand, sum(sizes[:operand])):
            value = register.load(1)
            element.store(value if value.dtype is wide else value.cast("sext", wide))
    for row in fn.range(m):
        total = sums.at(row * n).load(n)
        for step in range(k):
            x, y = left.at(row * k + step).load(n, stride=0), right.at(step * n).load(n)
            total = (
                total.op("add", x.op("mul", y)) if wide is DType.I32 else x.call("fma", y, total)
            )
        sums.at(row * n).store(total)
    for register, element in elements(ACC, 0):
        register.store(element.load(1))
