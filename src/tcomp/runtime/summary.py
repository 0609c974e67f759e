"""What a binary holds and needs, as plain data and as text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tcomp.binary.model import Op, Package, Port, Program
from tcomp.core.dtypes import DType, TensorSpec, format_shape
from tcomp.core.errors import byte_size, plural
from tcomp.runtime.arguments import passed, returned
from tcomp.runtime.audit import Audit, audit
from tcomp.runtime.estimate import (
    collectives_of,
    estimate_of,
    program_in_words,
    rate_in_words,
    tokens_per_second,
)
from tcomp.runtime.flops import flops_of
from tcomp.runtime.sizing import in_words, sizes
from tcomp.runtime.usage import Allocation, Usage, memory_name
from tcomp.targets import family_of
from tcomp.targets.description import figures_of, recorded

Summary = dict[str, Any]

_LISTED = 10
_RESPELT = {"divide": "div", "pow_tensor": "pow", "upsample": "upsample2d"}
"""The kernels whose names are not their TTIR ops'."""


def summarize(package: Package, audited: Audit | None = None) -> Summary:
    audited = audited or audit(package)
    with package.distrusted():
        programs = list(map(partial(_program, package), package.programs, audited.usages))
        whole = {**_device(package), **sizes(package, audited), **_rate(package, programs)}
    return {"target": package.target, **whole, "programs": programs}


def _device(package: Package) -> Summary:
    """A Tenstorrent target's name does not tell the figures that its verdicts are for."""
    if family_of(package.target) != "tenstorrent":
        return {}
    device = recorded(package.target, package.device)
    return {"device": {"chip": device.chip, **figures_of(device), "grid": list(device.grid)}}


def _rate(package: Package, programs: Sequence[Summary]) -> Summary:
    """A language model's, where its programs have estimates."""
    for program, summary in zip(package.programs, programs, strict=True):
        if program.name == "decode" and "context" in package.metadata and "estimate" in summary:
            return {"tokens_per_second": tokens_per_second(program, summary["estimate"])}
    return {}


def shown_name(target: str, op: Op) -> str:
    """The host's kernels have TTNN's names on every target, which mean nothing off Tenstorrent."""
    if family_of(target) == "tenstorrent":
        return op.name
    dialect, _, kernel = op.name.partition(".")
    if op.host_reason and op.completes:
        return " + ".join(op.completes)
    return f"ttir.{_RESPELT.get(kernel, kernel)}" if dialect == "ttnn" else op.name


def _program(package: Package, program: Program, usage: Usage) -> Summary:
    def typed(spec: TensorSpec) -> Summary:
        return {"shape": list(spec.shape), "dtype": spec.dtype.value}

    def largest(allocations: Sequence[Allocation]) -> list[Summary]:
        ranked = sorted(allocations, key=lambda held: -held.stored_bytes)[:_LISTED]
        return [
            {
                "location": str(location),
                **typed(tensor.spec),
                "logical_bytes": tensor.spec.nbytes,
                "stored_bytes": stored,
            }
            for tensor, stored, location in ranked
        ]

    def ports(ports: Iterable[Port]) -> list[Summary]:
        return [{"name": port.name, **typed(program.spec(port))} for port in ports]

    name_of = partial(shown_name, package.target)
    is_estimated = family_of(package.target) == "tenstorrent"
    on_host = [op for op in _whole(program.walk()) if op.host_reason]
    fused = (name for op in program.walk() if not op.host_reason for name in op.completes or ())
    on_device = [held for held in usage.allocations if held.tensor.placement.on_device]
    return {
        "name": program.name,
        "inputs": ports(program.inputs[i] for i in passed(program)),
        "outputs": ports(program.outputs[i] for i in returned(program)),
        "state": ports(replace(port, name=port.state) for port in program.inputs if port.state),
        "ops": _counts(map(name_of, _whole(program.ops))),
        "fused_in_kernels": _counts(fused),
        "load_time_ops": _counts(map(name_of, _whole(program.setup))),
        "host_ops": len(on_host),
        "on_host": [
            {"op": name_of(op), "location": str(op.location), "reason": op.host_reason}
            for op in on_host
        ],
        "flops": flops_of(program),
        "collectives": collectives_of(program),
        **({"estimate": estimate_of(package, program)} if is_estimated else {}),
        "fits": usage.fits,
        "peak_bytes": {str(space): peak.bytes for space, peak in usage.peaks.items()},
        "capacity_bytes": {str(space): peak.capacity for space, peak in usage.peaks.items()},
        "largest_tensors": largest(on_device),
        "at_peak": {
            str(space): {
                "location": str(peak.location),
                "tensors": len(peak.live),
                "largest": largest(peak.live),
            }
            for space, peak in usage.peaks.items()
            if peak.live
        },
        "kernels_at_peak": {
            str(space): {"location": str(peak.location), **peak.kernel._asdict()}
            for space, peak in usage.peaks.items()
            if peak.kernel and peak.kernel.bytes
        },
        "transfers": {"descriptors": usage.descriptors, "bytes": usage.transferred},
    }


