"""tcomp's kernels beside PyTorch's on an NVIDIA GPU, in bf16, on random data.

    python benchmarks/cuda_speed.py
    python benchmarks/cuda_speed.py --cases distilbert-32 --targets sm_90a --kernels
    python benchmarks/cuda_speed.py --dry-run

Every call goes from host arrays to host arrays, and its wall time is that of the whole. Its device
time is between events, from when the arguments are on the GPU to when the result is ready there.
The contenders take turns, once their results have been compared with PyTorch's in f32. Times are
medians, and ratios are to PyTorch under a CUDA graph. The tables are Markdown.
"""

import argparse
import copy
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
import torch
import transformers
from timing import disagreement

import tcomp
from tcomp.runtime.devices.gpu.cuda import Cuda, card, driver
from tcomp.runtime.devices.gpu.emulator import Emulator
from tcomp.runtime.native.gpu.device import Call

Contender = Callable[[], np.ndarray]

BASELINE = "PyTorch, CUDA graph"
_HEAD_START = 400_000
"""Cycles that the GPU idles before a timed span, while the host queues the work: about 0.2 ms."""


class Case(NamedTuple):
    model: torch.nn.Module
    inputs: list[np.ndarray]
    tolerance: float
    """Of the largest value of the result."""
    flops: int = 0
    """Of a case that is one matmul."""


class Matmul(torch.nn.Module):
    def __init__(self, weight: torch.Tensor | None = None) -> None:
        super().__init__()
        self.weight = None if weight is None else torch.nn.Parameter(weight)

    def forward(self, a: torch.Tensor, b: torch.Tensor | None = None) -> torch.Tensor:
        return a @ (self.weight if b is None else b)


class Encoder(torch.nn.Module):
    """It gives every token's state, so that no part of the last layer can be left out."""

    def __init__(self, config: transformers.DistilBertConfig) -> None:
        super().__init__()
        self.model = transformers.DistilBertModel(config)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


def matmul(is_tiny: bool, has_weight: bool) -> Case:
    size = 64 if is_tiny else 4096
    a, b = (torch.randn(size, size).bfloat16() for _ in range(2))
    model, inputs = (Matmul(b), [a]) if has_weight else (Matmul(), [a, b])
    return Case(model, [to_array(x) for x in inputs], 1e-2, 2 * size**3)


