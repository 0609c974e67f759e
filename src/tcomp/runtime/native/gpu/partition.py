"""A program as segments of kernels, between the ops that are left to the host.

A segment grows until the host needs one of its results. An op that needs none runs before it.
When a run is watched, each op is a segment, so that all their results can be seen.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, DType, convert, unbroadcast
from tcomp.core.errors import Error, located
from tcomp.layout.access import row_major_strides
from tcomp.runtime import weights
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.affine import axes, dot
from tcomp.runtime.native.gpu.fetches import Element, Indexed, contents, elements
from tcomp.runtime.native.gpu.lowering import RULES
from tcomp.runtime.native.gpu.lowering.rule import Bound, Site
from tcomp.runtime.native.gpu.schedule import Launch, Schedule
from tcomp.runtime.native.views import Buffer, Weight
from tcomp.runtime.watcher import WATCHER

_STEPS, _READS, _DEPTH = 128, 12, 4
"""An expression with more of any is stored, which bounds the time to compile a kernel."""


@dataclass(frozen=True)
class Plan:
    ops: Sequence[Op]
    launches: Sequence[Launch]
    operands: Sequence[Buffer]
    results: Sequence[Buffer]
    bounds: Sequence[Bound]


def partition(program: Program, ops: Sequence[Op], loaded: Sequence[Any], chip: str) -> list[Op]:
    """`loaded` has each weight, by its tensor."""
    known = {
        t: _weight(x, program.tensors[t].spec.dtype) for t, x in enumerate(loaded) if x is not None
    }
    uses = Counter(tensor for op in ops for tensor in op.operands)
    uses.update(port.tensor for port in program.outputs)
    return [
        _segment(program, each, known, uses, chip) if isinstance(each, list) else each
        for each in _grouped(ops)
    ]


def _grouped(ops: Sequence[Op]) -> Iterator[Op | list[Op]]:
    group, made = list[Op](), set[int]()
    for op in ops:
        if group and (WATCHER.get() or not (op.name in RULES or made.isdisjoint(op.operands))):
            yield group
            group, made = [], set()
        if op.name in RULES:
            group.append(op)
            made.update(op.results)
        else:
            yield op
    yield from [group] * bool(group)


def _weight(stored: weights.Stored, dtype: DType) -> Expression:
    """A broadcast stays one, and a single number goes into the code."""
    array = weights.as_array(stored)
    compact = unbroadcast(array)
    if compact.size <= 1:
        return Expression.full(array.shape, compact.reshape(()) if compact.size else 0, dtype)
    own = zip(compact.shape, row_major_strides(compact.shape), strict=True)
    index = dot(axes(array.shape), (stride * (size > 1) for size, stride in own))
    buffer = Weight(dtype, compact.size, partial(dense, compact, dtype))
    return Expression(array.shape, (Element.of(buffer, index),))


def dense(array: Array, dtype: DType) -> Array:
    return np.ascontiguousarray(convert(array, dtype))


def _segment(
    program: Program, ops: list[Op], known: dict[int, Expression], uses: Counter[int], chip: str
) -> Op:
    schedule, bounds, values = Schedule(chip), list[Bound](), dict[int, Expression]()
    operands, results = dict[int, Buffer](), dict[int, Buffer]()
    inside = Counter(tensor for op in ops for tensor in op.operands)

    def value(tensor: int) -> Expression:
        if tensor not in values and tensor not in known:
            spec = program.tensors[tensor].spec
            operands[tensor] = Buffer(spec.dtype, spec.size)
            values[tensor] = contents(operands[tensor], spec.shape)
        return values.get(tensor) or known[tensor]

    for op in ops:
        schedule.op, specs = op, [program.tensors[tensor].spec for tensor in op.results]
        site = Site(schedule, [program.tensors[t].spec.dtype for t in op.operands], specs, bounds)
        for tensor, spec, x in zip(
            op.results, specs, _lowered(site, op, map(value, op.operands)), strict=True
        ):
            if x.shape != spec.shape:
                raise ValueError(f"{op.name} at {op.location} gives {x.shape}, not {spec}")
            if uses[tensor] > inside[tensor] or WATCHER.get():
                results[tensor] = schedule.stored(x, spec.dtype)
                x = contents(results[tensor], spec.shape)
            elif _is_large(x):
                x = schedule.copied(x, spec.dtype)
            values[tensor] = schedule.settled(x, spec.dtype) if uses[tensor] > 1 else x
    plan = Plan(ops, schedule.launches, [*operands.values()], [*results.values()], bounds)
    return Op(SEGMENT, (*operands,), (*results,), {"plan": plan}, ops[0].location)


def _lowered(site: Site, op: Op, operands: Iterator[Expression]) -> list[Expression]:
    if not any(spec.size for spec in site.results):
        return [Expression.full(spec.shape, 0, spec.dtype) for spec in site.results]
    with located(op.location):
        try:
            made = RULES[op.name](site, *operands, **op.keywords)
        except NotImplementedError as error:
            raise Error(f"{site.schedule.chip} has no kernel for this {op.name}: {error}") from None
    return made if isinstance(made, list) else [made]


def _is_large(x: Expression) -> bool:
    depth = max((step.index.depth for step in x.steps if isinstance(step, Indexed)), default=0)
    return len(x.steps) > _STEPS or len(elements(x)) > _READS or depth > _DEPTH
