"""Random graphs on every target, each checked as `tcomp check` would.

python -m tests.fuzz.differential FIRST COUNT [--quick] [--device native] [--dtype bf16] ...
python -m tests.fuzz.differential FIRST COUNT --device emulator --target sm_80 [--layers]
python -m tests.fuzz.differential FIRST COUNT --mesh 2x3
"""

import argparse
import gc
import sys
import traceback
import warnings
from collections import Counter

import numpy as np

from tcomp.checker.compare.arrays import Tolerance, Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.examination import examine
from tcomp.core.options import Options
from tcomp.ir.functions import input_names, programs
from tcomp.ir.rewrite import clone
from tcomp.ir.types import spec_of
from tcomp.pipelines.driver import load_ttir
from tcomp.targets import FAMILIES
from tests.fuzz.graphs import Builder
from tests.fuzz.layers import Layers

_ORDER = ("tenstorrent", "gpu", "aie", "cpu")


def targets_for(number, quick):
    """One of each family, whose targets take turns. If `quick`, just one: an NPU costs the most."""
    chip, gpu, npu, cpu = (
        family[(number // 16 if quick else number) % len(family)]
        for family in map(FAMILIES.get, _ORDER)
    )
    turns = [chip] * 6 + [cpu] * 4 + [gpu] * 5 + [npu]
    return [turns[number % 16]] if quick else [chip, gpu, npu, cpu]


def cuts_for(number, module):
    """Each axis of a mesh cuts some dimension of each argument, of any size, or copies it."""
    random, (function,) = np.random.default_rng(number), programs(module)
    ranks = [spec_of(argument).rank for argument in function.args]
    return {
        name: [None if dim < 0 else dim for dim in random.integers(-1, rank, 2).tolist()]
        for name, rank in zip(input_names(function), ranks, strict=True)
    }


def trial(number, quick=False, drawn=False, device="cpu", targets=None, layers=False, **options):
    """Each configuration's name and report. With `drawn`, on arguments that tcomp draws."""
    graph, arrays = (Layers if layers else Builder)(number).build()
    module = load_ttir(graph)
    if options.get("mesh"):
        targets, options["shard"] = targets or ["wormhole"], cuts_for(number, module)
    for target in targets or targets_for(number, quick):
        has_blocks = target in (*FAMILIES["tenstorrent"], "cpu")
        chosen = options if has_blocks else {**options, "weight_dtype": None}
        for optimize in (True, False):
            asked = Options(target, optimize, **chosen)
            compiled = Compilation(clone(module), asked, Tolerance(), device)
            has_strict = device == "cpu" and not target.startswith(("npu", "cpu"))
            for strict in (False, True)[: 1 + has_strict]:
                report = examine(compiled, 0, None if drawn else arrays, strict=strict).report
                yield f"{target}{' -O0' * (not optimize)}{' --strict' * strict}", report


def main():
    parser = argparse.ArgumentParser()
    for name in ("first", "count"):
        parser.add_argument(name, type=int)
    for name in ("--quick", "--drawn", "--layers", "--narrow", "--verbose"):
        parser.add_argument(name, action="store_true")
    for name in ("--dtype", "--weight-dtype", "--mesh"):
        parser.add_argument(name)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--target", action="append", dest="targets")
    options = vars(parser.parse_args())
    first, count, verbose = map(options.pop, ("first", "count", "verbose"))
    gc.set_threshold(200_000)
    warnings.filterwarnings("ignore", "--weight-dtype changes nothing")
    tally = Counter()
    for number in range(first, first + count):
        try:
            name, worst = max(trial(number, **options), key=lambda run: run[1].verdict.severity)
        except Exception:
            print(number, "CRASHED", traceback.format_exc(limit=-2), flush=True)
            tally["crashed"] += 1
            continue
        if worst.verdict is Verdict.FAIL or (verbose and worst.verdict is not Verdict.PASS):
            print(number, name, worst, flush=True)
        tally[worst.verdict.value] += 1
    print(dict(tally))
    return bool(tally["crashed"] or tally[Verdict.FAIL.value])


if __name__ == "__main__":
    sys.exit(main())
