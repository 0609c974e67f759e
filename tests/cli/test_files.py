"""Files as people save them, and outputs that are never left half written."""

import errno
import pickle
import zipfile

import numpy as np
import pytest

import tcomp
from tests.harness import SAMPLES, cli, graph_of, normal, refusal

CLEAN = (SAMPLES / "mlp.mlir").read_text()
BANNER = (
    "// -----// IR Dump After Canonicalizer (canonicalize) ('builtin.module' operation) //----- //"
)
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace("  ", "\t").encode(),
    "accents": f"// Größe: café ☕\n{CLEAN}".encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "banner": f"{BANNER}\r\nmodule {{\n{CLEAN}}}\n\n\n".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_the_result_is_that_of_a_clean_file(how, tmp_path):
    path = tmp_path / "modèle (1).mlir"
    path.write_bytes(SAVED[how])
    assert cli("run", path) == cli("run", SAMPLES / "mlp.mlir")


def test_names_with_accents_come_back(tmp_path):
    (tmp_path / "a.mlir").write_text(
        CLEAN.replace("@mlp", '@"réseau"').replace("probabilities", "é/../x"), "utf-8"
    )
    assert (
        "@réseau"
        in cli("run", tmp_path / "a.mlir", "--function", "réseau", "-o", tmp_path / "a.npz").out
    )
    with np.load(tmp_path / "a.npz") as saved:
        assert list(saved) == ["é/../x"]


def test_several_dumps_are_several_programs(tmp_path):
    (tmp_path / "log.mlir").write_bytes(SAVED["banner"] * 2)
    assert cli("check", tmp_path / "log.mlir").out.count("@mlp ok") == 2


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"ML\xefR\x0dMLIR19", "MLIR bytecode; print it as text"),
        (b"\x10\0\0\0\x0c\0\0\0TTNN\0\0", "pass the .mlir that it was compiled from"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (f"// café\n{CLEAN}".encode("latin-1"), "byte 0xE9 is not UTF-8"),
    ],
)
@pytest.mark.parametrize("command", ["run", "check", "inspect"])
def test_other_formats_say_what_to_do(tmp_path, command, data, words):
    (tmp_path / "model").write_bytes(data)
    status, _, err = cli(command, tmp_path / "model")
    assert (status, words in err) == (2, True)


X = normal(6, 4)
FORMS = [np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2], X[::-1].copy()[::-1]]


@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
@pytest.mark.parametrize("strict", [False, True])
def test_arrays_in_any_memory_order(target, strict):
    binary = tcomp.compile(
        graph_of(lambda x: (x @ x.T, x.reshape(-1), x + 1), X.shape), target=target
    )
    for array in FORMS:
        for got, clean in zip(binary.run(array, strict=strict), binary.run(X), strict=True):
            tcomp.testing.assert_close(got, clean)


def test_numpys_default_types_convert_with_a_warning_unless_that_loses_values():
    binary = tcomp.compile(graph_of(lambda x: -x, (2,), dtype="i32"))
    with pytest.warns(match="converted from int64 to int32"):
        assert binary.run(np.int64([1, 2]))[0].tolist() == [-1, -2]
    assert "cannot hold 4294967296" in refusal(binary.run, np.int64([1, 2**32]))
    assert "type int32, got shape (2,) and type float64" in refusal(binary.run, np.ones(2))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_arrays_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([Trap()]), allow_pickle=True)
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Trap()))
    for name in ("objects.npy", "pickle.npy"):
        assert cli("run", SAMPLES / "mlp.mlir", "--input", tmp_path / name).status == 2


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 2)]
)
def test_an_interrupt_or_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, fault, status):
    def write_half(_, file):
        file.write(b"half")
        raise fault

    monkeypatch.setattr("tcomp.executable.write", write_half)
    (tmp_path / "a.tcb").write_text("old")
    assert cli("compile", SAMPLES / "mlp.mlir", "-o", tmp_path / "a.tcb").status == status
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.tcb", "old")]


@pytest.fixture
def integers(tmp_path):
    (tmp_path / "a.mlir").write_text(str(graph_of(lambda x: x, (2,), dtype="i32")))
    return tmp_path / "a.mlir"


@pytest.mark.parametrize(("first", "status"), [(0, 0), (2**32, 1)])
def test_an_int64_golden_is_compared_by_value(integers, first, status, tmp_path):
    np.save(tmp_path / "g.npy", np.array([first, 1]))
    assert cli("run", integers, "--init=arange", "--golden", tmp_path / "g.npy").status == status


def test_files_that_only_look_like_arrays(integers, tmp_path):
    np.save(npy := tmp_path / "a.npy", np.arange(2))
    npy.write_bytes(npy.read_bytes().replace(b"(2,)", b"(2, "))
    with zipfile.ZipFile(npz := tmp_path / "a.npz", "w") as archive:
        archive.writestr("out0", "text")
    for path, words in {npy: "cannot read it as .npy", npz: "'out0' is not an array"}.items():
        assert cli("run", integers, "--golden", path).err.startswith(f"{path}: error: {words}")


def test_a_name_too_long_for_the_system():
    assert cli("run", "x" * 300).status == 2


def test_a_bad_flag_is_refused_before_the_run(integers):
    assert cli("run", integers, "--identity", "--pcc=7")[:2] == (2, "")
