"""Seeded bugs in passes and in kernels. Each spoils one op, and measures how much it changed it."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from tcomp.binary.model import Op, Program
from tcomp.checker.compare.drift import relative_error
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attention
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.ir.attributes import boolean, plain
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.runtime import execute

KINDS = ("scale", "row", "epsilon", "mask", "bias")
PASSES = ("ttir-to-ttir-decomposition", "canonicalize", "cse", "ttir-fusing")
"""A bug in a pass is a faulty pass that runs right after one of these."""

_SCALE = 1.021
"""A little over 2%, so that the change is 2% or more after rounding too."""
_EPSILONS = (1e-3, 1e-2, 1e-1, 1.0)


@dataclass
class Bug:
    kind: str
    random: random.Random
    op: str = ""
    """The op that it chose, with its place among the ops; empty if none suits its kind."""
    change: float = 0.0
    """In that op's result, as a ratio of root mean squares."""

    def choose(self, ops: Sequence[Any], suits: Callable[[Any], bool]) -> Any:
        if not (candidates := [i for i, op in enumerate(ops) if suits(op)]):
            return None
        at = self.random.choice(candidates)
        self.op = f"{ops[at].name} ({at + 1} of {len(ops)})"
        return ops[at]

    def without_a_row(self, shape: Sequence[int]) -> Array:
        """Ones, with zeros along the last axis at one place."""
        keep = np.ones((*shape[:-1], 1), np.float32)
        keep.flat[self.random.randrange(keep.size)] = 0
        return keep


@dataclass(frozen=True)
class FaultyPass(ModulePass):
    name = "planted"

    bug: Bug
    inputs: Sequence[Array] = field(repr=False)

    def apply(self, ctx: Context, module: ModuleOp) -> None:
        (function,) = programs(module)
        ops = [op for op in function.body.ops if isinstance(op, TensorOp)]
        if (op := self.bug.choose(ops, self._suits)) is None:
            return
        before = interpret(function, self.inputs, also=[op.result])[-1]
        after = interpret(function, self.inputs, also=[self._spoil(op)])[-1]
        self.bug.change = relative_error(after, before)

    def _suits(self, op: TensorOp) -> bool:
        match self.bug.kind:
            case "epsilon":
                return "epsilon" in op.properties
            case "mask":
                return isinstance(op, Attention) or _adds_a_mask(op)
            case "bias":
                return _bias_of(op) is not None
        return op.spec.dtype.is_float and op.spec.rank > 1 and op.PRECISION is Precision.ROUNDS

    def _spoil(self, op: TensorOp) -> SSAValue:
        if self.bug.kind == "epsilon":
            op.properties["epsilon"] = FloatAttr(self.bug.random.choice(_EPSILONS), 32)
        elif isinstance(op, Attention) and self.bug.kind == "mask" and not op.attention_mask:
            op.properties["is_causal"] = boolean(not plain(op.is_causal))
        elif self.bug.kind == "mask":
            at = 3 if isinstance(op, Attention) else 1
            op.operands[at] = _shifted(Emitter.before(op), op.operands[at])
        elif self.bug.kind == "bias" and (at := _bias_of(op)) is not None:
            op.operands[at] = _shifted(Emitter.before(op), op.operands[at])
        else:
            is_scale, uses = self.bug.kind == "scale", list(op.result.uses)
            factor = np.full((1,) * op.spec.rank, _SCALE)
            factor = factor if is_scale else self.bug.without_a_row(op.spec.shape)
            emit = Emitter(InsertPoint.after(op), op.location)
            constant = emit(ttir.ConstantOp(convert(factor, op.spec.dtype)))
            spoilt = emit(ttir.MultiplyOp(op.result, constant))
            for use in uses:
                use.operation.operands[use.index] = spoilt
            return spoilt
        return op.result


def _adds_a_mask(op: TensorOp) -> bool:
    users = (use.operation for use in op.result.uses)
    return isinstance(op, ttir.AddOp) and any(isinstance(user, ttir.SoftmaxOp) for user in users)


def _bias_of(op: TensorOp) -> int | None:
    bias = getattr(op, "bias", None) or getattr(op, "offset", None)
    return op.operands.index(bias) if isinstance(bias, SSAValue) else None


def _shifted(emit: Emitter, value: SSAValue) -> SSAValue:
    """Off by one along the last axis."""
    shape = spec_of(value).shape
    begins, steps = [0] * len(shape), [1] * len(shape)
    last = emit(ttir.SliceStaticOp(value, [*begins[1:], shape[-1] - 1], shape, steps))
    rest = emit(ttir.SliceStaticOp(value, begins, [*shape[:-1], shape[-1] - 1], steps))
    return emit(ttir.ConcatOp([last, rest], len(shape) - 1))


_BIASES = {"ttnn.linear": 2, "ttnn.conv2d": 2, "ttnn.layer_norm": 2, "ttnn.batch_norm_inference": 4}
_ATTENTION = "ttnn.scaled_dot_product_attention"


@contextmanager
def faulty_kernel(bug: Bug, program: Program) -> Iterator[None]:
    """The kernel of one of the program's ops goes wrong, for that op alone."""
    softened = {op.operands[0] for op in program.ops if op.name == "ttnn.softmax"}

    def suits(op: Op) -> bool:
        match bug.kind:
            case "epsilon":
                return "epsilon" in op.attributes
            case "mask":
                return op.name == _ATTENTION or (
                    op.name == "ttnn.add" and op.results[0] in softened
                )
            case "bias":
                return op.name in _BIASES and op.operands[_BIASES[op.name]] >= 0
        kernel = execute.KERNELS.get(op.name)
        spec = program.tensors[op.results[0]].spec if kernel else None
        return bool(kernel and spec and spec.dtype.is_float and spec.rank > 1 and not kernel.view)

    victim, bound = bug.choose(program.ops, suits), execute.bound

    def bind(owner: Program, op: Op, *rest: Any) -> Callable[..., Any]:
        if op is not victim:
            return bound(owner, op, *rest)
        return partial(_spoilt, bug, op, lambda changed: bound(owner, changed, *rest))

    with mock.patch.object(execute, "bound", bind):
        yield


def _spoilt(
    bug: Bug, op: Op, kernel: Callable[[Op], Any], *operands: Any, out: Any = None
) -> Array:
    right, given = np.array(kernel(op)(*operands)), list(operands)
    if bug.kind == "scale":
        wrong = right * np.float32(_SCALE)
    elif bug.kind == "row":
        wrong = right * bug.without_a_row(right.shape)
    else:
        changes = {}
        at = _BIASES[op.name] if bug.kind == "bias" else 3 if op.name == _ATTENTION else 1
        if bug.kind == "epsilon":
            changes["epsilon"] = bug.random.choice(_EPSILONS)
        elif given[at] is None:
            changes["is_causal"] = not op.attributes["is_causal"]
        else:
            given[at] = np.roll(given[at], 1, int(np.argmax(given[at].shape[::-1])) * -1 - 1)
        wrong = kernel(replace(op, attributes={**op.attributes, **changes}))(*given)
    bug.change = max(bug.change, relative_error(wrong, right))
    return np.array(wrong)
