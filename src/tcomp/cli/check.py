"""Compile, serialize, load and run every program, and compare with the reference interpreter."""

import argparse
from collections import Counter
from pathlib import Path

from tcomp import progress
from tcomp.cli import flags
from tcomp.cli.inspect import write_page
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
    add = parser.add_argument_group("finding a fault").add_argument
    add("--each-pass", action="store_true", help="also run and judge the IR after every pass")
    add("--reproducer", metavar="DIR", help="where a small failing case goes (default: a new one)")
    add("--html", metavar="OUT", help="write a page with the graph, coloured by error")


def run(args: argparse.Namespace) -> int:
    if (args.output or args.html) and len(args.sources) > 1:
        raise Error(f"-o and --html take one source, and there are {len(args.sources)}")
    flags.options(args)  # A bad flag is one error, not one for each file.
    flags.check_run_flags(args, args.sources, args.html)
    outcomes = Counter[Status]()
    for number, source in enumerate(args.sources, 1):
        count = f"[{number}/{len(args.sources)}] " * (len(args.sources) > 1)
        try:
            with located(Location(source)):
                outcomes[_check(args, source, count + Path(source).name)] += 1
        except Error as error:
            outcomes[complain(error)] += 1
    if len(args.sources) > 1:
        print(
            f"{plural(len(args.sources), 'file')}: {outcomes[Status.DONE]} ok, "
            f"{outcomes[Status.DIFFERENT]} failed or inconclusive, "
            f"{outcomes[Status.REFUSED]} refused"
        )
    return max(outcomes)


def _check(args: argparse.Namespace, source: str, title: str) -> Status:
    from tcomp.checker import Checker
    from tcomp.diagnose import Inquiry, explained
    from tcomp.diagnose.trace import findings

    with progress.shown(title):
        checker = Checker(source, flags.options(args), flags.tolerance(args))
    asked, status = Inquiry(args.strict, args.each_pass, args.reproducer, True), Status.DONE
    found = {}
    for index in flags.chosen_programs(args, checker.package.programs):
        program = checker.package.programs[index]
        with progress.shown(title):
            inputs = inputs_for(args, program)
            results, timing = execute(args, checker.binary, index, inputs)
            report = explained(checker.judge(index, inputs, results), checker, index, inputs, asked)
            if args.html:
                found[index] = findings(checker, index, inputs, report)
        print(report, *timing, sep="\n", flush=True)
        verdict = Status.DONE if report.verdict is Verdict.PASS else Status.DIFFERENT
        status = max(status, verdict, deliver(args, program, inputs, results))
    if args.html:
        write_page(args.html, source, checker.package, found)
    return status
