"""Compile a source to a binary, or print one of the stages on the way."""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.core import progress
from tcomp.core.errors import Error
from tcomp.core.files import replacing, reporting, require_distinct
from tcomp.frontend import hf
from tcomp.layout.mesh import Mesh
from tcomp.runtime.binary import Binary
from tcomp.runtime.engine import require_llvm
from tcomp.runtime.summary import brief
from tcomp.targets import ASSEMBLY, family_of
from tcomp.targets.tenstorrent import DEVICES

_KERNELS = {"cpu": "llvm", **ASSEMBLY}
"""For each target that has generated kernels, their language. Its first target is the default."""
_STAGES = ("ttir", "ttnn", "ttmetal", "linalg", "dma", "aie", "python", "llvm", "ptx", "amdgcn")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SRC",
        help="a .mlir or .pt2 file, hf:NAME_OR_FOLDER, or - for standard input",
    )
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="default: SRC's stem with .tcb, in this folder"
    )
    parser.add_argument("--emit", choices=_STAGES, help="give this stage as text instead")
    flags.add_compile_flags(parser)


def run(args: argparse.Namespace) -> int:
    require_distinct([args.output], [args.source])
    stem = _stem(args.source)
    if args.emit == "python":
        _emit_script(args, stem)
    elif args.emit in _KERNELS.values():
        _emit_kernels(args)
    elif args.emit:
        _emit_stage(args)
    else:
        _save_binary(args, stem)
    return Status.DONE


def _stem(source: str) -> str:
    if hf.is_named(source):  # A dot in a model's name begins no suffix.
        return Path(source.removeprefix(hf.PREFIX)).resolve().name
    return "stdin" if source == "-" else Path(source).stem


def _save_binary(args: argparse.Namespace, stem: str) -> None:
    if args.output == "-":
        raise Error("a binary needs a file; give -o a path, or use --emit for text")
    options, output = flags.options(args), args.output or f"{stem}.tcb"
    require_distinct([output], [args.source])
    with progress.shown(args.source):
        binary = Binary(flags.compiled(flags.source(args, args.source), options))
        binary.save(output)
    summary = binary.summary()
    mesh = Mesh(*summary["mesh"])
    chips = f", as {mesh} chips" * (mesh.size > 1)
    print(f"{output}: compiled for {summary['target']}{chips}\n{brief(summary)}")


def _emit_stage(args: argparse.Namespace) -> None:
    from tcomp.frontend.text import to_text
    from tcomp.pipelines import tt_mlir
    from tcomp.pipelines.driver import load_ttir, lower_to

    options = flags.options(args)
    with progress.shown(args.source):
        module = load_ttir(flags.source(args, args.source), options.input_shapes)
        (tt_mlir.export if args.emit in tt_mlir.STAGES else lower_to)(args.emit, module, options)
        text = to_text(module)
    emit_text(text, args.output)


def _emit_kernels(args: argparse.Namespace) -> None:
    targets = [target for target, language in _KERNELS.items() if language == args.emit]
    if (target := args.target or targets[0]) not in targets:
        which = f"the target{'s' * (len(targets) > 1)} {', '.join(targets)}"
        raise Error(f"--emit {args.emit} is for {which}, not {target}")
    require_llvm()
    listing = import_module(f"tcomp.runtime.devices.{family_of(target)}.listing").listing
    with progress.shown(args.source):
        text = listing(
            flags.compiled(
                flags.source(args, args.source), replace(flags.options(args), target=target)
            )
        )
    emit_text(text, args.output)


def _emit_script(args: argparse.Namespace, stem: str) -> None:
    from tcomp.backend.python import generate

    options, output = flags.options(args), args.output or "-"
    # The weights go beside the script, or in this folder if it goes to a terminal or a pipe.
    with reporting("write", output):
        is_file = output != "-" and (Path(output).is_file() or not Path(output).exists())
    weights = Path(output).with_suffix(".weights.npz") if is_file else Path(f"{stem}.weights.npz")
    with progress.shown(args.source):
        package = flags.compiled(flags.source(args, args.source), options)
        if package.target not in DEVICES:
            raise Error(f"ttnn scripts are for Tenstorrent's targets, not {package.target}")
        Binary(package)  # Refuses what the device would, and what does not fit it.
        script = generate(package, weights.name)

    with ExitStack() as drafts:  # Neither file is replaced unless both could be written.
        if script.weights:
            require_distinct([output, weights], [args.source])
            script.weights.write(file := drafts.enter_context(replacing(weights)))
            file.close()
        if output != "-":
            emit_text(script.text, output)
    if script.weights:
        print(f"{weights}: the script's weights; keep them beside it", file=sys.stderr)
    if output == "-":
        emit_text(script.text, output)


def emit_text(text: str, output: str | None) -> None:
    if output is None or output == "-":
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text.encode())
