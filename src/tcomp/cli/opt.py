"""Run passes on a source and print the IR.

Name each pass as a flag, in order: --inline --ttnn-workaround="narrow=true".
"""

import argparse
import dataclasses
import difflib
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tcomp.cli.compile import emit_text
from tcomp.cli.expectations import expectations, mismatches
from tcomp.cli.status import Status, complain
from tcomp.core.errors import Error
from tcomp.core.files import require_distinct

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tcomp.ir.parser import Piece

_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
_SWITCHES = {
    "split-input-file": "treat the parts between // ----- lines on their own",
    "verify-diagnostics": "succeed only on the errors that // expected-error comments name",
    "allow-unregistered-dialect": "keep the ops of unknown dialects, written in generic form",
    "mlir-print-debuginfo": "print each op's location",
    "mlir-print-local-scope": "print maps and layouts in place, with no aliases",
}
"""mlir-opt's, which takes each with one dash or two."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tcomp opt SRC [--PASS[=OPTIONS]]... [options]"
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT", help="write the IR here instead")
    add("--list-passes", action="store_true", help="list the passes and their options")
    for name, meaning in _SWITCHES.items():
        add(f"--{name}", f"-{name}", action="store_true", help=meaning)
    add(
        "--print-ir-after-all",
        "--mlir-print-ir-after-all",
        action="store_true",
        help="print the IR after each pass, on standard error",
    )
    add("--iree-gpu-test-target", metavar="GPU", help="the target of the passes that have one")


def run(args: argparse.Namespace) -> int:
    if args.list_passes:
        print(*_listing(), sep="\n")
        return Status.DONE
    # The source is found here: argparse takes a pass whose options hold a space for a file name.
    flags = [word for word in args.passes if word.startswith("-") and word != "-"]
    passes = [_pass(each, args.iree_gpu_test_target) for flag in flags for each in _spelt_out(flag)]
    sources = [word for word in args.passes if word == "-" or not word.startswith("-")]
    if len(sources) != 1:
        raise Error(f"opt takes one source, or - for standard input, got {len(sources)}")
    require_distinct([args.output, *_files(passes, "output")], _files(passes, "path"))
    # Naming the source twice rewrites it, as with mlir-opt, unless a refused piece would be lost.
    survives_errors = args.split_input_file or args.verify_diagnostics
    in_place = args.output == sources[0] != "-" and not survives_errors
    require_distinct([*([] if in_place else [args.output]), *_files(passes, "output")], sources)
    outputs, status = [], Status.DONE
    for pieces in _groups(sources[0], args.split_input_file):
        errors: Sequence[Error] = []
        try:
            module = _read(sources[0], pieces, args.allow_unregistered_dialect)
            _apply(passes, module, args)
            outputs.append(_printed(module, args))
        except Error as error:
            errors = [error]
        if args.verify_diagnostics:
            expected = [each for piece in pieces for each in expectations(piece)]
            errors = list(mismatches(expected, errors))
        status = max([status, *map(complain, errors)])
    if status is Status.DONE or args.output is None:
        emit_text("// -----\n".join(outputs), args.output)
    return status


def _files(passes: "Sequence[ModulePass]", option: str) -> list[str]:
    """A pass reads the file in its option `path`, and writes that in its option `output`."""
    return [file for step in passes if (file := getattr(step, option, ""))]


def _groups(path: str, split: bool) -> "list[list[Piece]]":
    """The text of each module that is treated on its own. A framework's file has none."""
    from tcomp.frontend import source, text

    if source.framework_of(path) is not None:
        return [[]]
    pieces = text.read_pieces(path)
    return [[piece] for piece in pieces] if split else [pieces]


def _read(path: str, pieces: "Sequence[Piece]", unregistered: bool) -> "ModuleOp":
    from tcomp.frontend import source, text
    from tcomp.ir.parser import UnregisteredDialect

    try:
        return text.parse(pieces, unregistered=unregistered) if pieces else source.load(path)
    except UnregisteredDialect as error:
        error.message += "\n  " if "\n" in error.message else "; "
        error.message += "--allow-unregistered-dialect keeps the ops of unknown dialects"
        raise


def _printed(module: "ModuleOp", args: argparse.Namespace) -> str:
    from tcomp.frontend.text import to_text

    aliases = not args.mlir_print_local_scope
    return to_text(module, locations=args.mlir_print_debuginfo, aliases=aliases)


def _apply(passes: "Sequence[ModulePass]", module: "ModuleOp", args: argparse.Namespace) -> None:
    from tcomp.frontend.text import context
    from tcomp.ir.opaque import OpaqueOp
    from tcomp.ir.verify import error_at, verify
    from tcomp.pipelines.common import Pipeline

    for op in module.walk() if _files(passes, "output") else ():
        if isinstance(op, OpaqueOp):
            raise error_at(op, "a binary cannot hold an op of an unknown dialect")
    for named in passes:
        for step in named.passes(module) if isinstance(named, Pipeline) else [named]:
            step.apply(context(), module)
            if args.print_ir_after_all:
                print(f"// -----// IR Dump After {step.name} //----- //", file=sys.stderr)
                print(_printed(module, args), file=sys.stderr)
        verify(module)


def _options(step: "type[ModulePass]") -> dict[str, dataclasses.Field[Any]]:
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(step)}


def _listing() -> Iterator[str]:
    from tcomp.pipelines import passes

    for name, step in passes().items():
        yield f"--{name:<33} {step.__doc__}"
        for option, field in _options(step).items():
            yield f"      {option}={str(field.default).lower()}"


def _spelt_out(flag: str) -> list[str]:
    """The passes of MLIR's --pass-pipeline, each as a flag. Any other flag is one pass.

    >>> _spelt_out("--pass-pipeline=builtin.module(inline,func.func(cse{a=1 b=2}))")
    ['--inline=', '--cse=a=1 b=2']
    """
    name, _, written = flag.lstrip("-").partition("=")
    if name != "pass-pipeline":
        return [flag]
    found = re.findall(r"([^\s,(){}]++)\s*+(?:\{([^}]*+)\})?(?!\()", written)
    return [f"--{step}={options}" for step, options in found]


def _pass(flag: str, target: str | None) -> "ModulePass":
    from tcomp.pipelines import passes

    steps = passes()
    name, _, written = flag.lstrip("-").partition("=")
    if name not in steps:
        guess = "".join(
            f"did you mean --{near}? " for near in difflib.get_close_matches(name, steps, 1)
        )
        raise Error(f"there is no pass --{name}; {guess}--list-passes names them all")
    known = _options(steps[name])
    values: dict[str, Any] = {"target": target} if target and "target" in known else {}
    try:
        settings = [setting.partition("=") for setting in shlex.split(written)]
    except ValueError as error:
        raise Error(f"cannot read the options of --{name}: {error}") from None
    for option, _, value in settings:
        if option not in known:
            raise Error(f"--{name} has no option '{option}'; it has: {', '.join(known) or 'none'}")
        what = f"option '{option}' of --{name}"
        values[known[option].name] = _value(value, known[option].default, what)
    return steps[name](**values)


def _value(written: str, default: object, what: str) -> object:
    """Of the default's type."""
    if isinstance(default, bool):
        if written not in _BOOLEANS:
            raise Error(f"{what} is true or false, got '{written}'")
        return _BOOLEANS[written]
    if isinstance(default, int):
        if not re.fullmatch("[0-9]{1,18}", written):
            raise Error(f"{what} is a whole number, got '{written}'")
        return int(written)
    return written
