"""Files as people save them, and outputs that are never left half written."""

import errno
import gzip
import io
import json
import pickle
import re
import zipfile

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save, save_file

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
    "colours": re.sub(r"(%\w+|tensor)", "\x1b[1;38;5;33m\\1\x1b[m\x1b[K", CLEAN).encode(),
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


def test_colours_take_up_no_column_in_an_error(tmp_path):
    errors = []
    for text in (CLEAN.encode(), SAVED["colours"]):
        (path := tmp_path / f"{len(errors)}.mlir").write_bytes(text.replace(b"softmax", b"softmin"))
        errors.append(cli("run", path).err.removeprefix(str(path)))
    assert errors[0] == errors[1] != ""
    assert str(tcomp.parse(SAVED["colours"].decode())) == str(tcomp.parse(CLEAN))


def written(write, *arrays):
    write(file := io.BytesIO(), *arrays)
    return file.getvalue()


def zipped(file, name):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"ML\xefR\x0dMLIR19", "MLIR bytecode; print it as text"),
        (b"\x10\0\0\0\x0c\0\0\0TTNN\0\0", "pass the .mlir that it was compiled from"),
        (CLEAN.encode("utf-16"), "UTF-16 text; save the file as UTF-8"),
        (CLEAN.encode("utf-16-be"), "UTF-16 text"),
        (CLEAN.encode("utf-32"), "UTF-32 text"),
        (gzip.compress(CLEAN.encode(), mtime=0), "compressed"),
        (written(np.save, [1]), "a .npy file"),
        (written(np.savez, [1]), "a .npz file"),
        (save({"w": np.zeros(1)}), "a safetensors file"),
        (written(zipped, "model/data.pkl"), "a PyTorch checkpoint"),
        (written(zipped, "model/data/weights/weight_0"), "its name must end in .pt2"),
        (written(zipped, "a.mlir"), "a zip archive"),
        (pickle.dumps({}), "a pickle"),
        (b"\x08\x0a\x12\x07pytorch", "an ONNX model"),
        (b'{\n  "model_type": "gpt2"}', "JSON"),
        (f"// café\n{CLEAN}".encode("latin-1"), "byte 0xE9 is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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


@pytest.mark.parametrize(
    ("given", "wanted"),
    [(bfloat16, "f32"), ("f2", "f32"), ("f4", "f64"), ("i4", "i64"), ("u1", "i16"), (bool, "i32")],
)
@pytest.mark.filterwarnings("error")
def test_a_narrower_array_is_widened_as_an_argument_and_as_a_golden(given, wanted, tmp_path):
    graph, array = graph_of(lambda x: x, (3,), dtype=wanted), np.array([0, 1.5, 200]).astype(given)
    for (result,) in (tcomp.compile(graph).run(array), tcomp.interpret(graph, array)):
        assert result.dtype.itemsize > array.itemsize
        assert result.tolist() == array.tolist()
    (source := tmp_path / "a.mlir").write_text(str(graph))
    np.save(tmp_path / "x.npy", array)
    save_file({"out0": array}, tmp_path / "y.safetensors")
    goldens = "--golden", tmp_path / "y.safetensors"
    status, out, err = cli("run", source, "--input", tmp_path / "x.npy", *goldens)
    assert (status, "exact" in out, err) == (0, True, "")


@pytest.mark.parametrize(("given", "wanted"), [("f2", "bf16"), ("i1", "ui32"), ("u1", "f32")])
def test_an_array_of_another_range_or_kind_is_refused(given, wanted):
    binary = tcomp.compile(graph_of(lambda x: x, (1,), dtype=wanted))
    assert f"and type {np.dtype(given)}" in refusal(binary.run, np.ones(1, given))


@pytest.fixture
def digits(tmp_path, monkeypatch):
    """A command that prints its twelve arguments in order."""
    monkeypatch.chdir(tmp_path)
    graph = tcomp.Graph()
    graph.output(graph.concat([graph.input((1,), "i32") for _ in range(12)]))
    (tmp_path / "a.mlir").write_text(str(graph))
    return lambda *files: cli("run", "a.mlir", *(f"--input={file}" for file in files))


DIGITS = np.arange(12, dtype=np.int32).reshape(12, 1)
IN_ORDER = "[ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]"


def test_arrays_that_savez_numbered_go_in_order(digits):
    np.savez("all.npz", *DIGITS)
    np.savez_compressed("first.npz", DIGITS[0], DIGITS[2], arg1=DIGITS[1])
    np.savez("rest.npz", *DIGITS[3:])
    assert IN_ORDER in digits("all.npz").out
    assert IN_ORDER in digits("first.npz", "rest.npz").out
    assert "12 arrays needed" in digits("all.npz", "rest.npz").err


def test_a_sharded_checkpoint_is_read_by_its_index(digits, tmp_path):
    (folder := tmp_path / "weights").mkdir()
    shards = {f"arg{i}": f"model-{i % 2}.safetensors" for i in range(12)}
    for part in (0, 1):
        arrays = {f"arg{i}": DIGITS[i] for i in range(part, 12, 2)}
        save_file(arrays, folder / f"model-{part}.safetensors")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    assert IN_ORDER in digits(index).out
    outcome = cli("run", "a.mlir", "--input", index, "-o", "weights/model-1.safetensors")
    assert "would overwrite the input" in outcome.err
    for wrong, words in (
        ({"weight_map": shards | {"arg0": "model-1.safetensors"}}, "no array 'arg0' here"),
        ({"weight_map": shards | {"arg0": "gone"}}, "gone: error: cannot read"),
        ({"weight_map": {"arg0": 1}}, "cannot read it as a safetensors index"),
        ([], "not a safetensors index"),
    ):
        index.write_text(json.dumps(wrong))
        status, _, err = digits(index)
        assert (status, words in err) == (2, True)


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
    def write_half(_, file, **how):
        file.write(b"half")
        raise fault

    monkeypatch.setattr("tcomp.runtime.binary.write", write_half)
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
