"""The folder of object code."""

import os

import numpy as np
import pytest

import tcomp
from tcomp.runtime.native import cache, jit
from tests.harness import graph_of, normal
from tests.runtime.native.launching import needs_vectors

pytestmark = needs_vectors


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "tcomp")
    return tmp_path / "tcomp" / "kernels"


@pytest.fixture
def compilations(monkeypatch):
    """Runs one kernel as a new process would, and counts how often LLVM compiled it."""
    binary, x = tcomp.compile(graph_of(lambda x: x * x + 1, (70,)), target="cpu"), normal(70)
    binary.to("native").run(x)  # The pool's own code.
    texts, compile = [], jit.object_code
    monkeypatch.setattr(
        jit, "object_code", lambda text, *how: texts.append(text) or compile(text, *how)
    )

    def run():
        jit.compiled_kernel.cache_clear()
        texts.clear()
        np.testing.assert_array_equal(binary.to("native").run(x)[0], x * x + 1)
        return len(texts)

    return run


def test_a_kernel_is_compiled_once_and_kept_private(compilations, folder):
    assert (compilations(), compilations()) == (1, 0)
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:99] + b"\xcc" + old[100:]]
)
def test_a_damaged_file_is_made_again(compilations, folder, damage):
    compilations()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (compilations(), compilations()) == (1, 0)


def test_another_version_or_processor_is_a_miss(compilations, folder, monkeypatch):
    compilations()
    monkeypatch.setattr(cache, "version", lambda: "another")
    assert compilations() == 1
    host = jit._host
    monkeypatch.setattr(jit, "_host", lambda vectors: host(vectors)._replace(name=""))
    assert (compilations(), compilations()) == (1, 0)


def test_a_file_for_another_key_is_a_miss(folder):
    cache.keep("one", b"code")
    cache._path("one").rename(cache._path("other"))
    assert cache.find("other") is None


def test_with_no_folder_it_compiles_each_time(compilations, folder):
    folder.parent.write_text("in the way")
    assert (compilations(), compilations()) == (1, 1)


def test_nothing_is_loaded_from_where_others_can_write(compilations, folder, monkeypatch):
    compilations()
    folder.chmod(0o777)
    assert compilations() == 1
    folder.chmod(0o700)
    assert compilations() == 0
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert compilations() == 1
