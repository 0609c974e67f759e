"""Designs, and the host programs that launch them, in a binary.

A design is a program whose setup ops are its FIFOs, links, buffers and cores, and whose other ops
are its runtime sequence. A host program holds each design that it launches once, in its own setup.
"""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.traits import ConstantLike, IsTerminator

from tcomp.backend.linalg import LinalgSerializer, describe
from tcomp.backend.serialize import place_of
from tcomp.binary.model import STANDARD_NORMAL, Op, Port, Program, TensorType
from tcomp.core.errors import located
from tcomp.dialects import aie, buffers, linalg
from tcomp.dialects.aie.device import device_of, tile_of
from tcomp.dialects.aie.same_core import SameCoreOp
from tcomp.ir.attributes import plain, plain_properties
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.layout.placement import ON_HOST
from tcomp.targets.aie import STACK_BYTES

_FIFO_OPTIONS = {"repeat_count", "via_DMA"}


class ArraySerializer(LinalgSerializer):
    def body(self, function: FuncOp) -> list[Op]:
        if not isinstance(device := function.parent_op(), aie.DeviceOp):
            return super().body(function)
        self.setup += self._declarations(device)
        ops = (op for op in function.body.ops if not op.has_trait(ConstantLike))
        return [self._step(op) for op in ops if not isinstance(op, ReturnOp)]

    def op(self, op: Operation) -> Op:
        if not isinstance(op, aie.LaunchOp):
            return super().op(op)
        name = op.design.string_value()
        if all(held.name != "aie.device" or held.attributes["name"] != name for held in self.setup):
            sequence = op.sequence()
            design = ArraySerializer().program(sequence, [STANDARD_NORMAL] * len(sequence.args))
            self.setup.append(self.stored(device_of(sequence), name=name, design=design))
        return self.stored(op, op.inputs, design=name)

    def _step(self, op: Operation) -> Op:
        if isinstance(op, aie.DmaWaitOp):
            return self.stored(op, fifo=op.symbol.string_value())
        if not isinstance(op, aie.DmaMemcpyNdOp):
            raise error_at(op, "a runtime sequence holds only transfers, waits and constants")
        walk = op.access
        return self.stored(
            op,
            [op.memref],
            fifo=op.metadata.string_value(),
            offset=walk.offset,
            sizes=walk.sizes,
            strides=walk.strides,
            id=plain(op.id),
            issue_token=bool(plain(op.issue_token)),
        )

    def _declarations(self, device: aie.DeviceOp) -> Iterator[Op]:
        yield from map(self._fifo, device.all(aie.ObjectFifoOp))
        yield from map(self._link, device.all(aie.LinkOp))
        for buffer in device.all(aie.BufferOp):
            initial = {"initial_value": plain(buffer.initial_value)} if buffer.initial_value else {}
            yield self.stored(buffer, tile=tile_of(buffer.tile).place, **initial)
        yield from self._cores(device)

    def _cores(self, device: aie.DeviceOp) -> Iterator[Op]:
        """Each program is stored once, with the first core that runs it."""
        firsts: dict[object, int] = {}
        for number, core in enumerate(op for op in device.body.ops if op.name == aie.CoreOp.name):
            if isinstance(core, SameCoreOp):
                used, first, stack = list(core.buffers), firsts[core.model.owner], None
                fifos = [name.string_value() for name in core.fifos]
            else:
                assert isinstance(core, aie.CoreOp)
                code = _CoreSerializer(core)
                # By its bytes, since == cannot compare arrays and takes -0.0 for 0.0.
                first = firsts[core] = firsts.setdefault(pickle.dumps(main := code.main()), number)
                used, fifos, stack = list(code.buffers), list(code.fifos), plain(core.stack_size)
            yield self.stored(
                core,
                used,
                tile=tile_of(core.tile).place,
                fifos=tuple(fifos),
                stack=stack or STACK_BYTES,
                **({"body": main} if first == number else {"same_as": first}),
            )

    def _fifo(self, op: aie.ObjectFifoOp) -> Op:
        """An end is a column, a row, a depth, and a size and a stride for each dimension."""
        ends = zip(op.places, op.depths, plain(op.dimensions), strict=True)
        return self.stored(
            op,
            name=op.sym_name.data,
            shape=op.spec.shape,
            dtype=op.spec.dtype.value,
            ends=tuple((*place, depth, *chain(*dims)) for place, depth, dims in ends),
            **{key: plain(op.properties[key]) for key in op.properties.keys() & _FIFO_OPTIONS},
        )

    def _link(self, op: aie.LinkOp) -> Op:
        """For each FIFO: which of its ends is linked, and where its bytes start and stop."""
        place, (ins, _), parts = op.place(), op.sides(), op.parts()
        return self.stored(
            op,
            fifos=tuple(op.names),
            ends=tuple(fifo.places.index(place, 1) if fifo in ins else 0 for fifo in parts),
            starts=tuple(part.start for part in parts.values()),
            stops=tuple(part.stop for part in parts.values()),
            whole=list(parts).index(op.whole()),
        )


