"""Which of a program's tensors may differ from chip to chip, and what follows for a script."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tcomp.backend.python.collectives import EXCHANGES
from tcomp.binary.model import ABSENT, Op, Port, Program, TensorType
from tcomp.layout.mesh import Mesh
from tcomp.layout.placement import ON_HOST

Axes = frozenset[int]

_EVENING = {
    f"ttnn.{name}"
    for name in ("all_gather", "all_reduce", "all_reduce_async", "all_reduce_extremum")
}
"""After these, the chips of a group hold the same."""
_INDICES = {
    "ttnn.slice_dynamic": 1,
    "ttnn.update_cache": 2,
    "ttnn.fill_cache": 2,
    "ttnn.prefill_attention": 3,
}
"""The operand that the library takes as plain numbers, which are then the same for all chips."""


def differing(program: Program, mesh: Mesh, is_called: bool) -> set[int]:
    """What a loop or a branch passes to a program that `is_called` may all differ."""
    every = _cut_by(mesh)

    def of_port(port: Port) -> Axes:
        if is_called or port.presharded:
            return every
        return _cut_by(port.sharding.chips) if port.sharding else Axes()

    axes = {port.tensor: of_port(port) for port in program.inputs}
    for op in (*program.setup, *program.ops):
        given = Axes().union(*(axes[tensor] for tensor in op.operands if tensor != ABSENT))
        axis = op.attributes.get("cluster_axis")
        if op.name == "ttnn.aggregate_tensor":
            given = Axes()
        elif op.name in _EVENING:
            given -= {axis}
        elif is_about_chips(op):
            given |= _cut_by(op.attributes.get("chips", mesh)) if axis is None else every & {axis}
        axes |= dict.fromkeys(op.results, given)
    return {tensor for tensor, along in axes.items() if along}


def _cut_by(counts: Sequence[int]) -> Axes:
    return Axes(axis for axis, count in enumerate(counts) if count > 1)


def is_about_chips(op: Op) -> bool:
    """Whether it does more than the same on each chip, to that chip's own operands."""
    called = (inner for program in op.programs for inner in program.walk())
    return any(each.name in EXCHANGES or "chips" in each.attributes for each in (op, *called))


def with_own_indices_on_host(program: Program, differ: set[int]) -> Program:
    """The host takes over each op whose indices the library would need as one list for all."""
    types = list(program.tensors)

    def on_host(tensor: int) -> int:
        types.append(TensorType(types[tensor].spec, ON_HOST))
        return len(types) - 1

    def placed(op: Op) -> Iterator[Op]:
        indices = op.operands[_INDICES[op.name] :] if op.name in _INDICES else ()
        if differ.isdisjoint(indices) or not types[op.results[0]].placement.on_device:
            yield op
            return
        fetched = {t: on_host(t) for t in op.operands if t != ABSENT}
        for tensor, copy in fetched.items():
            yield Op("ttnn.from_device", (tensor,), (copy,), {}, op.location)
        operands, results = [fetched.get(t, t) for t in op.operands], (on_host(op.results[0]),)
        reason = "its indices differ between chips"
        yield replace(op, operands=tuple(operands), results=results, host_reason=reason)
        yield Op("ttnn.to_device", results, op.results, {}, op.location)

    setup, ops = (
        [new for op in each for new in placed(op)] for each in (program.setup, program.ops)
    )
    return replace(program, tensors=tuple(types), setup=tuple(setup), ops=tuple(ops))
