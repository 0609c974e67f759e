"""Split each `to_tensor_spec` into the library's calls, which change one thing at a time.

Needs: layouts. Guarantees: no `to_tensor_spec` is left. A tensor that crosses between host and
device is converted on the host, so the device holds it in one form only.

    to_tensor_spec(%x) : i1 on the host -> bf16 tiles in DRAM

    %a = typecast(%x) : bf16;  %b = to_layout(%a) : tiles;  to_device(%b, %device)
"""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore.placed import placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, rewrite, users
from tcomp.ir.types import spec_of
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn.needs import can_tilize


class DecomposeLayouts(Pass):
    name = "ttnn-decompose-layouts"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, {ttnn.ToTensorSpecOp: _decompose, ttnn.FullOp: _name_device})


class _Steps:
    """A value, and the calls that carry it along. Each does nothing if it has nothing to change."""

    def __init__(self, emit: Emitter, value: SSAValue) -> None:
        self._emit = emit
        self.value = value

    def _step(
        self, op: type[TensorOp], dtype: DType, placement: Placement, *extra: SSAValue
    ) -> None:
        if (dtype, placement) != (spec_of(self.value).dtype, placement_of(self.value)):
            result = placed_type(TensorSpec(spec_of(self.value).shape, dtype), placement)
            self.value = self._emit(op.create(operands=[self.value, *extra], result_types=[result]))

    def cast(self, dtype: DType) -> None:
        self._step(ttnn.TypecastOp, dtype, placement_of(self.value))

    def lay_out(self, layout: Layout) -> None:
        """It leaves the value wider, if the device can tilize it only so."""
        if (now := placement_of(self.value)).layout is not layout:
            if now.shards:  # They are counted in tiles or in scalars, so they cannot carry over.
                self.move(now := Placement(Space.DRAM, now.layout))
            if now.on_device and layout is Layout.TILE and not can_tilize(spec_of(self.value)):
                self.cast(DType.I32)
            self._step(ttnn.ToLayoutOp, spec_of(self.value).dtype, replace(now, layout=layout))

    def move(self, placement: Placement) -> None:
        dtype, now = spec_of(self.value).dtype, placement_of(self.value)
        if placement.on_device and not now.on_device:
            self._step(ttnn.ToDeviceOp, dtype, placement, ttnn.device_for(self._emit))
        else:
            op = ttnn.ToMemoryConfigOp if placement.on_device else ttnn.FromDeviceOp
            self._step(op, dtype, placement)


def _decompose(op: ttnn.ToTensorSpecOp, emit: Emitter) -> SSAValue:
    start, end, dtype = placement_of(op.input), placement_of(op.result), op.spec.dtype
    steps = _Steps(emit, op.input)
    if not end.on_device:
        steps.move(Placement(Space.HOST, start.layout))
        if dtype not in STORABLE:  # No tile can hold it.
            steps.lay_out(end.layout)
    if spec_of(op.input).dtype is not dtype:
        if start.on_device and end.on_device:
            steps.lay_out(Layout.TILE)
        steps.cast(dtype)
        if start.on_device and not end.on_device and any(map(_sends_to_device, users(op.result))):
            # Unlike converting an argument or a result, this makes the device wait for the host.
            assert isinstance(steps.value.owner, Operation)
            steps.value.owner.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr(
                f"the device cannot round to {dtype}"
            )
    steps.lay_out(end.layout)
    steps.cast(dtype)
    steps.move(end)
    return steps.value


def _sends_to_device(op: Operation) -> bool:
    return isinstance(op, ttnn.ToTensorSpecOp) and placement_of(op.result).on_device


def _name_device(op: ttnn.FullOp, emit: Emitter) -> SSAValue | None:
    if op.device is not None or not placement_of(op.result).on_device:
        return None
    return emit(rebuilt(op, [ttnn.device_for(emit)], op.result.type))
