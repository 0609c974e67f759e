"""Random graphs on every target against the reference.

python -m tests.fuzz.differential FIRST COUNT [--quick]
"""

import gc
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

_ORDER = ("tenstorrent", "gpu", "aie")


def targets_for(number, quick):
    """One of each family, whose targets take turns. If `quick`, just one: an NPU costs the most."""
    chip, gpu, npu = (
        family[(number // 16 if quick else number) % len(family)]
        for family in map(FAMILIES.get, _ORDER)
    )
    return [([chip] * 8 + [gpu] * 7 + [npu])[number % 16]] if quick else [chip, gpu, npu]


def trial(number, quick=False):
    """Each configuration's name and worst comparison."""
    graph, arrays = Builder(number).build()
    module = load_ttir(graph)
    judge = Judge(programs(module)[0], arrays, Tolerance(), Options())
    for target in targets_for(number, quick):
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


def main(first, count, quick=None):
    gc.set_threshold(200_000)
    tally = Counter()
    for number in range(int(first), int(first) + int(count)):
        try:
            name, worst = max(
                trial(number, bool(quick)), key=lambda run: list(Verdict).index(run[1].verdict)
            )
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
    sys.exit(main(*sys.argv[1:]))
