"""The design for a mapping: FIFOs from the shims through the memory tiles, and a core on each tile.

An operand that every core of a row or a column needs is broadcast to them. One of which each core
has its own tile comes to a column's memory tile four at a time, which deals them out; results are
joined there in the same way.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.dialects import aie, buffers, linalg
from tcomp.dialects.aie import Port
from tcomp.dialects.aie.device import PRIVATE, memref_type
from tcomp.dialects.aie.same_core import SameCoreOp
from tcomp.targets.aie import CORE, MEM, SHIM, Npu
from tcomp.transforms.aie import transfers
from tcomp.transforms.aie.mapping import DEPTH, ROWS, Mapping

Compute = Callable[[Sequence[SSAValue], SSAValue], Operation]
"""The linalg op that writes a tile from a tile of each input."""
Place = tuple[int, int]

_INDEX = IndexType()


@lru_cache(maxsize=1024)
def _subview_type(spec: TensorSpec) -> aie.SubviewType:
    return aie.SubviewType(memref_type(spec))


class Kernel(NamedTuple):
    step: Compute
    finish: Compute | None = None
    """From the accumulator to the output, if the nest has one."""


class Use(NamedTuple):
    """At each step a core acquires `held` objects of a FIFO, and uses the one at `chosen`."""

    fifo: aie.ObjectFifoOp
    port: Port
    held: int = 1
    chosen: int = 0


class CoreBuilder:
    """Appends to a core's body, or to the innermost loop that is open in it."""

    def __init__(self, core: aie.CoreOp) -> None:
        self._block = core.body.block

    def add(self, op: Operation) -> Operation:
        assert self._block.last_op is not None
        self._block.insert_op_before(op, self._block.last_op)
        return op

    def constant(self, number: float, type_: Attribute = _INDEX) -> SSAValue:
        return self.add(linalg.ConstantOp.of(number, type_)).results[0]

    @contextmanager
    def loop(self, trips: int) -> Iterator[None]:
        outer = self._block
        if trips != 1:
            bounds = [self.constant(number) for number in (0, trips, 1)]
            body = Block([buffers.YieldOp.create()], arg_types=[_INDEX])
            self.add(buffers.ForOp.create(operands=bounds, regions=[Region(body)]))
            self._block = body
        yield
        self._block = outer

    @contextmanager
    def holding(self, *uses: Use) -> Iterator[list[SSAValue]]:
        objects: list[SSAValue] = []
        for fifo, port, count, index in uses:
            subview = _subview_type(fifo.spec)
            held = self.add(aie.AcquireOp(fifo.sym_name.data, port, count, subview))
            objects.append(self.add(aie.SubviewAccessOp(held.results[0], index)).results[0])
        yield objects
        for fifo, port, count, _ in uses:
            self.add(aie.ReleaseOp(fifo.sym_name.data, port, count))


def build(name: str, npu: Npu, mapping: Mapping, kernel: Kernel, every_core: bool) -> aie.DeviceOp:
    """Without `every_core`, a core that is like an earlier one only says so."""
    design = _Design(name, npu, mapping)
    streams = [
        [design.route(position, stream) for stream in range(mapping.streams(operand))]
        for position, operand in enumerate(mapping.nest.operands)
    ]
    for place in product(range(npu.columns), CORE.rows):
        design.add_core(place, kernel, every_core)
    types = [memref_type(mapping.padded(operand)) for operand in mapping.nest.operands]
    sequence = aie.RuntimeSequenceOp("sequence", (types, ()), visibility=PRIVATE)
    sequence.body.block.add_ops(transfers.sequence(mapping, npu.name, sequence.args, streams))
    design.add(sequence)
    return design.device


