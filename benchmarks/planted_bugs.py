"""Seeded bugs in passes and in kernels. Each spoils one op, and measures how much it changed it."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.checker.compare.drift import relative_error
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import Array, TensorSpec, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attention
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.ir.attributes import boolean, plain
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.runtime import execute, steps
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.lowering import RULES
from tcomp.runtime.native.lowering.movement import concat
from tcomp.runtime.native.lowering.rule import Rule, Site
from tcomp.runtime.native.views import View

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
    """One op's kernel goes wrong for that op alone, whether it is generated or not."""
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

    if (victim := bug.choose(program.ops, suits)) is None:
        yield
        return
    fault, bound, rule = _Fault.of(bug, victim, program), steps.bound, RULES.get(victim.name)

    def bind(owner: Program, op: Op, *rest: Any) -> Callable[..., Any]:
        if op is not victim:
            return bound(owner, op, *rest)
        wrong = bound(owner, replace(op, attributes=fault.attributes), *rest)
        return partial(fault.on_arrays, bug, bound(owner, op, *rest), wrong)

    def lower(site: Site, *operands: Any, **attributes: Any) -> Expression:
        if site.schedule.op is not victim:
            return rule.lower(site, *operands, **attributes)
        return fault.generated(rule, site, *operands)

    faulty = {victim.name: rule._replace(lower=lower)} if rule else {}
    with mock.patch.object(steps, "bound", bind), mock.patch.dict(RULES, faulty):
        yield


class _Fault(NamedTuple):
    attributes: dict[str, Any]
    factor: Array | None = None
    """Of the result."""
    shifted: int | None = None
    """The operand that is off by one, along its longest axis."""

    @staticmethod
    def of(bug: Bug, op: Op, program: Program) -> "_Fault":
        right = dict(op.attributes)
        if bug.kind == "scale":
            return _Fault(right, np.array(_SCALE, np.float32))
        if bug.kind == "row":
            return _Fault(right, bug.without_a_row(program.tensors[op.results[0]].spec.shape))
        if bug.kind == "epsilon":
            return _Fault(right | {"epsilon": bug.random.choice(_EPSILONS)})
        at = _BIASES[op.name] if bug.kind == "bias" else 3 if op.name == _ATTENTION else 1
        if op.operands[at] == ABSENT:
            return _Fault(right | {"is_causal": not op.attributes["is_causal"]})
        return _Fault(right, shifted=at)

    def on_arrays(self, bug: Bug, right: Any, wrong: Any, *operands: Any, out: Any = None) -> Array:
        """Only here is the size of the change measured."""
        expected, given = np.array(right(*operands)), list(operands)
        if (at := self.shifted) is not None:
            given[at] = np.roll(given[at], 1, _longest(given[at].shape))
        got = np.array(wrong(*given) * (1 if self.factor is None else self.factor))
        bug.change = max(bug.change, relative_error(got, expected))
        return got

    def generated(self, rule: Rule, site: Site, *operands: Any) -> Expression:
        given = list(operands)
        if (at := self.shifted) is not None:
            x, axis = given[at], _longest(given[at].shape)
            cuts = [slice(-1, None), slice(-1)][: x.shape[axis]]
            parts = (
                x.sliced([cut if a == axis else slice(None) for a in range(len(x.shape))])
                for cut in cuts
            )
            given[at] = concat(site._replace(result=TensorSpec(x.shape, x.dtype)), *parts, dim=axis)
        value = rule.lower(site, *given, **self.attributes)
        return value if self.factor is None else value * Expression.of(View.of(self.factor))


def _longest(shape: Sequence[int]) -> int:
    return len(shape) - 1 - int(np.argmax(shape[::-1]))
