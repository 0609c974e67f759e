"""Choosing between numpy's kernels and generated ones."""

import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import tcomp
from tcomp.runtime import engine
from tcomp.runtime.native import jit
from tests.harness import SAMPLES, cli, graph_of, normal, refusal
from tests.runtime.native.launching import kinds, needs_vectors

pytestmark = needs_vectors


def square(size, target="cpu"):
    return tcomp.compile(graph_of(lambda x: (x @ x).relu(), (size, size)), target=target)


def is_generated(binary, size):
    x = normal(size, size)
    np.testing.assert_allclose(binary.run(x)[0], np.maximum(x @ x, 0), atol=1e-3)
    return bool(kinds(binary))


@pytest.mark.parametrize(
    ("target", "size", "device", "expected"),
    [
        ("cpu", 64, "cpu", False),
        ("cpu", 256, "cpu", True),
        ("wormhole", 256, "cpu", False),
        ("wormhole", 768, "cpu", True),
        ("gfx942", 768, "cpu", True),
        ("cpu", 768, "numpy", False),
        ("wormhole", 4, "native", True),
    ],
)
def test_code_is_generated_where_it_pays(target, size, device, expected):
    assert is_generated(square(size, target).to(device), size) == expected


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
def test_a_small_binary_does_not_load_llvm(target, tmp_path):
    tcomp.compile(SAMPLES / "mlp.mlir", target=target).save(tmp_path / "a.tcb")
    script = (
        "import sys, tcomp.cli as c; c.main(['run', 'a.tcb']); sys.exit('llvmlite' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_without_llvmlite_numpy_runs(monkeypatch):
    monkeypatch.setattr(engine, "find_spec", lambda name: None)
    assert not is_generated(binary := square(256), 256)
    assert "need llvmlite" in refusal(binary.to, "native")


def test_a_processor_gets_only_instructions_that_it_has(monkeypatch):
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(jit, "supported", jit.supported.__wrapped__)
    features = {"avx2": True, "fma": True, "f16c": True, "avx512f": True, "avx512bw": False}
    monkeypatch.setattr(jit, "_host_features", lambda: features)
    binary = square(256)
    assert "lacks avx512; it has avx2" in refusal(binary.to, "native:avx512")
    assert "lacks neon" in refusal(binary.to, "native:neon")
    assert "-avx512f" in jit._host.__wrapped__(jit.supported()[0]).features
    features["fma"] = False
    assert not is_generated(binary, 256)


def test_an_unknown_device_is_refused():
    assert "unknown device 'gpu'; the devices are cpu, numpy" in refusal(square(4).to, "gpu")


def test_emit_llvm_is_one_module():
    status, text, _ = cli("compile", SAMPLES / "mlp.mlir", "--emit", "llvm")
    (module := llvm.parse_assembly(text)).verify()
    defined = [each.name for each in module.functions if not each.is_declaration]
    assert (status, defined) == (0, ["matmul0", "matmul1", "loops2"])
    assert "; " in text and "mlp.mlir:6" in text
    assert (
        "for the target cpu"
        in cli("compile", SAMPLES / "mlp.mlir", "--emit=llvm", "--target=npu1").err
    )


def test_a_profile_has_the_generated_kernels():
    out = cli("run", SAMPLES / "mlp.mlir", "--target=cpu", "--device=native", "--profile").out
    assert "ttir.linear x 2" in out and "ttir.softmax x 1" in out


def test_the_peak_counts_weights_as_they_are_held():
    graph = graph_of(lambda x: (x @ normal(64, 32)).exp(), (8, 64))
    arguments, live = 8 * 64 * 4, 2 * 8 * 32 * 4
    for options, weight in ({}, 64 * 32 * 4), ({"weight_dtype": "bfp8"}, 2 * 1088):
        (program,) = tcomp.compile(graph, target="cpu", **options).summary()["programs"]
        assert program["peak_bytes"] == {"dram": arguments + live + weight}


def test_a_program_too_large_for_this_machine_does_not_fit():
    graph = graph_of(lambda x: x.exp(), (1 << 22, 1 << 22))
    assert "does not fit cpu" in refusal(tcomp.compile, graph, target="cpu")
