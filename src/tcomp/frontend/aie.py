"""Building a design for an AIE array in Python."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error, located
from tcomp.dialects import aie, linalg
from tcomp.dialects.aie.device import memref_type
from tcomp.frontend.graph import Graph
from tcomp.frontend.graph.builder import caller, location_attribute
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.source import Module
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import programs, return_of
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at, verify_op
from tcomp.layout.access import Access
from tcomp.tiling import TensorTile
from tcomp.transforms.aie.design import CoreBuilder, Place, Use
from tcomp.transforms.linalg.building import is_parallel_generic
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.ttir.convert_to_linalg import convert_to_linalg, type_obstacle
from tcomp.transforms.ttir.decompose import Decompose

_FOR_EVER = 2**63 - 1


def _checked(op: Operation) -> None:
    op.location = location_attribute(caller())
    try:
        for value in op.operands:
            block = value.owner if isinstance(value.owner, Block) else value.owner.parent
            if block is None or not block.is_ancestor(op):
                raise error_at(op, "an operand belongs to another core, loop or design")
        verify_op(op)
    except Error:
        op.detach()
        raise


def _spec(shape: Sequence[int], dtype: DTypeLike) -> TensorSpec:
    return Graph().input(shape, dtype)._spec


class Design(Module):
    """A source, built op by op. A tile is a (column, row), and a FIFO goes by its name.

    >>> design = Design("npu1_1col")
    >>> design.object_fifo("in", (0, 0), [(0, 2)], (8, 8), "i32")
    >>> design.object_fifo("out", (0, 2), [(0, 0)], (8, 8), "i32")
    >>> core = design.core((0, 2))
    >>> with core.loop(), core.holding("in", "out") as (x, y):
    ...     core.map(lambda x: x * x, x, out=y)
    >>> design.dma_memcpy_nd("in", design.argument((8, 8), "i32"), id=0)
    >>> design.dma_memcpy_nd("out", design.argument((8, 8), "i32"), id=1)
    >>> design.dma_wait("out")
    """

    def __init__(self, device: str = "npu1", name: str = "sequence") -> None:
        self._device = aie.DeviceOp(device)
        self._sequence = aie.RuntimeSequenceOp(name, ((), ()))
        self._tiles: dict[Place, aie.TileOp] = {}
        super().__init__(ModuleOp([self._device]))
        self._device.body.block.add_op(self._sequence)
        self._module.location = self._sequence.location = location_attribute(caller())
        _checked(self._device)

    def _declare(self, op: Operation) -> None:
        self._device.body.block.insert_op_before(op, self._sequence)
        _checked(op)

    def _tile(self, place: Place) -> SSAValue:
        if np.shape(place) != (2,) or np.array(place).dtype.kind not in "iu":
            raise Error(f"a tile is a (column, row), got {place!r}", caller())
        if (place := (int(place[0]), int(place[1]))) not in self._tiles:
            self._declare(tile := aie.TileOp(*place))
            self._tiles[place] = tile
        return self._tiles[place].result

    def object_fifo(
        self,
        name: str,
        producer: Place,
        consumers: Sequence[Place],
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        depth: int = 2,
        to_stream: TensorTile | None = None,
        from_stream: TensorTile | None = None,
    ) -> None:
        """`to_stream` is the order in which each object is read, and `from_stream` written."""
        if any(name == fifo.sym_name.data for fifo in self._device.all(aie.ObjectFifoOp)):
            raise Error(f"there is already a FIFO named {name!r}", caller())
        ends = [(producer, to_stream), *((consumer, from_stream) for consumer in consumers)]
        walks = [(self._tile(place), _dims(tile) if tile else ()) for place, tile in ends]
        if any(tile and tile.offset for _, tile in ends):
            raise Error("a FIFO's dimensions start at offset 0", caller())
        self._declare(aie.ObjectFifoOp(name, walks, _spec(shape, dtype), depth))

    def link(self, ins: Sequence[str], outs: Sequence[str], offsets: Sequence[int] = ()) -> None:
        """With no `offsets`, the parts that it joins or distributes follow one another."""
        self._declare(aie.LinkOp(ins, outs, offsets))

    def buffer(self, tile: Place, values: ArrayLike) -> SSAValue:
        """Memory on a tile, which holds `values` when a run starts."""
        initial = Elements(np.array(values))
        op = aie.BufferOp(self._tile(tile), memref_type(initial.spec), DenseAttr(initial))
        self._declare(op)
        return op.result

    def core(self, tile: Place) -> "Core":
        self._declare(op := aie.CoreOp(self._tile(tile)))
        return Core(self._device, op)

    def argument(self, shape: Sequence[int], dtype: DTypeLike) -> SSAValue:
        """The next of the host's buffers. Each is an input, and its final contents a result."""
        block, type_ = self._sequence.body.block, memref_type(_spec(shape, dtype))
        argument = block.insert_arg(type_, len(block.args), location_attribute(caller()))
        self._sequence.function_type = FunctionType.from_lists(block.arg_types, ())
        return argument

    def dma_memcpy_nd(
        self, fifo: str, argument: SSAValue, tile: TensorTile | None = None, *, id: int
    ) -> None:
        """Start a transfer of the elements that `tile` visits, or of all. It issues a token."""
        with located(caller()):
            spec, target = spec_of(argument), self._device.shape()[0]
            tile = tile or TensorTile([spec.size], 0, [spec.size], [1])
            first, *others = tile.legalize(target, "shim", spec.dtype)
            if others:
                raise Error(
                    f"this pattern needs {1 + len(others):,} descriptors; start a transfer for "
                    f"each of tile.legalize({target!r}, 'shim', '{spec.dtype}')"
                )
            walk = Access.of(first.offset, first.transformation_dims)
            self._sequence.body.block.add_op(op := aie.DmaMemcpyNdOp.of(argument, walk, fifo, id))
        _checked(op)

    def dma_wait(self, *fifos: str) -> None:
        for fifo in fifos:
            self._sequence.body.block.add_op(op := aie.DmaWaitOp(fifo))
            _checked(op)


