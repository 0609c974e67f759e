"""Random graphs on every target against the reference.

python -m tests.fuzz.differential FIRST COUNT
"""

import io
import sys
import traceback
from collections import Counter

from tcomp.binary.reader import read
from tcomp.binary.writer import write
from tcomp.driver import load_ttir, lower
from tcomp.executable import Binary
from tcomp.golden.calibrate import Judge
from tcomp.golden.compare import Tolerance, Verdict
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import clone
from tcomp.options import Options
from tcomp.targets import FAMILIES
from tests.fuzz.graphs import Builder


def targets_for(number):
    """Each family's take turns. An NPU costs three times the others together, so it comes less."""
    chips, gpus, npus = (FAMILIES[name] for name in ("tenstorrent", "gpu", "aie"))
    on_npu = [npus[number // 5 % len(npus)]] if number % 5 == 0 else []
    return [chips[number % len(chips)], gpus[number % len(gpus)], *on_npu]


def trial(number):
    """Each configuration's name and worst comparison."""
    graph, arrays = Builder(number).build()
    module = load_ttir(graph)
    judge = Judge(programs(module)[0], arrays, Tolerance(), Options())
    for target in targets_for(number):
        for optimize in (True, False):
            package = lower(clone(module), Options(target, optimize))
            if number % 9 == 0:
                write(package, stored := io.BytesIO())
                package = read(stored.getbuffer().toreadonly())
            binary = Binary(package)
            for strict in (False, True):
                results = judge(binary.run(*arrays, strict=strict))
                worst = max(results, key=lambda result: list(Verdict).index(result.verdict))
                yield f"{target}{' -O0' * (not optimize)}{' --strict' * strict}", worst


def main(first, count):
    tally = Counter()
    for number in range(first, first + count):
        try:
            name, worst = max(trial(number), key=lambda run: list(Verdict).index(run[1].verdict))
        except Exception:
            print(number, "CRASHED", traceback.format_exc(limit=-2), flush=True)
            tally["crashed"] += 1
            continue
        if worst.verdict is Verdict.FAIL:
            print(number, name, worst, flush=True)
        tally[worst.verdict.value] += 1
    print(dict(tally))
    return bool(tally["crashed"] or tally[Verdict.FAIL.value])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
