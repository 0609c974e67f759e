"""SmolLM2-135M on `cpu`, beside transformers, llama.cpp and the simulated Wormhole.

    python benchmarks/language_model.py

It needs llama.cpp's programs on the PATH. Build them for this processor, as its CMake does by
default: conda-forge's have no AVX. The contenders take turns, each with OMP_NUM_THREADS threads.
tcomp and transformers are timed around `generate`, so they also start a cache and choose each
token, which `llama-bench` does not. The tables are Markdown.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import llama_cpp
import numpy as np
import torch
from timing import THREADS, disagreement, settle

import tcomp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORK = {"decode": (0, 128), "prefill, 128": (128, 0), "prefill, 512": (512, 0)}
"""Tokens to read, or to decode from an empty cache."""
CONTEXTS, POSITION = (512, 8192), 100
TURNS, CALLS = 5, 1
TOLERANCE = 0.1
"""Of the largest logit, against transformers in f32."""

Turn = Callable[[], list[float]]
"""The seconds that each of a few calls takes."""


def timed(function: Callable[[], object]) -> list[float]:
    """The first call warms up."""
    ends = []
    for _ in range(CALLS + 1):
        function()
        ends.append(time.perf_counter())
    return np.diff(ends).tolist()


def in_turns(contenders: dict[str, Turn]) -> dict[str, float]:
    """Each one's median seconds."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, turn in contenders.items():
            settle()
            times[name] += turn()
    return {name: median(each) for name, each in times.items()}


def by_tcomp(binary: tcomp.Binary, ids: np.ndarray, new: int) -> np.ndarray:
    tokens = tcomp.generate(binary, ids, max_new_tokens=new)
    if tokens.size < new:
        raise RuntimeError(f"the text ended after {tokens.size} tokens of {new}")
    return tokens


def by_transformers(model: torch.nn.Module, ids: np.ndarray, new: int) -> torch.Tensor:
    prompt, lengths = torch.tensor(ids)[None], {"min_new_tokens": new, "max_new_tokens": new}
    with torch.inference_mode():
        mask = torch.ones_like(prompt)
        return model.generate(prompt, attention_mask=mask, do_sample=False, **lengths)


def after(binary: tcomp.Binary, ids: np.ndarray) -> tuple[tcomp.Session, np.ndarray]:
    """A session that has read the first `POSITION` tokens, and its logits for the next."""
    session, arrays = binary.session(), (ids[None, :128], np.array([0]), np.array([POSITION]))
    return session, session.run(*arrays, function="prefill")[0]


def steps(binary: tcomp.Binary, ids: np.ndarray) -> list[float]:
    session, ends = after(binary, ids)[0], []
    for token in ids[POSITION:][:21]:
        session.run(token.reshape(1, 1), function="decode")
        ends.append(time.perf_counter())
    return np.diff(ends).tolist()


def rates(
    binaries: dict[str, tcomp.Binary],
    models: dict[str, torch.nn.Module],
    ids: np.ndarray,
    folder: Path,
) -> None:
    files, table = llama_cpp.models(models["transformers, bf16"].config, folder), {}
    for work, (prompt, new) in WORK.items():
        print(work, file=sys.stderr)
        how, turns = (ids[: prompt or 1], new or 1), dict[str, Turn]()
        for name, binary in binaries.items():
            turns[name] = partial(timed, partial(by_tcomp, binary, *how))
        for kind, file in files.items():
            print(" ", kind, *(best := llama_cpp.best_settings(file, prompt, new)), file=sys.stderr)
            turns[f"llama.cpp, {kind}"] = partial(llama_cpp.seconds, file, prompt, new, best, CALLS)
        for name, model in models.items() if prompt <= 128 else ():
            turns[name] = partial(timed, partial(by_transformers, model, *how))
        table[work] = {name: (prompt + new) / each for name, each in in_turns(turns).items()}

    def row(title: str, cell: Callable[[dict[str, float]], float], digits: int) -> None:
        cells = (cell(dict.fromkeys(table["decode"], np.nan) | each) for each in table.values())
        print("|", title, *("| " + ("" if np.isnan(x) else f"{x:.{digits}f}") for x in cells), "|")

    print(f"| tokens a second, {THREADS} threads |", " | ".join(WORK), "|\n|---|--:|--:|--:|")
    for name in table["decode"]:
        row(name, lambda rate, name=name: rate[name], 0)
    for title, own, others in (
        ("bf16 over transformers' bf16", "cpu, bf16", ["transformers, bf16"]),
        ("bf16 over transformers' f32", "cpu, bf16", ["transformers, f32"]),
        ("bf16 over llama.cpp's faster", "cpu, bf16", ["llama.cpp, F16", "llama.cpp, BF16"]),
        ("bfp8 over llama.cpp's Q8_0", "cpu, bfp8", ["llama.cpp, Q8_0"]),
        ("cpu over wormhole", "cpu, bf16", ["wormhole, bf16"]),
    ):
        row(title, lambda rate, own=own, others=others: rate[own] / max(map(rate.get, others)), 2)


def contexts(ids: np.ndarray) -> None:
    sources = {context: tcomp.pretrained(MODEL, context=context) for context in CONTEXTS}
    titles = " | ".join(f"context {context:,}" for context in CONTEXTS)
    print(f"\n| ms a token, from position {POSITION} | {titles} | ratio |\n|---|--:|--:|--:|")
    for target in ("cpu", "wormhole"):
        binaries = {str(n): tcomp.compile(each, target=target) for n, each in sources.items()}
        short, long = in_turns({n: partial(steps, x, ids) for n, x in binaries.items()}).values()
        print(f"| {target} | {short * 1e3:.2f} | {long * 1e3:.2f} | {long / short:.2f} |")


_PROCESS = """
import sys, time, tcomp
start = time.perf_counter()
tcomp.generate(tcomp.load(sys.argv[1]), list(range(100, 228)), max_new_tokens=2)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) / 1024)
"""


def processes(binaries: dict[str, tcomp.Binary], folder: Path) -> None:
    print("\n| a new process | file, MiB | peak, MiB | to the second token, s |\n|---|--:|--:|--:|")
    for name, binary in binaries.items():
        binary.save(file := folder / "model.tcb")
        command = [sys.executable, "-c", _PROCESS, file]
        seconds, peak = map(float, subprocess.check_output(command).split())
        print(f"| {name} | {file.stat().st_size / 2**20:.0f} | {peak:.0f} | {seconds:.1f} |")


def main() -> None:
    source = tcomp.pretrained(MODEL)
    source = replace(source, metadata={**source.metadata, "end_tokens": []})  # No text ends early.
    binaries = {
        "cpu, bf16": tcomp.compile(source, target="cpu"),
        "cpu, bfp8": tcomp.compile(source, target="cpu", weight_dtype="bfp8"),
        "wormhole, bf16": tcomp.compile(source, target="wormhole"),
    }
    exact = type(source.model).from_pretrained(MODEL, dtype=torch.float32)
    models = {"transformers, bf16": source.model, "transformers, f32": exact}
    ids = np.array(
        source.tokenizer("Once upon a time, there was a small compiler. " * 60).input_ids
    )
    with torch.inference_mode():
        expected = exact(torch.tensor(ids[None, :POSITION])).logits[:, -1].numpy()
    for binary in binaries.values():
        disagreement(after(binary, ids)[1], expected, TOLERANCE)
    with tempfile.TemporaryDirectory() as folder:
        rates(binaries, models, ids, Path(folder))
        processes(binaries, Path(folder))
    contexts(ids)


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    main()
