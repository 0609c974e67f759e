"""Collectives, each bound by the busiest link between two chips."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import permutations

from tcomp.layout.mesh import Mesh
from tcomp.runtime.estimate import elementwise
from tcomp.runtime.estimate.cost import ROUGH, Cost, overlapped, total
from tcomp.runtime.estimate.traffic import dram_seconds, flows
from tcomp.targets import rates
from tcomp.targets.ttnn.l1.launch import Launch, tiles

Pair = Sequence[int]
"""The chip that sends, and the one that receives."""


def _size(op: Launch, position: int) -> int:
    return op.device.stored_bytes(*op.typed(position))


def _chips(op: Launch, mesh: Mesh) -> int:
    """In a group."""
    return mesh.size if (axis := op.get("cluster_axis")) is None else int(mesh[axis])


def _sent(op: Launch, size: float, hops: int, meetings: int = 1) -> Cost:
    """`size` bytes cross from one chip to the next. Waiting for others is due to links too."""
    chip = rates.rates_of(op.device)
    links = size / (chip.link * rates.LINK_SHARE * op.setting("num_links", chip.links))
    dram = dram_seconds(op, sum(each.bytes for each in flows(op, op.tensors())))
    cost = overlapped(ROUGH, meetings * rates.HANDSHAKE + hops * rates.HOP, 0.0, dram, links)
    return cost._replace(bound="links") if cost.bound == "overhead" else cost


def _passed_round(op: Launch, mesh: Mesh, whole: float, meetings: int) -> Cost:
    """Of n pieces, n - 1 cross the last link of a line. A ring sends half of them each way."""
    count = _chips(op, mesh)
    size, hops = whole * (count - 1) / count, count - 1
    if op.setting("topology") == "ring" and count > 2:
        size, hops = size / 2 / rates.RING_SHARE, count // 2
    return _sent(op, size, hops, meetings)


def _all_gather(op: Launch, mesh: Mesh) -> Cost:
    """Each piece is sent with its own padding."""
    return _passed_round(op, mesh, _size(op, 0) * _chips(op, mesh), meetings=1)


def _reduce_scatter(op: Launch, mesh: Mesh) -> Cost:
    return _passed_round(op, mesh, _size(op, 0), meetings=2)


def _all_reduce(op: Launch, mesh: Mesh) -> Cost:
    """A reduce-scatter, and then an all-gather."""
    return total(_passed_round(op, mesh, _size(op, 0), meetings) for meetings in (2, 1))


def _distributed_norm(op: Launch, mesh: Mesh) -> Cost:
    """The chips gather a tile of statistics for each row of tiles."""
    statistics = _size(op, 0) / tiles(op.shape()[-1]) * _chips(op, mesh)
    return total([elementwise.by_rows(op), _passed_round(op, mesh, statistics, meetings=1)])


def route(mesh: Mesh, pair: Pair) -> list[tuple[int, int]]:
    """The links that a message crosses: along its row, and then along the column.

    >>> route(Mesh(2, 4), (4, 2))
    [(4, 5), (5, 6), (6, 2)]
    """
    (here, there), crossed = pair, []
    while here != there:
        across = there % mesh.columns - here % mesh.columns
        step = (1 if across > 0 else -1) if across else mesh.columns * (1 if there > here else -1)
        crossed.append((here, here := here + step))
    return crossed


def _pairwise(op: Launch, mesh: Mesh, pairs: Iterable[Pair], size: float) -> Cost:
    """The library sends one message at a time, so their overheads add up."""
    routes = [route(mesh, pair) for pair in pairs]
    busiest = max(Counter(link for each in routes for link in each).values(), default=0)
    return _sent(op, busiest * size, sum(map(len, routes)), max(len(routes), 1))


def _all_to_all(op: Launch, mesh: Mesh) -> Cost:
    groups = op.get("replica_groups").tolist()
    pairs = (pair for group in groups for pair in permutations(group, 2))
    return _pairwise(op, mesh, pairs, _size(op, 0) / len(groups[0]))


def _broadcast(op: Launch, mesh: Mesh) -> Cost:
    groups = op.get("replica_groups").tolist()
    pairs = ((first, other) for first, *others in groups for other in others)
    return _pairwise(op, mesh, pairs, _size(op, 0))


def _permute(op: Launch, mesh: Mesh) -> Cost:
    return _pairwise(op, mesh, op.get("source_target_pairs").tolist(), _size(op, 0))


def _point_to_point(op: Launch, mesh: Mesh) -> Cost:
    ends = op.get("sender_coord"), op.get("receiver_coord")
    return _pairwise(op, mesh, [[y * mesh.columns + x for y, x in ends]], _size(op, 0))


RULES: dict[str, Callable[[Launch, Mesh], Cost]] = {
    **dict.fromkeys(("all_reduce", "all_reduce_async"), _all_reduce),
    **dict.fromkeys(("distributed_rms_norm", "distributed_layer_norm"), _distributed_norm),
    "all_gather": _all_gather,
    "all_reduce_extremum": _all_gather,  # The library only sums, so each chip compares them all.
    "reduce_scatter": _reduce_scatter,
    "all_to_all": _all_to_all,
    "collective_broadcast": _broadcast,
    "collective_permute": _permute,
    "point_to_point": _point_to_point,
}
