"""Whether a binary fits, what takes the room, and how long a context a language model can have."""

from typing import Any

from tcomp.binary.model import Package
from tcomp.core.errors import byte_size
from tcomp.layout.mesh import Mesh
from tcomp.runtime.audit import Audit, total
from tcomp.runtime.usage import Allocation, Usage, memory_name

SMALLEST_SYSTEM = "smallest_system"
"""In the metadata of a package that does not fit, once one has been looked for."""

_STEP = 128
"""Tokens. A context that is offered is whole chunks of a prompt, and so whole tiles."""
_SLACK = 64 << 10
"""Bytes by which a cache may be rounded up, to as many pages in each bank."""
_ON_HOST = {
    False: "state, which stays in the host's memory with the ops that read it.",
    True: "cache, which stays in the host's memory with the attention.\n"
    "The device attends in bf16 (--load-dtype bf16), for a batch of up to 64.",
}


def sizes(package: Package, audit: Audit) -> dict[str, Any]:
    """The summary's keys for all the programs together."""
    peaks = [(str(space), peak) for usage in audit.usages for space, peak in usage.peaks.items()]
    most = {space: max(p.bytes for other, p in peaks if other == space) for space, _ in peaks}
    weights, state = total(audit.weights), total(audit.state)
    found = {
        "fits": audit.fits,
        "mesh": list(package.mesh),
        "peak_bytes": most,
        "capacity_bytes": {space: peak.capacity for space, peak in peaks},
        "weight_bytes": weights,
        "state_bytes": state + total(audit.state_on_host),
        "state_on_host_bytes": total(audit.state_on_host),
        "activation_bytes": max(most.get("dram", 0) - weights - state, 0),
    }
    if (system := package.metadata.get(SMALLEST_SYSTEM)) is not None:
        found[SMALLEST_SYSTEM] = system or None
    if type(context := package.metadata.get("context")) is int and context > 0 and audit.usages:
        limit = package.metadata.get("max_context", context)
        longest = min(_longest(usage, audit, context, limit) for usage in audit.usages)
        found |= {"context": context, "max_context": limit, "longest_context": longest}
    return found


