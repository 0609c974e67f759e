"""Running a function op by op."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tcomp.checker.reference import RULES
from tcomp.checker.reference.arithmetic import DECLARED, Arithmetic
from tcomp.checker.reference.bfp import rounded
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import located
from tcomp.core.limits import require_memory, within_memory
from tcomp.dialects import bfp, ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.indexing import Embedding
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.functions import outputs_of
from tcomp.ir.locations import location_of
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
    """The function's results, then the values in `also`. They may be read-only views."""
    return Run(arithmetic).program(function, inputs, also)


def values_in(
    function: FuncOp, inputs: Sequence[Array], values: Sequence[SSAValue]
) -> dict[SSAValue, Array]:
    """What each of `values` holds in a run."""
    found = interpret(function, inputs, also=values)[len(outputs_of(function)) :]
    return dict(zip(values, found, strict=True))


def first_op(
    function: FuncOp,
    inputs: Sequence[Array],
    test: Callable[[Operation, Sequence[Any], Sequence[Any]], bool],
) -> Operation | None:
    """The first op of a run for which `test(op, operands, results)` holds, in any body."""
    found: list[Operation] = []

    class Watching(Run):
        def results(self, op: Operation) -> Sequence[Any]:
            results = super().results(op)
            if test(op, [self.values[value] for value in op.operands], results):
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
    """The values so far: an array for a tensor, and for a memref one that rules write into."""

    def __init__(self, arithmetic: Arithmetic = DECLARED, values: Values | None = None) -> None:
        self.arithmetic = arithmetic
        self.values: Values = {} if values is None else values

    def program(
        self, function: FuncOp, inputs: Sequence[Array], also: Sequence[SSAValue] = ()
    ) -> list[Array]:
        _require_room(function)
        wanted, pairs = [*outputs_of(function), *also], zip(function.args, inputs, strict=True)
        with np.errstate(all="ignore"), within_memory():
            arguments = [
                x.copy() if is_memref(value) else self._as_stored(value, x) for value, x in pairs
            ]
            self.block(function.body.block, arguments, wanted)
        return [self.arithmetic.converted(self.values[v], spec_of(v).dtype) for v in wanted]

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
        if packing := packing_of(op):
            x, dtype = self.values[op.operands[0]], spec_of(op.results[0]).dtype
            return [x if self.arithmetic.lossless else convert(rounded(x, packing), dtype)]
        if isinstance(op, TensorOp) and op.meaning in RULES:
            return [self._as_stored(op.result, self._evaluate(op))]
        if isinstance(op, ttnn.GetDeviceOp | ttnn.DeallocateOp):
            return [None] * len(op.results)
        if isinstance(op, LoadCachedOp):
            return self.call(op.function(), [])
        if (rule := _rules_for(op.dialect_name()).get(type(op))) is None:
            raise error_at(op, "the reference interpreter has no rule for it")
        return rule(op, self, *(self.values[value] for value in op.operands))

    def _as_stored(self, value: SSAValue, x: Array) -> Array:
        """In TTNN any tensor may be block floats."""
        packing = placement_of(value).packing if has_layout(value) else None
        if packing is None or self.arithmetic.lossless:
            return x
        return convert(rounded(x, packing), spec_of(value).dtype)

    def operands(self, op: TensorOp) -> list[Array | None]:
        """As the op's rule takes them."""
        operands = [None if value is None else self.values[value] for value in op.slots()]
        if isinstance(op, Movement | Embedding | Typecast):
            return operands
        dtype = self.arithmetic.working_type(op)
        return [
            array if array is None or position == op.SELECTOR else convert(array, dtype)
            for position, array in enumerate(operands)
        ]

    def _evaluate(self, op: TensorOp) -> Array:
        result = self.arithmetic.evaluate(op, RULES[op.meaning], self.operands(op))
        assert result.shape == op.spec.shape, f"{op.name}'s rule gave {result.shape}, not {op.spec}"
        return result
