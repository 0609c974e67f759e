"""Put matmuls and elementwise ops on the array, each as a launch of a design for all its cores.

Needs: linalg on tensors. Guarantees: every op that is left says why it runs on the host. Sums are
kept in f32 or i32. An elementwise op on nothing but a matmul's result runs in the same design, so
the sums never leave their core. Ops that are alike share one design.

    %0 = linalg.matmul ins(%a, %b) outs(%zeros)       aie.device(npu1) @matmul_0 { ... }
    linalg.generic ins(%0) { arith.truncf }     ->    aiex.launch @matmul_0(%a, %b)
"""

from collections.abc import Hashable, Sequence
from itertools import count
from typing import ClassVar, TypeGuard

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.dtypes import DType
from tcomp.core.errors import located
from tcomp.dialects import aie, linalg, ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.definition import copied
from tcomp.ir.functions import programs
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, replace_op, users
from tcomp.ir.types import element_type
from tcomp.targets.aie import Npu, npu
from tcomp.transforms.aie import design
from tcomp.transforms.aie.mapping import Nest, choose
from tcomp.transforms.aie.meaning import outlined
from tcomp.transforms.aie.nests import NO_DESIGN, closed_body, nest_of, obstacle, tensor_inputs
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.linalg.building import empty, filled, generic, reads
from tcomp.transforms.linalg.labels import FUSED, label, labels


class ConvertLinalgToAIE(Pass):
    name = "convert-linalg-to-aie"

    EVERY_CORE: ClassVar = True

    target: str = "npu1"

    def run(self, module: ModuleOp) -> None:
        for function in programs(module):
            if not isinstance(function.parent_op(), aie.DeviceOp):
                _Placer(function, npu(self.target), self.EVERY_CORE).place_all()


class ConvertLinalgToStoredAIE(ConvertLinalgToAIE):
    """The same for a binary, which holds the program of cores that are alike just once."""

    EVERY_CORE: ClassVar = False


class _Placer:
    def __init__(self, function: FuncOp, target: Npu, every_core: bool) -> None:
        self._function, self._npu, self._every_core = function, target, every_core
        self._designs: dict[Hashable, tuple[str, FuncOp]] = {}

    def place_all(self) -> None:
        block = self._function.body.block
        for op in list(block.ops):
            if _starts_from_data(op) and not obstacle(op):
                _start_from_zero(op)
        for op in list(block.ops):
            if isinstance(op, linalg.Structured) and op.parent and op.results:
                if reason := obstacle(op):
                    op.attributes.setdefault(ttnn.ON_HOST_BECAUSE, StringAttr(reason))
                    continue
                with located(location_of(op)):
                    self._place(op)
            elif isinstance(op, linalg.Tiling | linalg.PadOp) or (
                linalg.is_scalar_op(op) and op.operands
            ):
                op.attributes.setdefault(ttnn.ON_HOST_BECAUSE, StringAttr(NO_DESIGN))
        erase_unused(block.ops)

    def _place(self, op: linalg.Structured) -> None:
        nest, last, body = nest_of(op), op, None
        if not op.reduced():
            body = closed_body(op)
        elif follower := _follower(op):
            last, body = follower, closed_body(follower)
        if op.reduced():
            summed, stored = nest.output.dtype, linalg.scalar_dtype(last.results[0])
            wide = DType.F32 if summed.is_float else DType.I32
            if body or wide is not summed:
                body = _after_cast(wide, summed, body)
                nest = nest._replace(output=nest.output._replace(dtype=stored), accumulator=wide)

        emit = Emitter.before(op)
        *shapes, shape = ([nest.loops[loop] for loop in each.axes] for each in nest.operands)
        inputs = [
            reshaped(emit, x, s or [1]) for x, s in zip(tensor_inputs(op), shapes, strict=True)
        ]
        key = (nest, body and _fingerprint(body))
        if key not in self._designs:
            name = self._add_design(op, nest, body)
            meaning = outlined(f"{name}_meaning", list(dict.fromkeys((op, last))), inputs, shape)
            Rewriter.insert_op(meaning, InsertPoint.before(self._function))
            self._designs[key] = name, meaning
        launched = emit(launch := aie.LaunchOp(*self._designs[key], inputs))
        label(launch, (name for name in labels(last) if name in FUSED))
        replace_op(last, reshaped(emit, launched, shape_of(last.results[0])))

    def _add_design(self, op: linalg.Structured, nest: Nest, body: Block | None) -> str:
        module = self._function.parent
        assert module is not None
        taken = {plain(symbol.properties.get("sym_name")) for symbol in module.ops}
        names = (f"{'matmul' if op.reduced() else 'elementwise'}_{n}" for n in count())
        name = next(name for name in names if taken.isdisjoint((name, f"{name}_meaning")))
        mapping = choose(nest, self._npu.columns)
        device = design.build(name, self._npu, mapping, _kernel(nest, body), self._every_core)
        for inner in device.walk():
            inner.location = op.location
        Rewriter.insert_op(device, InsertPoint.before(self._function))
        return name


