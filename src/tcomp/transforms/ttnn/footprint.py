"""How much DRAM a module's tensors take at once, for choosing between plans.

It errs upward, since it takes a view for a copy. Whether a binary fits is for the runtime's audit.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import bfp, ttnn
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ops.collectives import MeshPartition
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Permute, Reshape
from tcomp.dialects.ops.sharding import ShardedConstant
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.functions import functions, functions_named_by, is_public
from tcomp.ir.rewrite import users
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.weights import weight_arguments

Sizer = Callable[[SSAValue], int]

_STORED = (Constant, ShardedConstant, LoadCachedOp)
_NARROWING = (Typecast, bfp.RoundOp)
_CONVERSIONS = (*_NARROWING, MeshPartition, Permute, Reshape, ttnn.ToDeviceOp, ttnn.ToLayoutOp)


class Footprint(NamedTuple):
    weights: int
    """With the state. They are there from start to end."""
    others: int
    """At their peak."""

    @property
    def total(self) -> int:
        return self.weights + self.others


def footprint(module: ModuleOp, size: Sizer) -> Footprint:
    """That of the function that needs most."""
    each = (_of_function(function, size) for function in functions(module))
    return max(each, key=lambda found: found.total, default=Footprint(0, 0))


def _of_function(function: FuncOp, size: Sizer) -> Footprint:
    ops = list(function.body.block.ops)
    weights: list[SSAValue] = [*weight_arguments(function)] if is_public(function) else []
    weights += (r for op in ops if isinstance(op, _STORED) for r in op.results)
    homes = {weight: _home(weight) for weight in filter(is_tensor, weights)}
    kept = {state.argument for state in states(function)}
    counted = {*homes, *homes.values(), *kept}
    counted.update(op.result for op in ops if isinstance(op, CacheWrite) and op.written in kept)

    last_use = {value: op for op in ops for value in (*op.operands, *op.results)}
    freed = Counter[Operation]()
    live = peak = 0
    for op in (None, *ops):
        for value in op.results if op else function.args:
            if is_tensor(value) and value not in counted:
                live += size(value)
                freed[last_use.get(value, ops[0])] += size(value)
        called = functions_named_by(op) if op and not isinstance(op, LoadCachedOp) else ()
        peak = max(peak, live + max((_of_function(f, size).total for f in called), default=0))
        live -= freed[op] if op else 0
    # A weight that stays on the host, as a convolution's does, needs room all the same.
    lasting = sum(size(home) or spec_of(home).nbytes for home in homes.values())
    return Footprint(lasting + sum(map(size, kept)), peak)


def _home(weight: SSAValue) -> SSAValue:
    """The form in which the device keeps a weight: its last, if the host makes the others."""
    form, narrows = weight, False
    while len(takers := _takers(form)) == 1 and isinstance(takers[0], _CONVERSIONS):
        form, narrows = takers[0].results[0], narrows or isinstance(takers[0], _NARROWING)
    starts_on_host = not placement_of(weight).on_device if has_layout(weight) else narrows
    return form if starts_on_host else weight


def _takers(value: SSAValue) -> list[Operation]:
    return [op for op in users(value) if not isinstance(op, ttnn.DeallocateOp)]
