"""Running a program: a flat list of numpy calls, each bound to its attributes once.

An op writes into its operand's buffer when nothing else can see that buffer again. Half of that is
known here, from last uses and from which kernels return views. The other half is numpy's
`writeable` flag: arguments, weights and broadcasts are read-only, and so is every view of them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.dtypes import Array, TensorSpec, convert
from tcomp.errors import Error, located
from tcomp.runtime.kernels import KERNELS
from tcomp.runtime.kernels.kernel import Kernel, stored_as, working_type

Values = list[Any]
"""An array or None for each tensor, and one more None at the end, where `ABSENT` points."""


class _Step(NamedTuple):
    op: Op
    call: Callable[..., Any]
    result: TensorSpec
    rounds: bool
    reusable: tuple[int, ...]
    """Operands of the result's type whose buffers are not read again."""
    dead: tuple[int, ...]


def kernel_for(op: Op) -> Kernel:
    kernel = KERNELS.get(op.name)
    if kernel is None or kernel.version != op.version:
        raise Error(f"this tcomp has no kernel for version {op.version} of {op.name}", op.location)
    try:
        given = {"result": None} if "result" in kernel.signature.parameters else {}
        kernel.signature.bind(*op.operands, **op.attributes, **given)
    except TypeError as error:
        raise Error(f"{op.name} does not match its kernel: {error}", op.location) from None
    return kernel


class Executable:
    """A program whose weights are ready. Runs share nothing that they write."""

    def __init__(self, program: Program) -> None:
        self._program = program
        setup, ops = ([op for op in ops if op.results] for ops in (program.setup, program.ops))
        outputs = {port.tensor for port in program.outputs}
        self._steps = _plan(program, ops, outputs)
        self._loaded: Values = [None] * (len(program.tensors) + 1)
        _execute(_plan(program, setup, outputs.union(*(op.operands for op in ops))), self._loaded)
        for op in ops:
            for position, order in kernel_for(op).memory_order.items():
                if (weight := self._loaded[op.operands[position]]) is not None:
                    arranged = np.ascontiguousarray(weight.transpose(order))
                    self._loaded[op.operands[position]] = arranged.transpose(np.argsort(order))
        self._loaded = [None if weight is None else _read_only(weight) for weight in self._loaded]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        program, values = self._program, list(self._loaded)
        for port, array in zip(program.inputs, inputs, strict=True):
            working = array.astype(working_type(program.spec(port).dtype), copy=False)
            values[port.tensor] = _read_only(array) if working is array else working
        _execute(self._steps, values)
        results: list[Array] = []
        for port in program.outputs:
            result = convert(values[port.tensor], program.spec(port).dtype)
            shared = not result.flags.writeable or any(
                np.may_share_memory(result, r) for r in results
            )
            results.append(np.array(result, order="C", copy=shared or None))
        return results


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _plan(program: Program, ops: Sequence[Op], kept: set[int]) -> list[_Step]:
    kernels = list(map(kernel_for, ops))
    buffer = list(range(len(program.tensors)))  # For each tensor, the first that has its memory.
    last_use: dict[int, int] = {}
    for index, (op, kernel) in enumerate(zip(ops, kernels, strict=True)):
        if kernel.view:
            buffer[op.results[0]] = buffer[op.operands[0]]
        last_use.update(dict.fromkeys((*op.operands, *op.results), index))
    last_use.update(dict.fromkeys(kept, len(ops)))
    last_use.pop(ABSENT, None)
    buffer_end = {
        buffer[tensor]: last_use[tensor] for tensor in sorted(last_use, key=last_use.__getitem__)
    }

    steps = []
    for index, (op, kernel) in enumerate(zip(ops, kernels, strict=True)):
        spec, parameters = program.tensors[op.results[0]].spec, kernel.signature.parameters
        operands = {
            tensor: program.tensors[tensor].spec for tensor in op.operands if tensor != ABSENT
        }
        buffers = [buffer[tensor] for tensor in operands]
        reusable = tuple(
            tensor
            for tensor, operand in operands.items()
            if "out" in parameters
            and operand == spec
            and buffer_end[buffer[tensor]] == index
            and buffers.count(buffer[tensor]) == 1
            and (kernel.reuses_any or (tensor == op.operands[0] and op.operands.count(tensor) == 1))
        )
        unchanged = kernel.view or all(operand.dtype is spec.dtype for operand in operands.values())
        steps.append(
            _Step(
                op,
                partial(
                    kernel.function,
                    **op.attributes,
                    **({"result": spec} if "result" in parameters else {}),
                ),
                spec,
                rounds=working_type(spec.dtype).itemsize > spec.dtype.itemsize
                and not (kernel.exact and unchanged),
                reusable=reusable,
                dead=tuple(
                    tensor for tensor in (*operands, *op.results) if last_use[tensor] == index
                ),
            )
        )
    return steps


def _execute(steps: Sequence[_Step], values: Values) -> None:
    with np.errstate(all="ignore"):
        for step in steps:
            operands = [values[tensor] for tensor in step.op.operands]
            spare = [values[tensor] for tensor in step.reusable if values[tensor].flags.writeable]
            with located(step.op.location):
                result = step.call(*operands, out=spare[0]) if spare else step.call(*operands)
            values[step.op.results[0]] = _finished(np.asarray(result), step)
            for tensor in step.dead:
                values[tensor] = None


def _finished(result: Array, step: _Step) -> Array:
    shape, dtype = step.result
    assert result.shape == shape, (
        f"{step.op.name} at {step.op.location} gave {result.shape}, not {shape}"
    )
    if result.dtype != working_type(dtype):
        return stored_as(result, dtype)
    if step.rounds:
        result[...] = convert(result, dtype)
    return result
