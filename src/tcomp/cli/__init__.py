"""The `tcomp` command. Each subcommand imports the compiler only if it needs it."""

import argparse
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from tcomp.cli import check, compile, inspect, opt, run, tile
from tcomp.cli.status import Status, complain
from tcomp.errors import Error

_COMMANDS = {
    "compile": compile,
    "run": run,
    "check": check,
    "opt": opt,
    "inspect": inspect,
    "tile": tile,
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slow, so not until it is asked for.

        print(f"tcomp {version('tcomp')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="tcomp",
        description="A tensor compiler for tile-based accelerators.",
        epilog="Exit status: 0 done, 1 values differ, 2 input refused, 3 a bug in tcomp.",
    )
    root.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        about = command.__doc__ or ""
        command.configure(
            commands.add_parser(
                name, help=about.partition("\n")[0], description=about, allow_abbrev=False
            )
        )
    return root


def main(argv: Sequence[str] | None = None) -> int:
    root = parser()
    args, rest = root.parse_known_args(argv)
    if args.command == "opt":
        args.passes = rest
    elif rest:
        root.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            status: int = _COMMANDS[args.command].run(args)
        sys.stdout.flush()
    except Error as error:
        return complain(error)
    except MemoryError as error:
        return complain(Error(f"this machine is out of memory: {error}"))
    except BrokenPipeError:  # As with `| head`. Python would otherwise complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.DONE
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except Exception:
        traceback.print_exc()
        print("tcomp: this is a bug in tcomp, and no fault of your input", file=sys.stderr)
        return Status.BUG
    return status
