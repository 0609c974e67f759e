"""Turn each `to_layout` into the transfers that do it.

Guarantees: only ttmetal moves data. The reads come from the two layouts' index maps alone, so
planning visits no element and no tile. From one core to 2x2:

    %1 = ttir.to_layout %arg0, %0     ->      %1 = "ttmetal.dispatch"(%arg0, %0) ({
                                                noc_async_read [0, 0] at 33792 from [0, 0] at 1024
                                                noc_async_read [0, 1] at 33792 from [0, 0] at 9216
                                                ...
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tcomp.core.errors import located
from tcomp.dialects import ttir, ttmetal
from tcomp.dialects.ttcore.placed import layout_of, placement_of
from tcomp.ir.attributes import f32, i64, i64_array, plain
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite, users
from tcomp.ir.types import spec_of
from tcomp.layout.noc import plan_reads
from tcomp.layout.placement import Layout
from tcomp.targets.tenstorrent import Device
from tcomp.transforms.ttir.decompose import Decompose
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttmetal.allocate import Allocate, on_device
from tcomp.transforms.ttmetal.device import device_of


class ConvertTTIRToTTMetal(Pass):
    name = "convert-ttir-to-ttmetal"

    def run(self, module: ModuleOp) -> None:
        Allocate().run(module)
        rewrite(module, {ttir.ToLayoutOp: partial(_convert, device_of(module))})
        Decompose().apply(Context(), module)
        LeaveOnHost("ttmetal only moves data").run(module)


def _fill_of(value: SSAValue) -> float | None:
    layout = layout_of(value)
    return layout.fill if layout else None


def _convert(device: Device, op: ttir.ToLayoutOp, emit: Emitter) -> SSAValue:
    if not on_device(op.result):  # On the host a tensor is its values, whatever its layout says.
        return emit(ttmetal.HostReadOp.create(operands=[op.input], result_types=op.result_types))
    fill = {} if (value := _fill_of(op.result)) is None else {"fill": f32(value)}
    if not on_device(op.input):
        write = ttmetal.HostWriteOp.create(
            operands=op.operands, result_types=op.result_types, properties=fill
        )
        return emit(write)
    with located(location_of(op)):
        work = list(_work(device, op.input, op.output))
    for step in work:
        step.location = op.location
    return emit(
        ttmetal.DispatchOp.create(
            operands=op.operands,
            result_types=op.result_types,
            properties=fill,
            regions=[Region(Block(work))],
        )
    )


class _Side:
    """Where a buffer is: one address, in each of its cores or channels."""

    def __init__(self, device: Device, value: SSAValue) -> None:
        self.nodes = list(map(i64_array, device.nodes(placement_of(value))))
        while isinstance(maker := value.owner, ttmetal.DispatchOp | ttmetal.HostWriteOp):
            value = maker.output
        kinds = ttmetal.AllocOp, ttmetal.ArgAllocOp
        placing = next(op for op in (maker, *users(value)) if isinstance(op, kinds))
        self.address: int = plain(placing.address)


def _work(device: Device, source: SSAValue, destination: SSAValue) -> Iterator[Operation]:
    spec, before, after = spec_of(source), placement_of(source), placement_of(destination)
    start, end = device.storage(spec, before), device.storage(spec, after)
    same_cores = before.space is after.space and before.shards and before.shards == after.shards
    # A tilize copies a ragged shard's spare rows with the rest, as do reads of whole tiles.
    keeps_padding = _fill_of(destination) is None
    if same_cores and keeps_padding and replace(start, tiled=not start.tiled) == end:
        yield (ttmetal.TilizeOp if after.layout is Layout.TILE else ttmetal.UntilizeOp).create()
        return

    width = spec.dtype.itemsize
    reading, writing = _Side(device, source), _Side(device, destination)
    for source_bank, bank, copy in plan_reads(start, end, carry_padding=keeps_padding):
        read: dict[str, Attribute] = {
            "source": reading.nodes[source_bank],
            "source_address": i64(reading.address + copy.source.offset * width),
            "destination": writing.nodes[bank],
            "destination_address": i64(writing.address + copy.destination.offset * width),
            "size": i64(copy.run * width),
        }
        if loops := copy.repeats:
            read["counts"] = i64_array(count for count, _, _ in loops)
            read["source_strides"] = i64_array(stride * width for _, stride, _ in loops)
            read["destination_strides"] = i64_array(stride * width for _, _, stride in loops)
        yield ttmetal.NocReadOp.create(properties=read)
