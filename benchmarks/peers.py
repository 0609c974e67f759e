"""tcomp beside IREE, XLA and `torch.export`, on the same work in one run.

    python benchmarks/peers.py [PART ...]

The parts are compile, warm, export, targets, start, encoder, check, scale, memory and generation.
Each result is first compared with its peer's. `speed.py` times whole models.
"""

import contextlib
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import TypeVar
from unittest import mock

import iree_cpu
import numpy as np
from timing import THREADS, disagreement, medians

import tcomp
from tcomp.checker.inputs import generate
from tcomp.runtime.footprint import working_bytes

T = TypeVar("T")

ENCODER = Path(__file__).with_name("encoder12.mlir")
SAMPLE = Path(__file__).parents[1] / "samples/mlp.mlir"
BIN = Path(sys.executable).parent
_LAYOUT_OPS = ("deallocate", "to_layout", "to_device", "from_device", "to_memory_config")
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_FIRST_RUN = """
import time, tcomp
from tcomp.runtime import execute, machine
from tcomp.runtime.engine import Engine

package = tcomp.load("model.tcb")._package
marks, ready = [time.perf_counter()], execute.for_numpy

def mark(*arguments):  # By then LLVM is imported, ops are fused, and all the code is loaded.
    marks.append(time.perf_counter())
    return ready(*arguments)

execute.for_numpy = mark
machine.machine_for(package, package.programs[0]).prepare(False, Engine.of("cpu", "cpu"))
print(marks[1] - marks[0], time.perf_counter() - marks[1])
"""


def process(*words: object) -> Callable[[], object]:
    return lambda: subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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


def iree_compile(flags: tuple[str, ...] = iree_cpu.DEFAULT) -> Path:
    """The default flags are for timing the compiler, and the tuned ones for timing its code."""
    iree_cpu.tool("iree-compile", ENCODER, *flags, "-o", "encoder.vmfb")
    return Path("encoder.vmfb")


def arguments(binary: tcomp.Binary) -> list[np.ndarray]:
    return generate(binary._package.programs[0])


def compile_() -> None:
    ours = process(BIN / "tcomp", "compile", ENCODER, "-o", "encoder.tcb")
    report("compile the encoder, as a process", medians(12, tcomp=ours, IREE=iree_compile))
    ops = tcomp.load("encoder.tcb").summary()["programs"][0]["ops"]
    left = sum(count for name, count in ops.items() if not name.endswith(_LAYOUT_OPS))
    print(f"  it leaves {left} ops besides layout changes and deallocates")


def warm() -> None:
    from jax.extend import backend

    client, text = backend.get_backend("cpu"), ENCODER.read_text()
    times = medians(
        21,
        tcomp=partial(tcomp.compile, ENCODER),
        XLA=lambda: client.compile_and_load(text, client.devices()[:1]),
    )
    report("compile the encoder, again in the same process", times)


def export_and_compile(name: str) -> tuple[float, float]:
    """The seconds that each takes. Both import much on first use, so that is done beforehand."""
    import torch
    from models import language_model

    ours = (module.name for module in pkgutil.walk_packages(tcomp.__path__, "tcomp."))
    for module in ("torch._dynamo", "torch.export._trace", *ours):
        if not module.endswith("__main__"):
            import_module(module)
    example = language_model(name)
    start = time.perf_counter()
    exported = torch.export.export(*example)
    middle = time.perf_counter()
    tcomp.compile(exported)
    return middle - start, time.perf_counter() - middle


def export() -> None:
    """What tcomp adds to the wait for `torch.export`, in a fresh process each time."""
    for name in ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        theirs, ours = zip(
            *(in_new_process(export_and_compile, name) for _ in range(3)), strict=True
        )
        report(f"compile {name}", {"tcomp": median(ours), "torch.export": median(theirs)})


def encoder() -> None:
    import jax
    from jax.extend import backend

    binaries = {name: tcomp.compile(ENCODER, target=name) for name in ("cpu", "wormhole")}
    arrays = arguments(binaries["wormhole"])
    client = backend.get_backend("cpu")
    xla = client.compile_and_load(ENCODER.read_text(), client.devices()[:1])
    for_xla = [jax.device_put(array) for array in arrays]
    runs = {
        "tcomp": lambda: binaries["cpu"].run(*arrays)[0],
        "tcomp for wormhole": lambda: binaries["wormhole"].run(*arrays)[0],
        "XLA": lambda: np.asarray(xla.execute(for_xla)[0]),
        "tuned IREE": iree_cpu.load(iree_compile(iree_cpu.TUNED), "main", arrays),
    }
    expected = runs["XLA"]()
    for run in runs.values():
        disagreement(run(), expected, tolerance=1e-3)
    report("run the encoder on `cpu`", medians(36, **runs))


def check() -> None:
    binary = tcomp.compile(ENCODER)

    def with_iree() -> None:
        iree_cpu.load(iree_compile(), "main", arguments(binary))()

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
    names = ("distilbert", "distilgpt2", "vit", "resnet50")
    sources = {name: torch.export.export(*MODELS[name]()) for name in names}
    for name, source in {"the encoder": ENCODER, **sources}.items():
        (binary := tcomp.compile(source, target="cpu")).save("model.tcb")
        needed = logical_bytes(binary)
        with empty_cache():
            for cache in ("empty", "full"):
                used = peak_bytes(BIN / "tcomp", "run", "model.tcb") - idle
                ratio = f"ratio to its tensors {used / needed:.2f}"
                print(f"peak memory of {name}, cache {cache}: {used >> 20} MiB, {ratio}")


@contextlib.contextmanager
def empty_cache() -> Iterator[None]:
    """Of generated kernels, for the processes that start meanwhile."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=folder),
    ):
        yield


def generation() -> None:
    import torch
    from models import MODELS, language_model

    examples = {name: MODELS[name] for name in ("distilbert", "distilgpt2", "vit", "resnet50")}
    examples["SmolLM2"] = partial(language_model, "HuggingFaceTB/SmolLM2-135M-Instruct")
    for name, example in examples.items():
        tcomp.compile(torch.export.export(*example()), target="cpu").save("model.tcb")
        runs = []
        for _ in range(3):
            with empty_cache():
                command = [sys.executable, "-c", _FIRST_RUN]
                runs.append([subprocess.check_output(command).split() for _ in ("empty", "full")])
        (code, _), (cached, weights) = np.median(np.array(runs).astype(float), axis=0)
        print(
            f"{name}: code {code:.2f} s, or {cached:.2f} s from the cache; weights {weights:.2f} s"
        )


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
    floor = process(sys.executable, "-c", "import numpy")
    for target in ("wormhole", "cpu"):
        tcomp.compile(SAMPLE, target=target).save("small.tcb")
        times = medians(
            30, tcomp=process(BIN / "tcomp", "run", "small.tcb"), **{"import numpy": floor}
        )
        report(f"run a small {target} binary, as a process", times)


if __name__ == "__main__":
    parts = {
        f.__name__.rstrip("_"): f
        for f in (compile_, warm, export, targets, start, encoder, check, scale, memory, generation)
    }
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{THREADS} threads, for every library")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in sys.argv[1:] or parts:
            parts[part]()
