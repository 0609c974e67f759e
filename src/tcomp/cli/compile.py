"""Compile a source to a binary, or print one of the stages on the way."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.errors import Error, Location
from tcomp.executable import Binary
from tcomp.files import replacing
from tcomp.options import Options
from tcomp.report.summary import brief
from tcomp.targets.tenstorrent import DEVICES

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_STAGES = ("ttir", "ttnn", "ttmetal", "linalg", "dma", "aie", "python")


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
    stem = "stdin" if args.source == "-" else Path(args.source).stem
    if args.emit == "python":
        _emit_script(module, options, args.output, stem)
        return Status.DONE
    if args.emit:
        if args.emit != "ttir":
            lower_to(args.emit, module, options)
        emit_text(to_text(module), args.output)
        return Status.DONE
    if args.output == "-":
        raise Error("a binary needs a file; give -o a path, or use --emit for text")
    binary = Binary(lower(module, options))
    output = args.output or f"{stem}.tcb"
    binary.save(output)
    summary = binary.summary()
    print(f"{output}: compiled for {summary['target']}\n{brief(summary)}")
    return Status.DONE


def _emit_script(module: "ModuleOp", options: Options, output: str | None, stem: str) -> None:
    """The weights go beside the script, or in this folder if the script is printed."""
    from tcomp.backend.python import generate
    from tcomp.driver import lower

    package = lower(module, options)
    if package.target not in DEVICES:
        raise Error(f"ttnn scripts are for {' and '.join(DEVICES)}, not {package.target}")
    Binary(package)  # Refuses what the device would, and what does not fit it.
    weights = Path(f"{stem}.weights.npz")
    if output and output != "-" and (Path(output).is_file() or not Path(output).exists()):
        weights = Path(output).with_suffix(".weights.npz")
    script = generate(package, weights.name)
    if not script.weights:
        return emit_text(script.text, output)
    with replacing(weights) as file:  # Neither file is replaced unless both could be written.
        script.weights.write(file)
        file.flush()
        emit_text(script.text, output)
    print(f"{weights}: the script's weights; keep them beside it", file=sys.stderr)
    return None


def emit_text(text: str, output: str | None) -> None:
    if output is None or output == "-":
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text.encode())