def _whole(ops: Iterable[Op]) -> list[Op]:
    """An op that the host does in several steps counts once."""
    return [op for op in ops if op.completes != ()]


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def headline(program: Summary) -> str:
    peak, capacity = program["peak_bytes"], program["capacity_bytes"]
    used = [space for space in peak if peak[space] or space == "dram"]
    memory = ", ".join(
        f"{byte_size(peak[space])} of {byte_size(capacity[space])} {memory_name(space)}"
        for space in used
    )
    ops = plural(sum(program["ops"].values()), "op")
    verdict = "" if program["fits"] else ": DOES NOT FIT"
    return f"@{program['name']}: {ops}, {program['host_ops']} on the host; peak {memory}{verdict}"


def brief(summary: Summary) -> str:
    """Each program's headline, and why any of its ops run on the host."""
    lines = []
    for program in summary["programs"]:
        lines += [headline(program), *(f"  {line}" for line in program_in_words(program))]
        if count := program["transfers"]["descriptors"]:
            moved = byte_size(program["transfers"]["bytes"])
            lines.append(f"  each run moves {moved} in {plural(count, 'transfer')}")
        alike: dict[tuple[str, str], list[str]] = {}
        for entry in program["on_host"]:
            alike.setdefault((entry["op"], entry["reason"]), []).append(entry["location"])
        for (op, reason), (first, *others) in alike.items():
            more = f" (and {len(others)} more)" if others else ""
            lines.append(f"  {first}{more}: {op} runs on the host: {reason}")
    if rate := summary.get("tokens_per_second"):
        lines.append(rate_in_words(rate))
    return "\n".join(lines)


def detailed(summary: Summary) -> str:
    lines = [f"target: {summary['target']}"]
    if device := summary.get("device"):
        l1 = device["l1_size"] - device["l1_base"] - device["l1_small"]
        lines.append(
            f"device: {device['chip']}, {format_shape(device['grid'])} cores with {l1:,} bytes of "
            f"L1 each, {plural(device['dram_channels'], 'DRAM channel')}"
        )
    for index, program in enumerate(summary["programs"]):
        transfers = program["transfers"]
        sections: dict[str, Sequence[Sequence[object]]] = {
            "inputs": [(port["name"], _type(port)) for port in program["inputs"]],
            "outputs": [(port["name"], _type(port)) for port in program["outputs"]],
            "state": _alike(program["state"]),
            "ops": list(program["ops"].items()),
            "fused ops in those kernels": list(program["fused_in_kernels"].items()),
            "ops at load": list(program["load_time_ops"].items()),
            "on the host": [(e["location"], e["op"], e["reason"]) for e in program["on_host"]],
            "FLOPs of matmuls and convolutions": _shares(program["flops"]),
            "largest tensors (stored, logical)": list(map(_sized, program["largest_tensors"])),
            **{
                f"live at the peak of {space.upper()}, {peak['location']}": list(
                    map(_sized, peak["largest"])
                )
                for space, peak in program["at_peak"].items()
            },
            "kernels at the peaks": [
                (memory_name(space), each["op"], byte_size(each["bytes"]), each["location"])
                for space, each in program["kernels_at_peak"].items()
            ],
            "transfers, each run": [
                (plural(transfers["descriptors"], "transfer"), byte_size(transfers["bytes"]))
            ],
        }
        lines += ["", f"program {index} {headline(program)}"]
        lines += [f"  {line}" for line in program_in_words(program)]
        for title, rows in sections.items():
            lines += [f"  {title}", *_table(rows)] if rows else []
    lines += ["", in_words(summary)]
    if summary["fits"] and "tokens_per_second" in summary:
        lines.append(rate_in_words(summary["tokens_per_second"]))
    return "\n".join(lines)


def _alike(ports: Sequence[Summary]) -> list[tuple[object, ...]]:
    """A row for each type."""
    names: dict[TensorSpec, list[str]] = {}
    for port in ports:
        names.setdefault(_type(port), []).append(port["name"])
    return [
        (first + f" (and {len(others)} more)" * bool(others), spec)
        for spec, (first, *others) in names.items()
    ]


def _shares(flops: dict[str, int]) -> list[tuple[object, ...]]:
    total = sum(flops.values())
    return [(side, f"{count:,}", f"{count / total:.2%}") for side, count in flops.items() if total]


def _sized(tensor: Summary) -> tuple[object, ...]:
    stored, logical = tensor["stored_bytes"], tensor["logical_bytes"]
    padding = f"{stored / logical:,.1f}x" if stored > 1.05 * logical > 0 else ""
    return _type(tensor), byte_size(stored), byte_size(logical), padding, tensor["location"]


def _type(entry: Summary) -> TensorSpec:
    return TensorSpec(tuple(entry["shape"]), DType(entry["dtype"]))


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows]
