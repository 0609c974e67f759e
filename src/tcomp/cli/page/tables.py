"""What a reader looks up only now and then, each in a section that starts closed."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from tcomp.cli.page.markup import add, table
from tcomp.core.dtypes import format_shape
from tcomp.core.errors import byte_size, plural
from tcomp.runtime.summary import Summary
from tcomp.runtime.usage import Allocation, Usage, memory_name

_LISTED = 25
_TENSORS = ("Tensor", "Layout", ">Logical", ">Stored", ">Ratio", "Where")


def tables(parent: Element, program: Summary, usage: Usage) -> None:
    _on_host(parent, program["on_host"])
    for space, peak in usage.peaks.items():
        if not peak.bytes:
            continue
        note = f"{byte_size(peak.bytes)} of {byte_size(peak.capacity)}"
        title = f"At the peak of {memory_name(space)}"
        section = _section(parent, title, note, is_open=peak.bytes > peak.capacity)
        add(section, "p", f"It is reached at {peak.location}.")
        if peak.kernel and peak.kernel.bytes:
            add(section, "p", f"{peak.kernel.op} itself takes {byte_size(peak.kernel.bytes)}.")
        if peak.live:
            add(section, "p", f"{plural(len(peak.live), 'tensor')} live, the largest first.")
            _tensors(section, sorted(peak.live, key=lambda held: -held.stored_bytes))
    _padding(parent, usage.allocations)
    _ports(parent, program)


def _section(parent: Element, title: str, note: str, is_open: bool = False) -> Element:
    section = add(parent, "details", class_="panel", **({"open": ""} if is_open else {}))
    add(add(section, "summary", f"{title} "), "span", note, class_="aside")
    return section


def _on_host(parent: Element, entries: Sequence[Summary]) -> None:
    alike: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        alike.setdefault((entry["op"], entry["reason"]), []).append(entry["location"])
    if alike:
        rows = [(op, len(places), reason, places[0]) for (op, reason), places in alike.items()]
        section = _section(parent, "On the host", plural(len(entries), "op"), is_open=True)
        table(section, ("Op", ">Count", "Why", "First at"), rows[:_LISTED], "host")


def _padding(parent: Element, allocations: Sequence[Allocation]) -> None:
    def waste(held: Allocation) -> int:
        return held.stored_bytes - held.tensor.spec.nbytes if held.tensor.spec.nbytes else 0

    if padded := sorted((held for held in allocations if waste(held) > 0), key=waste, reverse=True):
        note = f"{plural(len(padded), 'tensor')}; the worst wastes {byte_size(waste(padded[0]))}"
        _tensors(_section(parent, "Padding", note), padded, "padding")


def _tensors(parent: Element, allocations: Sequence[Allocation], class_: str = "") -> None:
    """Of those that are alike, as in every layer, the first stands for all."""
    alike: dict[tuple[object, int], list[Allocation]] = {}
    for held in allocations:
        alike.setdefault((held.tensor, held.stored_bytes), []).append(held)
    rows = []
    for ((spec, placement), stored, location), *others in [*alike.values()][:_LISTED]:
        layout = ", ".join(filter(None, [str(placement), placement.packing]))
        ratio = f"{stored / spec.nbytes:,.1f}x" if spec.nbytes else ""
        where = f"{location}" + f", and {len(others):,} more" * bool(others)
        rows.append((spec, layout, byte_size(spec.nbytes), byte_size(stored), ratio, where))
    table(parent, _TENSORS, rows, class_)


def _ports(parent: Element, program: Summary) -> None:
    inputs, outputs = program["inputs"], program["outputs"]
    note = f"{plural(len(inputs), 'argument')}, {plural(len(outputs), 'result')}"
    section = _section(parent, "Signature and traffic", note)
    rows = [
        (kind, port["name"], format_shape(port["shape"]), port["dtype"])
        for kind, ports in (("argument", inputs), ("result", outputs))
        for port in ports[:_LISTED]
    ]
    table(section, ("Kind", "Name", "Shape", "Type"), rows)
    if max(len(inputs), len(outputs)) > _LISTED:
        add(section, "p", f"These are the first {_LISTED} of each kind.")
    if count := program["transfers"]["descriptors"]:
        moved = byte_size(program["transfers"]["bytes"])
        add(section, "p", f"Each run moves {moved} in {plural(count, 'transfer')}.")
    if flops := ", ".join(f"{n:,} on the {side}" for side, n in program["flops"].items() if n):
        add(section, "p", f"FLOPs of matmuls and convolutions: {flops}.")
