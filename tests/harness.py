"""Driving tcomp as a user does."""

import contextlib
import io
from typing import NamedTuple

import pytest

import tcomp
from tcomp.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def cli(*words):
    """Run the `tcomp` command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def refusal(function, *args, **keywords):
    """The message of the `tcomp.Error` that the call must raise."""
    with pytest.raises(tcomp.Error) as caught:
        function(*args, **keywords)
    return str(caught.value)


def assert_checks(source, *arrays, **options):
    report = tcomp.check(source, *arrays, **options)
    assert report.ok, str(report)


def ops_of(source, **options):
    """How often each op stands in the first program of the binary."""
    return tcomp.compile(source, **options).summary()["programs"][0]["ops"]
