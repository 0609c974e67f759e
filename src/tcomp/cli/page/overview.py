"""What the page opens with: the verdict, the fit, the estimate, and what the chips send."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from tcomp.checker.compare.arrays import Verdict
from tcomp.checker.report import Findings, ProgramReport, Remark, place_and_origin
from tcomp.cli.page.markup import add, percent, shares, table
from tcomp.cli.page.rows import FREEING
from tcomp.core.errors import byte_size, plural
from tcomp.core.paths import without_folders
from tcomp.layout.mesh import Mesh
from tcomp.runtime.estimate import duration
from tcomp.runtime.summary import Summary
from tcomp.runtime.usage import memory_name

BOUNDS = {"dram": "DRAM", "compute": "compute", "links": "links", "overhead": "overhead"}
TONES = {
    Verdict.PASS: "good",
    Verdict.INCONCLUSIVE: "doubtful",
    Verdict.DEGRADED: "doubtful",
    Verdict.FAIL: "bad",
}
_MEANINGS = {
    Verdict.PASS: "Every result agrees with the reference.",
    Verdict.INCONCLUSIVE: "Nothing is known to be wrong, but these results prove nothing.",
    Verdict.DEGRADED: "It was compiled right, but the precision that was asked for ruins it.",
    Verdict.FAIL: "A result is wrong.",
}
_CHIPS_DRAWN = 64


def overview(
    parent: Element, summary: Summary, found: Mapping[int, Findings], remarks: Sequence[Remark]
) -> None:
    cards = add(parent, "section", class_="cards", aria_label="Overview")
    if found:
        _verdict(cards, summary, found, remarks)
    _fit(cards, summary)
    if any(program.get("estimate") for program in summary["programs"]):
        _speed(cards, summary)
    if (mesh := Mesh(*summary["mesh"])).size > 1:
        _mesh(cards, mesh, summary["programs"])
    if found:
        _reports(parent, found, remarks)
    if len(summary["programs"]) > 1:
        _programs(parent, summary, found)


def time_range(estimate: Summary) -> str:
    return f"{time(estimate['low'])} to {time(estimate['high'])}"


def time(seconds: float) -> str:
    return duration(seconds).replace("us", "\N{MICRO SIGN}s")


def op_count(program: Summary) -> int:
    return sum(count for name, count in program["ops"].items() if not name.endswith(FREEING))


def state_name(summary: Summary) -> str:
    return "cache (state)" if "context" in summary else "state"


def _card(cards: Element, key: str, title: str, headline: str, tone: str = "") -> Element:
    card = add(cards, "article", id=key, class_=f"card {tone}")
    add(card, "h2", title)
    add(card, "p", headline, class_="headline")
    return card


def _verdict(
    cards: Element, summary: Summary, found: Mapping[int, Findings], remarks: Sequence[Remark]
) -> None:
    reports = [each.report for each in found.values()]
    verdicts = [report.verdict for report in reports] + [remark.verdict for remark in remarks]
    verdict = max(verdicts, key=lambda each: each.severity)
    card = _card(cards, "verdict", "Verdict", verdict.value, TONES[verdict])
    worst = [report for report in reports if report.verdict is verdict]
    gists = [remark.gist for remark in remarks if remark.verdict is not Verdict.PASS]
    for sentence in dict.fromkeys([*map(_meaning, worst), *gists]):
        add(card, "p", sentence)
    for index in [i for i, (report, _) in found.items() if report in worst and report.culprit][:1]:
        place, link = place_and_origin(found[index].report.culprit), f"#p{index}"
        add(add(card, "p", "It starts at "), "a", place, href=link, data_program=index)
    outputs = [output for report in reports for output in report.outputs]
    right = sum(output.comparison.ok for output in outputs)
    oracles = " and ".join(dict.fromkeys(oracle for report in reports for oracle in report.oracles))
    tally = f"{right:,} of {plural(len(outputs), 'result')} ok"
    add(card, "p", f"Compared with {oracles}: {tally}.", class_="aside")
    if skipped := [p["name"] for i, p in enumerate(summary["programs"]) if i not in found]:
        add(card, "p", f"Not checked: {', '.join(skipped)}.", class_="aside")


def _meaning(report: ProgramReport) -> str:
    """It may have failed though each of its results is right."""
    if report.session_fault:
        return f"A session of @{report.name} does not carry its state right."
    if report.a_pass_failed and all(output.comparison.ok for output in report.outputs):
        return f"@{report.name} is wrong after one of the passes, though right at the end."
    return _MEANINGS[report.verdict]


def _fit(cards: Element, summary: Summary) -> None:
    fits, peaks, capacities = summary["fits"], summary["peak_bytes"], summary["capacity_bytes"]
    headline = f"{'Fits' if fits else 'Does not fit'} {summary['target']}"
    card = _card(cards, "fit", "Fit", headline, "good" if fits else "bad")
    peak, capacity = peaks["dram"], capacities["dram"]
    where = " on each chip" * (summary["mesh"] != [1, 1])
    add(card, "p", f"It needs {byte_size(peak)} of {byte_size(capacity)} DRAM{where}.")
    on_host = summary["state_on_host_bytes"]
    parts = [
        ("weights", "weights", summary["weight_bytes"]),
        ("state", state_name(summary), summary["state_bytes"] - on_host),
        ("activations", "activations", summary["activation_bytes"]),
    ]
    drawn = [(colour, name, size, byte_size(size)) for colour, name, size in parts if size]
    bar = shares(card, drawn, max(peak, capacity))
    if peak > capacity:
        add(bar, "span", class_="limit", style=f"left:{percent(capacity, peak)}")
    if system := summary.get("smallest_system"):
        add(add(card, "p", "The smallest system that it fits is "), "b", system).tail = "."
    elif "smallest_system" in summary:
        add(card, "p", "As it is, it fits none of Tenstorrent's systems.")
    for space, size in peaks.items():
        if space != "dram" and size:
            need = f"{byte_size(size)} of {byte_size(capacities[space])}"
            where = " on the fullest core" * space.startswith("l1")
            style = "over" if size > capacities[space] else "aside"
            add(card, "p", f"{memory_name(space)}{where}: {need}.", class_=style)
    if on_host * 1000 > summary["state_bytes"]:
        add(card, "p", f"{byte_size(on_host)} of state stays on the host.", class_="aside")
    if "context" in summary:
        longest = summary["longest_context"]
        most = f"up to {longest:,} fit" if longest else "no context fits"
        add(card, "p", f"Context: {summary['context']:,} tokens; {most}.", class_="aside")


def _speed(cards: Element, summary: Summary) -> None:
    """Of a language model's decode, or else of the slowest program."""
    programs, rate = summary["programs"], summary.get("tokens_per_second")
    timed = [program for program in programs if not rate or program["name"] == "decode"]
    program = max(timed, key=lambda program: program["estimate"]["seconds"])
    estimate = program["estimate"]
    run = "A run" + f" of {program['name']}" * (len(programs) > 1)
    if rate:
        about, low, high = (_two_figures(rate[key]) for key in ("estimate", "low", "high"))
        card = _card(cards, "estimate", "Speed estimate", f"{low} to {high} tokens/s")
        users = f" for each of {rate['batch']:,} users" * (rate["batch"] > 1)
        add(card, "p", f"About {about} tokens a second{users}, with the cache full.")
        took = f"{run} takes {time_range(estimate)}"
    elif estimate["seconds"]:
        card = _card(cards, "estimate", "Speed estimate", time_range(estimate))
        took = f"{run} takes about {time(estimate['seconds'])}"
    else:
        card = _card(cards, "estimate", "Speed estimate", "No device time")
        took = ""
    if took:
        bound = add(card, "p", f"{took} on the device, bound by ")
        add(bound, "b", BOUNDS[estimate["bound"]]).tail = "."
        bounds(card, estimate)
    if host := estimate["host_seconds"]:
        add(card, "p", f"The host's ops and transfers add roughly {time(host)}.", class_="aside")
    if not summary["fits"]:
        add(card, "p", "This assumes that it fits, and it does not.", class_="over")
    add(card, "p", "From physical rules: nothing was timed.", class_="aside")


