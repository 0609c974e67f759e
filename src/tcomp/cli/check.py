"""Compile, serialize, load and run every program, and say whether it is right."""

import argparse
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from tcomp.binary.globals import state_ports
from tcomp.checker.compare.arrays import Verdict
from tcomp.cli import flags
from tcomp.cli.inspect import write_page
from tcomp.cli.run import deliver, execute, inputs_for
from tcomp.cli.status import Status, complain
from tcomp.core import progress
from tcomp.core.errors import Error, Location, located, plural
from tcomp.core.files import reporting


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SRC", help=".mlir files, or - for standard input"
    )
    parser.add_argument(
        "--against", metavar="SRC", help="expect the results of this, which SRC was compiled from"
    )
    parser.add_argument(
        "--text", metavar="FILE", help="also score a language model on this, beside transformers'"
    )
    flags.add_compile_flags(parser)
    flags.add_run_flags(parser)
    add = parser.add_argument_group("finding a fault").add_argument
    add("--each-pass", action="store_true", help="also run and judge the IR after every pass")
    add("--reproducer", metavar="DIR", help="where a small failing case goes (default: a new one)")
    add("--html", metavar="OUT", help="write a report, with each op's error")


def run(args: argparse.Namespace) -> int:
    if (args.output or args.html) and len(args.sources) > 1:
        raise Error(f"-o and --html take one source, and there are {len(args.sources)}")
    if args.against == "-" and (len(args.sources) > 1 or args.sources == ["-"]):
        raise Error("standard input can be read once, so --against - takes one source, in a file")
    flags.options(args)  # A bad flag is one error, not one for each file.
    flags.check_run_flags(
        args, [*args.sources, *filter(None, [args.against, args.text])], args.html
    )
    text, outcomes = None if args.text is None else _read(args.text), Counter[Status]()
    for number, source in enumerate(args.sources, 1):
        count = f"[{number}/{len(args.sources)}] " * (len(args.sources) > 1)
        try:
            with located(Location(source)):
                outcomes[_check(args, source, count + Path(source).name, text)] += 1
        except Error as error:
            outcomes[complain(error)] += 1
    if len(args.sources) > 1:
        print(
            f"{plural(len(args.sources), 'file')}: {outcomes[Status.DONE]} ok, "
            f"{outcomes[Status.DIFFERENT]} failed, degraded or inconclusive, "
            f"{outcomes[Status.REFUSED]} refused"
        )
    return max(outcomes)


def _read(path: str) -> str:
    """Of a file that is too long, just enough to refuse it."""
    from tcomp.checker.accuracy import MOST_CHARACTERS

    with reporting("read", path), Path(path).open(encoding="utf-8") as file:
        try:
            return file.read(MOST_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            raise Error(f"the text must be UTF-8: {error}", Location(path)) from None


def _check(args: argparse.Namespace, source: str, title: str, text: str | None) -> Status:
    from tcomp.checker.accuracy import accuracy, passage_of
    from tcomp.checker.compilation import Compilation
    from tcomp.checker.diagnose import Inquiry, explained
    from tcomp.checker.diagnose.trace import findings
    from tcomp.checker.report import Remark
    from tcomp.checker.stateful.following import Examiner

    with progress.shown(title):
        options, tolerance = flags.options(args), flags.tolerance(args)
        opened = flags.source(args, source)
        passage = None if text is None else passage_of(opened, text)
        compilation = Compilation(opened, options, tolerance, args.device, args.against)
    asked, status = Inquiry(args.strict, args.each_pass, args.reproducer, True), Status.DONE
    examiner, found = Examiner(compilation, strict=args.strict, init=args.init, seed=args.seed), {}
    remarks: list[Remark] = []
    for index in flags.chosen_programs(args, compilation.package.programs):
        program = compilation.stored.programs[index]
        with progress.shown(title):
            given = inputs_for(args, program) if args.input else None
            examination = examiner.examine(index, given)
            inputs, results = examination.first.inputs, examination.first.results
            is_timed, timing = args.loops > 1 or args.profile, list[str]()
            if state_ports(program) and (is_timed or args.output or args.golden or args.identity):
                inputs = inputs_for(args, program) if given is None else given
                results, timing = execute(args, compilation.binary, index, inputs)
            elif is_timed:
                timing = execute(args, compilation.binary, index, inputs)[1]
            report = explained(examination, asked)
            if args.html:
                found[index] = findings(examination.trial, report)
        print(report, *timing, sep="\n", flush=True)
        verdict = Status.DONE if report.verdict is Verdict.PASS else Status.DIFFERENT
        try:
            with redirect_stdout(compared := StringIO()):
                delivered = deliver(args, program, inputs, results)
        finally:
            print(compared.getvalue(), end="", flush=True)
        if delivered is not Status.DONE:
            given_flags = " or ".join(f"--{x}" for x in ("golden", "identity") if getattr(args, x))
            gist = f"@{program.name} does not give the results that {given_flags} expects."
            remarks.append(Remark(Verdict.FAIL, gist, f"{gist}\n{compared.getvalue()}"))
        status = max(status, verdict, delivered)
    if passage:
        with progress.shown(title):
            scored = accuracy(compilation, passage, args.strict)
        print(scored, flush=True)
        remarks.append(Remark(scored.verdict, scored.gist, str(scored)))
        status = max(status, Status.DONE if scored.verdict is Verdict.PASS else Status.DIFFERENT)
    if args.html:
        write_page(args.html, source, compilation.stored, found, remarks)
    return status
