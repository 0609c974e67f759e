"""The speed estimate against timings that Tenstorrent has published.

Each timing of an op becomes a program of that op, which is compiled for its device. With
--hold-out, the rates are first fitted again without it: on the other half of the rows, or on the
other runs.
"""

import argparse
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median, quantiles
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import estimate_models
import estimate_rows
from estimate_rows import Row

from tcomp.binary.model import Package
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.estimate import estimate_of
from tcomp.targets import rates

FITTED = """
    UNPACKED_BYTES MATRIX_CYCLES VECTOR_CYCLES SERIES_CYCLES NORM_CYCLES ROW_CYCLES
    GROUP_NORM_CYCLES PATCH_CYCLES TAP_CYCLES PIPELINE_CYCLES EXPOSED_SHARE DRAM_SHARE
    SHARDED_DRAM_SHARE READING_SHARE WRITING_SHARE MULTICAST_SHARE ROUND_TRIP_CYCLES REQUEST_CYCLES
    LAUNCH LINK_SHARE HANDSHAKE
""".split()  # noqa: SIM905
FACTORS = (0.5, 0.7, 0.85, 0.93, 1.08, 1.18, 1.4, 2.0)
"""What a fit tries of each rate."""
_LANGUAGE_MODELS = ("llama8b", "north", "deepseek")
_FAMILIES = {
    "ccl": "collectives",
    "conv": "convolutions",
    "eltwise": "other elementwise ops",
    "matmul": "other matmuls",
    "norm": "norms and softmax",
    "other": "pooling, sums and embedding",
    "reshard": "moves between memories",
    "shape": "reshapes, permutes and slices",
    "tilize": "to and from tiles",
}


class Case(NamedTuple):
    row: Row
    package: Package


class Result(NamedTuple):
    row: Row
    ratio: float
    """Of the estimate to the timing."""
    is_in_range: bool
    width: float
    """Of `high` to `low`."""


def published(corpus: Path, kind: str) -> list[Row]:
    rows = map(json.loads, (corpus / "timings/timings.jsonl").read_text().splitlines())
    return [row for row in rows if row["kind"] == kind and "suspect" not in row]


def cases(rows: Sequence[Row], folder: Path) -> Iterator[Case]:
    source, device = folder / "op.mlir", folder / "device.toml"
    for row in rows:
        if call := estimate_rows.call(row):
            source.write_text(estimate_rows.text(row, call))
            device.write_text(estimate_rows.device(row))
            yield Case(row, lower(load_ttir(source), Options(target=str(device))))


def result(case: Case) -> Result:
    found, timing = estimate_of(case.package, case.package.programs[0]), case.row["ns"] * 1e-9
    seconds, low, high = (found[key] for key in ("seconds", "low", "high"))
    return Result(case.row, seconds / timing, low <= timing <= high, high / low if low else 1.0)


def _loss(training: Sequence[Case]) -> float:
    return fmean(abs(math.log(result(case).ratio or 1)) for case in training)


def _bearing_on(name: str, all_cases: Sequence[Case]) -> list[Case]:
    """The cases whose estimates a rate changes."""
    found = []
    for factor in (FACTORS[0], FACTORS[-1]):
        with patch.object(rates, name, getattr(rates, name) * factor):
            found.append([result(case).ratio for case in all_cases])
    return [case for case, a, b in zip(all_cases, *found, strict=True) if a != b]


def fitted(training: dict[str, list[Case]]) -> dict[str, float]:
    """One rate after another takes the value that best suits the cases that bear on it."""
    found: dict[str, float] = {}
    for name, touched in training.items():
        losses = {}
        for value in (getattr(rates, name) * factor for factor in (1.0, *FACTORS)):
            with patch.multiple(rates, **found, **{name: value}):
                losses[value] = _loss(touched)
        found[name] = min(losses, key=losses.get)
    return found


def _run(row: Row) -> str:
    """Runs of one model, or from one report, count as one."""
    return row["run"].split("_")[0]


def held_out(all_cases: Sequence[Case], by: str) -> Iterator[Result]:
    """A case is skipped if it needs a rate that only those left out with it bear on."""
    folds = {
        id(case): _run(case.row) if by == "runs" else i % 2 for i, case in enumerate(all_cases)
    }
    bearing = {name: _bearing_on(name, all_cases) for name in FITTED}
    for fold in sorted(set(folds.values())):
        training = {name: [c for c in bearing[name] if folds[id(c)] != fold] for name in FITTED}
        skipped = {id(case) for name in FITTED if not training[name] for case in bearing[name]}
        tested = [case for case in all_cases if folds[id(case)] == fold and id(case) not in skipped]
        with patch.multiple(rates, **fitted({name: c for name, c in training.items() if c})):
            results = list(map(result, tested))
        yield from results


def groups(results: Sequence[Result]) -> dict[str, list[Result]]:
    found = defaultdict(list)
    for each in results:
        family, run = each.row["family"], _run(each.row)
        if family == "matmul" and run in ("gemm", *_LANGUAGE_MODELS):
            family = "large matmuls" if run == "gemm" else "language models' matmuls"
        found["`exp`" if run == "exp" else _FAMILIES.get(family, family)].append(each)
    return {**dict(sorted(found.items())), "all": list(results)}


def error(results: Sequence[Result]) -> float:
    return median(abs(each.ratio - 1) for each in results)


def in_range(results: Sequence[Result]) -> float:
    return fmean(each.is_in_range for each in results)


def print_ops(results: Sequence[Result]) -> None:
    print("| ops | timings | median error | 90th percentile | in range | high / low |")
    print("|---|---|---|---|---|---|")
    for name, group in groups(results).items():
        worst = quantiles((abs(each.ratio - 1) for each in group), n=10, method="inclusive")[-1]
        print(
            f"| {name} | {len(group)} | {error(group):.0%} | {worst:.0%} "
            f"| {in_range(group):.0%} | {median(each.width for each in group):.1f} |"
        )


def print_models(rows: Sequence[Row], folder: Path, whole: bool) -> None:
    print("| model | system | written by | published | estimate | ratio |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        if model := estimate_models.MODELS.get(row["model"]):
            rate = estimate_models.decode_rate(model, row["device"], folder, whole)
            ours = "{estimate:.1f} ({low:.1f} to {high:.1f})".format(**rate)
            print(
                f"| {row['model']} | {row['device']} | {row['stack']} | {row['value']:.1f} "
                f"| {ours} | {rate['estimate'] / row['value']:.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("ops", "models"))
    parser.add_argument("--corpus", type=Path, default=os.environ.get("TCOMP_CORPUS"))
    parser.add_argument("--hold-out", choices=("rows", "runs"))
    parser.add_argument("--whole", action="store_true", help="compile all of a model's layers")
    args = parser.parse_args()
    if args.corpus is None:
        parser.error("give --corpus, or set TCOMP_CORPUS")
    with TemporaryDirectory() as folder:
        if args.kind == "models":
            print_models(published(args.corpus, "model"), Path(folder), args.whole)
        else:
            found = list(cases(published(args.corpus, "op"), Path(folder)))
            print_ops(list(held_out(found, args.hold_out) if args.hold_out else map(result, found)))


if __name__ == "__main__":
    main()
