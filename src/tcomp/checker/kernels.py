"""Does each kernel round as its type says? Each op of a run, alone, on the run's own operands.

Errors cannot add up this way, so an op in bf16 must give the very value that the exact result
rounds to, but for near ties. The operands are copies of what earlier ops gave, so a buffer that is
overwritten too soon shows as well. On a mesh, that goes for each chip's result.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from tcomp.binary.model import Op, Program
from tcomp.checker.compare.arrays import Calibration, Comparison, Verdict, failure, identical, same
from tcomp.checker.compare.calibrate import Expectation, fused, noisy
from tcomp.checker.compare.scale import errors_of
from tcomp.checker.reference import RULES
from tcomp.checker.reference.arithmetic import DECLARED, Arithmetic
from tcomp.checker.reference.chips import alike, from_stack, mapped, named, on
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.kernel_error import (
    STEPS,
    UNDERFLOW,
    kernel_error,
    terms_of,
    working_epsilon,
)
from tcomp.checker.reference.ports import collected, distributed
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import host, ttir, ttnn
from tcomp.dialects.ops.base import Precision, Signature, TensorOp
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.ir.functions import functions_named_by, return_of, siblings
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import users

_KEEPS_SIGNS = (Movement, Typecast, ttir.MultiplyOp, ttir.DivOp, ttir.NegOp, ttir.AbsOp)
"""Of zeros. A sum or a maximum of zeros may have either."""

_EVERY_TURN = 256

Test = Callable[[Array], Comparison | None]
"""Of one chip's result."""


class Fault(NamedTuple):
    op: Operation
    comparison: Comparison
    outermost: Operation
    """The op itself, or the loop or branch that it is in."""
    chips: Sequence[int] = ()
    """Those of a mesh on which it is wrong. The comparison is the first's."""

    def __str__(self) -> str:
        where = f", on {named(self.chips)}" if self.chips else ""
        return f"{self.comparison.detail}, in {self.op.name} at {location_of(self.op)}{where}"


def expectation_of(
    evaluate: Callable[[Arithmetic], Sequence[Array]], like: Sequence[Array]
) -> Expectation:
    """For what takes many steps: a kernel may round after each, or only at the end."""
    dtypes, stepwise = [DType.of(x.dtype) for x in like], noisy(DECLARED, 1 / 2)
    others = chain([next(stepwise), next(stepwise)], fused(1 / 2), stepwise)
    return Expectation(lambda how: list(map(convert, evaluate(how), dtypes)), DECLARED, others)


def floor_for(result: Array) -> Calibration:
    return Calibration(step=STEPS * working_epsilon(DType.of(result.dtype)), underflow=UNDERFLOW)


@dataclass
class _Call:
    """A loop or a branch that is under way."""

    op: host.WhileOp | host.CaseOp
    values: list[Any]
    """What it carries and takes, or what the branch gave."""
    next: FuncOp | None
    turns: int = 0
    has_parted: bool = False
    """Whether the chips have gone different ways. The rest of it is then not seen."""

    @property
    def is_watched(self) -> bool:
        """Checking an op takes ten times as long as running it, so not on every turn for ever."""
        return self.turns < _EVERY_TURN or self.turns % _EVERY_TURN == 0


