"""The first op at which a compiled program and its source part.

The other compiler has fused, folded and re-laid values, and its locations are often lost, so no op
says which of the source's it stands for. Values do. Both programs run without rounding, and each
value leaves a fingerprint that no change of layout alters. One that the source never has is no
fault by itself: it is cleared if a later value, made from it, is the source's again. The programs
part at the first value that is not cleared, on the way to the wrong result.

On a mesh each chip has such a trail, and the earliest counts. Beside a program that is not sharded,
a chip's value may also be a piece of one of that program's, or a term of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from tcomp.checker.against.fingerprints import Fingerprints, Found, Match, Matches, Side, recorded
from tcomp.checker.against.overflow import is_unstable
from tcomp.checker.against.pair import Pair
from tcomp.checker.against.pieces import Wholes
from tcomp.checker.compare.drift import drift
from tcomp.checker.reference.chips import PerChip, alike, named
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.ports import distributed
from tcomp.checker.report import place_and_origin
from tcomp.checker.slicing import per_chip_values
from tcomp.core import progress
from tcomp.core.dtypes import DType
from tcomp.core.errors import Location
from tcomp.dialects.ops.contraction import Activating
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttcore import is_weight
from tcomp.dialects.ttnn.activations import FusedBinaryOp
from tcomp.ir.functions import functions_named_by, outputs_of
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of
from tcomp.transforms.ttir.dataflow import Dataflow

_LISTED = 12
_EXACT, _LOOSE = 1e-6, 1e-2
"""How far apart equal numbers may be: without constants that were rounded, and with them."""

Parting = tuple[Location | None, list[str]]


class _Trail:
    """One program's way to a result, seen beside the other's values."""

    def __init__(self, function: FuncOp, wrong: set[SSAValue], matches: Matches) -> None:
        self.flow, self.matches = Dataflow(function.body.ops), matches
        on_the_way = self.sources(wrong)
        suspects = on_the_way - self.sources(filter(self._is_sound, on_the_way - wrong))
        stray = set(filter(self._is_stray, suspects))
        is_blameless, stray = not stray, stray or set(map(self._as_made, wrong))
        places = {op: place for place, op in enumerate(function.body.ops)}
        self.strays = [op for op in places if not stray.isdisjoint(op.results)]
        # Work on weights alone may stand long before its use, and is often folded.
        live = self.flow.downstream(a for a in function.args if not is_weight(function, a.index))
        ranks = {op: (is_blameless, live.isdisjoint(op.results), places[op]) for op in self.strays}
        self.first = min(ranks, key=ranks.__getitem__, default=None)
        self.rank = min(ranks.values(), default=(True, True, len(places)))
        """Of two chips' trails, the lower strays sooner."""

    def within(self) -> Iterator["_Trail"]:
        """This one, then that in the body of its first op, if that is a loop or a branch."""
        yield self
        for body in functions_named_by(self.first) if self.first else ():
            if wrong := set(filter(self._is_stray, outputs_of(body))):
                yield from _Trail(body, wrong, self.matches).within()
                return

    def sources(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return self.flow.upstream(values, lambda _: True)

    def found(self, value: SSAValue) -> Found:
        return self.matches.get(value, Found(Match.NONE))

    def _as_made(self, value: SSAValue) -> SSAValue:
        """A result that is only a term of the right one was that before it was moved."""
        return made if self.found(made := _before_moves(value)).how is Match.TERM else value

    def _is_sound(self, value: SSAValue) -> bool:
        """Moving the right numbers to the wrong places also rearranges them."""
        how = self.found(value).how
        is_unmoved = _before_moves(value) is value
        return how in (Match.SAME, Match.TERM) or (how is Match.REARRANGED and is_unmoved)

    def _is_stray(self, value: SSAValue) -> bool:
        return value in self.matches and self.matches[value].how in (Match.NONE, Match.SHUFFLED)


def _trails(function: FuncOp, result: int, matches: Matches) -> list[_Trail]:
    return list(_Trail(function, {outputs_of(function)[result]}, matches).within())


def first_difference(pair: Pair, result: int) -> Parting:
    if pair.same_meaning(result).ok:
        return first_loss(pair)
    sides = pair.side(pair.compiled), pair.side(pair.original)
    place, lines = _parting(*sides, result, "the source goes on with")
    return place, [
        "the binary computes what this text says, and that is not what its source says",
        *lines,
    ]


def first_change(right: Side, wrong: Side, result: int) -> Parting:
    """Between two stages of one compilation."""
    return _parting(wrong, right, result, "before that pass, the program went on with")


def _parting(ours: Side, theirs: Side, result: int, otherwise: str) -> Parting:
    progress.show("finding where they part")
    count = mesh_of(ours.function).size
    prints = [Fingerprints.by_chip(side, count) for side in (ours, theirs)]
    matches = list(map(Fingerprints.matches, *prints))
    has_pieces = count > 1 and _find_pieces(ours, theirs, matches)
    trails = [_trails(ours.function, result, each) for each in matches]
    ranks = [[trail.rank for trail in each] for each in trails]
    chips = [chip for chip in range(count) if ranks[chip] == min(ranks)]
    *around, trail = trails[chips[0]]
    if (op := trail.first) is None:
        return None, [f"result {result} is an argument here"]
    lines = [f"the first op to diverge is {_named(op, in_full=True)}"]
    if count > 1:
        lines[0] += f", on {named(chips)}"
    lines += [f"  inside {_named(outer.first)}" for outer in reversed(around) if outer.first]
    lines += _own_result(trail.found(op.results[0]))
    lines += _operands(trail, op)
    backwards = prints[1][chips[0]].matches(prints[0][chips[0]])
    if has_pieces:
        sound = (found for found in trail.matches.values() if found.how in (Match.SAME, Match.TERM))
        backwards |= {found.twin: Found(Match.SAME) for found in sound if found.twin}
    if counterpart := _trails(theirs.function, result, backwards)[-1].first:
        lines.append(f"  {otherwise} {_named(counterpart)}")
    return location_of(op), lines


def _find_pieces(ours: Side, theirs: Side, matches: Sequence[Matches]) -> bool:
    """Explain what fingerprints cannot. Whether that changed any of `matches`."""
    mesh, changed = mesh_of(ours.function), False
    own = per_chip_values(theirs.function)
    if mesh_of(theirs.function) == mesh and any(v in own for v in outputs_of(theirs.function)):
        return False
    held, others = (recorded(*side[:3], np.asarray) for side in (ours, theirs))
    whole = {value: x for value, x in others.items() if value not in own}
    wholes = Wholes(whole, mesh, _LOOSE if ours.nudged or theirs.nudged else _EXACT)
    for value, x in held.items():
        unexplained = [
            chip
            for chip, each in enumerate(matches)
            if value in each and each[value].how in (Match.NONE, Match.SHUFFLED)
        ]
        if unexplained and isinstance(x, PerChip) and (found := wholes.matches(x)):
            changed = True
            for chip in unexplained:
                matches[chip][value] = found[chip]
    return changed


def _own_result(found: Found) -> Iterator[str]:
    if isinstance(found.twin, OpResult) and found.how is Match.TERM:
        yield f"  its result agrees with {_named(found.twin.op)} only{found.proviso}"
    elif isinstance(found.twin, OpResult) and found.how is Match.SHUFFLED:
        yield f"  it has numbers of {_named(found.twin.op)}, but not in their places"


def _operands(trail: _Trail, op: Operation) -> Iterator[str]:
    """The fault may be one step before: in a constant, a folded weight, or an op done twice."""
    before = trail.sources(op.operands)
    feeding = [each for each in trail.strays if not before.isdisjoint(each.results)]
    feeding = [each for each in feeding if _moved_from(each) not in feeding]
    if feeding:
        yield "  the fault may be in what it depends on, whose values the source lacks too:"
    yield from (f"    {_named(each)}" for each in feeding[:_LISTED])
    if others := feeding[_LISTED:]:
        yield f"    and {len(others)} more, up to {_named(others[-1])}"
    for value in dict.fromkeys(map(_before_moves, op.operands)):
        _, twin, proviso = trail.found(value)
        if isinstance(value, OpResult) and isinstance(twin, OpResult) and value.op not in feeding:
            # A step too small to tell may be the wrong one, such as adding what should multiply.
            steps = (
                v.owner for v in trail.sources([value]) - {value} if trail.found(v).twin is twin
            )
            idle = [s for s in steps if isinstance(s, Operation) and not _moved_from(s)]
            after = "".join(f" after {_named(s)}" for s in sorted(idle, key=_line, reverse=True))
            agrees = f"which agrees with {_named(twin.op)}{proviso}"
            yield f"  it reads {_named(value.op)}{after}, {agrees}"


def _moved_from(op: Operation) -> Operation | Block | None:
    moves = isinstance(op, Movement | Typecast) and len(op.tensor_operands()) == 1
    return op.operands[0].owner if moves else None


def _before_moves(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, Operation) and _moved_from(op):
        value = op.operands[0]
    return value


def _named(op: Operation, in_full: bool = False) -> str:
    name = f"ttnn.{op.function.data}" if isinstance(op, FusedBinaryOp) else op.name
    if isinstance(op, Activating) and op.activation is not None:
        name += f" with {op.activation.data}"
    name += " with no numericStable" * (is_unstable(op) and op.dialect_name() == "ttnn")
    return f"{name} at {place_and_origin(location_of(op)) if in_full else location_of(op)}"


def _line(op: Operation) -> int:
    return place.line if (place := location_of(op)) else 0


def first_loss(pair: Pair) -> Parting:
    """The first op whose value the compiled program's own types have ruined."""
    progress.show("finding where precision is lost")
    lost: list[tuple[Operation, str]] = []
    arguments = distributed(pair.compiled, pair.inputs)
    exact = Run(pair.arithmetic, dict(zip(pair.compiled.args, arguments, strict=True)))

    class Comparing(Run):
        def results(self, op: Operation) -> Sequence[Any]:
            results = super().results(op)
            if lost or op.parent_op() is not pair.compiled:
                return results
            exact.values.update(zip(op.results, wanted := exact.results(op), strict=True))
            for value in exact.values.keys() - self.values.keys() - {*op.results}:
                del exact.values[value]
            pairs = (each for both in zip(results, wanted, strict=True) for each in alike(both))
            for chips, (got, expected) in pairs:
                is_float = isinstance(got, np.ndarray) and DType.of(got.dtype).is_float
                if is_float and (moved := drift(got, expected, in_parts=False)).ruins:
                    lost.append((op, moved.description + (f", on {named(chips)}" if chips else "")))
            return results

    Comparing(pair.on_device).program(pair.compiled, pair.inputs)
    lines = ["in exact arithmetic it would compute what its source does"]
    for op, how in lost[:1]:
        first = f"the first op to lose its value is {_named(op, in_full=True)}: {how}"
        return location_of(op), [*lines, first]
    return None, lines
