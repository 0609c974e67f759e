"""Give an op other shapes to work in, where padding would blow its own up.

Needs: TTNN with no layouts. Guarantees: the same values. An op whose tensors are within the budget
is left alone, and so is one that row major will bring within it, which is for `ChooseLayouts`.

A tile pads the last two axes to 32, and a row is padded to the alignment of DRAM. So a short axis
has to be merged with others, or moved forward. Each op is wrapped by itself, and what lies between
two wrapped ops then cancels.

    neg(%x : 4096x64x1)               ->      reshape(neg(reshape(%x) : 512x512))
    max(%x : 4096x64x2, dim 2)        ->      reshape(max(permute(%x) : 2x512x512, dim 0))
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.collectives import AllReduce, CollectiveBroadcast, CollectivePermute
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Permute
from tcomp.dialects.ops.normalization import Softmax, TrailingNorm
from tcomp.ir.attributes import plain
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.ir.walk import ops_in
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn import NEEDS
from tcomp.transforms.common.reshaping import expanded, permuted, reshaped
from tcomp.transforms.common.rule_tables import Rules, apply_rules, plain_blocks, together
from tcomp.transforms.ttir import axes, views
from tcomp.transforms.ttir.axes import inverse, last, picked, squarest
from tcomp.transforms.ttir.convert_to_ttnn import TWINS, ConvertTTIRToTTNN
from tcomp.transforms.ttir.narrow_types import crosses_64_bits
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.budget import USUAL, Budget, tensors_of
from tcomp.transforms.ttnn.route import Route
from tcomp.transforms.ttnn.tiny_matrices import spelt_out


class AvoidPadding(Pass):
    name = "ttnn-avoid-padding"

    padding: int = USUAL
    """In bytes, the most that one tensor should have."""

    def run(self, module: ModuleOp) -> None:
        device, changed = device_of(module), False
        for block in plain_blocks(module):
            budget = Budget.of(block, device, self.padding)
            if not all(budget.allows_all(op, Layout.TILE) for op in block.ops):
                wrapping: Rules = {kind: [*map(_Wrapper, budget.and_looser())] for kind in _NEEDS}
                apply_rules(ops_in(block), together(views.ONE_AT_A_TIME, wrapping))
                apply_rules(ops_in(block), views.ONE_AT_A_TIME)
                changed = True
        if changed:
            ConvertTTIRToTTNN().run(module)  # The rules write TTIR.


_BY_ELEMENT = (Elementwise, AllReduce, CollectiveBroadcast, CollectivePermute)
"""They treat every place of a tensor alike, so any shape will do."""

_NEEDS = {kind: NEEDS[twin.name] for kind, twin in TWINS.items() if twin.name in NEEDS}
_NEEDS[ttir.BroadcastOp] = _NEEDS[ttir.RepeatOp]


@dataclass(frozen=True)
class _Wrapper:
    """Each way of wrapping declines unless its op is then within the budget, so this ends."""

    budget: Budget

    def __call__(self, op: TensorOp, emit: Emitter) -> SSAValue | None:
        if crosses_64_bits(op):
            return None
        needs = _NEEDS[op.meaning]
        layout = needs.layout or Layout.ROW_MAJOR
        is_cast = any(spec_of(value).dtype not in needs.dtypes for value in tensors_of(op))
        if is_cast and isinstance(op, _BY_ELEMENT) and self.budget.padding != USUAL:
            layout = Layout.TILE  # That of the casts around it.
        if self.budget.allows_all(op, layout) or self.budget.allows_all(op, Layout.TILE):
            return None
        if not all(spec_of(value).size for value in tensors_of(op)):
            return None
        if isinstance(op, _BY_ELEMENT):
            return self._flat(op, emit)
        if layout is Layout.ROW_MAJOR:
            return self._long_axis_last(op, emit)
        return self._by_rows(op, emit) or self._short_axis_first(op, emit) or spelt_out(op, emit)

    def _fit(self, op: TensorOp, layout: Layout, *shapes: Shape) -> bool:
        dtypes = {spec_of(value).dtype for value in tensors_of(op)}
        return all(self.budget.allows(TensorSpec(s, d), layout) for s in shapes for d in dtypes)

    def _flat(self, op: TensorOp, emit: Emitter) -> SSAValue | None:
        if not self._fit(op, Layout.TILE, flat := squarest(op.spec.size)):
            return None
        if {shape_of(value) for value in tensors_of(op)} <= {flat, (1, 1)}:
            return None  # What is over the budget is the one tile of a scalar.
        operands = [
            reshaped(emit, expanded(emit, value, op.spec.shape), flat)
            if spec_of(value).size > 1
            else reshaped(emit, value, (1, 1))
            for value in op.operands
        ]
        return reshaped(emit, emit(axes.in_shape(op, operands, flat)), op.spec.shape)

    def _by_rows(self, op: TensorOp, emit: Emitter) -> SSAValue | None:
        """All axes but the last as one."""
        shape = shape_of(op.operands[0])
        rows = (math.prod(shape[:-1]), *shape[-1:])
        result = (rows[0], op.spec.size // rows[0])
        if isinstance(op, Contraction):
            if op.transposes()[0] or spec_of(op.operands[1]).rank != 2:
                return None
        elif not isinstance(op, TrailingNorm) and _axes_of(op) != [len(shape) - 1]:
            return None
        if len(shape) < 3 or not self._fit(op, Layout.TILE, rows, result):
            return None
        if _axes_of(op):
            made = _along(op, [reshaped(emit, value, (rows[0], -1)) for value in op.operands], 1)
        else:
            operands = [reshaped(emit, op.operands[0], rows), *op.operands[1:]]
            made = axes.in_shape(op, operands, result)
        return reshaped(emit, emit(made), op.spec.shape)

    def _short_axis_first(self, op: TensorOp, emit: Emitter) -> SSAValue | None:
        if not (along := _axes_of(op)):
            return None
        shape = axes.full_shape(op)
        others = [axis for axis in range(len(shape)) if axis not in along]
        order, face = [*along, *others], squarest(math.prod(picked(shape, others)))
        stacks = [(math.prod(picked(shape_of(value), along)), *face) for value in op.operands]
        if not self._fit(op, Layout.TILE, *stacks):
            return None
        operands = [
            reshaped(emit, permuted(emit, value, order), stack)
            for value, stack in zip(op.operands, stacks, strict=True)
        ]
        result = emit(_along(op, operands, 0))
        if not axes.is_reduction(op):
            result = permuted(emit, reshaped(emit, result, picked(shape, order)), inverse(order))
        return reshaped(emit, result, op.spec.shape)

    def _long_axis_last(self, op: TensorOp, emit: Emitter) -> SSAValue | None:
        """For rows so short that even row major pads them too much."""
        if not isinstance(op, Permute) and not axes.can_reorder(op):
            return None
        result = axes.full_shape(op)
        turn = plain(op.permutation) if isinstance(op, Permute) else range(len(result))
        for split, axis in itertools.product((False, True), range(len(result))):
            ends = [(shape_of(value), turn[axis]) for value in op.operands] + [(result, axis)]
            routes = [Route.of(*end, split) for end in ends]
            if self._fit(op, Layout.ROW_MAJOR, *(s for route in routes for s in route.shapes())):
                break
        else:
            return None
        order, (*ways_in, way_out) = last(turn[axis], len(result)), routes
        operands = [way.there(emit, v) for way, v in zip(ways_in, op.operands, strict=True)]
        if isinstance(op, Permute):
            wanted = picked(turn, last(axis, len(result)))
            made = permuted(emit, operands[0], picked(inverse(order), wanted))
        else:
            made = emit(axes.reordered(op, operands, order))
        return reshaped(emit, way_out.back(emit, made), op.spec.shape)


def _axes_of(op: TensorOp) -> Sequence[int]:
    """Those along which the op works, if it treats all places on the others alike."""
    if isinstance(op, Softmax):
        return [plain(op.dimension) % op.spec.rank]
    if op.meaning in (ttir.CumSumOp, ttir.CumProdOp, ttir.GatherOp):
        axis = plain(op.properties["dim"]) % op.spec.rank
        aligned = len({resized(shape_of(value), axis, 1) for value in op.operands}) == 1
        return [axis] if aligned else []
    return list(op.axes()) if axes.is_reduction(op) else []


def _along(op: TensorOp, operands: Sequence[SSAValue], axis: int) -> Operation:
    make: Callable[..., Operation] = op.meaning
    return make(*operands, [axis], True) if axes.is_reduction(op) else make(*operands, axis)
