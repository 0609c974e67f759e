"""How a script spells the ops by which chips exchange tensors: by `support.collectives`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tcomp.layout.mesh import Groups, Mesh
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import PRECISE, Call, Code


class Exchange(NamedTuple):
    """One use of such an op."""

    x: Code | Call
    rank: int
    attributes: Attributes
    mesh: Mesh
    on_device: bool
    into: Code | None = None
    """The second operand of a `point_to_point`."""

    @property
    def axis(self) -> int | None:
        return self.attributes.get("cluster_axis")

    @property
    def groups(self) -> Groups:
        return (tuple(range(self.mesh.size)),) if self.axis is None else self.mesh.groups(self.axis)

    def dim(self, name: str) -> int:
        return int(self.attributes[name]) % self.rank

    def either(self, name: str, *arguments: Any) -> Call:
        """For an op that takes the same arguments on the device and on the host."""
        return Call(f"{'mesh' if self.on_device else 'host'}_{name}", self.x, *arguments)


def _all_gather(op: Exchange) -> Call:
    dim = op.dim("all_gather_dim")
    return op.either("all_gather", *((dim, op.axis) if op.on_device else (op.groups, dim)))


def _piece(op: Exchange, dim: int) -> Call:
    return op.either("piece", *((dim, op.axis) if op.on_device else (op.groups, dim)))


def _all_reduce(op: Exchange) -> Call:
    function = {"sum": "add", "max": "maximum", "min": "minimum"}[op.attributes["reduce_type"]]
    if not op.on_device:
        return Call("host_all_reduce", op.x, op.groups, Code(f"np.{function}"))
    if function == "add":
        return Call("mesh_all_reduce", op.x, op.axis)
    return Call("mesh_extremum", op.x, op.axis, Code(f"ttnn.{function}"))


def _reduce_scatter(op: Exchange) -> Call:
    dim = op.dim("scatter_dim")
    if op.on_device and op.attributes["reduce_type"] == "sum":
        return Call("mesh_reduce_scatter", op.x, dim, op.axis, **PRECISE)
    return _piece(op._replace(x=_all_reduce(op)), dim)


def _all_to_all(op: Exchange) -> Call:
    dims = op.dim("split_dim"), op.dim("concat_dim")
    return op.either("all_to_all", op.attributes["replica_groups"], *dims)


def _point_to_point(op: Exchange) -> Call:
    places = (op.attributes[f"{role}_coord"] for role in ("sender", "receiver"))
    return Call("send", op.x, *(row * op.mesh.columns + column for row, column in places), op.into)


def _along_axes(op: Exchange, function: str, config: str, axes: tuple[int, int]) -> Call:
    """A boundary, which is on the host."""
    x, dims = Call("by_chip", op.x), op.attributes[config]
    for axis in axes:
        x = Call(function, x, op.mesh.groups(axis), dims[axis]) if dims[axis] >= 0 else x
    return x


EXCHANGES: dict[str, Callable[[Exchange], Call]] = {
    "ttnn.all_gather": _all_gather,
    "ttnn.all_reduce": _all_reduce,
    "ttnn.all_reduce_async": _all_reduce,
    "ttnn.all_reduce_extremum": _all_reduce,
    "ttnn.reduce_scatter": _reduce_scatter,
    "ttnn.mesh_partition": lambda op: _piece(op, op.dim("dim")),
    "ttnn.all_to_all": _all_to_all,
    "ttnn.point_to_point": _point_to_point,
    "ttnn.distribute_tensor": lambda op: _along_axes(op, "host_piece", "mapper_config", (0, 1)),
    "ttnn.aggregate_tensor": lambda op: _along_axes(
        op, "host_all_gather", "composer_config", (1, 0)
    ),
    "ttnn.collective_broadcast": lambda op: op.either("broadcast", op.attributes["replica_groups"]),
    "ttnn.collective_permute": lambda op: op.either(
        "permute", op.attributes["source_target_pairs"]
    ),
}


def spell(name: str, op: Exchange) -> Call:
    """The library refuses a group of one chip."""
    if op.on_device and op.axis is not None and op.mesh[op.axis] == 1:
        return Call("ttnn.clone", op.x)
    return EXCHANGES[name](op)
