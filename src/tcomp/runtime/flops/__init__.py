"""The arithmetic of one run's matmuls and convolutions: two operations for each multiply-add.

It is read from the binary's ops, at their logical sizes, so targets agree on a model's total. For
the same reason a product of constants counts, even on a target that works it out once, at load.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Shape
from tcomp.runtime.devices.aie.array.design import Design, is_design
from tcomp.runtime.devices.gpu.logical import logical_shapes
from tcomp.runtime.flops import designs, loops, products

SIDES = ("device", "host")


def flops_of(program: Program) -> dict[str, int]:
    counts = _Count(program).by_side()
    return {side: 2 * counts[side] for side in SIDES}


class _Count:
    """In multiply-adds."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def by_side(self) -> Counter[str]:
        if is_design(self._program):
            return Counter(device=designs.multiply_adds(Design(self._program)))
        total = Counter[str]()
        for op, runs in loops.unrolled((*self._program.setup, *self._program.ops)):
            total.update({side: runs * count for side, count in self._of(op).items()})
        return total

    def _of(self, op: Op) -> Counter[str]:
        if op.name == "host.case":
            return max(self._called(op), key=Counter.total)
        if op.name == "host.while":
            tests, steps = (_Count(op.attributes[key]).by_side() for key in ("condition", "body"))
            trips = loops.trips(op, self._program) if tests or steps else 0
            return Counter(
                {side: (trips + 1) * tests[side] + trips * steps[side] for side in SIDES}
            )
        if op.name == "aiex.launch":
            design, shapes = self._designs[op.attributes["design"]], self._shapes(op)
            return Counter(device=designs.launched(design, shapes))
        if op.name == "iree_codegen.inner_tiled":
            if "sizes" in op.attributes:
                return Counter(device=math.prod(op.attributes["sizes"]))
            stated = [self._logical.get(tensor) for tensor in op.operands]
            return Counter(device=products.on_tiles(op, self._shapes(op), stated))
        count = products.multiply_adds(op, self._program)
        return Counter({"host" if op.host_reason else "device": count})

    def _called(self, op: Op) -> Iterator[Counter[str]]:
        return (_Count(program).by_side() for program in op.programs)

    def _shapes(self, op: Op) -> list[Shape]:
        return [self._program.tensors[tensor].spec.shape for tensor in (*op.operands, *op.results)]

    @cached_property
    def _designs(self) -> dict[str, Design]:
        held = (op.attributes for op in self._program.setup if op.name == "aie.device")
        return {device["name"]: Design(device["design"]) for device in held}

    @cached_property
    def _logical(self) -> dict[int, Shape]:
        return logical_shapes(self._program)
