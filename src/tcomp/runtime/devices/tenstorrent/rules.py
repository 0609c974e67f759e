"""The placements and types that one op may take and give."""

from collections.abc import Mapping, Sequence

from tcomp.binary.model import ABSENT, Op, TensorType
from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.needs import Needs

TRANSFERS = {
    # Whether the operand and the result are on the device.
    "ttnn.to_device": (False, True),
    "ttnn.from_device": (True, False),
    "ttnn.to_memory_config": (True, True),
}


def check_op(op: Op, operands: Sequence[TensorType], results: Sequence[TensorType]) -> None:
    fault: str | None
    takes_one = op.name in (*TRANSFERS, "ttnn.to_layout", "ttnn.typecast", "ttnn.deallocate")
    given = (i for i, tensor in enumerate(op.operands) if tensor != ABSENT)
    slots = dict(zip(given, operands, strict=True))
    gives = op.name != "ttnn.deallocate"
    if op.name.startswith("host."):
        fault = _on_host([*operands, *results])
    elif bool(results) != gives or (takes_one and (len(operands), len(results)) != (1, gives)):
        fault = f"has {len(operands)} operands and {len(results)} results"
    elif op.name in TRANSFERS:
        fault = _transfer(operands[0], results[0], TRANSFERS[op.name])
    elif op.name == "ttnn.to_layout":
        fault = _same_memory(operands[0], results[0])
    elif op.name == "ttnn.typecast":
        fault = _typecast(operands[0], results[0])
    elif op.name not in NEEDS:
        return
    elif op.host_reason:
        fault = _on_host([*operands, *results]) or _types(NEEDS[op.name], slots, results[0])
    else:
        fault = _on_device(op, NEEDS[op.name], slots, results)
    if fault:
        raise Error(f"{op.name}: {fault}")


def _transfer(source: TensorType, result: TensorType, sides: tuple[bool, bool]) -> str | None:
    before, after = source.placement, result.placement
    if (before.on_device, after.on_device) != sides:
        start, end = ("the device" if side else "the host" for side in sides)
        return f"moves a tensor from {start} to {end}, not from {before.space} to {after.space}"
    if before.layout is not after.layout:
        return f"cannot change {before.layout} to {after.layout}; ttnn.to_layout does"
    return None


def _same_memory(source: TensorType, result: TensorType) -> str | None:
    before, after = source.placement, result.placement
    if before.on_device != after.on_device:
        return f"cannot move a tensor from {before.space} to {after.space}"
    return None


def _typecast(source: TensorType, result: TensorType) -> str | None:
    if source.placement.on_device and source.placement.layout is not Layout.TILE:
        return f"on the device its operand must be in tile layout, but is {source.placement}"
    if source.placement.layout is not result.placement.layout:
        return f"cannot change {source.placement.layout} to {result.placement.layout}"
    return _same_memory(source, result)


def _on_host(tensors: Sequence[TensorType]) -> str | None:
    for spec, placement in tensors:
        if placement.on_device:
            return f"runs on the host, but its {spec} tensor is {placement}"
    return None


def _on_device(
    op: Op, needs: Needs, operands: Mapping[int, TensorType], results: Sequence[TensorType]
) -> str | None:
    layout = needs.layout
    for i, (_, placement) in operands.items():
        if i and needs.weights_on_host:
            continue
        if not placement.on_device:
            return f"operand {i} must be on the device, but is {placement}"
        if not needs.holds_indices(i):
            layout = layout or placement.layout
        wanted = needs.index_layout if needs.holds_indices(i) else layout
        if placement.layout is not wanted:
            return f"operand {i} must be in {wanted} layout, but is {placement}"
    gives = needs.result_layout or layout
    for _, placement in results:
        if not placement.on_device or placement.layout is not gives:
            return f"gives {gives} on the device, but its result is {placement}"
    specs = {i: spec for i, (spec, _) in operands.items()}
    return needs.refusal(specs, op.attributes) or _types(needs, operands, results[0])


def _types(needs: Needs, operands: Mapping[int, TensorType], result: TensorType) -> str | None:
    """A kernel computes in its operands' type, so it must not be asked for a wider one."""
    data = {spec.dtype for i, (spec, _) in operands.items() if not needs.holds_indices(i)}
    given, wanted = data - {DType.BOOL} or data, result.spec.dtype
    if len(given) > 1:
        return f"its operands must have one type, not {' and '.join(sorted(given))}"
    both_single = all(dtype.is_float and dtype.bits <= 32 for dtype in (*given, wanted))
    if wanted in (*data, DType.BOOL) or both_single or needs.result_dtype or needs.converts:
        return None
    return f"gives {''.join(given)} here, but its result is declared {wanted}"
