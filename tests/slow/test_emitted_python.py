"""Scripts on the real ttnn library, with a card or with Tenstorrent's simulator.

`TCOMP_TTNN_PYTHON` names a Python that has ttnn. docs/hardware.md says how to set one up.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tcomp.testing import assert_close
from tests.backend.python.models import MLP, MODELS, SHARDED, SINK
from tests.harness import cli

PYTHON = os.environ.get("TCOMP_TTNN_PYTHON")
HAS_DEVICE = "TT_METAL_SIMULATOR" in os.environ or Path("/dev/tenstorrent").exists()

pytestmark = pytest.mark.skipif(
    not (PYTHON and HAS_DEVICE), reason="needs TCOMP_TTNN_PYTHON, and a card or TT_METAL_SIMULATOR"
)

NO_OPEN_PORTS = {"OMPI_MCA_btl": "self", "TT_METAL_INSPECTOR": "0", "TT_METAL_INSPECTOR_RPC": "0"}
BF16_STEP = 2**-7


def assert_runs(folder, source, arrays, *flags, references=None, steps=2):
    """Within so many steps of bf16 at the size of the largest result."""
    (folder / "model.mlir").write_text(str(source))
    outcome = cli(
        "compile", folder / "model.mlir", "--emit", "python", "-o", folder / "model.py", *flags
    )
    assert outcome.status == 0, outcome.err
    np.savez(folder / "in.npz", **{f"arg{i}": array for i, array in enumerate(arrays)})
    done = subprocess.run(
        [PYTHON, "-I", "model.py", "--input", "in.npz", "-o", "out.npz"],
        cwd=folder,
        env=NO_OPEN_PORTS | dict(os.environ),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    with np.load(folder / "out.npz") as results:
        references = references or tcomp.interpret(folder / "model.mlir", *arrays)
        for result, reference in zip(results.values(), references, strict=True):
            expected = reference.astype(np.float32)
            assert_close(result, expected, atol=steps * BF16_STEP * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimized", "O0"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model(tmp_path, model, flags):
    assert_runs(tmp_path, model.source("bf16"), model.arrays("bf16"), "--no-fallback", *flags)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["folded", "repeated"])
def test_stablehlo_broadcast(tmp_path, flags):
    source = """
    func.func @main(%a: tensor<1xf32>, %b: tensor<512x512xf32>) -> tensor<512x512xf32> {
      %wide = stablehlo.broadcast_in_dim %a, dims = [1] : (tensor<1xf32>) -> tensor<512x512xf32>
      %larger = stablehlo.maximum %wide, %b : tensor<512x512xf32>
      return %larger : tensor<512x512xf32>
    }"""
    arrays = [np.float32([0.25]), np.random.default_rng(0).standard_normal((512, 512), np.float32)]
    assert_runs(tmp_path, source, arrays, "--no-fallback", *flags)


@pytest.mark.parametrize("cores", [r"\g<0>", ""], ids=["named", "chosen"])
def test_sharded_tensors(tmp_path, cores):
    source = re.sub(r",\s+core_ranges = <\[.*\]>", cores, SHARDED)
    assert_runs(tmp_path, source, [np.random.default_rng(0).standard_normal((64, 128), "f")])


@pytest.mark.parametrize("format", ["bfp8", "bfp4"])
def test_block_float_weights(tmp_path, format):
    """Against the binary, whose weights have lost the same digits."""
    graph, arrays = MLP.source("bf16"), MLP.arrays("bf16")
    expected = tcomp.compile(graph, weight_dtype=format).run(*arrays)
    assert_runs(tmp_path, graph, arrays, "--weight-dtype", format, references=expected)


def test_attention_sink(tmp_path):
    """The library's attention is good to a few percent. A sink left unscaled is off by 40."""
    assert_runs(tmp_path, SINK.source("bf16"), SINK.arrays("bf16"), "--no-fallback", steps=8)
