"""The `tcomp` command. Each subcommand imports the compiler only if it needs it."""

import argparse
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from tcomp.cli.status import Status, complain
from tcomp.cli.streams import guard
from tcomp.core import progress
from tcomp.core.errors import Error, Location

_COMMANDS = ("compile", "run", "generate", "check", "opt", "inspect", "tile")
"""Each is a module here, with `configure` and `run`."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slow, so not until it is asked for.

        print(f"tcomp {version('tcomp')}")
        parser.exit()


def parser(only: str | None = None) -> argparse.ArgumentParser:
    """If `only` is a command, the others are left out, and so never imported."""
    root = argparse.ArgumentParser(
        prog="tcomp",
        description="A tensor compiler for tile-based accelerators.",
        epilog="Exit status: 0 done, 1 values differ, 2 input refused, 3 a bug in tcomp.",
    )
    root.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in [only] if only in _COMMANDS else _COMMANDS:
        command = import_module(f"tcomp.cli.{name}")
        about = command.__doc__ or ""
        summary = about.partition("\n")[0]
        own = commands.add_parser(name, help=summary, description=about, allow_abbrev=False)
        own.set_defaults(run=command.run)
        command.configure(own)
    return root


def process() -> int:
    """`main`, as the whole of a process, which need not look for cycles as often, or at its end."""
    gc.set_threshold(1_000_000)
    outlets = {name: guard(name) for name in ("stdout", "stderr")}
    try:
        status = main()
    except SystemExit as stop:  # argparse has printed its help, or a complaint.
        status = int(stop.code or 0)
    for name, outlet in outlets.items():
        getattr(sys, name).flush()
        if outlet.loss:
            lost = Error(f"cannot write: {outlet.loss}", Location(f"<{name}>"))
            status = max(status, complain(lost))
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    root = parser(argv[0] if argv else None)
    args, rest = root.parse_known_args(argv)
    if args.command == "opt":
        args.passes = rest
    elif rest:
        root.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress.say(f"warning: {message}")
            status: int = args.run(args)
    except Error as error:
        return complain(error)
    except MemoryError as error:
        return complain(Error(f"this machine is out of memory: {error}"))
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except Exception:
        sys.excepthook(*sys.exc_info())
        print("tcomp: this is a bug in tcomp, and no fault of your input", file=sys.stderr)
        return Status.BUG
    return status
