"""Measure tcomp on upstream's test files, and write the manual's page on ops.

    TCOMP_CORPUS=FOLDER python benchmarks/corpus.py [SUITE]...
    python benchmarks/corpus.py --table

Each suite rewrites its own section of docs/ops.md, with every miss and the message that it gave.
"""

import contextlib
import html
import io
import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import tcomp
from tcomp.cli import main as command
from tcomp.dialects import stablehlo, ttir
from tcomp.targets.ttnn import NEEDS
from tcomp.transforms.ttir.convert_to_ttnn import TWINS

PAGE = Path(__file__).parents[1] / "docs/ops.md"
_CHECKED_ELEMENTS = 2**28


class Suite(NamedTuple):
    folder: str
    words: list[str]
    workers: int = os.cpu_count() or 1
    pattern: str = "**/*.mlir"


SUITES = {
    "stablehlo": Suite("stablehlo", ["run"]),
    "stablehlo-native": Suite("stablehlo", ["run", "--target", "cpu", "--device", "native"]),
    "ttir-ops": Suite("ttir/ops", ["check"]),
    "ttir-mesh": Suite("ttir/mesh", ["check"], workers=1, pattern="*.mlir"),
    "models-compile": Suite(
        "ttir/models", ["compile", "--narrow", "--no-fallback", "-o", os.devnull]
    ),
    "models-check": Suite("ttir/models", ["check"], workers=1),
}


def miss(words: list[str]) -> str | None:
    """The first line that says why the command failed, if it did."""
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        if command(words) == 0:
            return None
    lines = said.getvalue().replace(words[-1], "").splitlines()
    reasons = (
        line for line in lines if re.search(r"error: |(FAILED|degraded|inconclusive): |Error", line)
    )
    return re.sub(r"^:(\d+):\d+: error:", r"line \1:", next(reasons, lines[-1]).strip())


def _is_small(path: Path) -> bool:
    programs = tcomp.compile(path).summary()["programs"]
    return (
        sum(math.prod(port["shape"]) for p in programs for port in p["inputs"]) <= _CHECKED_ELEMENTS
    )


def _mesh_flags(path: Path) -> list[str]:
    """Some files give their mesh only as an option of tt-mlir's pipeline."""
    found = re.search(r"mesh-shape=(\d+),(\d+)", path.read_text("utf-8"))
    return ["--mesh", "x".join(found.groups())] if found else []


def measure(name: str) -> Iterator[str]:
    folder, words, workers, pattern = SUITES[name]
    root = Path(os.environ["TCOMP_CORPUS"], folder)
    files = sorted(root.glob(pattern))
    files = list(filter(_is_small, files)) if name == "models-check" else files
    with ProcessPoolExecutor(workers) as pool:
        commands = ([*words, *_mesh_flags(path), str(path)] for path in files)
        results = dict(zip(files, pool.map(miss, commands), strict=True))
    passed = sum(reason is None for reason in results.values())
    shown = " ".join(words).removesuffix(f" -o {os.devnull}")
    share = passed / len(files)
    yield f"`tcomp {shown}` passes on **{passed:,} of {len(files):,}** files ({share:.1%})."
    if name == "stablehlo":
        families = defaultdict(list)
        for path, reason in results.items():
            families[re.split(r"_(?:b?float|u?int|bool)", path.stem)[0]].append(reason is None)
        worst = min(families, key=lambda family: sum(families[family]) / len(families[family]))
        if not all(families[worst]):
            rate = f"{sum(families[worst])} of {len(families[worst])}"
            yield f"The lowest of the {len(families)} op families is `{worst}`, with {rate}."
    if passed < len(files):
        yield from ("", "| miss | message |", "|---|---|")
    for path, reason in results.items():
        if reason:
            text = html.escape(reason[:240], quote=False).replace("|", "&#124;")
            yield f"| `{path.relative_to(root)}` | {text} |"


def table() -> Iterator[str]:
    """Needs no corpus."""
    rows = defaultdict(list)
    for op in ttir.TTIR.operations:
        twin = TWINS.get(op)
        needs = NEEDS.get(twin.name) if twin else None
        types = ", ".join(needs.dtypes) if needs else "as other ops, or with no kernel"
        rows[types].append(op.name.removeprefix("ttir."))
    yield from (f"{len(list(ttir.TTIR.operations))} TTIR ops:", "")
    yield from ("| a Tenstorrent device runs them in | ops |", "|---|---|")
    for types in sorted(rows):
        yield f"| {types} | {', '.join(f'`{name}`' for name in sorted(rows[types]))} |"
    for title, dialect in (("StableHLO", stablehlo.StableHLO), ("CHLO", stablehlo.CHLO)):
        names = sorted(op.name.partition(".")[2] for op in dialect.operations)
        yield from ("", f"{len(names)} {title} ops: {', '.join(f'`{name}`' for name in names)}.")


def with_section(page: str, name: str, lines: Iterator[str]) -> str:
    before, mark, rest = page.partition(f"<!-- {name} -->\n")
    return "".join(
        [before, mark, *(f"{line}\n" for line in lines), *rest.partition("<!-- end -->")[1:]]
    )


if __name__ == "__main__":
    if not {*sys.argv[1:]} <= {"--table", *SUITES}:
        sys.exit(f"{__doc__}The suites are {', '.join(SUITES)}.")
    for suite in sys.argv[1:] or ["--table", *SUITES]:
        found = list(table() if suite == "--table" else measure(suite))
        PAGE.write_text(
            with_section(PAGE.read_text("utf-8"), suite.strip("-"), iter(found)), "utf-8"
        )
        print(f"{suite}: {found[0]}")
