"""Give every tensor on the device an address, and take it back after the tensor's last use.

Guarantees: each `to_layout` onto the device writes into a buffer of its own.

    %0 = ttir.empty()                         ttmetal.arg_alloc %arg0 at 1024 size 32768
    %1 = ttir.to_layout %arg0, %0     ->      %0 = ttmetal.alloc at 33792 size 8192
                                              %1 = ttir.to_layout %arg0, %0
                                              ttmetal.dealloc %arg0
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.core.errors import Error, byte_size
from tcomp.dialects import ttir, ttmetal
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.attributes import i64
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of, maker_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.ir.types import spec_of
from tcomp.layout.allocator import Allocator
from tcomp.layout.placement import Space
from tcomp.targets.tenstorrent import Device
from tcomp.transforms.ttmetal.device import ImplicitDevice, device_of
from tcomp.transforms.ttmetal.isolate_layouts import IsolateLayouts


class Allocate(Pass):
    name = "ttir-allocate"

    must_fit: bool = True

    def run(self, module: ModuleOp) -> None:
        if any(op.dialect_name() == "ttmetal" for op in module.walk()):
            return
        ImplicitDevice().run(module)
        IsolateLayouts().run(module)
        for function in functions(module):
            _Memory(device_of(module), self.must_fit).allocate(function)


def on_device(value: SSAValue) -> bool:
    return has_layout(value) and placement_of(value).on_device


class _Memory:
    def __init__(self, device: Device, must_fit: bool) -> None:
        self._device = device
        self._ends = {Space.L1: device.l1_end, Space.DRAM: device.dram_end} if must_fit else {}
        self._spaces = {
            space: Allocator(device.base(space), device.alignment(space))
            for space in (Space.L1, Space.DRAM)
        }
        self._addresses: dict[SSAValue, int] = {}

    def allocate(self, function: FuncOp) -> None:
        block = function.body.block
        ops = list(block.ops)
        last_use = dict.fromkeys(block.args, ops[0]) | {
            value: op
            for op in ops
            if isinstance(op, ttir.ToLayoutOp | ReturnOp)
            for value in (op.slots() if isinstance(op, ttir.ToLayoutOp) else op.operands)
            if value is not None
        }
        for argument in filter(on_device, block.args):
            placed = ttmetal.ArgAllocOp.create(operands=[argument], properties=self._take(argument))
            Emitter(InsertPoint.before(ops[0]), function.location).insert(placed)
        for op in ops:
            if isinstance(op, ttir.ToLayoutOp) and on_device(op.result):
                where = self._take(op.result)
                buffer = ttmetal.AllocOp.create(result_types=op.result_types, properties=where)
                op.operands[1] = Emitter.before(op)(buffer)
            for value in [value for value in self._addresses if last_use.get(value, op) is op]:
                if isinstance(op, ReturnOp) and value in op.operands:
                    continue
                point = (
                    InsertPoint.before(op) if isinstance(op, ReturnOp) else InsertPoint.after(op)
                )
                Emitter(point, op.location).insert(ttmetal.DeallocOp.create(operands=[value]))
                self._spaces[placement_of(value).space].release(self._addresses.pop(value))
        erase_unused(block.ops)

    def _take(self, value: SSAValue) -> dict[str, Attribute]:
        spec, placement = spec_of(value), placement_of(value)
        size, space = self._device.bank_bytes(spec, placement), placement.space
        address = self._addresses[value] = self._spaces[space].take(size)
        if address + size > (end := self._ends.get(space, address + size)):
            room, bank = end - self._device.base(space), "core" if space is Space.L1 else "channel"
            raise Error(
                f"{spec} takes {byte_size(size)} of {space.upper()} on a {bank} ({size:,} bytes), "
                f"where {self._device.name} has {byte_size(room)} ({room:,}), and "
                f"{end - address:,} are left; spread it over a larger grid",
                location_of(maker_of(value)),
            )
        return {"address": i64(address), "size": i64(size)}
