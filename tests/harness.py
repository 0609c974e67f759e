"""Driving tcomp as a user does."""

import contextlib
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tcomp
from tcomp.cli import main
from tcomp.runtime.kernels import KERNELS

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"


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


def verdict_of(source, *arrays, **options):
    """The word that ends the first line of the report."""
    report = tcomp.check(source, *arrays, **options)
    verdict = str(report).partition("\n")[0].rpartition(" ")[2]
    assert report.ok == (verdict == "ok")
    return verdict


def break_kernel(monkeypatch, name, spoil):
    """From now on its result is `spoil(right result, *operands)`."""
    kernel = KERNELS[name]

    def faulty(*operands, out=None, **attributes):
        return np.array(spoil(np.asarray(kernel.function(*operands, **attributes)), *operands))

    faulty.__signature__ = kernel.signature
    monkeypatch.setitem(KERNELS, name, replace(kernel, function=faulty, exact=False))


def ops_of(source, **options):
    """How often each op stands in the first program of the binary."""
    return tcomp.compile(source, **options).summary()["programs"][0]["ops"]


def function(signature, *lines):
    """The text of `@main`, whose body starts on line 2 and returns its last value.

    >>> print(function("%a: T", '%0 = "ttir.neg"(%a) : (T) -> T'), end="")
    func.func @main(%a: T) -> T {
    %0 = "ttir.neg"(%a) : (T) -> T
    return %0 : T
    }
    """
    last = next(line for line in reversed(lines) if line.startswith("%"))
    name, result = last.split()[0], re.split(r"\) -> (?!\()| : (?=tensor)", last)[-1]
    body = "".join(f"{line}\n" for line in lines)
    return f"func.func @main({signature}) -> {result} {{\n{body}return {name} : {result}\n}}\n"


def graph_of(build, *shapes, dtype="f32"):
    graph = tcomp.Graph()
    built = build(*(graph.input(shape, dtype) for shape in shapes))
    graph.output(*(built if isinstance(built, tuple) else [built]))
    return graph


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
