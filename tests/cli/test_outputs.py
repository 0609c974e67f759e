"""No output costs the user a file, and no lost output passes for success."""

import contextlib
import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tests.harness import cli, graph_of, normal, refusal

GRAPH = graph_of(lambda x: x * normal(32, 32), (32, 32))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.mlir").write_text(str(GRAPH))
    np.save("x.npy", normal(32, 32))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@contextlib.contextmanager
def room_for(size):
    """As `ulimit -f`: a write that crosses the size is cut short, and the next one fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


WRITERS = [
    "run a.mlir -o y.npy",
    "run a.mlir -o y.npz",
    "run a.mlir -o y.safetensors",
    "check a.mlir --html y.html",
    "inspect a.mlir --html y.html",
    "compile a.mlir -o y.tcb",
    "compile a.mlir --emit ttnn -o y.mlir",
    "compile a.mlir --emit python -o y.py",
    "opt a.mlir -o y.mlir",
    "tile 2x2 -o y.jpg",
]


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_lacks_room_for_its_last_byte_replaces_nothing(command):
    inputs = contents()
    assert cli(*command.split()).status == 0
    outputs = contents().keys() - inputs
    largest = max(Path(name).stat().st_size for name in outputs)
    for name in outputs:
        Path(name).write_text("old")
    before = contents()
    with room_for(largest - 1):
        status, _, err = cli(*command.split())
    assert (status, "cannot write: File too large" in err) == (2, True)
    assert contents() == before


def test_a_binary_that_cannot_be_saved_raises():
    binary, before = tcomp.compile(GRAPH), contents()
    with room_for(1024):
        assert "cannot write" in refusal(binary.save, "x.npy")
    assert contents() == before


def test_a_full_device_is_reported():
    Path("full.npy").symlink_to("/dev/full")
    status, _, err = cli("run", "a.mlir", "-o", "full.npy")
    assert (status, err) == (2, "full.npy: error: cannot write: No space left on device\n")


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o751])
def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(mode):
    (old := Path("old.tcb")).touch()
    old.chmod(mode)
    os.utime(old, (0, 0))
    Path("a.tcb").symlink_to(old)
    assert cli("compile", "a.mlir").status == 0
    assert (stat.S_IMODE(old.stat().st_mode), old.stat().st_mtime > 0) == (mode, True)
    assert tcomp.load(old).summary()["target"] == "wormhole"


def test_a_new_file_has_the_usual_mode():
    assert cli("compile", "a.mlir").status == 0
    assert Path("a.tcb").stat().st_mode == Path("a.mlir").stat().st_mode


def test_a_write_protected_file_stays(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode stops the superuser.
    before = contents()
    assert "write-protected" in refusal(tcomp.compile(GRAPH).save, "x.npy")
    assert contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim", "alias"),
    [
        ("run a.mlir --golden x.npy -o y.npy", "x.npy", "y.npy"),
        ("run a.mlir --input y.npy -o x.npy", "x.npy", "y.npy"),
        ("run a.mlir -o y.npy", "a.mlir", "y.npy"),
        ("check a.mlir --input x.npy -o y.npy", "x.npy", "y.npy"),
        ("check a.mlir --golden x.npy --html y", "x.npy", "y"),
        ("check a.mlir -o x.npy --html y", "x.npy", "y"),
        ("inspect a.mlir --html y", "a.mlir", "y"),
        ("compile a.mlir", "a.mlir", "a.tcb"),
        ("compile a.mlir --emit ttnn -o y", "a.mlir", "y"),
        ("compile a.mlir --emit python", "a.mlir", "a.weights.npz"),
        ("compile a.mlir --emit python -o y.py", "a.mlir", "y.weights.npz"),
        ("opt a.mlir -o y", "a.mlir", "y"),
        ("opt a.mlir --ttmetal-serialize-to-binary=output=y", "a.mlir", "y"),
        ("opt a.mlir --ttir-load-system-desc=path=x.npy -o y", "x.npy", "y"),
    ],
)
def test_an_output_is_never_another_file_of_the_command(command, victim, alias, link):
    link(victim, alias)
    before = contents()
    status, out, err = cli(*command.split())
    assert (status, out, "would overwrite" in err) == (2, "", True)
    assert contents() == before


@pytest.mark.parametrize(
    "words",
    [
        ["run", "a.mlir", "--golden", "x.npy", "-o", "x.npy"],
        ["check", "a.mlir", "-o", "new.npy", "--html", "./new.npy"],
        ["run", "a.mlir", "-o", ""],
    ],
)
def test_outputs_that_are_wrong_by_name(words):
    before = contents()
    assert cli(*words)[:2] == (2, "")
    assert contents() == before


def shell(line, **streams):
    """In a process of its own, which has real streams. `tcomp` starts the line."""
    words = ["bash", "-c", f'tcomp() {{ "$0" -m tcomp "$@"; }}; {line}', sys.executable]
    return subprocess.run(words, **streams, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_closed_pipe_changes_neither_the_verdict_nor_the_files(closed_pipe):
    Path("bad.mlir").write_text("nonsense")
    assert shell("tcomp check a.mlir bad.mlir 2>&1", stdout=closed_pipe).returncode == 2
    tcomp.compile(GRAPH).save("a.tcb")
    for flags, status in (("--golden x.npy -o y.npy", 1), ("--golden y.npy", 0)):
        done = shell(f"PYTHONUNBUFFERED=1 tcomp run a.tcb {flags}", stdout=closed_pipe)
        assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tcomp compile a.mlir --emit ttnn >/dev/full", "<stdout>: error: cannot write: No space"),
        ("tcomp run --help >&-", "<stdout>: error: cannot write"),
        ("ulimit -f 1; PYTHONUNBUFFERED=1 tcomp run --help >y", "cannot write: File too large"),
        ("tcomp opt - -o a.mlir <a.mlir", "would overwrite the standard input"),
    ],
)
def test_standard_streams_that_would_lose_data_exit_2(line, words):
    done = shell(line)
    assert (done.returncode, words in done.stderr) == (2, True)
