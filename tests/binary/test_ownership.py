"""A binary keeps its values, whatever becomes of the file or the arrays that it came from."""

import shutil
import tempfile

import numpy as np
import pytest

import tcomp
from tcomp.binary import pages
from tcomp.binary.detach import copying, detached
from tcomp.runtime.binary import Binary
from tests.harness import graph_of, normal, refusal

X, WEIGHT = normal(64, 64), normal(64, 64, seed=1)


def scaling(weight):
    """One weight is read by every run, and one only while the binary gets ready."""
    return graph_of(lambda x: x * weight + x._graph.constant(weight.T).T, X.shape)


@pytest.fixture(params=["in memory", "mapped", "no temporary folder"])
def _storage(request, monkeypatch, tmp_path):
    if request.param != "in memory":
        monkeypatch.setattr(pages, "SMALL", 1)
    if request.param == "no temporary folder":
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))


@pytest.mark.usefixtures("_storage")
@pytest.mark.parametrize("successor", ["other.tcb", "empty"])
def test_a_loaded_file_may_be_overwritten_in_place(successor, tmp_path):
    tcomp.compile(scaling(WEIGHT)).save(path := tmp_path / "a.tcb")
    tcomp.compile(scaling(-WEIGHT)).save(tmp_path / "other.tcb")
    (tmp_path / "empty").touch()
    original, fresh, used = path.read_bytes(), tcomp.load(path), tcomp.load(path)
    used.run(X)
    shutil.copyfile(tmp_path / successor, path)
    for binary in (fresh, used):
        binary.save(tmp_path / "again.tcb")
        assert (tmp_path / "again.tcb").read_bytes() == original
        for strict in (False, True):
            np.testing.assert_array_equal(*binary.run(X, strict=strict), X * WEIGHT + WEIGHT)


def test_an_endless_file_is_not_copied():
    assert "not a tcomp binary" in refusal(tcomp.load, "/dev/zero")


def test_a_graph_copies_its_arrays():
    graph = scaling(weight := WEIGHT.copy())
    binary = tcomp.compile(graph)
    weight[:] = 0
    for results in (binary.run(X), tcomp.compile(graph).run(X)):
        np.testing.assert_array_equal(*results, X * WEIGHT + WEIGHT)


def test_weights_copied_ahead_are_the_ones_that_a_package_gets():
    large, small = normal(600, 500), normal(500, 3)
    package = tcomp.compile(graph_of(lambda x: x @ large @ small, (2, 600)))._package
    lent = [op.attributes["value"] for op in package.programs[0].setup if "value" in op.attributes]
    expected = Binary(package).run(x := normal(2, 600))
    with copying([*lent, normal(700, 500)]) as ready:
        copy = detached(package, ready)
        assert len(ready()) == 2
    for weight in lent:
        weight.base[...] = 0
    np.testing.assert_equal(Binary(copy).run(x), expected)
    assert not Binary(package).run(x)[0].any()
