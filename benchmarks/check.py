"""The check from both sides: does it pass correct programs, and fail those with a planted bug?

python benchmarks/check.py [--bugs N] [--first SEED] [--models NAME...] [--precisions NAME...]

For each model and precision, bugs are planted until N have changed their own op's result by 2%.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from planted_bugs import KINDS, PASSES, Bug, FaultyPass, faulty_kernel
from xdsl.dialects.builtin import ModuleOp

import tcomp
from tcomp.checker.compare.arrays import Tolerance, Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.examination import examine
from tcomp.core.dtypes import Array
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir

PRECISIONS: dict[str, dict[str, Any]] = {
    "f32": {},
    "bf16": {"dtype": "bf16"},
    "bfp8": {"dtype": "bf16", "weight_dtype": "bfp8"},
}
SIGNIFICANT = 0.02

Model = tuple[Any, list[Array]]


class _Weights:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def __call__(self, *shape: int, deviation: float = 0.2, mean: float = 0.0) -> Array:
        return self._random.normal(mean, deviation, shape).astype(np.float32)


def transformer(layers: int = 12, tokens: int = 32, width: int = 128, heads: int = 4) -> Model:
    """With its attention spelt out, as exporters leave it."""
    graph, draw = tcomp.Graph(), _Weights()
    mask = np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)

    def dense(x: Any, columns: int) -> Any:
        weight = graph.constant(draw(rows := x.shape[-1], columns, deviation=rows**-0.5))
        return x.linear(weight, draw(columns))

    def norm(x: Any) -> Any:
        return x.layer_norm(draw(width, mean=1), draw(width))

    x = graph.input((1, tokens, width))
    for _ in range(layers):
        h = norm(x)
        q, k, v = (dense(h, width).reshape(1, tokens, heads, -1).permute(0, 2, 1, 3) for _ in "qkv")
        weights = (q @ k.transpose() * (width // heads) ** -0.5 + mask).softmax(-1)
        x = x + dense((weights @ v).permute(0, 2, 1, 3).reshape(1, tokens, width), width)
        x = x + dense(dense(norm(x), 4 * width).gelu(), width)
    graph.output(norm(x))
    return graph, [draw(1, tokens, width, deviation=1)]


def cnn() -> Model:
    """Eight residual blocks with batch norm, in four stages, and a classifier."""
    graph, draw = tcomp.Graph(), _Weights()

    def convolved(x: Any, channels: int, size: int = 3, stride: int = 1) -> Any:
        weight = draw(channels, x.shape[-1], size, size, deviation=(x.shape[-1] * size**2) ** -0.5)
        y = x.conv2d(weight, draw(channels), stride=stride, padding=size // 2)
        statistics = (draw(channels, mean=mean) for mean in (1, 0, 0, 1))
        return y.batch_norm_inference(*statistics, axis=3)

    x = convolved(graph.input((2, 32, 32, 3)), 16).relu()
    for channels in (16, 16, 32, 32, 64, 64, 128, 128):
        stride = channels // x.shape[-1]
        y = convolved(convolved(x, channels, stride=stride).relu(), channels)
        x = (y + (x if stride == 1 else convolved(x, channels, 1, stride))).relu()
    graph.output(x.mean((1, 2)).linear(draw(128, 10, deviation=0.1), draw(10)))
    return graph, [draw(2, 32, 32, 3, deviation=1)]


def distilgpt2() -> Model:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    text = "A compiler that says ok must mean it, whatever the precision that it was asked to use."
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval()
    return torch.export.export(model, (ids,)), [ids.numpy()]


MODELS: dict[str, Callable[[], Model]] = {f.__name__: f for f in (transformer, cnn, distilgpt2)}


class Outcome(NamedTuple):
    seed: int
    place: str
    bug: Bug
    verdict: Verdict


class Subject:
    """One model in one precision."""

    def __init__(self, module: ModuleOp, inputs: Sequence[Array], precision: str) -> None:
        self._module, self._inputs, self._options = module, inputs, PRECISIONS[precision]
        self._correct = self._compiled()

    def _compiled(self, passes: Any = ()) -> Compilation:
        return Compilation(self._module, Options(passes=passes, **self._options), Tolerance())

    def verdict(self, compilation: Compilation | None = None) -> Verdict:
        return examine(compilation or self._correct, 0, self._inputs).report.verdict

    def outcomes(self, first: int) -> Iterator[Outcome]:
        """Passes and kernels take turns, and so do the kinds. Some kinds suit no op of a model."""
        for seed in count(first):
            bug = Bug(KINDS[seed % len(KINDS)], chance := random.Random(seed))
            if seed % 2:
                place = chance.choice(PASSES)
                spoilt = self._compiled({place: FaultyPass(bug, self._inputs)})
                verdict = self.verdict(spoilt) if bug.op else None
            else:
                with faulty_kernel(bug, self._correct.package.programs[0]):
                    if bug.op and self._correct.is_generated:
                        self._correct.binary.to("numpy").run(*self._inputs)  # To measure it.
                    place, verdict = "a kernel", self.verdict() if bug.op else None
            if verdict:
                yield Outcome(seed, place, bug, verdict)


def planted(subject: Subject, bugs: int, first: int = 0) -> Iterator[Outcome]:
    for outcome in subject.outcomes(first):
        yield outcome
        if not (bugs := bugs - (outcome.bug.change >= SIGNIFICANT)):
            return


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bugs", type=int, default=70)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=list(PRECISIONS))
    args = parser.parse_args()
    totals = {precision: Counter[tuple[bool, bool]]() for precision in args.precisions}
    false_alarms = 0
    for name in args.models:
        source, inputs = MODELS[name]()
        module = load_ttir(source)
        for precision in args.precisions:
            subject, tally = Subject(module, inputs, precision), Counter[tuple[bool, bool]]()
            false_alarms += (unspoilt := subject.verdict()) is not Verdict.PASS
            for seed, place, bug, verdict in planted(subject, args.bugs, args.first):
                tally[bug.change >= SIGNIFICANT, verdict is Verdict.FAIL] += 1
                if verdict is not Verdict.FAIL:
                    print(f"  {verdict}: {seed}, {bug.kind} {bug.change:.1e} in {place}, {bug.op}")
            print(f"{name}, {precision}: {unspoilt} with no bug; {_rates(tally)}", flush=True)
            totals[precision] += tally
    for precision, tally in totals.items():
        print(f"{precision}: {_rates(tally)}")
    missed = any(t[True, False] > 0.01 * (t[True, False] + t[True, True]) for t in totals.values())
    return bool(false_alarms or missed)


def _rates(tally: Counter[tuple[bool, bool]]) -> str:
    large, small = (
        f"{tally[big, True]} of {tally[big, True] + tally[big, False]}" for big in (1, 0)
    )
    return f"FAILED {large} bugs of 2% or more, and {small} smaller ones"


if __name__ == "__main__":
    sys.exit(main())