def distilbert(is_tiny: bool, batch: int) -> Case:
    """Sentences are padded, so that the mask matters."""
    tiny = {"vocab_size": 64, "n_layers": 1, "n_heads": 2, "dim": 32, "hidden_dim": 64}
    config = transformers.DistilBertConfig(**tiny if is_tiny else {})
    batch, length = (min(batch, 2), 16) if is_tiny else (batch, 128)
    tokens = torch.randint(config.vocab_size, (batch, length))
    mask = torch.arange(length) < torch.randint(length // 2, length, (batch, 1))
    return Case(Encoder(config).bfloat16().eval(), [tokens.numpy(), mask.long().numpy()], 5e-2)


CASES = {
    "matmul-weight": partial(matmul, has_weight=True),
    "matmul-arguments": partial(matmul, has_weight=False),
    "distilbert-1": partial(distilbert, batch=1),
    "distilbert-32": partial(distilbert, batch=32),
}


def to_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().view(torch.int16).numpy().view(ml_dtypes.bfloat16)


class Stopwatch:
    """Times the spans of device work inside a call. In a dry run, by the host's clock."""

    def __init__(self, is_dry: bool) -> None:
        self.is_dry, self.splits = is_dry, False
        self._spans: list[tuple[str, Callable[[], float]]] | None = None

    @contextmanager
    def span(self, name: str = "", stream: int = 0) -> Iterator[None]:
        if self._spans is None:
            yield
        elif self.is_dry:
            start = time.perf_counter()
            yield
            self._spans.append((name, partial(float, time.perf_counter() - start)))
        else:
            begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            on = torch.cuda.ExternalStream(stream) if stream else torch.cuda.current_stream()
            with torch.cuda.stream(on):
                torch.cuda._sleep(_HEAD_START)
            begin.record(on)
            yield
            end.record(on)
            self._spans.append((name, lambda: begin.elapsed_time(end) / 1e3))

    def spans(self, contender: Contender, splits: bool = False) -> list[tuple[str, float]]:
        """The name and seconds of each in one call. With `splits`, each kernel of ours is one."""
        spans = self._spans = []
        self.splits = splits
        try:
            contender()
        finally:
            self._spans, self.splits = None, False
        if not self.is_dry:
            torch.cuda.synchronize()
        return [(name, seconds()) for name, seconds in spans]

    @contextmanager
    def watching_tcomp(self) -> Iterator[None]:
        kind = Emulator if self.is_dry else Cuda
        record = kind.record

        def timed(device: Cuda, calls: Sequence[Call]) -> Callable[[], None]:
            whole, parts = [("", record(device, calls))], []

            def start() -> None:
                if self.splits and not parts:
                    parts.extend((label(call), record(device, [call])) for call in calls)
                for name, part in parts if self.splits else whole:
                    with self.span(name, 0 if self.is_dry else device.context.stream):
                        part()

            return start

        with mock.patch.object(kind, "record", timed):
            yield


def label(call: Call) -> str:
    entry = call.entry
    return f"{entry.name} | {entry.blocks} | {entry.threads} | {entry.shared_bytes}"


def eager(model: torch.nn.Module, case: Case, watch: Stopwatch) -> Contender:
    def run() -> np.ndarray:
        inputs = [to_tensor(x).to("cpu" if watch.is_dry else "cuda") for x in case.inputs]
        with watch.span():
            result = model(*inputs)
        return to_array(result)

    return run


def graphed(model: torch.nn.Module, case: Case, watch: Stopwatch) -> Contender:
    if watch.is_dry:
        return eager(model, case, watch)
    inputs = [to_tensor(x).cuda() for x in case.inputs]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            model(*inputs)
    with torch.cuda.graph(graph, stream=side, capture_error_mode="relaxed"):
        result = model(*inputs)

    def run() -> np.ndarray:
        for resident, x in zip(inputs, case.inputs, strict=True):
            resident.copy_(to_tensor(x))
        with watch.span():
            graph.replay()
        return to_array(result)

    return run


def ours(program: object, target: str, case: Case, watch: Stopwatch) -> Contender:
    binary = tcomp.compile(program, target=target).to("emulator" if watch.is_dry else "cuda")
    return lambda: binary.run(*case.inputs)[0]


def in_f32(model: torch.nn.Module, case: Case, device: str) -> np.ndarray:
    inputs = [to_tensor(x).to(device) for x in case.inputs]
    widened = [x.float() if x.is_floating_point() else x for x in inputs]
    return copy.deepcopy(model).float()(*widened).cpu().numpy()


def agreeing(name: str, case: Case, targets: list[str], watch: Stopwatch) -> dict[str, Contender]:
    """One that fails or disagrees is reported, and left out."""
    device = "cpu" if watch.is_dry else "cuda"
    program = torch.export.export(case.model, tuple(map(to_tensor, case.inputs)))
    model = copy.deepcopy(case.model).to(device)
    expected, contenders = in_f32(model, case, device), {}
    makers = {BASELINE: partial(graphed, model), "PyTorch, eager": partial(eager, model)}
    makers |= {target: partial(ours, program, target) for target in targets}
    for who, make in makers.items():
        start = time.perf_counter()
        try:
            contender = make(case, watch)
            error = max(disagreement(contender(), expected, case.tolerance) for _ in range(2))
        except Exception as failure:
            status = f"FAILED: {type(failure).__name__}: {failure}"
        else:
            contenders[who], status = contender, f"agrees to {error:.0e}"
        seconds = time.perf_counter() - start
        print(f"{name}, {who}, after {seconds:.0f} s: {status}", file=sys.stderr)
    return contenders


class Times(NamedTuple):
    device: float
    wall: float
    launches: int


def take_turns(contenders: dict[str, Contender], watch: Stopwatch, rounds: int) -> dict[str, Times]:
    samples = defaultdict(list)
    for _ in range(rounds):
        for who, contender in contenders.items():
            spans, start = watch.spans(contender), time.perf_counter()
            contender()
            wall = time.perf_counter() - start
            samples[who].append((sum(seconds for _, seconds in spans), wall, len(spans)))
    return {who: Times(*map(median, zip(*taken, strict=True))) for who, taken in samples.items()}


def kernels(contender: Contender, watch: Stopwatch, rounds: int) -> dict[str, list[float]]:
    """The seconds of each call of each kernel, with the costliest kernel first."""
    times = defaultdict(list)
    for spans in zip(*(watch.spans(contender, splits=True) for _ in range(rounds)), strict=True):
        times[spans[0][0]].append(median(seconds for _, seconds in spans))
    return dict(sorted(times.items(), key=lambda item: -sum(item[1])))


def measure(name: str, options: argparse.Namespace, watch: Stopwatch) -> tuple[list[str], bool]:
    """Its rows of the table, and whether every contender has one."""
    torch.manual_seed(0)
    case = CASES[name](options.dry_run)
    contenders = agreeing(name, case, options.targets, watch)
    times, rows = take_turns(contenders, watch, options.rounds), []
    base = times.get(BASELINE, Times(np.nan, np.nan, 0))

    def on_device(who: str, seconds: float) -> str:
        rate = f"{case.flops / seconds / 1e12:.0f}" if case.flops else ""
        return f"| {name} | {who} | {seconds * 1e3:.3f} | {seconds / base.device:.2f} | {rate} |"

    for who, (device, wall, launches) in times.items():
        whole = f"{who}, in {launches:.0f} graphs" if launches > 1 else who
        rows.append(f"{on_device(whole, device)} {wall * 1e3:.2f} | {wall / base.wall:.2f} |")
        if who not in options.targets or not (case.flops or options.kernels):
            continue
        each = kernels(contenders[who], watch, min(options.rounds, 7))
        if case.flops and each:
            rows.append(f"{on_device(f'{who}, longest kernel', max(map(max, each.values())))} | |")
        if options.kernels:
            print(f"\n| {name}, {who} | blocks | threads | shared bytes | calls | µs each | µs |")
            print("|---" + "|--:" * 6 + "|")
            for kernel, calls in each.items():
                total = sum(calls) * 1e6
                print(f"| {kernel} | {len(calls)} | {total / len(calls):.1f} | {total:.1f} |")
    return rows, len(contenders) == 2 + len(options.targets)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--targets", nargs="+", choices=card.NEEDS, help="default: each that the GPU runs")
    add("--rounds", type=int, default=15, choices=range(1, 1000), metavar="N")
    add("--kernels", action="store_true", help="time each kernel too, in a launch of its own")
    add("--dry-run", action="store_true", help="tiny sizes on the emulator, to test this script")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    if options.dry_run:
        machine, chips, options.rounds = "A dry run, whose times mean nothing", ["sm_80"], 1
    else:
        try:
            gpu = card.find(driver.load(), 0, "sm_80")
        except tcomp.Error as error:
            sys.exit(str(error))
        machine, chips = gpu.name, gpu.chips
    options.targets = options.targets or chips
    watch = Stopwatch(options.dry_run)
    with torch.no_grad(), watch.watching_tcomp():
        results = [measure(name, options, watch) for name in options.cases]
    print(f"\n{machine}. PyTorch {torch.__version__}. Medians of {options.rounds} calls.\n")
    print("| case | contender | device ms | ratio | TFLOP/s | wall ms | ratio |")
    print("|---|---" + "|--:" * 5 + "|")
    print("\n".join(row for rows, _ in results for row in rows))
    return 0 if all(is_whole for _, is_whole in results) else 1


if __name__ == "__main__":
    sys.exit(main())