class _Design:
    def __init__(self, name: str, npu: Npu, mapping: Mapping) -> None:
        self.device = aie.DeviceOp(npu.name, name)
        self.device.sym_visibility = PRIVATE
        self.add = self.device.body.block.add_op
        self._mapping = mapping
        places = list(product(range(npu.columns), range(CORE.rows.stop)))
        self._tiles = {place: aie.TileOp(*place) for place in places}
        self.device.body.block.add_ops(self._tiles.values())
        self._uses: dict[Place, list[Use]] = {place: [] for place in places}
        self._models: dict[Shape, aie.CoreOp] = {}

    def _fifo(
        self, name: str, places: Sequence[Place], spec: TensorSpec, depth: int = DEPTH
    ) -> aie.ObjectFifoOp:
        ends = [(self._tiles[place].result, ()) for place in places]
        self.add(fifo := aie.ObjectFifoOp(name, ends, spec, depth))
        return fifo

    def route(self, position: int, stream: int) -> str:
        """Connect the shim of column `stream` to its cores, and give the name of its FIFO."""
        mapping, operand = self._mapping, self._mapping.nest.operands[position]
        is_input, tile = position < len(mapping.nest.inputs), mapping.tile_of(operand)
        name = f"in{position}_{stream}" if is_input else f"out_{stream}"
        shim, memory = (stream, SHIM.rows[0]), (stream, MEM.rows[0])
        columns, rows = range(mapping.columns), CORE.rows
        if mapping.by_column in operand.axes:
            columns = columns[stream : stream + 1]
        elif mapping.by_row in operand.axes:
            rows = rows[stream : stream + 1]
        cores = list(product(columns, rows))

        order, port = (1, Port.CONSUME) if is_input else (-1, Port.PRODUCE)
        together = ROWS if mapping.is_private(operand) else 1
        whole = tile._replace(shape=(together, *tile.shape)) if together > 1 else tile
        self._fifo(name, [shim, memory][::order], whole)
        if together > 1 and not mapping.is_picked(position):
            inner = [f"{name}_row{row}" for _, row in cores]
            for core, part in zip(cores, inner, strict=True):
                self._uses[core].append(Use(self._fifo(part, [memory, core][::order], tile), port))
        else:
            inner = [f"{name}_cores"]
            fifo = self._fifo(inner[0], [memory, *cores], tile, DEPTH * together)
            for index, core in enumerate(cores):
                self._uses[core].append(Use(fifo, port, together, index % together))
        offsets = range(0, whole.size, tile.size) if len(inner) > 1 else ()
        ins, outs = [[name], inner][::order]
        self.add(aie.LinkOp(ins, outs, offsets))
        return name

    def add_core(self, place: Place, kernel: Kernel, every_core: bool) -> None:
        mapping, nest, tile = self._mapping, self._mapping.nest, self._tiles[place].result
        sums = None
        if nest.accumulator:
            spec = mapping.tile_of(nest.output)._replace(dtype=nest.accumulator)
            self.add(buffer := aie.BufferOp(tile, memref_type(spec)))
            sums = buffer.result
        *inputs, output = uses = self._uses[place]
        kind = tuple(use.chosen for use in uses)  # In all else, the cores are alike.
        if kind in self._models and not every_core:
            fifos = [use.fifo.sym_name.data for use in (output, *inputs)]
            self.add(SameCoreOp(tile, self._models[kind], [sums] if sums else [], fifos))
            return
        self.add(core := aie.CoreOp(tile))
        self._models[kind] = core
        body, parallel = CoreBuilder(core), len(nest.output.axes)
        with body.loop(math.prod(mapping.steps[:parallel])), body.holding(output) as (result,):
            total = sums or result
            if len(nest.loops) > parallel:
                body.add(linalg.FillOp([body.constant(0, linalg.element_of(total))], [total]))
            with body.loop(math.prod(mapping.steps[parallel:])), body.holding(*inputs) as tiles:
                for position, operand in enumerate(nest.inputs):
                    if not operand.axes:
                        load = buffers.LoadOp.get(tiles[position], [body.constant(0)])
                        tiles[position] = body.add(load).results[0]
                body.add(kernel.step(tiles, total))
            if kernel.finish:
                body.add(kernel.finish([total], result))