_AS_THEY_ARE = (
    *(buffers.AllocOp, buffers.AllocaOp, buffers.DeallocOp),
    *(buffers.LoadOp, buffers.StoreOp, buffers.CopyOp),
)


class _CoreSerializer(LinalgSerializer):
    """A block is a program inside its op, and all of a core's blocks share one numbering.

    FIFOs are numbered by their first use, so that cores which do the same have the same program.
    """

    def __init__(self, core: aie.CoreOp) -> None:
        super().__init__()
        self._core, ops = core, list(core.body.walk())
        ports = (op for op in ops if isinstance(op, aie.AcquireOp | aie.ReleaseOp))
        names = [op.objFifo_name.string_value() for op in ports]
        self.fifos = {name: number for number, name in enumerate(dict.fromkeys(names))}
        used = dict.fromkeys(value for op in ops for value in op.operands)
        makers = (value.op for value in used if isinstance(value, OpResult))
        outer = [op for op in makers if op.parent is core.parent]
        self.buffers = [op.results[0] for op in outer if isinstance(op, aie.BufferOp)]
        self._constants = [op for op in outer if not isinstance(op, aie.BufferOp)]

    def main(self) -> Program:
        return self._program(self._core, self.buffers, [*self._constants, *self._core.body.ops])

    def tensor_type(self, value: SSAValue) -> TensorType:
        if isinstance(value.type, aie.SubviewType):
            return TensorType(spec_of(value.type.element), ON_HOST)
        return super().tensor_type(value)

    def _program(
        self, owner: Operation, arguments: Sequence[SSAValue], ops: Sequence[Operation]
    ) -> Program:
        place = place_of(owner)
        inputs = tuple(Port("", self.define(value), place) for value in arguments)
        stored, yielded = [], []
        for op in ops:
            if op.has_trait(IsTerminator):
                yielded = [Port("", self.numbers[value], place) for value in op.operands]
                continue
            with located(place_of(op)):
                stored.append(self.op(op))
        return Program("", tuple(self.tensors), inputs, tuple(yielded), (), tuple(stored), place)

    def _block(self, owner: Operation, block: Block) -> Program:
        return self._program(owner, block.args, list(block.ops))

    def op(self, op: Operation) -> Op:
        match op:
            case aie.AcquireOp() | aie.ReleaseOp():
                fifo = self.fifos[op.objFifo_name.string_value()]
                return self.stored(op, fifo=fifo, writes=op.produces, count=op.count)
            case aie.SubviewAccessOp():
                return self.stored(op, op.operands, **plain_properties(op))
            case buffers.ForOp() | buffers.IfOp():
                blocks = (block for region in op.regions for block in region.blocks)
                return self.stored(
                    op, op.operands, blocks=tuple(self._block(op, b) for b in blocks)
                )
            case CallOp():
                callee = device_of(op).lookup(op.callee.string_value(), FuncOp, op)
                return self.stored(op, op.operands, blocks=(self._block(op, callee.body.block),))
            case buffers.SubviewOp():
                numbers = [number for axis in op.slices() for number in axis]
                varying = [number for number in numbers if not isinstance(number, int)]
                slices = tuple(number if isinstance(number, int) else -1 for number in numbers)
                return self.stored(op, [op.source, *varying], slices=slices)
            case buffers.ViewOp():
                return self.stored(op, op.operands[:1])
            case linalg.Structured() if not op.results:
                operands, attributes = describe(op)
                return replace(self.stored(op, operands, **attributes), name=linalg.GenericOp.name)
        if isinstance(op, _AS_THEY_ARE):
            return self.stored(op, op.operands)
        if linalg.is_scalar_op(op):
            return super().op(op)
        raise error_at(
            op,
            "a core runs only arith, math, memref, scf.for, scf.if, and linalg on memrefs other "
            "than pack and unpack",
        )