class KernelCheck:
    """A `Watcher` of one run of a program that was serialized from `function`."""

    def __init__(self, function: FuncOp, inputs: Sequence[Array], on_cuda: bool = False) -> None:
        self._on_cuda = on_cuda
        self.fault: Fault | None = None
        """The first."""
        self._main, self._functions = function, siblings(function)
        self._mesh, arguments = mesh_of(function), distributed(function, inputs)
        self._values: dict[SSAValue, Any] = dict(zip(function.args, arguments, strict=True))
        ops = (op for each in self._functions.values() for op in each.body.ops)
        self._callers = {body: op for op in ops for body in functions_named_by(op)}
        self._numbered: dict[FuncOp, list[SSAValue]] = {}
        self._calls: list[_Call] = []
        self._running: list[FuncOp] = []
        self._loaded: set[SSAValue] = set()
        self._uses = Counter[SSAValue]()
        self._implied: list[Any] = []

    def entered(self, program: Program) -> None:
        function = self._functions[program.name]
        for op in function.body.block.ops:
            if isinstance(op, LoadCachedOp):
                loaded = (self._values.get(value) for value in return_of(op.function()).operands)
                self._values.update(zip(op.results, loaded, strict=True))
        if function is not self._main and self.fault is None:
            self._enter_body(function)
        self._running.append(function)

    def computed(self, program: Program, op: Op, results: Sequence[Array]) -> None:
        if self.fault is not None:
            return
        function = self._functions[program.name]
        if not op.results:
            del self._calls[len(self._running) - 1 :]  # A branch may hold nothing but an assertion.
            return
        if function not in self._numbered:
            self._numbered[function] = [*function.args, *_results(function)]
        numbered, results = self._numbered[function], self._held(results)
        if op.results[0] >= len(numbered):  # A step that types imply: see `binary.conversions`.
            self._implied = _copies(results)
            return
        if not isinstance(twin := numbered[op.results[0]].owner, Operation):
            self._values[numbered[op.results[0]]] = _copies(results)[0]  # An argument, now packed.
            return
        packs = op.name == "bfp.round" and op.operands[0] >= len(numbered)
        with np.errstate(all="ignore"):
            if packs and isinstance(twin, TensorOp) and _rounds_once(twin):
                self._check(twin, self._implied)
                kept = _copies(results)
            else:
                kept = self._check(twin, results)
        self._values.update(zip(twin.results, kept, strict=True))
        if function not in self._running:
            self._loaded.update(twin.results)
        self._forget(twin, in_setup=function not in self._running)

    def left(self, program: Program, results: Sequence[Array]) -> None:
        function = self._running.pop()
        if self.fault is not None or function is self._main:
            return
        returned = self._returned(function, self._held(results))
        call = self._calls[-1]
        if isinstance(call.op, host.CaseOp):
            call.values, call.next = returned, None
        elif call.next is (condition := functions_named_by(call.op, "condition")[0]):
            goes_on = {bool(x) for _, (x,) in alike(returned[:1])}
            call.next = functions_named_by(call.op, "body")[0] if all(goes_on) else None
            call.has_parted = len(goes_on) > 1
        else:
            call.values[: len(returned)], call.next = returned, condition
            call.turns += 1

    def delivered(self, results: Sequence[Array]) -> Fault | None:
        """The first fault of the run, up to the arrays that its caller got."""
        if self.fault is None:
            done = return_of(self._main)
            expected = collected(self._main, [self._values[value] for value in done.operands])
            self._equal(done, results, expected)
        return self.fault

    def _held(self, results: Sequence[Array]) -> list[Any]:
        return [x if self._mesh.size == 1 else from_stack(x, self._mesh) for x in results]

    def _returned(self, function: FuncOp, results: Sequence[Any]) -> list[Any]:
        done = return_of(function)
        return self._equal(done, results, [self._values[value] for value in done.operands])

    def _enter_body(self, function: FuncOp) -> None:
        """It is checked on what it should have been given, so that a wrong argument shows."""
        if len(self._calls) < len(self._running):
            self._calls.append(self._call(self._callers[function]))
        call = self._calls[-1]
        if call.next is not function:
            self._fail(call.op, Comparison(Verdict.FAIL, f"it runs @{function.sym_name.data}"))
        else:
            self._values.update(zip(function.args, call.values, strict=True))

    def _call(self, op: Operation) -> _Call:
        assert isinstance(op, host.WhileOp | host.CaseOp)
        operands = [self._values[value] for value in op.operands]
        if isinstance(op, host.WhileOp):
            return _Call(op, operands, functions_named_by(op, "condition")[0])
        branches = dict(enumerate(every := functions_named_by(op)))
        taken = {branches.get(int(index), every[-1]) for _, (index,) in alike(operands[:1])}
        return _Call(op, operands[1:], taken.pop(), has_parted=bool(taken))

    def _check(self, op: Operation, actual: Sequence[Any]) -> list[Any]:
        """The values to go on with."""
        if isinstance(op, host.WhileOp | host.CaseOp):
            is_under_way = self._calls and self._calls[-1].op is op
            call = self._calls.pop() if is_under_way else self._call(op)
            if call.has_parted:
                self._check_multi_step(op, actual)
                return _copies(actual)
            if call.next is not None:
                self._fail(op, Comparison(Verdict.FAIL, f"it skips @{call.next.sym_name.data}"))
                return list(actual)
            return self._equal(op, actual, call.values[: len(actual)])
        if not all(call.is_watched for call in self._calls):
            return _copies(actual)
        if isinstance(op, TensorOp) and op.meaning in RULES and _rounds_once(op):
            for chips, operands in self._run(DECLARED).shares(op):
                self._judge(op, _rounded_right(op, operands), actual[0], chips)
        elif isinstance(op, Signature) and not _rounds_floats(op):
            return self._equal(op, actual, self._run(DECLARED).results(op))
        else:
            self._check_multi_step(op, actual)
        return _copies(actual)

    def _check_multi_step(self, op: Operation, actual: Sequence[Any]) -> None:
        chips, count = range(self._mesh.size), len(actual)

        def flat(results: Sequence[Any]) -> list[Array]:
            return [on(chip, x) for chip in chips for x in results]

        like = flat(actual)
        expectation = expectation_of(lambda how: flat(self._run(how).results(op)), like)
        for i, (result, expected) in enumerate(zip(like, expectation.values, strict=True)):
            if not same(result, expected).all():
                floor = floor_for(result)
                if self._on_cuda:
                    floor = floor._replace(step=floor.step + _truncation(op))
                self._fail(op, expectation.compare(i, result, floor), [i // count])

    def _run(self, arithmetic: Arithmetic) -> Run:
        return Run(arithmetic, ChainMap({}, self._values))

    def _equal(self, op: Operation, actual: Sequence[Any], expected: Sequence[Any]) -> list[Any]:
        kept = []
        for result, wanted in zip(actual, expected, strict=True):
            is_identical = True
            for chips, (x, right) in alike([result, wanted]):
                if not identical(x, right := np.asarray(right, x.dtype)):
                    is_identical = False
                    if (wrong := ~same(x, right) | _flipped_zeros(op, x, right)).any():
                        self._fail(op, failure(x, right, wrong, errors_of(x, right)), chips)
            # For a weight, what was expected is no copy.
            kept.append(wanted if is_identical else mapped(np.copy, result))
        return kept

    def _judge(self, op: Operation, test: Test, result: Any, chips: Sequence[int]) -> None:
        """`test` is for the `result` of each of `chips`, or of all if none are listed."""
        others = set(range(self._mesh.size)).difference(chips) if chips else ()
        for holders, (x,) in alike([result], others):
            self._fail(op, test(x), holders or chips)

    def _fail(
        self, op: Operation, comparison: Comparison | None, chips: Sequence[int] = ()
    ) -> None:
        if not comparison or comparison.verdict is not Verdict.FAIL:
            return
        if self._mesh.size == 1 or op is return_of(self._main):
            chips = ()
        elif not chips:
            chips = range(self._mesh.size)
        if self.fault is None:
            self.fault = Fault(op, comparison, self._calls[0].op if self._calls else op, chips)
        elif self.fault.op is op:
            self.fault = self.fault._replace(chips=sorted({*self.fault.chips, *chips}))

    def _forget(self, op: Operation, in_setup: bool) -> None:
        """Drop each value once its last user has run. What the setup leaves stays for good."""
        for result in op.results:
            watched = (user for user in users(result) if user.results or isinstance(user, ReturnOp))
            self._uses[result] = len(list(watched))
        for value in op.operands:
            if value in self._uses and (in_setup or value not in self._loaded):
                self._uses[value] -= 1
                if not self._uses[value]:
                    del self._values[value], self._uses[value]


def _copies(values: Sequence[Any]) -> list[Any]:
    return [mapped(np.copy, value) for value in values]


def _results(function: FuncOp) -> Iterator[SSAValue]:
    """In the order in which a binary numbers them."""
    for op in function.body.block.ops:
        if isinstance(op, LoadCachedOp):
            yield from _results(op.function())
        elif not isinstance(op, ttnn.GetDeviceOp):
            yield from op.results


def _truncation(op: Operation) -> float:
    """The share of a sum that NVIDIA's units may lose, whose rounding the PTX ISA leaves open.

    They cut each term off just below the sum's last place, so terms of one sign all err alike.
    """
    from tcomp.dialects.encoding import InnerTiledOp

    return op.depth() * DType.F32.epsilon / 4 if isinstance(op, InnerTiledOp) else 0


def _rounds_floats(op: Signature) -> bool:
    return (
        isinstance(op, TensorOp)
        and op.PRECISION is Precision.ROUNDS
        and op.compute_dtype().is_float
    )


def _rounds_once(op: TensorOp) -> bool:
    return _rounds_floats(op) and op.spec.dtype.is_float


def _rounded_right(op: TensorOp, operands: Sequence[Array | None]) -> Test:
    """It must be what some number within the kernel's error of the exact result rounds to."""
    exact = np.asarray(RULES[op.meaning](op, *operands), np.float64)
    terms = cache(partial(terms_of, op, operands, exact))

    def test(actual: Array) -> Comparison | None:
        rounded = partial(_as_held, dtype=op.spec.dtype, like=actual)
        wrong = ~same(actual, nearest := rounded(exact))
        if wrong.any():
            error = kernel_error(op.compute_dtype(), exact, terms())
            error += UNDERFLOW if op.compute_dtype() is not DType.F64 else 2.0**-1000
            within = (actual >= rounded(exact - error)) & (actual <= rounded(exact + error))
            wrong &= ~within & ~np.isinf(terms().size)
        wrong |= _flipped_zeros(op, actual, exact)
        return failure(actual, nearest, wrong, errors_of(actual, nearest)) if wrong.any() else None

    return test


def _flipped_zeros(op: Operation, actual: Array, expected: Array) -> Any:
    keeps_signs = isinstance(op, TensorOp) and issubclass(op.meaning, _KEEPS_SIGNS)
    return keeps_signs and (expected == 0) & (np.signbit(actual) != np.signbit(expected))


def _as_held(value: Array, dtype: DType, like: Array) -> Array:
    return convert(value, dtype).astype(like.dtype, copy=False)
