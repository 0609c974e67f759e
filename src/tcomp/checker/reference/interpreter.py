"""Running a function op by op, on one chip or on all those of a mesh in step."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tcomp.checker.reference import RULES
from tcomp.checker.reference.arithmetic import DECLARED, Arithmetic
from tcomp.checker.reference.bfp import rounded
from tcomp.checker.reference.boxes import within
from tcomp.checker.reference.chips import alike, held, mapped, named, on, to_stack
from tcomp.checker.reference.mesh import Piece, routes
from tcomp.checker.reference.ports import collected, distributed
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import located
from tcomp.core.limits import require_memory, within_memory
from tcomp.dialects import bfp, host, ttnn
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.indexing import Embedding
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.functions import outputs_of
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.types import is_memref, spec_of
from tcomp.ir.verify import error_at

Values = MutableMapping[SSAValue, Any]
GeneralRule = Callable[..., Sequence[Any]]
"""For an op that is no `TensorOp`: from the op, the `Run` and its operands, all of its results."""

_GENERAL_RULES = {
    "multi_result": ("ttir", "ttnn"),
    "host": ("host",),
    "linalg": ("arith", "iree_codegen", "iree_encoding", "linalg", "math", "tcomp", "tensor"),
    "buffers": ("affine", "amdaie", "memref", "scf"),
    "aie": ("aie", "aiex"),
}
"""The dialects whose rules each module of this package has. It is imported on first use."""


@cache
def _rules_for(dialect: str) -> Mapping[type, GeneralRule]:
    homes = (home for home, dialects in _GENERAL_RULES.items() if dialect in dialects)
    return next((import_module(f"tcomp.checker.reference.{home}").rules for home in homes), {})


def packing_of(op: Operation) -> str | None:
    """The block float that the op rounds to, if it does."""
    if isinstance(op, bfp.RoundOp):
        return op.format.data
    packs = isinstance(op, ttnn.TypecastOp) and has_layout(op.results[0])
    return placement_of(op.results[0]).packing if packs else None


def interpret(
    function: FuncOp,
    inputs: Sequence[Array],
    arithmetic: Arithmetic = DECLARED,
    also: Sequence[SSAValue] = (),
) -> list[Array]:
    """The function's results, then the values in `also`. They may be read-only views.

    On a mesh it takes and gives what callers see, and the values in `also` are stacks.
    """
    return Run(arithmetic).program(function, inputs, also)


def values_in(
    function: FuncOp, inputs: Sequence[Array], values: Sequence[SSAValue]
) -> dict[SSAValue, Any]:
    """What each of `values` holds in a run: an array, or a `PerChip`."""
    return dict(zip(values, Run().held(function, inputs, values), strict=True))


def first_op(
    function: FuncOp,
    inputs: Sequence[Array],
    test: Callable[[Operation, Sequence[Any], Sequence[Any]], bool],
) -> Operation | None:
    """The first op of a run for which `test(op, operands, results)` holds, anywhere."""
    found: list[Operation] = []

    class Watching(Run):
        def results(self, op: Operation) -> Sequence[Any]:
            results = super().results(op)
            count, values = len(op.operands), [*map(self.values.get, op.operands), *results]
            if any(test(op, each[:count], each[count:]) for _, each in alike(values)):
                found.append(op)
            return results

    Watching().program(function, inputs)
    return next(iter(found), None)


def _require_room(function: FuncOp) -> None:
    def size(op: Operation) -> int:
        computes = isinstance(op, TensorOp) and op.operands and not isinstance(op, Movement)
        return sum(spec_of(result).size for result in op.results) if computes else 0

    if (largest := max(function.body.ops, key=size, default=None)) is not None:
        with located(location_of(largest)):
            require_memory(8 * size(largest), f"the reference, in float64 for {largest.name},")


class Run:
    """The values so far: an array for a tensor, and for a memref one that rules write into.

    A tensor that differs between the chips of a mesh is a `PerChip`.
    """

    def __init__(self, arithmetic: Arithmetic = DECLARED, values: Values | None = None) -> None:
        self.arithmetic = arithmetic
        self.values: Values = {} if values is None else values
        self.absent: Collection[int] = ()
        """The chips that have left the loop which is running, or taken another branch."""

    def program(
        self, function: FuncOp, inputs: Sequence[Array], also: Sequence[SSAValue] = ()
    ) -> list[Array]:
        outputs, mesh = outputs_of(function), mesh_of(function)
        found = self.held(function, inputs, [*outputs, *also])
        results, others = collected(function, found[: len(outputs)]), found[len(outputs) :]
        return results + (others if mesh.size == 1 else [to_stack(x, mesh) for x in others])

    def held(
        self, function: FuncOp, inputs: Sequence[Array], wanted: Sequence[SSAValue]
    ) -> list[Any]:
        """Run it on a caller's arrays, and give some values as the chips hold them."""
        _require_room(function)
        with np.errstate(all="ignore"), within_memory():
            arguments = [
                x.copy() if is_memref(value) else mapped(partial(self._as_stored, value), x)
                for value, x in zip(function.args, distributed(function, inputs), strict=True)
            ]
            self.block(function.body.block, arguments, wanted)
        converted = self.arithmetic.converted
        return [mapped(partial(converted, dtype=spec_of(v).dtype), self.values[v]) for v in wanted]

    def block(
        self, block: Block, arguments: Sequence[Any], kept: Sequence[SSAValue] = ()
    ) -> list[Any]:
        """Run a block, which sees the values around it, and give its terminator's operands."""
        self.values.update(zip(block.args, arguments, strict=True))
        own = {*block.args, *(result for op in block.ops for result in op.results)} - {*kept}
        last_use = {v: op for op in block.ops for inner in op.walk() for v in inner.operands}
        dying: dict[Operation, list[SSAValue]] = {}
        for value in own & last_use.keys():
            dying.setdefault(last_use[value], []).append(value)
        for op in block.ops:
            if op.has_trait(IsTerminator):
                return [self.values[value] for value in op.operands]
            with located(location_of(op)):
                self.values.update(zip(op.results, self.results(op), strict=True))
            for value in dying.get(op, ()):
                del self.values[value]
        return []

    def call(self, function: FuncOp, arguments: Sequence[Any]) -> list[Any]:
        return self.block(function.body.block, arguments)

    def results(self, op: Operation) -> Sequence[Any]:
        if isinstance(op, ttnn.GetDeviceOp | ttnn.DeallocateOp):
            return [None] * len(op.results)
        if isinstance(op, LoadCachedOp):
            return self.call(op.function(), [])
        if isinstance(op, host.WhileOp | host.CaseOp):  # Their bodies run on all chips in step.
            return self._apply(op, [self.values[value] for value in op.operands])
        found = [(chips, self._apply(op, operands)) for chips, operands in self.shares(op)]
        if len(found) == 1:
            return found[0][1]
        by_chip = {chip: results for chips, results in found for chip in chips}
        rows = [by_chip.get(chip, [None] * len(op.results)) for chip in range(mesh_of(op).size)]
        return list(map(held, zip(*rows, strict=True)))

    def shares(self, op: Operation) -> Iterator[tuple[list[int], list[Any]]]:
        """Each set of chips that do the same work for the op, with the operands of its rule."""
        if not (isinstance(op, TensorOp) and op.meaning in RULES) or packing_of(op):
            return alike((self.values[value] for value in op.operands), self.absent)
        given = (None if value is None else self.values[value] for value in op.slots())
        shares = self._routed(op) if op.meaning in routes else alike(given, self.absent)
        return ((chips, self._widened(op, operands)) for chips, operands in shares)

    def _routed(self, op: TensorOp) -> Iterator[tuple[list[int], list[Any]]]:
        found: dict[object, tuple[list[int], list[Any]]] = {}
        for chip, pieces in routes[op.meaning](op, mesh_of(op)):
            senders = {piece.sender for piece in pieces}
            there = {chip, *senders}.difference(self.absent)
            if there and (gone := {chip, *senders} - there):
                message = f"{named(there)} would wait for ever for {named(gone)}"
                raise error_at(op, f"{message}, which a loop or a branch has taken elsewhere")
            if there:
                sent = list(zip(map(self._sent, pieces), (p.box for p in pieces), strict=True))
                operands = [within(x, box) if box else x for x, box in sent]
                key = tuple((id(x), box) for x, box in sent)
                found.setdefault(key, ([], operands))[0].append(chip)
        return iter(found.values())

    def _sent(self, piece: Piece) -> Any:
        source = self.values[piece.source] if isinstance(piece.source, SSAValue) else piece.source
        return on(piece.sender, source)

    def _widened(self, op: TensorOp, operands: list[Any]) -> list[Any]:
        only_moves = isinstance(op, MeshOp) and op.PRECISION is not Precision.ROUNDS
        if only_moves or isinstance(op, Movement | Embedding | Typecast):
            return operands
        dtype = self.arithmetic.working_type(op)
        return [
            array if array is None or position == op.SELECTOR else convert(array, dtype)
            for position, array in enumerate(operands)
        ]

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if packing := packing_of(op):
            x, dtype = operands[0], spec_of(op.results[0]).dtype
            return [x if self.arithmetic.lossless else convert(rounded(x, packing), dtype)]
        if isinstance(op, TensorOp) and op.meaning in RULES:
            x = self.arithmetic.evaluate(op, RULES[op.meaning], operands)
            assert x.shape == op.spec.shape, f"{op.name}'s rule gave {x.shape}, not {op.spec}"
            return [self._as_stored(op.result, x)]
        if (rule := _rules_for(op.dialect_name()).get(type(op))) is None:
            raise error_at(op, "the reference interpreter has no rule for it")
        results: Sequence[Any] = rule(op, self, *operands)
        return results

    def _as_stored(self, value: SSAValue, x: Array) -> Array:
        """In TTNN any tensor may be block floats."""
        packing = placement_of(value).packing if has_layout(value) else None
        if packing is None or self.arithmetic.lossless:
            return x
        return convert(rounded(x, packing), spec_of(value).dtype)
