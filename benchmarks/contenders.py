"""The ways to run a PyTorch model, each with the best settings that we found for it.

A contender takes a `Case`, compiles it, and returns a function that runs it once.
"""

import copy
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import iree_cpu
import numpy as np
import onnxruntime
import torch
from models import MODELS
from timing import THREADS

import tcomp

Run = Callable[[], np.ndarray]


class Case:
    """A model at one batch size, and the folder that keeps what the peers compile from it."""

    def __init__(self, name: str, batch: int, cache: Path) -> None:
        self.name, self.batch, self.cache = name, batch, cache
        self.model, self.inputs = MODELS[name](batch)
        self.arrays = [tensor.numpy() for tensor in self.inputs]

    @cached_property
    def exported(self) -> torch.export.ExportedProgram:
        return torch.export.export(self.model, self.inputs)

    def cached(self, suffix: str, write: Callable[[Path], None], *settings: object) -> Path:
        """The file that `write` makes. It is made again if a version or a setting changes."""
        key = repr((version("torch"), version("transformers"), settings))
        digest = hashlib.sha256(key.encode()).hexdigest()[:8]
        path = self.cache / f"{self.name}-{self.batch}-{digest}{suffix}"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.cache) as folder:
                write(draft := Path(folder, path.name))
                draft.rename(path)
        return path

    def onnx(self, opset: int) -> Path:
        export = partial(torch.onnx.export, opset_version=opset, external_data=False, verbose=False)
        return self.cached(".onnx", partial(export, self.model, self.inputs), opset)


def with_tcomp(case: Case, **options: str) -> Run:
    binary = tcomp.compile(case.exported, **options)
    return lambda: binary.run(*case.arrays)[0]


def with_numpy(case: Case) -> Run:
    binary = tcomp.compile(case.exported, target="cpu").to("numpy")
    return lambda: binary.run(*case.arrays)[0]


def with_eager(case: Case) -> Run:
    """Channels last, which is the layout that oneDNN's convolutions work in."""
    model = copy.deepcopy(case.model).to(memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: model(*case.inputs).numpy())


def with_inductor(case: Case) -> Run:
    """Freezing folds the batch norms and packs the weights, here for MKL.

    AOTInductor, which calls oneDNN instead, and `max_autotune`'s own matmuls were slower.
    """
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(case.cache / "inductor")
    torch.compiler.reset()
    torch._inductor.config.freezing = True
    model = torch.compile(case.model, fullgraph=True, dynamic=False)
    return torch.no_grad()(lambda: model(*case.inputs).numpy())


def with_onnxruntime(case: Case) -> Run:
    """Opset 23 keeps attention in one op. By default every fusion is on, and threads spin."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(case.onnx(23), options, ["CPUExecutionProvider"])
    feed = {port.name: array for port, array in zip(session.get_inputs(), case.arrays, strict=True)}
    return lambda: session.run(None, feed)[0]


def with_iree(case: Case) -> Run:
    """Through opset 20, as IREE cannot compile the attention op of 23."""

    def write(path: Path) -> None:
        source = path.with_suffix(".mlir")
        iree_cpu.tool("iree-import-onnx", case.onnx(20), "-o", source)
        iree_cpu.tool("iree-compile", source, *iree_cpu.TUNED, "-o", path)

    host = torch.backends.cpu.get_cpu_capability()
    path = case.cached(".vmfb", write, version("iree-base-compiler"), iree_cpu.TUNED, host)
    return iree_cpu.load(path, "main_graph", case.arrays)


PEERS: dict[str, Callable[[Case], Run]] = {
    "eager": with_eager,
    "inductor": with_inductor,
    "onnxruntime": with_onnxruntime,
    "iree": with_iree,
}
OURS: dict[str, Callable[[Case], Run]] = {
    "cpu": partial(with_tcomp, target="cpu"),
    "wormhole": partial(with_tcomp, target="wormhole"),
    "wormhole-bf16": partial(with_tcomp, target="wormhole", dtype="bf16"),
    "numpy": with_numpy,
}
CONTENDERS = OURS | PEERS
