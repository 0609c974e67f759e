"""A guess at what the host's ops and transfers take, so that they do not pass as free."""

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.layout.mesh import Mesh
from tcomp.layout.placement import Layout
from tcomp.runtime.estimate.copies import Copies
from tcomp.runtime.estimate.cost import Cost
from tcomp.runtime.flops.products import multiply_adds
from tcomp.runtime.mesh.builder import widest
from tcomp.runtime.mesh.collectives import COLLECTIVES
from tcomp.targets import rates

_SELECTS_FROM = {
    "ttnn.embedding": 1,
    **dict.fromkeys(("ttnn.gather", "ttnn.slice_static", "ttnn.slice_dynamic"), 0),
    **dict.fromkeys(("host.gather", "host.dynamic_slice"), 0),
}
"""The operand of which an op reads no more than it gives."""
_UPDATES_WITH = {
    **dict.fromkeys(("ttnn.update_cache", "ttnn.paged_update_cache", "ttnn.fill_cache"), 1),
    **dict.fromkeys(("ttnn.scatter", "host.scatter"), -1),
    "host.dynamic_update_slice": 1,
}
"""The operand that an op writes into its first."""


def transfer_seconds(size: int) -> float:
    return rates.HOST_CALL + size / rates.PCIE_BYTES


class Host:
    """The one that serves all the chips. It does once what is the same for several."""

    def __init__(self, program: Program, mesh: Mesh, copies: Copies, is_called: bool) -> None:
        self._program, self._mesh, self._copies = program, mesh, copies
        working = [op for op in program.ops if op.name != "ttnn.deallocate"]
        self._last_reader = {tensor: op for op in working for tensor in op.operands}
        owned = {port.tensor for port in program.inputs if port.state or is_called}
        owned.update(tensor for op in working for tensor in op.results)
        self._writable = owned - {port.tensor for port in program.outputs}

    def cost(self, op: Op) -> Cost:
        """A tensor that the library creates is made on the host too, and sent to each chip."""
        types, copies = self._program.tensors, self._copies
        tensors = [tensor for tensor in (*op.operands, *op.results) if tensor != ABSENT]
        count = widest(copies[tensor] for tensor in tensors).size
        if any(types[tensor].placement.on_device for tensor in tensors):
            is_sent = any(types[tensor].placement.on_device for tensor in op.results)
            size = max(map(self._size, tensors)) * (self._mesh.size if is_sent else count)
            return Cost(bound="host", host=transfer_seconds(size))
        if op.name in COLLECTIVES:
            touched: float = sum(self._size(tensor) * copies[tensor].size for tensor in tensors)
        else:
            touched = count * self._touched(op)
        products = count * multiply_adds(op, self._program)
        work = max(touched / rates.HOST_BYTES, products / rates.HOST_MULTIPLY_ADDS)
        return Cost(bound="host", host=count * rates.HOST_CALL + work)

    def _size(self, tensor: int) -> int:
        return 0 if tensor == ABSENT else self._program.tensors[tensor].spec.nbytes

    def _touched(self, op: Op) -> float:
        """The bytes that it reads and writes, for one chip."""
        read: list[float] = list(map(self._size, op.operands))
        written = sum(map(self._size, op.results))
        if op.name == "ttnn.reshape" and self._is_in_rows(op.operands[0]):
            return 0
        if op.name in _SELECTS_FROM:
            read[_SELECTS_FROM[op.name]] = min(read[_SELECTS_FROM[op.name]], written)
        elif op.name in _UPDATES_WITH and self._is_in_place(op):
            read[0], written = 0, self._size(op.operands[_UPDATES_WITH[op.name]])
        elif window := op.attributes.get("sliding_window_size"):
            query, key = (self._program.tensors[tensor].spec.shape for tensor in op.operands[:2])
            seen = window + (0 if op.name.endswith("decode") else query[-2] - 1)
            read[1:3] = (size * seen / max(seen, key[-2]) for size in read[1:3])
        return sum(read) + written

    def _is_in_rows(self, tensor: int) -> bool:
        return self._program.tensors[tensor].placement.layout is Layout.ROW_MAJOR

    def _is_in_place(self, op: Op) -> bool:
        """An update needs a copy if the old value is the caller's, or a weight, or still wanted."""
        target = op.operands[0]
        return len(op.results) == 1 and target in self._writable and self._last_reader[target] is op
