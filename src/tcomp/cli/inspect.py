"""Report on a binary or a source: its ops, what runs on the host, and the memory it needs."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tcomp.binary.model import Package
from tcomp.binary.reader import is_binary
from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.core import progress
from tcomp.core.files import replacing, require_distinct
from tcomp.core.limits import without_collecting
from tcomp.core.paths import short_path
from tcomp.runtime.summary import detailed, summarize

if TYPE_CHECKING:
    from tcomp.checker.report import Findings, Remark


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_file(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--html", metavar="OUT", help="also write a report, as one page")
    flags.add_compile_flags(parser)


@without_collecting()
def run(args: argparse.Namespace) -> int:
    require_distinct([args.html], [args.file])
    with progress.shown(args.file):
        package = _package(args)
    if args.html:
        write_page(args.html, args.file, package, {})
    summary = summarize(package)
    print(json.dumps(summary, indent=2) if args.json else detailed(summary))
    return Status.DONE


def _package(args: argparse.Namespace) -> Package:
    """A source needs no weights here, since nothing is run or saved."""
    if is_binary(args.file):
        return flags.package(args)
    from tcomp.frontend.source import Outline

    options, source = flags.options(args), flags.source(args, args.file, weights=False)
    return flags.compiled(Outline(source) if isinstance(source, str) else source, options)


def write_page(
    path: str,
    source: str,
    package: Package,
    found: "Mapping[int, Findings]",
    remarks: "Sequence[Remark]" = (),
) -> None:
    from tcomp.cli.page import page

    title = "standard input" if source == "-" else short_path(source)
    with replacing(path) as file:
        file.write(page(title, package, found, remarks).encode(errors="replace"))
