"""Compile, serialize, load and run every program, and compare with the reference interpreter."""

import argparse
from collections import Counter

from tcomp.cli import flags
from tcomp.cli.run import deliver, execute, inputs_for
from tcomp.cli.status import Status, complain
from tcomp.errors import Error, Location, located, plural
from tcomp.golden.compare import Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SRC", help=".mlir files, or - for standard input"
    )
    flags.add_compile_flags(parser)
    flags.add_run_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.output and len(args.sources) > 1:
        raise Error(f"-o holds the results of one source, and there are {len(args.sources)}")
    flags.options(args), flags.tolerance(args)  # A bad flag is one error, not one for each file.
    outcomes = Counter[Status]()
    for source in args.sources:
        try:
            with located(Location(source)):
                outcomes[_check(args, source)] += 1
        except Error as error:
            outcomes[complain(error)] += 1
    if len(args.sources) > 1:
        print(
            f"{plural(len(args.sources), 'file')}: {outcomes[Status.DONE]} ok, "
            f"{outcomes[Status.DIFFERENT]} failed or inconclusive, "
            f"{outcomes[Status.REFUSED]} refused"
        )
    return max(outcomes)


def _check(args: argparse.Namespace, source: str) -> Status:
    from tcomp.driver import Checker

    checker, status = Checker(source, flags.options(args), flags.tolerance(args)), Status.DONE
    for index in flags.chosen_programs(args, checker.package.programs):
        program = checker.package.programs[index]
        inputs = inputs_for(args, program)
        results = execute(args, checker.binary, index, inputs)
        report = checker.judge(index, inputs, results)
        print(report, flush=True)
        verdict = Status.DONE if report.verdict is Verdict.PASS else Status.DIFFERENT
        status = max(status, verdict, deliver(args, program, inputs, results))
    return status
