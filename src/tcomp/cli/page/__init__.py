"""One self-contained page on a binary: its graph, its memory over time, and its padding.

The graph is a row for each op, in the order of execution, with edges in the margin: unlike boxes
and arrows, that can still be read and searched at thousands of ops. The page is built as a tree and
its script takes no data, so names from a model can only ever be text.
"""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement, tostring

from tcomp.binary.model import ABSENT, Op, Package, Program
from tcomp.checker.report import Findings
from tcomp.core.errors import Location, byte_size, plural
from tcomp.runtime.audit import audit
from tcomp.runtime.sizing import in_words
from tcomp.runtime.summary import headline, shown_name, summarize
from tcomp.runtime.usage import Usage

_ROW, _MARGIN = 22, 96
"""In pixels, as page.css has them."""
_PADDED_LISTED = 25
_LEVELS = (1e-5, 1e-3, 1e-2, 1e-1)
"""Errors from each of these up have a colour of their own."""


def _add(parent: Element, tag: str, text: object = "", **attributes: object) -> Element:
    """`class_` is `class`, and `data_from` is `data-from`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    child = SubElement(parent, tag, named)
    child.text = str(text)
    return child


def page(title: str, package: Package, found: Mapping[int, Findings]) -> str:
    html = Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    _add(head, "meta", charset="utf-8")
    _add(head, "title", f"{title} - tcomp")
    _add(head, "style", files(__package__).joinpath("page.css").read_text("utf-8"))
    _add(_add(body, "h1", f"{title} "), "small", f"for {package.target}")
    summary = summarize(package, audited := audit(package))
    _add(body, "pre", in_words(summary))
    for index, program in enumerate(package.programs):
        section, usage = _add(body, "section"), audited.usages[index]
        _add(section, "h2", headline(summary["programs"][index]))
        if index in found:
            _add(section, "pre", found[index].report, class_=found[index].report.verdict.name)
        for space, peak in usage.peaks.items():
            if peak.bytes and usage.history:
                _memory(section, f"p{index}", program, usage, space)
        _padding(section, usage)
        _graph(section, f"p{index}", package.target, program, found.get(index))
    _add(body, "script", files(__package__).joinpath("page.js").read_text("utf-8"))
    return f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n"


def _memory(section: Element, key: str, program: Program, usage: Usage, space: str) -> None:
    peak, used = usage.peaks[space], [moment[space] for moment in usage.history]
    _add(section, "h3", f"{space.upper()} over time")
    sizes = f"{byte_size(peak.bytes)} of {byte_size(peak.capacity)}"
    _add(section, "p", f"The peak is {sizes}, at {peak.location}. Click a bar to go to its op.")
    box = f"0 0 {len(used)} 100"
    chart = _add(section, "svg", class_="memory", viewBox=box, preserveAspectRatio="none")
    for i, (op, size) in enumerate(zip(program.ops, used, strict=True)):
        height, over = round(100 * size / peak.bytes, 1), "over" if size > peak.capacity else ""
        link = _add(chart, "a", href=f"#{key}-{i}" if _is_shown(op) else f"#{key}-graph")
        bar = _add(link, "rect", x=i, y=100 - height, width=1, height=height, class_=over)
        _add(bar, "title", f"{byte_size(size)} after {op.name} at {op.location}")


def _padding(section: Element, usage: Usage) -> None:
    padded = [held for held in usage.allocations if held.stored_bytes > held.tensor.spec.nbytes > 0]
    padded.sort(key=lambda held: held.tensor.spec.nbytes - held.stored_bytes)
    _add(section, "h3", "Padding")
    _add(section, "p", f"{plural(len(padded), 'tensor')} with padding, the most wasteful first.")
    table = _add(section, "table", class_="padding")
    _row(table, "th", ["tensor", "layout", "logical", "stored", "ratio", "source"])
    for (spec, placement), stored, location in padded[:_PADDED_LISTED]:
        sizes = byte_size(spec.nbytes), byte_size(stored), f"{stored / spec.nbytes:,.1f}x"
        _row(table, "td", [spec, placement, *sizes, _short(location)])


def _row(table: Element, tag: str, cells: Sequence[object], **attributes: object) -> Element:
    row = _add(table, "tr", **attributes)
    for cell in cells:
        _add(row, tag, cell, **({"title": cell} if len(str(cell)) > 24 else {}))
    return row


def _short(location: Location) -> str:
    return f"{PurePath(location.file).name}:{location.line} {location.module}"


def _is_shown(op: Op) -> bool:
    return not op.name.endswith((".deallocate", ".dealloc"))


def _graph(
    section: Element, key: str, target: str, program: Program, found: Findings | None
) -> None:
    _add(section, "h3", "Graph", id=f"{key}-graph")
    legend = _add(section, "p", "Click an op to see what it takes and what uses it. ")
    _add(legend, "span", "on the host", class_="key host")
    for level, least in enumerate(_LEVELS if found and found.errors else (), 1):
        _add(legend, "span", f"error from {least:.0e}", class_=f"key e{level}")
    _add(section, "input", type="search", placeholder="Filter by op, shape, layout or source")
    graph = _add(section, "div", class_="graph")
    shown = [(i, op) for i, op in enumerate(program.ops) if _is_shown(op)]
    edges = _add(graph, "svg", width=_MARGIN, height=_ROW * (len(shown) + 1))
    table = _add(graph, "table")
    _row(table, "th", ["", "op", "takes", "gives", "layout and placement", "error", "source"])
    names = {port.tensor: port.name for port in program.inputs}
    names |= {tensor: "weight" for op in program.setup for tensor in op.results}
    makers: dict[int, tuple[int, int]] = {}
    for row, (i, op) in enumerate(shown):
        sources = sorted({makers[tensor] for tensor in op.operands if tensor in makers})
        for start, maker in sources:
            _add(edges, "path", d=_arc(start, row), data_ends=f"{key}-{maker} {key}-{i}")
        error = found.errors.get(i) if found else None
        results = [program.tensors[tensor] for tensor in op.results]
        where = results[0].placement if results else ""
        cells = [
            f"%{i}",
            shown_name(target, op),
            ", ".join(names.get(tensor, "?") for tensor in op.operands if tensor != ABSENT),
            ", ".join(str(tensor.spec) for tensor in results),
            f"host: {op.host_reason}" if op.host_reason else where,
            "" if error is None else f"{error:.1e}" if math.isfinite(error) else "not finite",
            _short(op.location),
        ]
        classes = [f"e{sum((error or 0) >= least for least in _LEVELS)}"]
        classes += ["host"] * bool(op.host_reason)
        classes += ["culprit"] * bool(found and found.report.culprit == op.location)
        _row(table, "td", cells, id=f"{key}-{i}", class_=" ".join(classes))
        names.update(dict.fromkeys(op.results, f"%{i}"))
        makers.update(dict.fromkeys(op.results, (row, i)))


def _arc(start: int, end: int) -> str:
    """The longer an edge, the further out it swings."""
    top, bottom = ((row + 1.5) * _ROW for row in (start, end))
    out = round(_MARGIN - min(6 + 13 * math.log2(end - start), _MARGIN - 2))
    bend = min(_ROW, (bottom - top) / 2)
    leave = f"M{_MARGIN} {top}Q{out} {top} {out} {top + bend}"
    return f"{leave}V{bottom - bend}Q{out} {bottom} {_MARGIN} {bottom}"
