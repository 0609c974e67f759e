"""Merge chains of `to_tensor_spec`, where that changes no value.

Needs: layouts. The device has no i1, so a comparison gives 0 and 1 as floats, and the passes
before this one convert those to i1 on the host and back for their next use. Knowing that the floats
hold nothing but 0 and 1, we can leave out the trip:

    %m = lt(%a, %b) : f32                             %m = lt(%a, %b) : f32
    %h = to_tensor_spec(%m) : i1, on the host   ->    where(%m, %a, %b)
    where(to_tensor_spec(%h) : f32, %a, %b)

With `boundaries`, arguments and results also take the placement that saves a conversion. State is
left for `PlaceState`, since programs must agree on it.
"""

from typing import TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import DType, convert, promote
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.dialects.ops.creation import fill_attribute
from tcomp.dialects.ops.elementwise import Predicate
from tcomp.dialects.ops.movement import Pad, Permute, Reshape
from tcomp.dialects.ops.sorting import Ranking
from tcomp.ir.attributes import plain
from tcomp.ir.functions import functions, return_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, retype, rewrite, users
from tcomp.ir.state import states
from tcomp.ir.types import spec_of
from tcomp.ir.walk import ops_in
from tcomp.transforms.ttir.fold_literals import rounds_coarsely
from tcomp.transforms.ttnn.placing import converted, form_of


class FoldConversions(Pass):
    name = "ttnn-fold-conversions"

    boundaries: bool = True

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _Folder())
        if self.boundaries:
            for function in functions(module):
                _fold_into_signature(function)


class _Folder:
    def __init__(self) -> None:
        self._narrowest: dict[SSAValue, DType] = {}

    def content(self, value: SSAValue) -> DType:
        """The narrowest type that is known to hold every element of `value`."""
        return self._narrowest.get(value, spec_of(value).dtype)

    def __call__(self, op: Operation, emit: Emitter) -> SSAValue | None:
        if isinstance(op, Predicate):
            self._narrowest[op.result] = DType.BOOL
        elif isinstance(op, ttnn.ToTensorSpecOp):
            return self._fold(op, emit)
        elif isinstance(op, Pad):
            content, value = self.content(op.input), plain(op.value)
            if float(convert(value, content)) == value:
                self._note(op.result, content)
        elif isinstance(op, Ranking):
            self._note(op.results[0], self.content(op.input))
        elif isinstance(op, TensorOp) and op.PRECISION is Precision.COPIES and op.spec.size:
            sources = [operand for i, operand in enumerate(op.operands) if op.is_data(i)]
            self._note(op.result, promote(*map(self.content, sources)))
        return None

    def _note(self, value: SSAValue, content: DType) -> None:
        if spec_of(value).dtype.holds(content):
            self._narrowest[value] = content

    def _fold(self, op: ttnn.ToTensorSpecOp, emit: Emitter) -> SSAValue | None:
        source = op.input.owner
        if form_of(op.input) == form_of(op.result):
            return op.input
        if isinstance(source, ttnn.ToTensorSpecOp) and self._can_skip(source, op):
            return converted(emit, source.input, form_of(op.result))
        if isinstance(source, ttnn.FullOp) and (fill := _fill(source, op.spec.dtype)) is not None:
            full = emit(ttnn.FullOp(op.spec, fill))
            retype(full, op.result.type)
            self._note(full, self.content(op.input))
            return full
        self._note(op.result, self.content(op.input))
        return None

    def _can_skip(self, first: ttnn.ToTensorSpecOp, second: ttnn.ToTensorSpecOp) -> bool:
        start, middle, final = spec_of(first.input).dtype, first.spec.dtype, second.spec.dtype
        if start is middle or (middle is final and first.result.has_one_use()):
            return True
        if start is final and start.holds(middle) and _is_rounded_later(second.result, middle):
            return True
        # Out of range, a float saturates where an integer wraps: the route would show.
        content = self.content(first.input)
        return middle.holds(content) and (final.is_float or final.holds(content))


def _is_rounded_later(value: SSAValue, dtype: DType) -> bool:
    """Whether it is only rearranged, and then converted to `dtype`."""
    return all(
        _is_rounded_later(user.result, dtype)
        if isinstance(user, Reshape | Permute)
        else isinstance(user, ttnn.ToTensorSpecOp) and user.spec.dtype is dtype
        for user in users(value)
    )


def _fill(op: ttnn.FullOp, dtype: DType) -> Attribute | None:
    element = convert(op.element(), dtype)
    return None if rounds_coarsely(op.element(), element) else fill_attribute(element)


def only_moves(op: object) -> TypeGuard[ttnn.ToTensorSpecOp]:
    return isinstance(op, ttnn.ToTensorSpecOp) and spec_of(op.input).dtype is op.spec.dtype


def _fold_into_signature(function: FuncOp) -> None:
    kept = {state.argument: state.result for state in states(function)}
    for argument in function.args:
        moves = [] if argument in kept else users(argument)
        if moves and all(map(only_moves, moves)) and len({m.results[0].type for m in moves}) == 1:
            retype(argument, moves[0].results[0].type)
            for move in moves:
                move.results[0].replace_all_uses_with(argument)
    done = return_of(function)
    done.operands = [
        value.owner.input if only_moves(value.owner) and i not in kept.values() else value
        for i, value in enumerate(done.operands)
    ]
    erase_unused(ops_in(function.body.block))
    function.update_function_type()
