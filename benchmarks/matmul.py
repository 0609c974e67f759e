"""The generated matmul against the processor's peak, and against PyTorch's with narrow weights.

python benchmarks/matmul.py
"""

import ctypes
import os
from collections.abc import Callable

import numpy as np
import torch
from timing import THREADS, medians

import tcomp
from tcomp.core.dtypes import DType
from tcomp.runtime.engine import required_vectors
from tcomp.runtime.native import jit
from tcomp.runtime.native.ir import Builder

MATMULS = [
    (128, 768, 768),
    (128, 768, 3072),
    (128, 3072, 768),
    (197, 768, 3072),
    (1024, 1024, 1024),
]
"""Rows, depth and columns."""
MATRIX = (32768, 2048)
"""As PyTorch holds it, and far larger than any cache."""


def peak() -> tuple[Callable[[], object], int]:
    """Independent chains of FMAs with no loads, and the FLOPs of one call."""
    vectors, steps, fn = required_vectors(), 1_000_000, Builder()
    chains, lanes = vectors.registers * 3 // 4, vectors.lanes
    memory = fn.scratch()
    a, b, *sums = (memory.at(i * lanes).load(lanes) for i in range(chains + 2))
    sums = fn.fold(steps, lambda _, totals: [a.call("fma", b, x) for x in totals], sums)
    for i, total in enumerate(sums):
        memory.at((i + 2) * lanes).store(total)
    code, zeros = (
        jit.compiled(fn.text(), fn.text, vectors),
        np.zeros((chains + 2) * lanes, np.float32),
    )
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)
    return lambda: function(code.address)(0, 0, zeros.ctypes.data), 2 * lanes * chains * steps


def layer(weight: np.ndarray, rows: int, **options: object) -> Callable[[], object]:
    graph, dtype = tcomp.Graph(), DType.of(weight.dtype)
    graph.output(graph.input((rows, weight.shape[1]), dtype).linear(weight, transpose_b=True))
    binary = tcomp.compile(graph, target="cpu", **options)
    x = np.random.default_rng(0).standard_normal((rows, weight.shape[1])).astype(weight.dtype)
    return lambda: binary.run(x)


def matmuls() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    spin, flops = peak()
    print("| f32, one thread | GFLOP/s | of the peak |\n|---|--:|--:|")
    for rows, depth, columns in MATMULS:
        run = layer(torch.randn(columns, depth).numpy(), rows)
        seconds = medians(75, peak=spin, tcomp=run)
        rate, most = 2 * rows * depth * columns / seconds["tcomp"], flops / seconds["peak"]
        print(f"| {rows} x {depth} x {columns} | {rate / 1e9:.0f} | {rate / most:.0%} |")


def matrix_vector(threads: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    weight, x = torch.randn(MATRIX).bfloat16(), torch.randn(1, MATRIX[1]).bfloat16()
    stored = weight.view(torch.int16).numpy().view(DType.BF16.numpy)
    calls = {
        "PyTorch, bf16": lambda: torch.nn.functional.linear(x, weight),
        "bf16": layer(stored, 1),
        "bfp8": layer(stored, 1, weight_dtype="bfp8"),
        "bfp4": layer(stored, 1, weight_dtype="bfp4"),
    }
    seconds = medians(45, **calls)
    print(f"\n| {MATRIX[1]} x {MATRIX[0]}, threads: {threads} | ms | of PyTorch's |\n|---|--:|--:|")
    for name, each in seconds.items():
        print(f"| {name} | {each * 1e3:.2f} | {each / seconds['PyTorch, bf16']:.2f} |")


if __name__ == "__main__":
    matmuls()
    for count in dict.fromkeys((1, THREADS)):
        matrix_vector(count)
