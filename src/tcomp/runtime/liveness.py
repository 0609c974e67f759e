"""When each tensor of a program, and each buffer, is needed for the last time.

This is the runtime's own scan. It shares no code with the compiler's, which the audits check.
"""

from collections.abc import Callable, Iterable, Sequence

from tcomp.binary.model import ABSENT, Op


class Liveness:
    """Times are positions in `ops`. A buffer goes by the number of the first tensor that has it.

    Here tensor 2 is a view of 1, so their buffer outlives 1:

    >>> from tcomp.core.errors import Location
    >>> names = ("exp", "reshape", "neg")
    >>> ops = [Op(name, (i,), (i + 1,), {}, Location("")) for i, name in enumerate(names)]
    >>> liveness = Liveness(ops, is_view=lambda op: op.name == "reshape")
    >>> liveness.keep([3])
    >>> [liveness.dying(time) for time in range(3)]
    [(0,), (1,), (2,)]
    >>> liveness.buffer(2), liveness.buffer_end(1)
    (1, 2)
    """

    def __init__(self, ops: Sequence[Op], is_view: Callable[[Op], bool] = lambda op: False) -> None:
        """The result of a view has the buffer of its first operand."""
        self._ops = ops
        self._buffers: dict[int, int] = {}
        self._last_uses: dict[int, int] = {}
        self._buffer_ends: dict[int, int] = {}
        for time, op in enumerate(ops):
            if is_view(op):
                self._buffers[op.results[0]] = self.buffer(op.operands[0])
            self._use((*op.operands, *op.results), time)

    def keep(self, tensors: Iterable[int]) -> None:
        """These outlive the last op."""
        self._use(tensors, len(self._ops))

    def _use(self, tensors: Iterable[int], time: int) -> None:
        for tensor in tensors:
            self._last_uses[tensor] = self._buffer_ends[self.buffer(tensor)] = time

    def buffer(self, tensor: int) -> int:
        return self._buffers.get(tensor, tensor)

    def buffer_end(self, tensor: int) -> int:
        """The last use of any tensor that has this one's buffer."""
        return self._buffer_ends[self.buffer(tensor)]

    def freed(self, time: int) -> list[int]:
        """The buffers whose last use is then."""
        return [self.buffer(t) for t in self.dying(time) if self.buffer_end(t) == time]

    def dying(self, time: int) -> tuple[int, ...]:
        """The tensors whose last use is then."""
        op = self._ops[time]
        tensors = dict.fromkeys((*op.operands, *op.results))
        return tuple(t for t in tensors if t != ABSENT and self._last_uses[t] == time)
