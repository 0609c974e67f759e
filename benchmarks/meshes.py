"""What simulating several chips costs, beside simulating one.

    python benchmarks/meshes.py [--cpu-time] [MODEL ...]

Each model generates in f32, on a system and on `wormhole`, in fresh processes with an empty cache
of kernels. One compiles the model and generates; another only loads the binary and generates, so
that PyTorch's memory hides nothing. The tokens must be equal. The table is Markdown, and each cell
is the system's figure, one chip's, and their ratio.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMAS = {
    "llama-64": (64, 2),
    "llama-256": (256, 4),
    "llama-512": (512, 2),
    "llama-1024": (1024, 4),
}
"""Random ones, by their hidden size and layers."""
PROMPT, NEW, CONTEXT, CALLS = 24, 32, 256, 5
COLUMNS = {
    "first": "first `generate`, s",
    "later": "later ones, s",
    "process": "whole process, s",
    "peak": "its peak, MiB",
    "loaded": "peak from a file, MiB",
}

Figures = dict[str, Any]


def save_llama(name: str, folder: Path) -> None:
    import torch
    import transformers

    (hidden, layers), _ = LLAMAS[name], torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=8 * hidden - 3,
        hidden_size=hidden,
        intermediate_size=3 * hidden,
        num_hidden_layers=layers,
        num_attention_heads=(heads := max(hidden // 64, 8)),
        num_key_value_heads=heads // 2,
        initializer_range=2 * hidden**-0.5,
        eos_token_id=None,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def peak() -> float:
    """MiB. `ru_maxrss` would count the process that started this one."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def generating(binary: Any, clock: Callable[[], float]) -> tuple[float, list[int]]:
    import tcomp

    start = clock()
    tokens = tcomp.generate(binary, [100 + 17 * i for i in range(PROMPT)], NEW)
    return clock() - start, tokens[0].tolist()


def from_source(model: str, target: str, path: str, clock: Callable[[], float]) -> Figures:
    start = clock()
    import tcomp

    binary = tcomp.compile(tcomp.pretrained(model, context=CONTEXT, dtype="f32"), target=target)
    first, tokens = generating(binary, clock)
    figures = {"first": first, "process": clock() - start, "peak": peak(), "tokens": tokens}
    figures["later"] = min(generating(binary, clock)[0] for _ in range(CALLS))
    binary.save(path)
    return figures


def from_file(path: str, clock: Callable[[], float]) -> Figures:
    import tcomp

    generating(tcomp.load(path), clock)
    return {"loaded": peak()}


def measured(model: str, target: str, flags: list[str]) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.tcb"
        for i, job in enumerate(([model, target, path], [path])):
            command = [sys.executable, __file__, *flags, "--job", *job]
            fresh = os.environ | {"XDG_CACHE_HOME": f"{folder}/kernels{i}"}
            output = subprocess.check_output(command, env=fresh, text=True)
            figures |= json.loads(output.splitlines()[-1])
    return figures


def row(name: str, model: str, system: str, flags: list[str]) -> str:
    many, one = (measured(model, target, flags) for target in (system, "wormhole"))
    if many["tokens"] != one["tokens"]:
        raise SystemExit(f"{name} gives {many['tokens']} on {system}, and {one['tokens']} on one")
    cells = (f"{many[key]:.4g} / {one[key]:.4g} = {many[key] / one[key]:.2f}" for key in COLUMNS)
    return f"| {name} | `{system}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=["smollm2", *LLAMAS], metavar="MODEL")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--job", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    if args.job:
        print(json.dumps((from_source if len(args.job) > 1 else from_file)(*args.job, clock)))
        return
    flags = ["--cpu-time"] * args.cpu_time
    print(f"| model | system | {' | '.join(COLUMNS.values())} |\n|{'---|' * (len(COLUMNS) + 2)}")
    for name in args.models:
        if name == "smollm2":
            print(row("SmolLM2-135M", SMOL, "n300", flags), flush=True)
            continue
        with tempfile.TemporaryDirectory() as folder:
            save_llama(name, Path(folder))
            print(row(name, folder, "t3000", flags), flush=True)


if __name__ == "__main__":
    main()
