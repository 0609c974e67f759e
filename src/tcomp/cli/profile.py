"""Where a run spends its time."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tcomp.binary.model import Op
from tcomp.core.errors import Location
from tcomp.runtime.summary import shown_name

_LISTED = 15


def profile(
    timings: Sequence[tuple[Op, float]], runs: int, target: str, on_cuda: bool
) -> list[str]:
    by_name = defaultdict[str, float](float)
    by_place = defaultdict[tuple[str, Location], float](float)
    for op, seconds in timings:
        name = shown_name(target, op)
        by_name[name] += seconds / runs
        by_place[name, op.location] += seconds / runs
    total, counts = sum(by_name.values()), Counter(shown_name(target, op) for op, _ in timings)

    def row(seconds: float, subject: str) -> str:
        return f"    {seconds * 1e3:9.3f} ms {seconds / total:6.1%}  {subject}".rstrip()

    names = sorted(by_name, key=by_name.__getitem__, reverse=True)
    places = sorted(by_place, key=by_place.__getitem__, reverse=True)[:_LISTED]
    where = "each launched alone" if on_cuda else "on this CPU, which says nothing of a device"
    return [
        f"  {total * 1e3:.3f} ms in kernels {where}. By op:",
        *(row(by_name[name], f"{name} x {counts[name] // runs}") for name in names),
        "  by source line:",
        *(row(by_place[name, at], f"{name}  {at}  {at.provenance}") for name, at in places),
    ]
