"""The flags that several commands share, and what they select."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tcomp.binary.model import Package, Program
from tcomp.binary.reader import is_binary, read_file
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.inputs import INITS
from tcomp.core.array_files import files_of, read_arrays, suffix_of
from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error, Location
from tcomp.core.files import require_distinct
from tcomp.core.input_shapes import InputShapes
from tcomp.core.options import EVERY_WEIGHT, Options
from tcomp.frontend import hf
from tcomp.runtime.arguments import Function, select
from tcomp.runtime.engine import known_device
from tcomp.targets import TARGETS, family_of

if TYPE_CHECKING:
    from tcomp.frontend.source import Source


def add_file(parser: argparse.ArgumentParser) -> None:
    """What `package` reads."""
    about = "a .tcb or .mlir file, hf:NAME_OR_FOLDER, or - for standard input"
    parser.add_argument("file", metavar="FILE", help=about)


def add_compile_flags(
    parser: argparse.ArgumentParser, default_target: str = "the source's own, or wormhole"
) -> None:
    group = parser.add_argument_group("compile options")
    group.add_argument(
        "--target",
        help=f"{', '.join(TARGETS)}, or a .ttsys file (default: {default_target})",
    )
    group.add_argument(
        "--mesh", metavar="RxC", help="rows and columns of chips (default: the target's)"
    )
    group.add_argument(
        "--shard",
        action="append",
        default=[],
        metavar="PATTERN=DIM",
        help="cut the matching weights and arguments along DIM over the mesh's last axis; "
        "DIM0,DIM1 is for both axes, with - for a copy",
    )
    group.add_argument(
        "--input-shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=1x128",
        help="compile a dynamic input at this shape; PROGRAM.NAME is for one program",
    )
    group.add_argument(
        "-O0", dest="optimize", action="store_false", help="lower op by op, with default layouts"
    )
    group.add_argument(
        "--narrow", action="store_true", help="allow lossy types that put more ops on the device"
    )
    group.add_argument(
        "--dtype", choices=["bf16"], help="use it wherever it carries the values; implies --narrow"
    )
    group.add_argument(
        "--keep-f32",
        action="append",
        default=[],
        metavar="PATTERN",
        help="under --dtype, leave in f32 the ops whose module path, name or file:line matches",
    )
    group.add_argument(
        "--weight-dtype",
        action="append",
        default=[],
        metavar="[NAME=]TYPE",
        help="store matmul weights as bfp8 or bfp4; NAME=bf16 makes an exception",
    )
    group.add_argument(
        "--no-fallback",
        dest="fallback",
        action="store_false",
        help="refuse to place any op on the host",
    )
    add = parser.add_argument_group(f"options of {hf.PREFIX}NAME_OR_FOLDER").add_argument
    add("--batch", type=int, metavar="N", help="how many texts it reads at once (default: 1)")
    add(
        "--context",
        type=int,
        metavar="N",
        help=f"the most tokens in a text (default: {hf.CONTEXT}, or the model's limit if lower)",
    )
    add("--load-dtype", choices=list(hf.DTYPES), help="default: the checkpoint's own type")


def source(args: argparse.Namespace, name: str, weights: bool = True) -> "Source":
    """What a command's argument stands for, with the flags that go with it."""
    given = {"batch": args.batch, "context": args.context, "dtype": args.load_dtype}
    given = {key: value for key, value in given.items() if value is not None}
    if hf.is_named(name):
        return hf.pretrained(name, weights=weights, **given)
    if given:
        message = f"--batch, --context and --load-dtype are for {hf.PREFIX}NAME_OR_FOLDER"
        raise Error(message, Location(name))
    return name


def options(args: argparse.Namespace) -> Options:
    if args.target is not None:
        family_of(args.target)
        if args.target not in TARGETS:
            require_distinct([getattr(args, "output", None)], [args.target])
    choices = (choice.rpartition("=") for choice in args.weight_dtype)
    weights = {name or EVERY_WEIGHT: dtype for name, _, dtype in choices}
    chosen = (args.target, args.optimize, args.narrow, args.fallback, args.dtype, weights or None)
    on_mesh = {"mesh": args.mesh, "shard": args.shard}
    return Options(*chosen, keep_f32=args.keep_f32, input_shapes=_input_shapes(args), **on_mesh)


def _named_shape(text: str) -> tuple[str, Shape]:
    if not (match := re.fullmatch(r"(.+)=([0-9]{1,18}(?:x[0-9]{1,18})*|scalar)", text)):
        raise argparse.ArgumentTypeError(f"takes a name and sizes, as in x=1x128, got '{text}'")
    return match[1], tuple(map(int, re.findall("[0-9]+", match[2])))


