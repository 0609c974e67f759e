"""A function on memrefs, to the loops and descriptors that `runtime/devices/aie/buffers` runs.

The ops stay in one list: a loop's body runs from the loop to its `scf.yield`. Each buffer and each
index that varies is a tensor. An index is stored as `(constant, tensor, factor, tensor, factor...)`
or, where it is not linear, as `(operator, index, index)`. An op that computes is stored as
`backend.linalg` has it, and `views` says which part of its buffer each memref operand is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.traits import IsTerminator

from tcomp.backend.linalg import LinalgSerializer, describe
from tcomp.backend.serialize import place_of
from tcomp.binary.model import ABSENT, Distribution, Family, Op, Program
from tcomp.core.errors import Error, located
from tcomp.dialects import amdaie, buffers, linalg, ttnn
from tcomp.dialects.buffers.indices import Index
from tcomp.dialects.buffers.loops import ranges_of
from tcomp.dialects.buffers.views import memory_space
from tcomp.ir.attributes import plain
from tcomp.ir.types import is_index, is_memref, is_tensor, spec_of
from tcomp.ir.verify import error_at
from tcomp.layout.access import Access
from tcomp.transforms.dma.chains import Chains, View
from tcomp.transforms.dma.linear import Indices, Linear
from tcomp.transforms.dma.walks import Walk, walks_of

_OPERATORS = {
    "arith.muli": "*",
    "arith.divsi": "div",
    "arith.remsi": "rem",
    "arith.divui": "udiv",
    "arith.remui": "urem",
    "arith.floordivsi": "floordiv",
    "arith.ceildivsi": "ceildiv",
    "arith.minsi": "min",
    "arith.maxsi": "max",
}
"""With those of affine maps: +, mod and three of these."""


class BufferSerializer(LinalgSerializer):
    def __init__(self) -> None:
        super().__init__()
        self._indices = Indices()
        self._chains = Chains(self._indices)
        self._largest: dict[SSAValue, int] = {}
        """For index arguments: values from 0 to this keep every access in bounds."""

    def program(self, function: FuncOp, distributions: Sequence[Distribution]) -> Program:
        program = super().program(function, distributions)
        inputs = list(program.inputs)
        for argument in filter(is_index, function.args):
            in_bounds = Distribution(Family.INTEGERS, 0, 1 + self._largest.get(argument, 0))
            inputs[argument.index] = replace(inputs[argument.index], distribution=in_bounds)
        return replace(program, inputs=tuple(inputs))

    def body(self, function: FuncOp) -> list[Op]:
        ops = []
        for argument in filter(is_memref, function.args):
            given, place = self.numbers[argument], place_of(argument)
            with located(place):
                space = {"space": memory_space(argument.type)}
            ops.append(Op("memref.argument", (given,), (self.define(argument),), space, place))
        return [*ops, *self._block(function.body.block)]

    def _block(self, block: Block) -> Iterator[Op]:
        for op in block.ops:
            with located(place_of(op)):
                yield from self._ops(op)

    def _ops(self, op: Operation) -> Iterator[Op]:
        if any(map(is_tensor, (*op.operands, *op.results))):
            raise error_at(op, "a source with memrefs cannot also have tensors; bufferize them")
        if isinstance(op, amdaie.DmaCpyNdOp):
            target, source = walks_of(op, self._indices)
            sides = {"target": self._side(target), "source": self._side(source)}
            yield self.stored(op, (target.buffer, source.buffer), (), **sides)
        elif isinstance(op, buffers.AllocOp | buffers.AllocaOp):
            yield self.stored(op, space=memory_space(op.memref.type))
        elif isinstance(op, buffers.DeallocOp):
            yield self.stored(op, [self._chains[op.memref].buffer], ())
        elif isinstance(op, buffers.SubviewOp):
            yield self._bounds(op, op.source, op.slices())
        elif isinstance(op, buffers.Loop) and not op.results:
            ranges = tuple(tuple(map(self._index, bounds)) for bounds in ranges_of(op))
            yield self.stored(op, (), op.body.block.args, ranges=ranges)
            yield from self._block(op.body.block)
            yield Op("scf.yield", (), (), {}, place_of(op))
        elif isinstance(op, ReturnOp):
            for value in op.operands:
                if not is_memref(value) or self._chains[value].buffer is not value:
                    raise error_at(op, "a function on memrefs can return only whole buffers")
        elif not self._is_folded(op):
            yield from self._computing(op)

    def _computing(self, op: Operation) -> Iterator[Op]:
        if isinstance(op, buffers.ApplyOp):
            yield self.stored(op, index=self._affine(op, op.map.data.results[0]))
        elif op.name in _OPERATORS and is_index(op.results[0]):
            index = (_OPERATORS[op.name], *map(self._index, op.operands))
            yield self.stored(op, index=index)
        elif isinstance(op, buffers.LoadOp | buffers.StoreOp):
            yield self._bounds(op, op.memref, [(index, 1, 1) for index in op.indices])
            element = self._chains[op.memref].element(op.indices)
            written = [op.value] if isinstance(op, buffers.StoreOp) else []
            yield self._compute(op, op.name, [element, *written], {})
        elif isinstance(op, linalg.Structured):
            yield self._compute(op, linalg.GenericOp.name, *describe(op))
        elif linalg.is_scalar_op(op):
            yield self._compute(op, op.name, op.operands, self.attributes(op))
        else:
            raise error_at(op, "branches, and loops that carry values, compile only in an aie.core")

    def _compute(
        self, op: Operation, name: str, inputs: Sequence[SSAValue | View], given: Mapping[str, Any]
    ) -> Op:
        operands, views = zip(*map(self._operand, inputs), strict=True) if inputs else ((), ())
        results, reason = map(self.define, op.results), op.attributes.get(ttnn.ON_HOST_BECAUSE)
        attributes = {**given, "views": views}
        return Op(name, operands, tuple(results), attributes, place_of(op), plain(reason))

    def _operand(self, value: SSAValue | View) -> tuple[int, Mapping[str, Any]]:
        if isinstance(value, SSAValue) and is_index(value):
            return ABSENT, {"index": self._index(value)}
        if isinstance(value, SSAValue) and not is_memref(value):
            return self.numbers[value], {}
        view = value if isinstance(value, View) else self._chains[value]
        start, dims = self._indices.resolved(view.start), [axis[1:] for axis in view.axes]
        return self.numbers[view.buffer], self._strided(start, Access.of(0, dims))

    def _is_folded(self, op: Operation) -> bool:
        """Whether what `op` does is stored with the ops that use it."""
        if isinstance(op, buffers.ViewOp | amdaie.FromMemrefOp | amdaie.TileOp):
            return True
        if len(op.results) == 1 and is_index(result := op.results[0]):
            return result not in self._indices[result].terms
        return op.has_trait(IsTerminator)

    def _index(self, index: Index | Linear) -> tuple[int, ...]:
        linear = index if isinstance(index, Linear) else self._indices[index]
        if not linear.terms.keys() <= self.numbers.keys():
            raise Error("the result of an amdaie op cannot serve as an index")
        terms = ((self.numbers[value], factor) for value, factor in linear.terms.items())
        numbers = (linear.constant, *(number for term in terms for number in term))
        if (largest := max(map(abs, numbers))) >= 2**63:
            raise Error(f"an index holds {largest:,}, which does not fit 64 bits")
        return numbers

    def _affine(self, op: buffers.ApplyOp, part: AffineExpr) -> tuple[Any, ...]:
        if isinstance(part, AffineBinaryOpExpr):
            return part.kind.get_token(), self._affine(op, part.lhs), self._affine(op, part.rhs)
        if isinstance(part, AffineConstantExpr):
            return self._index(part.value)
        assert isinstance(part, AffineDimExpr | AffineSymExpr)
        before = op.map.data.num_dims if isinstance(part, AffineSymExpr) else 0
        return self._index(op.operands[before + part.position])

    def _side(self, walk: Walk) -> Mapping[str, Any]:
        dims = list(dropwhile(lambda dim: dim[0] == 1, walk.access.dims)) or [(1, 1)]
        spec = spec_of(walk.buffer)
        self._keep_within(walk.start, spec.size - walk.access.end)
        for value, factor in walk.start.terms.items():
            if factor * spec.dtype.itemsize % 4:  # Only some values would give whole words.
                self._largest[value] = 0
        return self._strided(walk.start, Access.of(0, dims))

    def _strided(self, start: Linear, access: Access) -> Mapping[str, Any]:
        return {"offset": self._index(start), "sizes": access.sizes, "strides": access.strides}

    def _bounds(
        self, op: Operation, source: SSAValue, slices: Sequence[tuple[Index, int, Index]]
    ) -> Op:
        """All that is left of a subview is the check that it stays inside its source."""
        axes = []
        for (first, size, step), extent in zip(slices, spec_of(source).shape, strict=True):
            last = self._indices[first] + self._indices[step] * (size - 1)
            if size:
                self._keep_within(self._indices[first], extent - 1)
                self._keep_within(last, extent - 1)
                axes.append(tuple(map(self._index, (first, last, extent))))
        return Op(buffers.SubviewOp.name, (), (), {"axes": tuple(axes)}, place_of(op))

    def _keep_within(self, index: Linear, most: int) -> None:
        sweep = self._indices.sweep(index)
        up = sum(factor for factor in sweep.unknown.values() if factor > 0)
        down = -sum(factor for factor in sweep.unknown.values() if factor < 0)
        for value, factor in sweep.unknown.items():
            room = max((most - sweep.highest) // up if factor > 0 else sweep.lowest // down, 0)
            self._largest[value] = min(self._largest.get(value, room), room)
