"""tcomp's `cpu` target beside its peers and tcomp's other targets, on whole models.

    python benchmarks/speed.py
    python benchmarks/speed.py --models vit --batches 1 --against onnxruntime

In a run the contenders take turns, once their results have been compared with PyTorch's. A time
is the median over the runs, and so is a ratio. Each library has OMP_NUM_THREADS threads.
The tables are Markdown, and all else goes to stderr.
"""

import argparse
import ctypes
import gc
import logging
import platform
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import torch
import transformers
from contenders import CONTENDERS, OURS, PEERS, Case
from models import MODELS
from timing import THREADS, disagreement, take_turns

TOLERANCE = {"f32": 1e-4, "bf16": 1e-1}
"""Of the largest logit. That of f32 is too small for a contender to use a narrower type."""


@dataclass
class Result:
    model: str
    batch: int
    runs: list[dict[str, float]]
    """For each run, the median seconds of each contender that did not fail."""
    failures: dict[str, str]

    def seconds(self, name: str) -> float:
        return median(run[name] for run in self.runs)

    def ratios(self, name: str, other: str) -> list[float]:
        """One for each run, or none if either contender failed."""
        return [run[name] / run[other] for run in self.runs if name in run and other in run]

    def fastest_peer(self) -> str:
        return min(PEERS.keys() & self.runs[0], key=self.seconds, default="none")

    def time(self, name: str) -> str:
        return "failed" if name in self.failures else f"{self.seconds(name) * 1e3:,.0f} ms"


def measure(case: Case, names: list[str], runs: int) -> Result:
    print(f"{case.name}, batch {case.batch}", file=sys.stderr)
    with torch.no_grad():
        expected = case.model(*case.inputs).numpy()
    functions, failures = {}, {}
    for name in names:
        start = time.perf_counter()
        try:
            function = CONTENDERS[name](case)
            error = disagreement(
                function(), expected, TOLERANCE["bf16" if "bf16" in name else "f32"]
            )
        except Exception as failure:
            if name == "cpu":
                raise
            status = failures[name] = " ".join(f"{type(failure).__name__}: {failure}".split())[:200]
        else:
            functions[name], status = function, f"agrees to {error:.0e}"
        print(f"  {name}, after {time.perf_counter() - start:.0f} s: {status}", file=sys.stderr)
    turns, calls = (2, 3) if case.batch == 1 else (1, 3)
    times = [take_turns(functions, turns, calls) for _ in range(runs)]
    return Result(case.name, case.batch, times, failures)


def print_table(
    results: list[Result], columns: dict[str, list[str]], ratios: dict[str, list[list[float]]]
) -> None:
    """A row for each result. Each column of ratios ends in its geometric mean and its largest."""
    table = {
        "model": [result.model for result in results] + ["geometric mean", "largest"],
        "batch": [str(result.batch) for result in results] + ["", ""],
        **{heading: [*cells, "", ""] for heading, cells in columns.items()},
        **{heading: ratio_cells(column) for heading, column in ratios.items()},
    }
    rule = ["---"] + ["--:"] * (len(table) - 1)
    for row in (table, rule, *zip(*table.values(), strict=True)):
        print("|", " | ".join(row), "|")
    print()


def ratio_cells(column: list[list[float]]) -> list[str]:
    """Each median with its range. A column with a gap has no mean, which would hide the gap."""
    cells = [f"{median(r):.2f} ({min(r):.2f} to {max(r):.2f})" if r else "" for r in column]
    if not all(column):
        return [*cells, "", ""]
    middles = [median(ratios) for ratios in column]
    return [*cells, f"{geometric_mean(middles):.2f}", f"{max(middles):.2f}"]


def report(results: list[Result], names: list[str]) -> None:
    def times(*names: str) -> dict[str, list[str]]:
        return {name: [result.time(name) for result in results] for name in names}

    if peers := [name for name in names if name in PEERS]:
        fastest = {"fastest peer": [result.fastest_peer() for result in results]}
        ratios = [result.ratios("cpu", result.fastest_peer()) for result in results]
        print_table(results, times("cpu", *peers) | fastest, {"cpu / fastest": ratios})
    if targets := [name for name in names if name in OURS and name != "cpu"]:
        over_cpu = {f"{name} / cpu": [r.ratios(name, "cpu") for r in results] for name in targets}
        print_table(results, times("cpu", *targets), over_cpu)
    for result in results:
        for name, reason in result.failures.items():
            print(f"- {name} failed on {result.model} at batch {result.batch}: `{reason}`")


def keep_freed_memory() -> None:
    """Or glibc unmaps large tensors, and PyTorch pays for page faults on every call.

    PyTorch's tuning guide avoids them with another malloc. This holds for every contender.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, libc = -1, -4, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(mmap_max, 0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    models = ["distilbert", "distilgpt2", "vit", "resnet50"]
    others = [name for name in CONTENDERS if name != "cpu"]
    parser.add_argument("--models", nargs="+", choices=MODELS, default=models)
    parser.add_argument("--batches", nargs="+", type=positive, default=[1, 4])
    parser.add_argument(
        "--against", nargs="+", choices=others, default=[*PEERS, "wormhole", "wormhole-bf16"]
    )
    parser.add_argument("--runs", type=positive, default=3)
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(tempfile.gettempdir(), "peers-cache"),
        help="keeps what the peers compile (default: %(default)s); empty it if a model changes",
    )
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    options = parse_arguments()
    options.cache.mkdir(parents=True, exist_ok=True)
    transformers.logging.disable_progress_bar()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(THREADS)
    keep_freed_memory()
    names, results = ["cpu", *options.against], []
    for batch in options.batches:
        for model in options.models:
            results.append(
                measure(Case(model, batch, options.cache.resolve()), names, options.runs)
            )
            gc.collect()
    print(f"Medians of {options.runs} runs on {THREADS} threads, with the range of each ratio.\n")
    report(results, names)


if __name__ == "__main__":
    main()
