"""Where one chip's tensors are, during a run that goes op by op."""

from collections.abc import Callable, Sequence
from typing import Any

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array
from tcomp.runtime.steps import read_only


class Frame:
    """It holds them as they are. Strict mode's keeps them in a device's memory."""

    def __init__(self, loaded: "Frame | None" = None) -> None:
        """`loaded` has the weights."""
        self.values: dict[int, Any] = dict(loaded.values) if loaded else {}

    def read(self, tensor: int) -> Array | None:
        """None for an operand that is absent."""
        return read_only(self.values[tensor]) if tensor in self.values else None

    def write(self, tensor: int, array: Array) -> None:
        self.values[tensor] = array

    def takes_care_of(self, op: Op) -> bool:
        """Does what `op` says, if that needs no kernel."""
        if op.name == "ttnn.deallocate":
            del self.values[op.operands[0]]
        return op.name == "ttnn.deallocate"


Frames = Callable[[Program, Sequence[int], Sequence[Op]], Callable[[Frame | None], Frame]]
"""From a program, the tensors that are given and the ops, to what makes a frame for each run."""


def plain_frames(program: Program, given: Sequence[int], ops: Sequence[Op]) -> type[Frame]:
    return Frame
