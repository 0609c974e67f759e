"""Mark weights and arguments as `--shard` asks, and the other weights as the model's own plan does.

With `fc.weight=0` on 1x2:

    constant : 8x4 loc("fc.weight")      ->      ... {tcomp.wanted = <1x2, 8x4, [0:4, 0:4], ...>}
"""

import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from tcomp.core.blockfloat import GROUP
from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error, located
from tcomp.core.options import Axes
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.functions import METADATA, argument_marks, input_names, mark_argument, programs
from tcomp.ir.locations import location_of, maker_of
from tcomp.ir.mesh import PRESHARDED, WANTED, ShardingAttr
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor
from tcomp.layout.mesh import Mesh, MeshSharding, pieces
from tcomp.transforms.ttir.weight_patterns import closest_pattern, require_named


class Cut(NamedTuple):
    """How tensor parallelism cuts a weight."""

    dim: int
    groups: int = 0
    """The KV heads, if the dimension is one of attention's."""
    heads: int = 0
    """The query heads of each. With none, the dimension holds the KV heads themselves."""

    def ranges(self, size: int, chips: int) -> list[range]:
        """A chip's queries are those of its own KV heads, which chips share if there are too few.

        >>> Cut(0, groups=3, heads=3).ranges(9, 2), Cut(0, groups=3).ranges(3, 2)
        ([range(0, 6), range(6, 9)], [range(0, 2), range(2, 3)])
        >>> Cut(0, groups=1, heads=3).ranges(3, 2), Cut(0, groups=1).ranges(1, 2)
        ([range(0, 2), range(2, 3)], [range(0, 1), range(0, 1)])
        """
        if not self.groups:
            return pieces(size, chips, GROUP)  # So a block float's blocks stay whole.
        width = size // self.groups
        if (sharers := chips // self.groups) < 2:
            return pieces(size, chips, width)
        parts = [range(width)] * sharers
        if self.heads:
            parts = pieces(width, sharers, width // self.heads)
        held = [range(at + r.start, at + r.stop) for at in range(0, size, width) for r in parts]
        return held + [range(size, size)] * (chips - len(held))


def own_plan(module: ModuleOp) -> dict[str, Cut]:
    """By a pattern for weights' names."""
    written = (plain(module.attributes.get(METADATA)) or {}).get("tensor_parallel", {})
    return {pattern: Cut(**fields) for pattern, fields in written.items()}


def plan(module: ModuleOp, mesh: Mesh, shard: Mapping[str, Axes]) -> None:
    """The model's plan spreads over all chips, or over each row if `shard` cuts along the rows."""
    if not ((own := own_plan(module)) or shard):
        return
    uses_rows = any(dims[0] is not None for dims in shard.values())
    named = [(f, *pair) for f in programs(module) for pair in _named(f)]
    require_named("weight or argument", [name for *_, name in named], shard)
    for function, value, name in named:
        cut, shape = own.get(closest_pattern(name, own) or ""), shape_of(value)
        with located(location_of(maker_of(value))):
            if pattern := closest_pattern(name, shard):
                _mark(function, value, _as_asked(name, shape, mesh, shard[pattern], cut))
            elif cut:
                _mark(function, value, _as_planned(shape, mesh, cut, uses_rows))
    for pattern, dims in shard.items():
        if {size for dim, size in zip(dims, mesh, strict=True) if dim is not None} == {1}:
            message = f"--shard leaves {pattern!r} whole: that axis of the {mesh} mesh has one chip"
            warnings.warn(message, stacklevel=1)


def _named(function: FuncOp) -> Iterator[tuple[SSAValue, str]]:
    """Arguments, by their state's name if they have one, and weights."""
    held = {state.argument: state.name for state in states(function)}
    for argument, name in zip(function.args, input_names(function), strict=True):
        if is_tensor(argument):
            yield argument, held.get(argument, name)
    for op in function.body.ops:
        place = location_of(op) if isinstance(op, ttir.ConstantOp) and op.spec.rank else None
        if place and place.origin and " at " not in place.origin:
            yield op.results[0], place.origin


def _as_planned(shape: Shape, mesh: Mesh, cut: Cut, in_rows: bool) -> MeshSharding:
    chips = mesh.columns if in_rows else mesh.size
    ranges = cut.ranges(shape[cut.dim], chips) * (mesh.size // chips)
    return MeshSharding.replicated(mesh, shape).cut(cut.dim, ranges)


def _as_asked(name: str, shape: Shape, mesh: Mesh, dims: Axes, cut: Cut | None) -> MeshSharding:
    """Where the model's plan cuts the same dimension, it knows the heads' edges."""
    for dim in dims:
        if dim is not None and not -len(shape) <= dim < len(shape):
            raise Error(f"--shard cuts dimension {dim} of '{name}', which is {format_shape(shape)}")
    first, last = (None if dim is None else dim % len(shape) for dim in dims)
    if cut and last == cut.dim and first in (None, last):
        return _as_planned(shape, mesh, cut, in_rows=first is None)
    return MeshSharding.along(mesh, shape, (first, last))


def _mark(function: FuncOp, value: SSAValue, sharding: MeshSharding) -> None:
    if not isinstance(value, BlockArgument):
        maker_of(value).attributes[WANTED] = ShardingAttr(sharding)  # type: ignore[union-attr]
    elif PRESHARDED in argument_marks(function, value.index):
        raise Error("--shard cuts whole tensors, and this argument is presharded")
    else:
        mark_argument(function, value.index, {WANTED: ShardingAttr(sharding)})
