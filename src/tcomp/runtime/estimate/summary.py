"""The summary's keys: `estimate`, `collectives` and `tokens_per_second`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tcomp.binary.model import Package, Program
from tcomp.runtime.estimate import host, links
from tcomp.runtime.estimate.cost import GUESS, seconds_by_bound, total
from tcomp.runtime.estimate.program import costs, first_run_only, kind_of, ways_through
from tcomp.runtime.flops import loops

Summary = dict[str, Any]


def estimate_of(package: Package, program: Program) -> Summary:
    """Of one run on the device. `host_seconds` is what that leaves out."""
    each = costs(package, program)
    whole = total(each)
    return {
        "seconds": whole.seconds,
        "low": whole.low,
        "high": whole.high,
        "bound": whole.bound,
        "seconds_by_bound": seconds_by_bound(each),
        "host_seconds": whole.host,
        "unbounded_loops": _unbounded_loops(program),
    }


def _unbounded_loops(program: Program) -> int:
    """Those whose trips depend on data, and so count once."""
    own = (op for op in program.ops if op.name == "host.while")
    called = (each for op in program.ops for each in op.programs)
    unknown = sum(loops.known_trips(op, program) is None for op in own)
    return unknown + sum(map(_unbounded_loops, called))


def collectives_of(program: Program) -> dict[str, int]:
    """Those of one run, and the bytes of their results on one chip."""
    found = _collectives(program)
    return {key: found[key] for key in ("count", "bytes")}


def _collectives(program: Program) -> Counter[str]:
    found, once = Counter[str](), first_run_only(program)
    for op in (op for position, op in enumerate(program.ops) if position not in once):
        if kind_of(op) in links.RULES:
            found.update(count=1, bytes=sum(program.tensors[t].spec.nbytes for t in op.results))
        elif any(kind_of(inner) in links.RULES for p in op.programs for inner in p.walk()):
            ways = map(_in_all, ways_through(op, program))
            found.update(max(ways, key=Counter.total, default=None))
    return found


def _in_all(calls: Sequence[tuple[Program, int]]) -> Counter[str]:
    found = Counter[str]()
    for program, count in calls:
        found.update({key: count * each for key, each in _collectives(program).items()})
    return found


def tokens_per_second(decode: Program, estimate: Mapping[str, Any]) -> Summary:
    """For one user, with the cache full. The host's ops count, and so does fetching the logits."""
    logits = decode.spec(decode.outputs[0])
    waiting = estimate["host_seconds"] + host.transfer_seconds(logits.nbytes)
    return {
        "estimate": 1 / (estimate["seconds"] + waiting),
        "low": 1 / (estimate["high"] + waiting * GUESS),
        "high": 1 / (estimate["low"] + waiting / GUESS),
        "batch": logits.shape[0],
    }