def _longest(usage: Usage, audit: Audit, context: int, limit: int) -> int:
    """Never too long: what may grow with the context is taken to, and only caches to shrink.

    A cache on the host counts as if it were on the device, since no host's memory is known.
    """
    if any(peak.bytes > peak.capacity for space, peak in usage.peaks.items() if space != "dram"):
        return 0
    peak, state = usage.peaks["dram"], total(audit.state) + total(audit.state_on_host)
    growing = state + (_others_that_grow(usage, audit, context) if usage.fits else 0)
    room = peak.capacity - peak.bytes - total(audit.state_on_host) - _SLACK * len(audit.state)
    if not growing:
        return limit if usage.fits else 0
    longest = (context + context * room // growing) // _STEP * _STEP
    return min(max(longest, context if usage.fits else 0), max(limit, context))


def _others_that_grow(usage: Usage, audit: Audit, context: int) -> int:
    """At most the bytes, at one time, of masks, scores and tables of positions."""
    lasting = {id(held) for held in (*usage.weights.values(), *usage.state.values())}
    passing = (held for held in usage.allocations if id(held) not in lasting)
    activations = usage.peaks["dram"].bytes - total(audit.weights) - total(audit.state)
    scores = total(held for held in passing if _spans(held, context))
    tables = (held for held in audit.weights if not held.tensor.spec.dtype.is_float)
    return min(scores, activations) + total(held for held in tables if _spans(held, context))


def _spans(held: Allocation, context: int) -> bool:
    """The first of several axes is a batch's rows, which may happen to be as many."""
    shape = held.tensor.spec.shape
    return context in (shape[1:] or shape)


def in_words(summary: dict[str, Any]) -> str:
    """
    >>> print(in_words({
    ...     "target": "n150", "fits": True, "mesh": [1, 1], "peak_bytes": {"dram": 7 << 20},
    ...     "capacity_bytes": {"dram": 12 << 30}, "weight_bytes": 4 << 20, "state_bytes": 2 << 20,
    ...     "state_on_host_bytes": 0, "activation_bytes": 1 << 20,
    ...     "context": 2048, "max_context": 8192, "longest_context": 8192,
    ... }))
    It fits n150: it needs 7.0 MiB of DRAM, and there is 12.0 GiB.
      weights      4.0 MiB  4,194,304 bytes
      cache        2.0 MiB  2,097,152 bytes, for a context of 2,048 tokens
      activations  1.0 MiB  1,048,576 bytes
    The longest context that fits is 8,192 tokens, which is the model's own limit.
    """
    peak, capacity = summary["peak_bytes"], summary["capacity_bytes"]
    short = [space for space in peak if peak[space] > capacity[space]] or ["dram"]
    needs = "; and ".join(_need(space, peak[space], capacity[space]) for space in short)
    verdict = "fits" if summary["fits"] else "does not fit"
    mesh = Mesh(*summary["mesh"])
    who = "it" if mesh.size == 1 else f"each of its {mesh.size} chips ({mesh})"
    lines = [f"It {verdict} {summary['target']}: {who} needs {needs}.", *_parts(summary)]
    if on_host := _cache_on_host(summary):
        size = byte_size(on_host) + " a chip" * (mesh.size > 1)
        lines.append(f"That leaves out {size} of {_ON_HOST['context' in summary]}")
    if "context" in summary:
        lines.append(_context(summary))
    if SMALLEST_SYSTEM in summary:
        lines.append(elsewhere(summary[SMALLEST_SYSTEM], "context" in summary))
    return "\n".join(lines)


def elsewhere(system: str | None, is_language_model: bool) -> str:
    if system:
        return f"The smallest system that it fits is {system} (--target {system})."
    remedy = "--weight-dtype" if is_language_model else "--weight-dtype, and --shard with a mesh"
    return f"As it is, it fits none of Tenstorrent's systems; see {remedy}."


def _need(space: str, peak: int, capacity: int) -> str:
    show = "{:,} bytes".format if byte_size(peak) == byte_size(capacity) else byte_size
    where = memory_name(space) + " on one core" * space.startswith("l1")
    return f"{show(peak)} of {where}, and there is {show(capacity)}"


def _parts(summary: dict[str, Any]) -> list[str]:
    note = f", for a context of {summary['context']:,} tokens" if "context" in summary else ""
    rows = [
        ("weights", summary["weight_bytes"], ""),
        ("cache" if "context" in summary else "state", summary["state_bytes"], note),
        ("activations", summary["activation_bytes"], ""),
    ]
    short, exact = (max(len(show(n)) for _, n, _ in rows) for show in (byte_size, "{:,}".format))
    return [
        f"  {name:<11}  {byte_size(size):>{short}}  {size:>{exact},} bytes{note}"
        for name, size, note in rows
        if size or name != "state"
    ]


def _cache_on_host(summary: dict[str, Any]) -> int:
    """Not if it is a mere counter."""
    size: int = summary["state_on_host_bytes"]
    return size if size * 1000 > summary["state_bytes"] else 0


def _context(summary: dict[str, Any]) -> str:
    longest = summary["longest_context"]
    if 0 < longest < summary["max_context"] and _cache_on_host(summary):
        return f"A context of {longest:,} tokens fits, and a longer one may, if the host has room."
    if longest:
        why = ", which is the model's own limit" * (longest == summary["max_context"])
        return f"The longest context that fits is {longest:,} tokens{why}."
    if summary["weight_bytes"] > summary["capacity_bytes"]["dram"]:
        return "No context fits, since the weights alone do not; see --weight-dtype."
    return "The weights alone fit; try a shorter --context, or a smaller --batch."