def _kernel(nest: Nest, body: Block | None) -> design.Kernel:
    """`body` is an elementwise op's, or what a matmul does with its sums."""
    rank = len(nest.output.axes)
    maps = [linalg.map_of(len(nest.loops), operand.axes) for operand in nest.operands]

    def elementwise(inputs: Sequence[SSAValue], output: SSAValue) -> Operation:
        assert body is not None
        own = maps if rank == len(nest.loops) else [linalg.map_of(rank, range(rank))] * 2
        return linalg.GenericOp(inputs, [output], own, _cloned(body))

    def matmul(inputs: Sequence[SSAValue], total: SSAValue) -> Operation:
        return linalg.contraction_of(inputs[0], inputs[1], total, maps)

    if rank == len(nest.loops):
        return design.Kernel(elementwise)
    return design.Kernel(matmul, elementwise if body else None)


def _cloned(body: Block) -> Block:
    copy = Block(arg_types=body.arg_types)
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, copy.args, strict=True))
    copy.add_ops(copied(op, values) for op in body.ops)
    return copy


def _starts_from_data(op: Operation) -> TypeGuard[linalg.Structured]:
    """Whether it is a reduction into anything but zeros."""
    if not isinstance(op, linalg.Structured) or not op.reduced():
        return False
    start = op.outputs[0].owner
    value = start.inputs[0].owner if isinstance(start, linalg.FillOp) else start
    return not isinstance(value, linalg.ConstantOp) or bool(value.array().any())


def _start_from_zero(op: linalg.Structured) -> None:
    """A core starts its sums at zero, so any other start is added afterwards."""
    start, (result,) = op.outputs[0], op.results
    shape, element = shape_of(result), linalg.element_of(result)
    op.operands = [*op.inputs, filled(Emitter.before(op), shape, element, 0)]
    emit, axes = Emitter(InsertPoint.after(op), op.location), tuple(range(len(shape)))
    total = generic(
        emit,
        len(shape),
        [(result, axes), (start, axes)],
        (empty(emit, shape, element), axes),
        lambda scalars, a, b, _: scalars.by_type("arith.addf", "arith.addi", a, b),
    )
    result.replace_uses_with_if(total, lambda use: use.operation is not total.owner)


def _follower(op: linalg.Structured) -> linalg.Structured | None:
    """The one user of a matmul, if that is elementwise on nothing else and keeps its order."""
    (result,) = op.results
    if len(found := set(users(result))) != 1:
        return None
    (user,) = found
    if not isinstance(user, linalg.Structured) or user.reduced() or obstacle(user):
        return None
    orders = {axes for value, axes in reads(user) if value is result or value in user.outputs}
    return user if tensor_inputs(user) == [result] and len(orders) == 1 else None


def _after_cast(wide: DType, summed: DType, rest: Block | None) -> Block:
    """A body that takes a sum of type `wide`, rounds it as the matmul does, then runs `rest`."""
    stored = rest.arg_types[-1] if rest else element_type(summed)
    body = Block(arg_types=[element_type(wide), stored])
    total = linalg.Scalars(body).cast(body.args[0], element_type(summed))
    if rest is None:
        body.add_op(linalg.YieldOp(total))
    else:
        values: dict[SSAValue, SSAValue] = {rest.args[0]: total}
        body.add_ops(copied(op, values) for op in rest.ops)
    return body


def _fingerprint(body: Block) -> Hashable:
    values = [*body.args, *(result for op in body.ops for result in op.results)]
    return tuple(
        (
            op.name,
            tuple(map(values.index, op.operands)),
            op.result_types,
            *map(str, op.properties.values()),
        )
        for op in body.ops
    )
