"""The placements and types that one op may take and give."""

from collections.abc import Mapping, Sequence

from tcomp.binary.model import ABSENT, Op, TensorType
from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.accepted import ACCEPTED, ALWAYS_STRICT, Accepted
from tcomp.targets.ttnn.collectives import splits_tiles
from tcomp.targets.ttnn.needs import Needs

Slots = Mapping[int, TensorType]
"""The operands that are given, by position."""
Results = Sequence[TensorType]

TRANSFERS = {
    # Whether the operand and the result are on the device.
    "ttnn.to_device": (False, True),
    "ttnn.from_device": (True, False),
    "ttnn.to_memory_config": (True, True),
}


def check_op(
    op: Op, operands: Sequence[TensorType], results: Sequence[TensorType], any_release: bool = False
) -> None:
    """With `any_release`, only by the rules that every release of the library has had."""
    fault: str | None
    takes_one = op.name in (*TRANSFERS, "ttnn.to_layout", "ttnn.typecast", "ttnn.deallocate")
    given = (i for i, tensor in enumerate(op.operands) if tensor != ABSENT)
    slots = dict(zip(given, operands, strict=True))
    gives = op.name != "ttnn.deallocate"
    if op.name.startswith("host."):  # tt-mlir's loops leave their tensors on the device.
        fault = None if op.programs and any_release else _on_host([*operands, *results])
    elif bool(results) != gives or (takes_one and (len(operands), len(results)) != (1, gives)):
        fault = f"has {len(operands)} operands and {len(results)} results"
    elif len(results) > 1 and any(placement.packing for _, placement in results):
        fault = "block floats are not supported among several results"
    elif op.name in TRANSFERS:
        fault = _transfer(operands[0], results[0], TRANSFERS[op.name])
    elif op.name == "ttnn.to_layout":  # It once took a device and a memory too.
        fault = None if any_release else _same_memory(operands[0], results[0])
    elif op.name == "ttnn.typecast":
        fault = _typecast(operands[0], results[0])
    elif op.name in ("ttnn.distribute_tensor", "ttnn.aggregate_tensor"):
        fault = None if any_release else _on_host([*operands, *results])
    elif op.name not in NEEDS:
        return
    elif op.host_reason:
        fault = _on_host([*operands, *results]) or _host_types(NEEDS[op.name], slots, results[0])
    else:
        needs, accepted = NEEDS[op.name], ACCEPTED.get(op.name, Accepted())
        if any_release:  # tt-mlir's devices list f16 too.
            accepted = accepted._replace(dtypes=(*accepted.dtypes, DType.F16))
        fault = _misplaced(needs, accepted, slots, results)
        if (
            operands
            and operands[0].placement.on_device
            and (op.name in ALWAYS_STRICT or not any_release)
        ):
            fault = (
                fault
                or _layouts(needs, accepted, slots, results)
                or needs.shape_refusal([spec.shape for spec, _ in operands], op.attributes)
                or _partition(op, results[0])
                or _operand_types(needs, accepted, slots)
                or _result_type(needs, accepted, slots, results[0])
            )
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
    if source.placement.layout is not result.placement.layout:
        return f"cannot change {source.placement.layout} to {result.placement.layout}"
    return _same_memory(source, result)


def _on_host(tensors: Sequence[TensorType]) -> str | None:
    for spec, placement in tensors:
        if placement.on_device:
            return f"runs on the host, but its {spec} tensor is {placement}"
    return None


def _misplaced(needs: Needs, accepted: Accepted, operands: Slots, results: Results) -> str | None:
    if accepted.on_host and not _on_host([*operands.values(), *results]):
        return None
    for i, (_, placement) in operands.items():
        if not (placement.on_device or (i and needs.weights_on_host)):
            return f"operand {i} must be on the device, but is {placement}"
    for _, placement in results:
        if not placement.on_device:
            gives = needs.result_layout or needs.layout or "its result"
            return f"gives {gives} on the device, but its result is {placement}"
    return None


def _layouts(needs: Needs, accepted: Accepted, operands: Slots, results: Results) -> str | None:
    layout, seen = needs.layout, set[Layout]()
    for i, (_, placement) in operands.items():
        if i and (needs.weights_on_host or accepted.weights_in_rows):
            continue
        if not needs.holds_indices(i):
            layout = layout or placement.layout
            seen.add(placement.layout)
        wanted = needs.index_layout if needs.holds_indices(i) else layout
        if placement.layout is not wanted and not accepted.either_layout:
            return f"operand {i} must be in {wanted} layout, but is {placement}"
    gives = needs.result_layout or (Layout.TILE if Layout.TILE in seen else Layout.ROW_MAJOR)
    for _, placement in results:
        if placement.layout not in (gives, accepted.gives):
            return f"gives {gives} on the device, but its result is {placement}"
    return None


def _partition(op: Op, result: TensorType) -> str | None:
    is_in_tiles = op.name == "ttnn.mesh_partition" and result.placement.layout is Layout.TILE
    if is_in_tiles and splits_tiles(result.spec.shape, op.attributes["dim"]):
        return f"pieces of {result.spec} would split tiles; it takes those in row major"
    return None


def _data_types(needs: Needs, operands: Slots) -> list[DType]:
    """Block floats do not count beside other operands: they are unpacked to any float."""
    data = [tensor for i, tensor in operands.items() if not needs.holds_indices(i)]
    plain = [spec.dtype for spec, placement in data if not placement.packing]
    return plain or [spec.dtype for spec, _ in data]


def _operand_types(needs: Needs, accepted: Accepted, operands: Slots) -> str | None:
    dtypes = _data_types(needs, operands)
    allowed = dict.fromkeys((*needs.dtypes, *accepted.dtypes))
    for dtype in reversed(dtypes):  # So as to blame the data of a `where`, not its condition.
        if dtype not in allowed:
            return f"the device takes {' or '.join(allowed)} here, not {dtype}"
    if not accepted.mixing.allows(set(dtypes)):
        return f"the device takes operands of one type, not {' with '.join(dtypes)}"
    for i, ((_, dtype), _) in operands.items():
        if needs.holds_indices(i) and dtype not in (needs.index_dtype, *accepted.index_dtypes):
            return f"the device takes {needs.index_dtype} indices, not {dtype}"
    return None


def _result_type(
    needs: Needs, accepted: Accepted, operands: Slots, result: TensorType
) -> str | None:
    """A kernel computes in its operands' type, so it must not be asked for a wider one."""
    data, wanted = set(_data_types(needs, operands)), result.spec.dtype
    given = data - {DType.BOOL} or data
    both_single = all(dtype.is_float and dtype.bits <= 32 for dtype in (*given, wanted))
    is_free = needs.result_dtype or needs.converts or accepted.converts
    if wanted in (*data, DType.BOOL) or both_single or is_free:
        return None
    return f"gives {' or '.join(sorted(given))} here, but its result is declared {wanted}"


def _host_types(needs: Needs, operands: Slots, result: TensorType) -> str | None:
    if len(given := set(_data_types(needs, operands)) - {DType.BOOL}) > 1:
        return f"its operands must have one type, not {' and '.join(sorted(given))}"
    return _result_type(needs, Accepted(), operands, result)
