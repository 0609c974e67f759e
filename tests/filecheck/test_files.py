"""Runs the RUN lines of the .mlir files here, in this process, and sees that no pass lacks any.

A RUN line is `tcomp opt ...`, which may be piped into `filecheck ...`. `%s` is the file, `%t` a
scratch file, and a backslash continues the line.
"""

import contextlib
import io
import re
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from tcomp import pipelines
from tests.harness import cli

HERE = Path(__file__).parent
FILES = sorted(HERE.rglob("*.mlir"))


def commands(path, scratch):
    """The words of each RUN line."""
    lines = re.findall(r"^// RUN:(.*\n)", path.read_text(), re.MULTILINE)
    for line in "".join(lines).replace("\\\n", "").splitlines():
        names = {"%s": str(path), "%t": str(scratch / "t")}
        yield [re.sub("%[st]", lambda m, to=names: to[m[0]], word) for word in shlex.split(line)]


def failure(words, scratch):
    """What a command complains of, or None if it succeeds."""
    pipe = words.index("|") if "|" in words else len(words)
    (program, *arguments), checker = words[:pipe], words[pipe + 1 :]
    if program != "tcomp" or checker[:1] not in ([], ["filecheck"]):
        return "a RUN line is a tcomp command, which may be piped into filecheck"
    outcome = cli(*arguments)
    if outcome.status:
        return outcome.err
    if not checker:
        return None
    (printed := scratch / "printed.mlir").write_text(outcome.out)
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        status = Matcher.from_opts(parse_argv_options([*checker, f"--input-file={printed}"])).run()
    return f"{complaint.getvalue()}\n{outcome.out}" if status else None


def fault_of(path, scratch):
    if not (runs := list(commands(path, scratch))):
        return "there is no RUN line"
    text, flags = path.read_text(), {word.lstrip("-") for words in runs for word in words}
    expects_errors = re.search(r"// expected-error", text) is not None
    if expects_errors != ("verify-diagnostics" in flags):
        return "expected-error and --verify-diagnostics go together"
    if "filecheck" not in flags and (not expects_errors or "// CHECK" in text):
        return "no RUN line checks the output"
    return next(filter(None, (failure(words, scratch) for words in runs)), None)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(HERE)))
def test_file(path, tmp_path):
    if fault := fault_of(path, tmp_path):
        pytest.fail(fault, pytrace=False)


@pytest.mark.parametrize("name", pipelines.passes())
def test_a_pass_has_a_file_for_what_it_does_and_one_for_what_it_must_not(name, tmp_path):
    def is_its_flag(word):
        return word.partition("=")[0] == f"--{name}"

    def runs(*stems):
        paths = (path for path in FILES if path.stem in stems)
        return [words for path in paths for words in commands(path, tmp_path)]

    for stems in ([name], [f"{name}-invalid", f"{name}-unchanged"]):
        flags = (word for words in runs(*stems) for word in words)
        assert any(map(is_its_flag, flags)), f"no {' or '.join(stems)}.mlir runs it"
    without = ([word for word in words if not is_its_flag(word)] for words in runs(name))
    assert any(failure(words, tmp_path) for words in without), "its checks hold without the pass"


@pytest.mark.parametrize(
    "comments, fault",
    [
        ("// CHECK: module", "no RUN line"),
        ("// RUN: tcomp opt %s", "no RUN line checks"),
        ("// RUN: tcomp opt %s\n// CHECK: module", "no RUN line checks"),
        ("// RUN: tcomp opt %s | filecheck %s", "No check strings"),
        ("// RUN: tcomp opt %s --verify-diagnostics", "go together"),
        ("// RUN: tcomp opt %s | filecheck %s\n// CHECK: func", "Couldn't match"),
        ("// RUN: tcomp opt %s --nothing | filecheck %s\n// CHECK: module", "there is no pass"),
        ("// RUN: echo module | filecheck %s\n// CHECK: module", "is a tcomp command"),
    ],
)
def test_a_file_that_shows_nothing_fails(comments, fault, tmp_path):
    (path := tmp_path / "a.mlir").write_text(f"{comments}\nmodule {{}}\n")
    assert fault in fault_of(path, tmp_path)
