"""Scripts on the real ttnn library, with a card or with Tenstorrent's simulator.

`TCOMP_TTNN_PYTHON` names a Python that has ttnn. docs/hardware.md says how to set one up.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.testing import assert_close
from tests.backend.python.models import DECODE, MLP, MODELS, SHARDED, SINK
from tests.harness import cli

PYTHON = os.environ.get("TCOMP_TTNN_PYTHON")
HAS_DEVICE = "TT_METAL_SIMULATOR" in os.environ or Path("/dev/tenstorrent").exists()

pytestmark = pytest.mark.skipif(
    not (PYTHON and HAS_DEVICE), reason="needs TCOMP_TTNN_PYTHON, and a card or TT_METAL_SIMULATOR"
)

NO_OPEN_PORTS = {"OMPI_MCA_btl": "self", "TT_METAL_INSPECTOR": "0", "TT_METAL_INSPECTOR_RPC": "0"}
BF16_STEP = 2**-7


def run_python(folder, *words):
    done = subprocess.run(
        [PYTHON, "-I", *words],
        cwd=folder,
        env=NO_OPEN_PORTS | dict(os.environ),
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    with np.load(folder / "out.npz") as results:
        return list(results.values())


def results_of(source, arrays, *flags):
    """What the script of the file `source` gives."""
    folder = source.parent
    outcome = cli("compile", source, "--emit", "python", "-o", folder / "model.py", *flags)
    assert outcome.status == 0, outcome.err
    np.savez(folder / "in.npz", *arrays)
    return run_python(folder, "model.py", "--input", "in.npz", "-o", "out.npz")


def assert_runs(folder, source, arrays, *flags, references=None, steps=2):
    """Within so many steps of bf16 at the size of the largest result."""
    (path := folder / "model.mlir").write_text(str(source))
    references = references or tcomp.interpret(path, *arrays)
    for result, reference in zip(results_of(path, arrays, *flags), references, strict=True):
        expected = reference.astype(np.float32)
        assert_close(result, expected, atol=steps * BF16_STEP * np.abs(expected).max(), rtol=0)


def transformer(nn):
    layer = nn.TransformerEncoderLayer(64, 2, 128, activation="gelu", batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    for weight in encoder.parameters():  # The layers start as copies of one.
        nn.init.normal_(weight, float(weight.mean()), 0.1)
    return nn.Sequential(encoder, nn.Linear(64, 32)), (1, 32, 64)


def cnn(nn):
    def block(before, after):
        norm = nn.BatchNorm2d(after)
        nn.init.normal_(norm.running_mean, 0, 0.1)
        nn.init.uniform_(norm.running_var, 0.1, 0.5)
        return nn.Conv2d(before, after, 3, padding=1), norm, nn.ReLU(), nn.MaxPool2d(2)

    layers = *block(3, 32), *block(32, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, 10)
    return nn.Sequential(*layers), (2, 3, 16, 16)


@pytest.mark.parametrize("build", [transformer, cnn])
def test_whole_model_matches_pytorch(tmp_path, build):
    """bf16's error is taken from PyTorch: how far its own run in bf16 is from its run in f32."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with torch.no_grad():
        model, shape = build(torch.nn)
        model, x = model.eval().bfloat16().float(), torch.randn(shape).bfloat16().float()
        expected = model(x).numpy()
        model, narrow = model.bfloat16(), x.bfloat16()
        bf16_error = np.abs(model(narrow).float().numpy() - expected).max()
    torch.export.save(torch.export.export(model, (narrow,)), path := tmp_path / "model.pt2")
    (result,) = results_of(path, [x.numpy()], "--target", "blackhole", "--no-fallback")
    assert_close(result, expected, atol=3 * bf16_error, rtol=0)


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


def test_decode_with_a_mask_and_a_sink(tmp_path):
    assert_runs(tmp_path, DECODE.source("bf16"), DECODE.arrays("bf16"), "--no-fallback", steps=8)


def test_decode_for_one_user_and_one_head_of_keys(tmp_path):
    """The library would give that head every core, which is more than it can use."""
    graph, random = tcomp.Graph(), np.random.default_rng(0)
    shapes = (1, 1, 8, 64), (1, 1, 128, 64), (1, 1, 128, 64)
    q, k, v = (graph.input(shape, "bf16") for shape in shapes)
    graph.output(q.scaled_dot_product_attention_decode(k, v, graph.input((1,), "i32")))
    arrays = [random.uniform(-1, 1, shape).astype(bfloat16) for shape in shapes]
    assert_runs(tmp_path, graph, [*arrays, np.int32([100])], "--no-fallback", steps=8)


@pytest.mark.parametrize("decodes", [False, True], ids=["prefill", "decode"])
def test_a_query_that_sees_nothing_gives_zeros(tmp_path, decodes):
    graph, random = tcomp.Graph(), np.random.default_rng(0)
    query, mask = ((1, 1, 8, 32),) * 2 if decodes else ((1, 2, 32, 32), (1, 1, 32, 32))
    shapes = query, (1, 2, 32, 32), (1, 2, 32, 32), mask
    q, k, v, m = (graph.input(shape, "bf16") for shape in shapes)
    if decodes:
        graph.output(q.scaled_dot_product_attention_decode(k, v, graph.constant([31], "i32"), m))
    else:
        graph.output(q.scaled_dot_product_attention(k, v, m))
    arrays = [random.uniform(0, 1, shape).astype(bfloat16) for shape in shapes]
    arrays[3][..., 3, :] = arrays[3][..., 4, 1:] = -np.inf
    arrays[3][..., 5, :] = -1e30
    assert_runs(tmp_path, graph, arrays, "--no-fallback", steps=8)


CONVERSATION = """
import runpy, numpy as np, ttnn
forward, given = runpy.run_path("model.py")["forward"], np.load("in.npz")
ids, lengths = given["ids"], given["lengths"]
device = ttnn.open_device(device_id=0)
logits = forward(device, ids[:, :128], [0], lengths, function="prefill")
for step in range(2):
    logits += forward(device, ids[[0, 1], lengths + step, None], function="decode")
ttnn.close_device(device)
np.savez("out.npz", np.stack(logits, 1).astype(np.float32))
"""


def test_a_llama_keeps_its_caches_between_calls(tmp_path):
    """Two users at different positions, with heads and a context that fill no whole tiles."""
    torch = pytest.importorskip("torch")
    from tests.slow.language_models import VOCABULARY, saved

    folder, model = saved("llama", tmp_path / "llama")
    flags = "--batch", 2, "--context", 140, "--load-dtype", "bf16", "-o", tmp_path / "model.py"
    outcome = cli("compile", f"hf:{folder}", "--emit", "python", *flags)
    assert outcome.status == 0, outcome.err
    ids, lengths = np.random.default_rng(0).integers(0, VOCABULARY, (2, 128)), np.array([40, 7])
    np.savez(tmp_path / "in.npz", ids=ids, lengths=lengths)
    (logits,) = run_python(tmp_path, "-c", CONVERSATION)
    with torch.no_grad():
        every = model(torch.from_numpy(ids)).logits.numpy()
    expected = every[[[0], [1]], lengths[:, None] + np.arange(-1, 2)]
    assert_close(logits, expected, atol=8 * BF16_STEP * np.abs(expected).max(), rtol=0)
