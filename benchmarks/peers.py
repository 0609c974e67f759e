"""tcomp beside PyTorch eager, XLA and IREE, on the same work in one run.

    python benchmarks/peers.py [PART ...]

The parts are compile, targets, start, encoder, check, models, products, scale and memory.
Each figure is a ratio of medians, and each result is first compared with its peer's.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import medians

import tcomp
from tcomp.checker.inputs import generate
from tcomp.runtime.footprint import working_bytes
from tcomp.runtime.kernels.contraction import linear

ENCODER = Path(__file__).with_name("encoder12.mlir")
SAMPLE = Path(__file__).parents[1] / "samples/mlp.mlir"
BIN = Path(sys.executable).parent
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
_LAYOUT_OPS = ("deallocate", "to_layout", "to_device", "from_device", "to_memory_config")
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def process(*words: object) -> Callable[[], object]:
    return lambda: subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)


def peak_bytes(*words: object) -> int:
    """From a small process in between: a child of this one would inherit its peak."""
    command = [sys.executable, "-c", _MEASURE, *map(str, words)]
    return 1024 * int(subprocess.check_output(command))


def report(what: str, times: dict[str, float]) -> None:
    ours = times["tcomp"]
    peers = (
        f"{k} {t * 1e3:,.0f} ms, ratio {ours / t:.2f}" for k, t in times.items() if k != "tcomp"
    )
    print(f"{what}: tcomp {ours * 1e3:,.0f} ms; {'; '.join(peers)}", flush=True)


def agree(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def iree_compile() -> Callable[[], object]:
    return process(BIN / "iree-compile", ENCODER, *IREE_FLAGS, "-o", "encoder.vmfb")


def iree_function() -> Callable[..., object]:
    from iree import runtime

    return runtime.load_vm_flatbuffer_file("encoder.vmfb", driver="local-task").main


def arguments(binary: tcomp.Binary) -> list[np.ndarray]:
    return generate(binary._package.programs[0])


def compile_() -> None:
    ours = process(BIN / "tcomp", "compile", ENCODER, "-o", "encoder.tcb")
    report("compile the encoder, as a process", medians(12, tcomp=ours, IREE=iree_compile()))
    ops = tcomp.load("encoder.tcb").summary()["programs"][0]["ops"]
    left = sum(count for name, count in ops.items() if not name.endswith(_LAYOUT_OPS))
    print(f"  it leaves {left} ops besides layout changes and deallocates")


def encoder() -> None:
    import jax
    from iree import runtime
    from jax.extend import backend

    arrays = arguments(binary := tcomp.compile(ENCODER))
    iree_compile()()
    client = backend.get_backend("cpu")
    xla = client.compile_and_load(ENCODER.read_text(), client.devices()[:1])
    for_xla = [jax.device_put(array) for array in arrays]
    iree = iree_function()
    for_iree = [runtime.asdevicearray(iree._device, array) for array in arrays]
    runs = {
        "tcomp": lambda: binary.run(*arrays)[0],
        "XLA": lambda: np.asarray(xla.execute(for_xla)[0]),
        "IREE": lambda: iree(*for_iree).to_host(),
    }
    for run in runs.values():
        agree(runs["tcomp"](), run())
    report("run the encoder", medians(36, **runs))


def models() -> None:
    import torch
    from models import MODELS

    def ratio(name: str, batch: int) -> float:
        model, inputs = MODELS[name](batch)
        binary = tcomp.compile(torch.export.export(model, inputs))
        arrays = [tensor.numpy() for tensor in inputs]
        with torch.no_grad():
            agree(binary.run(*arrays)[0], model(*inputs).numpy())
            times = medians(
                36 // batch, tcomp=lambda: binary.run(*arrays), PyTorch=lambda: model(*inputs)
            )
        report(f"run {name}, batch {batch}", times)
        return times["tcomp"] / times["PyTorch"]

    for batch in (1, 4):
        ratios = [ratio(name, batch) for name in ("distilbert", "distilgpt2", "vit", "resnet50")]
        print(f"  geometric mean at batch {batch}: {statistics.geometric_mean(ratios):.2f}")
    ratio("llama", 1)


def products() -> None:
    """The floor under `models`: DistilBERT's matmuls alone, in each library's BLAS."""
    import torch

    layer = [(768, 768)] * 4 + [(3072, 768), (768, 3072)]
    weights = [torch.randn(shape) for shape in layer * 6]
    for rows in (128, 512):
        pairs = [(torch.randn(rows, weight.shape[1]), weight) for weight in weights]
        arrays = [(x.numpy(), weight.numpy()) for x, weight in pairs]
        ours = partial(each, partial(linear, transpose_a=False, transpose_b=True), arrays)
        times = medians(36, tcomp=ours, PyTorch=partial(each, torch.nn.functional.linear, pairs))
        report(f"DistilBERT's matmuls alone, {rows} rows", times)


def each(function: Callable[..., object], pairs: list[tuple[Any, Any]]) -> None:
    for pair in pairs:
        function(*pair)


def check() -> None:
    binary, compile_once = tcomp.compile(ENCODER), iree_compile()

    def with_iree() -> None:
        compile_once()
        iree_function()(*arguments(binary)).to_host()

    times = medians(3, tcomp=process(BIN / "tcomp", "check", ENCODER), IREE=with_iree)
    report("check the encoder, against IREE compiling it, drawing inputs and running once", times)


def chain(count: int) -> Path:
    """Residual blocks of five ops."""
    graph = tcomp.Graph()
    x, weight = graph.input((64, 64)), graph.input((64, 64))
    for _ in range(count // 5):
        x = x + (x @ weight).tanh().T * x
    graph.output(x)
    Path(f"{count}.mlir").write_text(str(graph))
    return Path(f"{count}.mlir")


def scale() -> None:
    small, large = ([BIN / "tcomp", "compile", chain(count)] for count in (5_000, 50_000))
    times = medians(1, small=process(*small), large=process(*large))
    sizes = peak_bytes(*small), peak_bytes(*large)
    slower, larger = times["large"] / times["small"], sizes[1] / sizes[0]
    print(f"compile 50,000 ops: {times['large']:.1f} s, ratio to 5,000 ops {slower:.1f}")
    print(f"  {sizes[1] >> 20} MiB, ratio {larger:.1f}")


def logical_bytes(binary: tcomp.Binary) -> int:
    """The weights, the arguments and the most activations live at once, with no padding."""
    (program,) = binary._package.programs
    stored = (op.results[0] for op in program.setup if op.name == "ttnn.constant")
    given = (*stored, *(port.tensor for port in program.inputs))
    return sum(program.tensors[n].spec.nbytes for n in given) + working_bytes(
        replace(program, setup=())
    )


def memory() -> None:
    import torch
    from models import MODELS

    tcomp.compile(SAMPLE).save("small.tcb")
    idle = peak_bytes(BIN / "tcomp", "run", "small.tcb")
    sources = {
        name: torch.export.export(*MODELS[name]()) for name in ("distilbert", "vit", "resnet50")
    }
    for name, source in {"the encoder": ENCODER, **sources}.items():
        (binary := tcomp.compile(source)).save("model.tcb")
        needed = logical_bytes(binary)
        used = peak_bytes(BIN / "tcomp", "run", "model.tcb") - idle
        print(f"peak memory of {name}: {used >> 20} MiB, ratio to its tensors {used / needed:.2f}")


def targets() -> None:
    """How much longer the encoder takes to compile for a GPU or an NPU than for Wormhole."""
    names = ("wormhole", "gfx942", "npu2")
    command = (BIN / "tcomp", "compile", ENCODER, "-o", "encoder.tcb", "--target")
    ways = {
        "as a process": {name: process(*command, name) for name in names},
        "warm": {name: partial(tcomp.compile, ENCODER, target=name) for name in names},
    }
    for way, functions in ways.items():
        times = medians(21, **functions)
        ratios = ", ".join(f"{name} {times[name] / times['wormhole']:.2f}" for name in names[1:])
        print(f"compile the encoder, {way}: wormhole {times['wormhole']:.2f} s; ratios {ratios}")


def start() -> None:
    tcomp.compile(SAMPLE).save("small.tcb")
    ours, floor = (
        process(BIN / "tcomp", "run", "small.tcb"),
        process(sys.executable, "-c", "import numpy"),
    )
    report("run a small binary, as a process", medians(30, tcomp=ours, **{"import numpy": floor}))


if __name__ == "__main__":
    parts = {
        f.__name__.rstrip("_"): f
        for f in (compile_, targets, start, encoder, check, models, products, scale, memory)
    }
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{os.cpu_count()} threads, for every library")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in sys.argv[1:] or parts:
            parts[part]()
