"""Report on a binary or a source: its ops, what runs on the host, and the memory it needs."""

import argparse
import json

from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.report.summary import detailed, summarize


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a .tcb or .mlir file, or - for standard input"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    flags.add_compile_flags(parser)


def run(args: argparse.Namespace) -> int:
    summary = summarize(flags.package(args))
    print(json.dumps(summary, indent=2) if args.json else detailed(summary))
    return Status.DONE
