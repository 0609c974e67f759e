"""A function on memrefs, to a program of loops and descriptors. `runtime/aie/buffers` reads it.

The ops stay in one list: a loop's body runs from the loop to its `scf.yield`. Each buffer and each
index that varies is a tensor. An index is stored as `(constant, tensor, factor, tensor, factor...)`
or, where it is not linear, as `(operator, index, index)`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.traits import IsTerminator

from tcomp.backend.serialize import Serializer, place_of
from tcomp.binary.model import Distribution, Family, Op, Program
from tcomp.dialects import amdaie, buffers
from tcomp.dialects.buffers.indices import Index
from tcomp.dialects.buffers.loops import ranges_of
from tcomp.dialects.buffers.views import memory_space
from tcomp.errors import Error, located
from tcomp.ir.types import is_index, is_memref, spec_of
from tcomp.ir.verify import error_at
from tcomp.transforms.dma.chains import Chains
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


class BufferSerializer(Serializer):
    def __init__(self) -> None:
        super().__init__()
        self._indices = Indices()
        self._chains = Chains(self._indices)
        self._largest: dict[SSAValue, int] = {}
        """For index arguments: values from 0 to this keep every access in bounds."""

    def program(self, function: FuncOp, distributions: Sequence[Distribution]) -> Program:
        program = super().program(function, distributions)
        inputs = (
            replace(port, distribution=Distribution(Family.INTEGERS, 0, 1 + largest))
            if is_index(argument)
            else port
            for port, argument in zip(program.inputs, function.args, strict=True)
            for largest in [self._largest.get(argument, 0)]
        )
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
        def stored(
            operands: Sequence[SSAValue] = (), results: Sequence[SSAValue] = (), **attributes: Any
        ) -> Op:
            numbers = tuple(self.numbers[operand] for operand in operands)
            return Op(op.name, numbers, tuple(map(self.define, results)), attributes, place_of(op))

        if isinstance(op, amdaie.DmaCpyNdOp):
            target, source = walks_of(op, self._indices)
            yield stored(
                (target.buffer, source.buffer), target=self._side(target), source=self._side(source)
            )
        elif isinstance(op, buffers.AllocOp | buffers.AllocaOp):
            yield stored((), op.results, space=memory_space(op.memref.type))
        elif isinstance(op, buffers.DeallocOp):
            yield stored([self._chains[op.memref].buffer])
        elif isinstance(op, buffers.SubviewOp):
            yield stored(axes=tuple(self._bounds(op)))
        elif isinstance(op, buffers.Loop) and not op.results:
            ranges = tuple(tuple(map(self._index, bounds)) for bounds in ranges_of(op))
            yield stored((), op.body.block.args, ranges=ranges)
            yield from self._block(op.body.block)
            yield Op("scf.yield", (), (), {}, place_of(op))
        elif isinstance(op, ReturnOp):
            for value in op.operands:
                if not is_memref(value) or self._chains[value].buffer is not value:
                    raise error_at(op, "a function on memrefs can return only whole buffers")
        elif self._is_folded(op):
            pass
        elif isinstance(op, buffers.ApplyOp):
            yield stored((), op.results, index=self._affine(op, op.map.data.results[0]))
        elif op.name in _OPERATORS and is_index(op.results[0]):
            index = (_OPERATORS[op.name], *map(self._index, op.operands))
            yield stored((), op.results, index=index)
        else:
            raise error_at(
                op,
                "a program of DMAs has only copies, buffers, views, indices and loops that carry "
                "no values; computing belongs in an aie.core",
            )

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
        sizes, strides = zip(*dims, strict=True)
        return {"offset": self._index(walk.start), "sizes": sizes, "strides": strides}

    def _bounds(self, op: buffers.SubviewOp) -> Iterator[tuple[Any, ...]]:
        """All that is left of a subview is the check that it stays inside its source."""
        for (first, size, step), extent in zip(op.slices(), spec_of(op.source).shape, strict=True):
            last = self._indices[first] + self._indices[step] * (size - 1)
            if size:
                self._keep_within(self._indices[first], extent - 1)
                self._keep_within(last, extent - 1)
                yield self._index(first), self._index(last), self._index(extent)

    def _keep_within(self, index: Linear, most: int) -> None:
        sweep = self._indices.sweep(index)
        up = sum(factor for factor in sweep.unknown.values() if factor > 0)
        down = -sum(factor for factor in sweep.unknown.values() if factor < 0)
        for value, factor in sweep.unknown.items():
            room = max((most - sweep.highest) // up if factor > 0 else sweep.lowest // down, 0)
            if isinstance(value, BlockArgument):
                self._largest[value] = min(self._largest.get(value, room), room)
