"""One program as a Python function, on a mesh of chips.

The library runs each call on every chip, so ops on the device are written as for one. On the host,
a tensor that may differ between chips is `Shards`, and an op on it is applied to each.

    %1 = ttnn.abs(%0) : on the host      ->      t0 = each_chip(lambda x0: np.abs(x0), t0)
"""

from collections.abc import Sequence

from tcomp.backend.python import collectives, spelling
from tcomp.backend.python.chips import differing, is_about_chips, with_own_indices_on_host
from tcomp.backend.python.collectives import EXCHANGES, Exchange
from tcomp.backend.python.function import FunctionWriter
from tcomp.backend.python.spelling import INDENT, Listing, literal
from tcomp.backend.python.weights import Weights
from tcomp.binary.model import ABSENT, Op, Port, Program
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn.row import Call, Code

_CONTROL = ("host.while", "host.case")


class MeshFunctionWriter(FunctionWriter):
    def __init__(
        self, program: Program, name: str, weights: Weights, mesh: Mesh, is_called: bool = False
    ) -> None:
        super().__init__(program, name, weights)
        program = self._program
        self._program = with_own_indices_on_host(program, differing(program, mesh, is_called))
        self._differ = differing(self._program, mesh, is_called)
        self._mesh, self._is_called = mesh, is_called

    def _opening(self) -> list[str]:
        return [] if self._is_called else [f"{INDENT}require_mesh(device)"]

    def _state_buffers(self, ops: Sequence[Op]) -> dict[int, str]:
        """Shards on the host may share their memory, so an update makes new ones."""
        buffers = super()._state_buffers(ops)
        apart = {name for tensor, name in buffers.items() if tensor in self._differ}
        return {tensor: name for tensor, name in buffers.items() if name not in apart}

    def _taken(self, port: Port, argument: Code) -> Code | Call:
        return to_shards(argument, port)

    def _given(self, port: Port, tensor: int) -> Code | Call:
        value = super()._given(port, tensor)
        if self._is_called or not (is_cut(port) or tensor in self._differ):
            return value
        return from_shards(value, port)

    def _kept(self, port: Port, tensor: int) -> Code | Call:
        if self._on_device(tensor):
            return self._names[tensor]
        if is_cut(port):
            return Call("each_chip", Code("np.array"), self._names[tensor])
        if tensor in self._differ:
            return Call("np.array", from_shards(self._names[tensor], port))
        return super()._kept(port, tensor)

    def _sent(self, array: Code | Call, tensor: int) -> Call:
        function = "distribute" if tensor in self._differ else "upload"
        return spelling.upload(array, self._program.tensors[tensor], function)

    def _fetched(self, tensor: int) -> Call:
        return Call("collect" if tensor in self._differ else "download", self._names[tensor])

    def _handed_over(self, tensor: int) -> Call:
        if tensor not in self._differ:
            return super()._handed_over(tensor)
        dtype = spelling.library_type(self._program.tensors[tensor])
        return Call("host_shards", self._names[tensor], Code("device"), dtype, Layout.ROW_MAJOR)

    def _placed(self, array: Call, op: Op) -> Call:
        if "chips" in op.attributes:
            array = Call("unstacked", array)
            if op.results[0] not in self._differ:
                array = Call("first_shard", array)
        return super()._placed(array, op)

    def _expression(self, op: Op) -> Call:
        if op.name in EXCHANGES:
            return self._exchange(op)
        tensors = [tensor for tensor in dict.fromkeys(op.operands) if tensor != ABSENT]
        differs = not self._differ.isdisjoint(tensors)
        if op.name in _CONTROL and (differs or is_about_chips(op)):
            return self._control(op)
        if not differs or any(map(self._on_device, (*tensors, *op.results))):
            return super()._expression(op)
        names, self._names = self._names, {t: Code(f"x{i}") for i, t in enumerate(tensors)}
        body = super()._expression(op)
        function = Code(f"lambda {', '.join(self._names.values())}: {literal(body)}")
        self._names = names
        return type(body)("each_chip", function, *(names[tensor] for tensor in tensors))

    def _exchange(self, op: Op) -> Call:
        (x, *rest), (result,) = op.operands, op.results
        into = self._names.get(rest[0]) if rest else None
        rank, on_device = self._program.tensors[x].spec.rank, self._on_device(result)
        site = Exchange(self._names[x], rank, op.attributes, self._mesh, on_device, into)
        call = collectives.spell(op.name, site)
        if not on_device:
            return call if result in self._differ else Call("first_shard", call)
        memory = self._memory(op)
        return Call("ttnn.to_memory_config", call, memory) if memory else call

    def _control(self, op: Op) -> Call:
        def callee(program: Program) -> Code:
            name = f"{self._name}_{len(self._called)}"
            writer = MeshFunctionWriter(program, name, self._weights, self._mesh, is_called=True)
            self._called += writer.definitions()
            return spelling.call("callee", name, "device")

        operands, given = [self._names[tensor] for tensor in op.operands], op.attributes
        if op.name == "host.case":
            return Listing("mesh_case", operands[0], operands[1:], list(map(callee, op.programs)))
        condition, body = callee(given["condition"]), callee(given["body"])
        return Listing("mesh_while", operands, len(op.results), condition, body, given["limit"])


def is_cut(port: Port) -> bool:
    return bool(port.presharded or (port.sharding and not port.sharding.is_replicated))


def to_shards(array: Code, port: Port) -> Code | Call:
    """From what a caller passes."""
    if (sharding := port.sharding) and not sharding.is_replicated:
        return Call("cut_up", array, sharding.local, _cuts(sharding))
    return Call("unstacked", array) if port.presharded else array


def from_shards(shards: Code | Call, port: Port) -> Call:
    """To what a caller gets."""
    if sharding := port.sharding:
        return Call("put_together", shards, sharding.shape, _cuts(sharding))
    return Call("stacked" if port.presharded else "first_shard", shards)


def _cuts(sharding: MeshSharding) -> dict[int, list[tuple[int, int]]]:
    """
    >>> _cuts(MeshSharding.along(Mesh(1, 2), (4, 3), (None, 1)))
    {1: [(0, 2), (2, 3)]}
    """
    return {
        dim: [(part.start, part.stop) for part in sharding.ranges(dim)]
        for dim, size in enumerate(sharding.shape)
        if set(sharding.ranges(dim)) != {range(size)}
    }
