import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.harness import SAMPLES, cli, function, normal

T = "tensor<2x3xf32>"
SUBTRACT = f'%0 = "ttir.subtract"(%a, %b) : ({T}, {T}) -> {T}'
GOOD = function(f'%a: {T} {{ttir.name = "a"}}, %b: {T} {{ttir.name = "b"}}', SUBTRACT)
A, B = normal(2, 3), normal(2, 3, seed=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.mlir").write_text(GOOD)
    np.save("a.npy", A)
    np.save("b.npy", B)
    return tmp_path


BAD = {
    "syntax": (GOOD.replace("(%a, %b)", "(%a %b)"), "bad.mlir:2:25", ["expected", "%b"]),
    "unknown op": (GOOD.replace("subtract", "subtrakt"), "bad.mlir:2:7", ["ttir.subtrakt"]),
    "shapes": (
        GOOD.replace(f"%b: {T}", "%b: tensor<4xf32>").replace(f", {T})", ", tensor<4xf32>)"),
        "bad.mlir:2:1",
        ["2x3 and 4 do not broadcast"],
    ),
    "dynamic": (GOOD.replace("2x3", "?x3"), "bad.mlir:1:21", ["?x3xf32", "must be static"]),
}


@pytest.mark.parametrize("command", ["compile", "run", "check", "opt", "inspect"])
@pytest.mark.parametrize("fault", BAD)
def test_bad_sources_exit_2_with_place_rule_and_values(folder, command, fault):
    text, place, words = BAD[fault]
    (folder / "bad.mlir").write_text(text)
    status, _, err = cli(command, "bad.mlir")
    assert status == 2
    assert err.startswith(f"{place}: error: ")
    assert all(word in err for word in words)
    assert "Traceback" not in err


@pytest.mark.parametrize("emit", [[], ["--emit", "ttnn"]])
def test_a_failed_compile_leaves_the_old_output(folder, emit):
    (folder / "bad.mlir").write_text(BAD["shapes"][0])
    (folder / "out").write_text("old")
    assert cli("compile", "bad.mlir", "-o", "out", *emit).status == 2
    assert (folder / "out").read_text() == "old"


@pytest.mark.parametrize(
    ("array", "words"),
    [(normal(3, 2), "got shape (3, 2)"), (np.ones((2, 3), np.int16), "type int16")],
)
def test_a_wrong_array_names_the_argument(array, words):
    np.save("b.npy", array)
    status, _, err = cli("run", "good.mlir", "--input", "a.npy", "--input", "b.npy")
    assert status == 2
    assert err.startswith("good.mlir:1:56: error: 'b' needs 2x3xf32")
    assert words in err


def test_compile_then_run_with_each_kind_of_array_file():
    assert "good.tcb: compiled for wormhole" in cli("compile", "good.mlir").out
    np.savez("named.npz", b=B, a=A)
    save_file({"arg1": B, "a": A}, "named.safetensors")
    assert cli("run", "good.tcb", "--input", "a.npy", "--input", "b.npy", "-o", "1.npy").status == 0
    assert cli("run", "good.tcb", "--input", "named.npz", "-o", "2.safetensors").status == 0
    assert cli("run", "good.tcb", "--input", "named.safetensors", "-o", "3.npz").status == 0
    with np.load("3.npz") as third:
        results = [np.load("1.npy"), load_file("2.safetensors")["out0"], third["out0"]]
    np.testing.assert_equal(results, [A - B] * 3)


def test_values_that_differ_exit_1():
    inputs = "--input", "a.npy", "--input", "b.npy"
    np.save("golden.npy", A - B + np.float32(0.01))
    assert cli("run", "good.mlir", *inputs, "--golden", "golden.npy").status == 1
    assert cli("run", "good.mlir", *inputs, "--golden", "golden.npy", "--atol", 0.02).status == 0
    assert cli("run", "good.mlir", *inputs, "--identity").status == 1
    assert cli("run", "good.mlir", "--init", "zeros", "--identity").status == 0


def test_programs_are_numbered_across_modules(folder):
    second = GOOD.replace("subtract", "add").replace("@main", "@other")
    (folder / "two.mlir").write_text(f"module {{\n{GOOD}}}\nmodule {{\n{second}}}\n")
    assert cli("run", "two.mlir").out.count("program ") == 2
    for choice in (["--program-index", 1], ["--function", "other"]):
        assert "[[2., 2., 2.]," in cli("run", "two.mlir", "--init", "ones", *choice).out
    assert "0 @main, 1 @other" in cli("run", "two.mlir", "--program-index", 2).err


def test_check_goes_on_past_a_bad_file(folder):
    (folder / "bad.mlir").write_text(BAD["syntax"][0])
    status, out, _ = cli("check", "bad.mlir", "good.mlir")
    assert status == 2
    assert "2 files: 1 ok, 0 failed, degraded or inconclusive, 1 refused" in out


def test_inspect_says_the_same_of_a_source_and_of_its_binary():
    cli("compile", SAMPLES / "mlp.mlir")
    summary = json.loads(cli("inspect", "mlp.tcb", "--json").out)
    assert summary == json.loads(cli("inspect", SAMPLES / "mlp.mlir", "--json").out)
    (program,) = summary["programs"]
    assert program["outputs"] == [{"name": "probabilities", "shape": [32, 10], "dtype": "f32"}]
    largest = program["largest_tensors"][0]
    assert (largest["logical_bytes"], largest["stored_bytes"]) == (784 * 256 * 4, 800 * 256 * 4)
    assert "ttnn.linear" in cli("inspect", "mlp.tcb").out


def test_opt_splits_lists_and_suggests(folder):
    (folder / "parts.mlir").write_text(f"{BAD['shapes'][0]}// -----\n{GOOD}")
    status, out, err = cli("opt", "parts.mlir", "--split-input-file", "--convert-ttir-to-ttnn")
    assert (status, "ttnn.subtract" in out, "parts.mlir:2:1" in err) == (2, True, True)
    assert "IR Dump After inline" in cli("opt", "good.mlir", "--inline", "--print-ir-after-all").err
    assert "--ttnn-deallocate" in cli("opt", "--list-passes").out
    assert "did you mean --inline?" in cli("opt", "good.mlir", "--inlin").err


def test_a_bug_of_ours_exits_3(monkeypatch):
    monkeypatch.setattr("tcomp.checker.systems.lower", lambda *_: 1 / 0)
    status, _, err = cli("compile", "good.mlir")
    assert (status, "a bug in tcomp" in err) == (3, True)