def _dims(tile: TensorTile) -> list[tuple[int, int]]:
    return Access.of(0, tile.transformation_dims).coalesced().dims


class _Builder(CoreBuilder):
    def add(self, op: Operation) -> Operation:
        super().add(op)
        _checked(op)
        return op


class Core:
    """A core's program. It computes on the objects that it holds, and on buffers."""

    def __init__(self, device: aie.DeviceOp, op: aie.CoreOp) -> None:
        self._device, self._op, self._body = device, op, _Builder(op)

    def loop(self, trips: int = _FOR_EVER) -> AbstractContextManager[None]:
        return self._body.loop(trips)

    def holding(self, *fifos: str) -> AbstractContextManager[list[SSAValue]]:
        """Acquire an object of each FIFO, and release them at the end of the `with`."""
        found = [self._device.lookup(name, aie.ObjectFifoOp, self._op) for name in fifos]
        here = self._op.place
        ports = (aie.Port.PRODUCE if f.places[0] == here else aie.Port.CONSUME for f in found)
        return self._body.holding(*map(Use, found, ports))

    def fill(self, value: float, *, out: SSAValue) -> None:
        self._body.add(linalg.FillOp([self._body.constant(value, linalg.element_of(out))], [out]))

    def contract(self, subscripts: str, a: SSAValue, b: SSAValue, *, out: SSAValue) -> None:
        """Add a contraction to `out`, with subscripts as `numpy.einsum` takes them: "mk,kn->mn"."""
        if not (match := re.fullmatch(r"(\w*),(\w*)->(\w*)", subscripts)):
            raise Error(f"subscripts are written like 'mk,kn->mn', got {subscripts!r}", caller())
        loops = list(dict.fromkeys(match[3] + match[1] + match[2]))
        maps = [linalg.map_of(len(loops), map(loops.index, axes)) for axes in match.groups()]
        self._body.add(linalg.contraction_of(a, b, out, maps))

    def map(self, function: Callable[..., Tensor], *operands: SSAValue, out: SSAValue) -> None:
        """Write to `out` what an elementwise function gives, with a `Tensor` for each operand."""
        graph = Graph()
        tensors = [graph.input(*spec_of(operand)) for operand in operands]
        graph.output(function(*tensors))
        module = graph._module()
        Decompose().apply(Context(), module)
        convert_to_linalg(module, narrow_factors=(), obstacle=type_obstacle)
        FuseElementwise().apply(Context(), module)
        (traced,) = programs(module)
        (result,) = return_of(traced).operands
        if spec_of(result) != spec_of(out):
            raise Error(
                f"the function gives {spec_of(result)}, but out is {spec_of(out)}", caller()
            )
        given: dict[SSAValue, SSAValue] = dict(zip(traced.args, operands, strict=True))
        if result in given:
            self._body.add(linalg.CopyOp([given[result]], [out]))
        elif is_parallel_generic(op := result.owner) and given.keys() >= {*op.inputs}:
            body = op.region.detach_block(op.body())
            self._body.add(linalg.GenericOp([given[x] for x in op.inputs], [out], op.maps(), body))
        else:
            raise Error("the function must be elementwise on its operands and numbers", caller())
