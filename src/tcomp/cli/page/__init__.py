"""One self-contained page on a binary: its verdict, fit and speed, then its memory, then its ops.

All but the tree can be read with scripts off. page.js draws just the rows of the tree that are
open, so a page opens as quickly for 80 layers as for one.
"""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from tcomp.binary.model import Package
from tcomp.checker.report import Findings, Remark
from tcomp.cli.page.charts import charts
from tcomp.cli.page.data import as_json
from tcomp.cli.page.markup import add
from tcomp.cli.page.overview import bounds, op_count, overview, state_name, time, time_range
from tcomp.cli.page.rows import Rows, Timeline
from tcomp.cli.page.tables import tables
from tcomp.core.dtypes import format_shape
from tcomp.core.errors import plural
from tcomp.runtime.audit import audit
from tcomp.runtime.summary import Summary, summarize


def page(
    title: str, package: Package, found: Mapping[int, Findings], remarks: Sequence[Remark] = ()
) -> str:
    """`found` is by the number of each program that was checked."""
    summary = summarize(package, audited := audit(package))
    html = Element("html", lang="en")
    _head(add(html, "head"), title)
    main = add(body := add(html, "body"), "main")
    _header(add(main, "header"), title, summary, bool(found))
    overview(main, summary, found, remarks)
    tabs, programs = add(main, "nav", role="tablist", aria_label="Programs", hidden=""), []
    for index, program in enumerate(summary["programs"]):
        with package.distrusted():
            rows = Rows(package, audited, index, found.get(index))
        programs.append((rows.rows, timeline := rows.timeline()))
        add(tabs, "button", program["name"], role="tab", aria_controls=f"p{index}")
        section = add(main, "section", id=f"p{index}", class_="program")
        if index == _first(summary, found):
            section.set("data-first", "")
        _program(section, program, timeline, state_name(summary), index in found)
        tables(section, program, audited.usages[index])
    add(body, "script", as_json(package.mesh, programs), id="data", type="application/json")
    add(body, "script", _beside("page.js"))
    return f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n"


def _first(summary: Summary, found: Mapping[int, Findings]) -> int:
    """The program to look at: the one that is most wrong, or does not fit, or decodes."""

    def urgency(index: int) -> tuple[int, bool, bool]:
        program = summary["programs"][index]
        severity = found[index].report.verdict.severity if index in found else -1
        return severity, not program["fits"], program["name"] == "decode"

    return max(range(len(summary["programs"])), key=urgency)


def _beside(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _head(head: Element, title: str) -> None:
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"{title} - tcomp")
    add(head, "link", rel="icon", href="data:,")  # Or a browser asks the server for one.
    add(head, "style", _beside("page.css"))


def _header(header: Element, title: str, summary: Summary, is_checked: bool) -> None:
    add(header, "h1", title)
    facts = [f"Compiled by tcomp for {summary['target']}"]
    if device := summary.get("device"):
        facts.append(f"{format_shape(device['grid'])} cores a {device['chip'].title()} chip")
    if not is_checked:
        facts.append("not checked: inspect runs nothing")
    add(header, "p", " \N{MIDDLE DOT} ".join(facts), class_="aside")


def _program(
    section: Element, program: Summary, timeline: Timeline | None, state: str, is_checked: bool
) -> None:
    ops = f"{plural(op_count(program), 'op')}, {program['host_ops']:,} on the host"
    add(add(section, "h2", f"@{program['name']} "), "span", ops, class_="aside")
    if timeline:
        panel = add(section, "div", class_="panel")
        add(
            panel,
            "h3",
            "Memory and error over time" if any(timeline.errors) else "Memory over time",
        )
        charts(panel, timeline, state)
    panel = add(section, "div", class_="panel")
    add(panel, "h3", "Modules and ops")
    if (estimate := program.get("estimate")) and estimate["seconds"]:
        about = f"{time(estimate['seconds'])} ({time_range(estimate)})"
        add(panel, "p", f"A run takes an estimated {about}. Its ops' time, by what bounds each:")
        bounds(panel, estimate)
    add(add(panel, "div", class_="tree"), "noscript", "The tree needs JavaScript.")
    if is_checked:
        add(panel, "p", _ERRORS, class_="aside")


_ERRORS = (
    "An op's error is how far its values have drifted from the reference's, which runs the same "
    "ops with no rounding. It is a ratio of root mean squares, and a module has its worst op's."
)