def bounds(parent: Element, estimate: Summary) -> None:
    """Each op's time goes to what bounds it."""
    whole, by_bound = estimate["seconds"], estimate["seconds_by_bound"]
    parts = [(key, name, by_bound[key]) for key, name in BOUNDS.items() if key in by_bound]
    shares(parent, [(*part, _share(part[2] / whole)) for part in parts], whole)


def _share(ratio: float) -> str:
    return f"{ratio:.0%}" if ratio >= 0.005 else "<1%"


def _two_figures(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def _mesh(cards: Element, mesh: Mesh, programs: Sequence[Summary]) -> None:
    card = _card(cards, "mesh", "Mesh", f"{mesh.size} chips, as {mesh}")
    if mesh.size <= _CHIPS_DRAWN:
        chips = add(
            card, "div", class_="mesh", style=f"--columns:{mesh.columns}", aria_hidden="true"
        )
        for chip in range(mesh.size):
            add(chips, "i", chip)
    for program in programs:
        sent = add(card, "p")
        add(sent, "b", program["name"]).tail = f": {_sent(program)}."
    if any(program["collectives"]["count"] for program in programs):
        add(card, "p", "In one run. The bytes are the collectives' results.", class_="aside")


def _sent(program: Summary) -> str:
    count, size = program["collectives"]["count"], program["collectives"]["bytes"]
    return (
        f"{plural(count, 'collective')}, {byte_size(size)} a chip" if count else "nothing is sent"
    )


def _reports(parent: Element, found: Mapping[int, Findings], remarks: Sequence[Remark]) -> None:
    """As the command printed them, but with nobody's folders."""
    parts = [(each.report.verdict, each.report.passed_on()) for each in found.values()]
    parts += [(remark.verdict, without_folders(remark.text)) for remark in remarks]
    is_fine = all(verdict is Verdict.PASS for verdict, _ in parts)
    shown = add(parent, "details", class_="panel", **({} if is_fine else {"open": ""}))
    add(shown, "summary", "The check's report")
    for verdict, text in parts:
        block = add(shown, "pre", class_=TONES[verdict])
        for line in text.splitlines(keepends=True):  # A line that wraps keeps its indent.
            add(block, "span", line, style=f"--indent:{len(line) - len(line.lstrip()) + 4}ch")


def _programs(parent: Element, summary: Summary, found: Mapping[int, Findings]) -> None:
    rows: list[dict[str, object]] = []
    for index, program in enumerate(summary["programs"]):
        row = {"Program": program["name"]}
        if found:
            row["Verdict"] = found[index].report.verdict if index in found else "not checked"
        if estimate := program.get("estimate"):
            row[">Estimate"] = time_range(estimate)
            row["Bound by"] = BOUNDS.get(estimate["bound"], estimate["bound"])
        row[">Peak DRAM"] = byte_size(program["peak_bytes"]["dram"])
        row[">Ops"] = f"{op_count(program):,}"
        row[">On the host"] = f"{program['host_ops']:,}"
        rows.append(row)
    table(add(parent, "div", class_="panel"), list(rows[0]), ([*row.values()] for row in rows))
