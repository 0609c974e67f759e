"""The ops with which tt-mlir records a run of device commands once, and replays it after that.

Only `TraceCall` stands in a program. The others are in the functions that it names, which set up
the recording: `transforms.ttnn.runtime_calls` reads them, and none of them is ever run.
"""

from abc import abstractmethod
from collections.abc import Sequence

from xdsl.dialects.builtin import I32, IntegerAttr, SymbolRefAttr, TensorType
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, OpResult, ParametrizedAttribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.base import DialectOp
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ttcore.ops import RuntimeCall
from tcomp.ir.functions import return_of
from tcomp.ir.types import Encoding, spec_of


@irdl_attr_definition
class TraceIdAttr(ParametrizedAttribute, Encoding):
    name = "ttnn.trace_id"

    def check(self, spec: TensorSpec) -> None:
        pass


class Queued(DialectOp):
    cq_id = opt_prop_def(Attribute)
    blocking = opt_prop_def(Attribute)


class BeginTraceCaptureOp(Queued):
    name = "ttnn.begin_trace_capture"
    device = operand_def(DeviceType)
    trace_id = result_def(TensorType)


class EndTraceCaptureOp(Queued):
    name = "ttnn.end_trace_capture"
    device = operand_def(DeviceType)
    trace_id = operand_def(TensorType)


class ExecuteTraceOp(Queued):
    name = "ttnn.execute_trace"
    device = operand_def(DeviceType)
    trace_id = operand_def(TensorType)


class SlotWrite(Queued):
    """Fills a slot: a buffer whose address the recorded commands hold."""

    source = operand_def(TensorType)
    slot = operand_def(TensorType)

    def verify_(self) -> None:
        if (source := spec_of(self.source)) != (slot := spec_of(self.slot)):
            raise self.error(f"cannot write {source} into {slot}")


class WriteTensorOp(SlotWrite):
    name = "ttnn.write_tensor"


class CopyOp(SlotWrite):
    name = "ttnn.copy"


class TraceCall(RuntimeCall):
    """The results of the traced function, on copies of the inputs or on those themselves."""

    device = operand_def(DeviceType)
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    @abstractmethod
    def traced(self) -> FuncOp: ...

    @abstractmethod
    def has_slot(self, index: int) -> bool:
        """Whether that input is copied, though it may be on the device already."""

    def verify_(self) -> None:
        """Since August 2026 the traced function fills a slot for each result instead."""
        traced = self.traced()
        has = [*map(spec_of, (*traced.args, *return_of(traced).operands))]
        if has != [*map(spec_of, (*self.inputs, *self.outputs))]:
            raise self.error(f"the inputs and results are not those of @{traced.sym_name.data}")


class TraceOp(TraceCall):
    """The form of June and July 2025."""

    name = "ttnn.trace"
    callee = prop_def(SymbolRefAttr)
    cq_id = prop_def(IntegerAttr[I32])
    blocking = prop_def(Attribute)
    assembly_format = (
        "`(` $device `,` $cq_id `,` $blocking `,` $callee `,` `[` $inputs `]` `)` attr-dict "
        "`:` functional-type($inputs, $outputs)"
    )

    def traced(self) -> FuncOp:
        return self.defined(self.callee)

    def has_slot(self, index: int) -> bool:
        return False


class CaptureOrExecuteTraceOp(TraceCall):
    name = "ttnn.capture_or_execute_trace"
    capture_callee = prop_def(SymbolRefAttr)
    execute_callee = prop_def(SymbolRefAttr)
    allocate_slots_callee = opt_prop_def(SymbolRefAttr)
    device_resident_input_count = opt_prop_def(Attribute)

    def _recorded_call(self) -> CallOp:
        capture = self.defined(self.capture_callee)
        if not (calls := [op for op in capture.body.ops if type(op) is CallOp]):
            raise self.error(f"@{capture.sym_name.data} calls no function to record")
        return calls[-1]

    def traced(self) -> FuncOp:
        return self.defined(self._recorded_call().callee)

    def has_slot(self, index: int) -> bool:
        slots: Sequence[SSAValue] = self._recorded_call().operands
        if self.allocate_slots_callee:
            slots = return_of(self.defined(self.allocate_slots_callee)).operands
        if index >= len(slots):
            raise self.error(f"there is no slot for input {index}")
        return isinstance(slots[index], OpResult)