def _input_shapes(args: argparse.Namespace) -> InputShapes:
    """A command that runs the source also has its `--input` files to go by."""
    named: dict[str, Shape] = {}
    for name, shape in args.input_shape:
        if (first := named.setdefault(name, shape)) != shape:
            raise Error(f"--input-shape gives '{name}' two shapes, {list(first)} and {list(shape)}")
    if not getattr(args, "input", None):
        return InputShapes(named)
    return InputShapes(named, partial(read_arrays, args.input, stem="arg"), _function(args))


def compiled(source: "Source", chosen: Options) -> Package:
    from tcomp.checker import systems

    return systems.compiled(source, chosen)


def package(args: argparse.Namespace) -> Package:
    """The binary in `args.file`, or the one that compiling it gives."""
    chosen, named = options(args), source(args, args.file)
    if not is_binary(args.file):
        return compiled(named, chosen)
    stored = read_file(args.file)
    given = replace(chosen, input_shapes=InputShapes(dict(args.input_shape)))
    mesh = tuple(stored.mesh) if args.mesh else None
    if given != Options(args.target, mesh=mesh) or not _is_for(stored, args.target):
        message = f"this is compiled already, for {stored.target}; compile options need its source"
        raise Error(message, Location(args.file))
    return stored


def _is_for(stored: Package, target: str | None) -> bool:
    if target is None or target in TARGETS:
        return target in (None, stored.target)
    from tcomp.targets.description import described, figures_of, read_description

    return figures_of(described(*read_description(target))) == stored.device


def _program_index(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"takes a program's number or all, got '{text}'")
    return None if text == "all" else int(text)


def _device(text: str) -> str:
    try:
        return known_device(text)
    except Error as error:
        raise argparse.ArgumentTypeError(error.message) from None


def add_device(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--device",
        type=_device,
        default="cpu",
        help="cpu has generated kernels where they pay, numpy none, and native all that there are; "
        "a GPU's own kernels run in the emulator, or on cuda or cuda:N",
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("run options")
    add = group.add_argument
    which = group.add_mutually_exclusive_group()
    which.add_argument(
        "--program-index", type=_program_index, metavar="N|all", help="which program (default: all)"
    )
    which.add_argument("--function", metavar="NAME", help="which program, by name")
    add(
        "--input",
        action="append",
        default=[],
        metavar="FILE",
        help=".npy files in order; .npz, .safetensors or its index.json by name",
    )
    add(
        "--init",
        choices=INITS,
        default="randn",
        help="how to fill the arguments if there is no --input",
    )
    add("--seed", type=int, default=0, help="for --init randn")
    add("--loops", type=int, default=1, metavar="N", help="run N times, and print the median time")
    add("-o", dest="output", metavar="FILE", help="write the results as .npy, .npz or .safetensors")
    add(
        "--golden",
        action="append",
        default=[],
        metavar="FILE",
        help="compare the results with these arrays",
    )
    add(
        "--identity", action="store_true", help="compare each result with the argument in its place"
    )
    add_device(group)
    add("--strict", action="store_true", help="keep tensors in device memory, in their layouts")
    add("--profile", action="store_true", help="show the time that each op takes")
    add("--atol", type=float, help="with --rtol, replaces tcomp's own tolerance")
    add("--rtol", type=float)
    add("--pcc", type=float, help="also require this correlation")


def check_run_flags(
    args: argparse.Namespace, sources: Sequence[str], page: str | None = None
) -> None:
    """Before any work is done, so that none is lost."""
    tolerance(args)
    if args.loops < 1:
        raise Error(f"--loops must be at least 1, got {args.loops}")
    if args.output:
        suffix_of(args.output)
    arrays = [file for path in (*args.input, *args.golden) for file in files_of(path)]
    require_distinct([args.output, page], [*sources, *arrays])


def tolerance(args: argparse.Namespace) -> Tolerance:
    return Tolerance(args.atol, args.rtol, args.pcc)


def _function(args: argparse.Namespace) -> Function:
    return args.program_index if args.function is None else args.function  # type: ignore[no-any-return]


def chosen_programs(args: argparse.Namespace, programs: Sequence[Program]) -> Sequence[int]:
    function = _function(args)
    if function is None and not args.output:
        return range(len(programs))
    return [select([program.name for program in programs], function)]
