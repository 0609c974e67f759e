"""Compile a source to a binary, or print one of the stages on the way."""

import argparse
import sys
from pathlib import Path

from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.errors import Error, Location
from tcomp.executable import Binary
from tcomp.files import replacing
from tcomp.report.summary import brief

_STAGES = ("ttir", "ttnn", "ttmetal", "linalg", "dma", "aie")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SRC", help="a .mlir file, or - for standard input")
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="default: SRC's stem with .tcb, in this folder"
    )
    parser.add_argument("--emit", choices=_STAGES, help="give this stage as text instead")
    flags.add_compile_flags(parser)


def run(args: argparse.Namespace) -> int:
    from tcomp.driver import load_ttir, lower, lower_to
    from tcomp.frontend.text import to_text

    options = flags.options(args)
    module = load_ttir(args.source)
    if args.output and Path(args.output).resolve() == Path(args.source).resolve():
        raise Error("the output would overwrite the source", Location(args.output))
    if args.emit:
        if args.emit != "ttir":
            lower_to(args.emit, module, options)
        emit_text(to_text(module), args.output)
        return Status.DONE
    if args.output == "-":
        raise Error("a binary needs a file; give -o a path, or use --emit for text")
    binary = Binary(lower(module, options))
    output = args.output or f"{'stdin' if args.source == '-' else Path(args.source).stem}.tcb"
    binary.save(output)
    summary = binary.summary()
    print(f"{output}: compiled for {summary['target']}\n{brief(summary)}")
    return Status.DONE


def emit_text(text: str, output: str | None) -> None:
    if output is None or output == "-":
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text.encode())
