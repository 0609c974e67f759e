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
_RIGHT, _STRAY = (Match.SAME, Match.TERM), (Match.NONE, Match.SHUFFLED)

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
        before = self.sources(self.first.operands if self.first else ())
        self.feeding = [op for op in self.strays if not before.isdisjoint(op.results)]
        self.rank = (*min(ranks.values(), default=(True, True, len(places))), -len(self.feeding))
        """Of two chips' trails the lower strays sooner, or at the same op from more causes."""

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
        return how in _RIGHT or (how is Match.REARRANGED and is_unmoved)

    def _is_stray(self, value: SSAValue) -> bool:
        return value in self.matches and self.matches[value].how in _STRAY


def _trails(function: FuncOp, result: int, matches: Matches) -> list[_Trail]:
    return list(_Trail(function, {outputs_of(function)[result]}, matches).within())


def first_difference(pair: Pair, result: int) -> Parting:
    if pair.same_meaning(result).ok:
        return first_loss(pair)
    ours, theirs = pair.side(pair.compiled), pair.side(pair.original)
    place, lines = _parting(ours, [theirs], result, "the source goes on with")
    return place, [
        "the binary computes what this text says, and that is not what its source says",
        *lines,
    ]


def first_change(wrong: Side, right: Sequence[Side], result: int) -> Parting:
    """Between stages of one compilation. `right` goes back from the last that was."""
    return _parting(wrong, right, result, "before that pass, the program went on with")


def _parting(ours: Side, others: Sequence[Side], result: int, otherwise: str) -> Parting:
    progress.show("finding where they part")
    theirs, count = others[0], mesh_of(ours.function).size
    prints = [Fingerprints.by_chip(side, count) for side in (ours, theirs)]
    matches = list(map(Fingerprints.matches, *prints))
    if in_pieces := count > 1 and not _is_cut_alike(ours.function, theirs.function):
        _find_pieces(ours, others, matches)
    trails = [_trails(ours.function, result, each) for each in matches]
    ranks = [[trail.rank for trail in each] for each in trails]
    chips = [chip for chip in range(count) if ranks[chip] == min(ranks)]
    *around, trail = trails[chips[0]]
    if (op := trail.first) is None:
        return None, [f"result {result} is an argument here"]
    where = f", on {named(chips)}" if count > 1 else ""
    lines = [f"the first op to diverge is {_named(op, in_full=True)}{where}"]
    lines += [f"  inside {_named(outer.first)}" for outer in reversed(around) if outer.first]
    lines += _own_result(trail.found(op.results[0])) if in_pieces else ()
    lines += _operands(trail, op)
    backwards = prints[1][chips[0]].matches(prints[0][chips[0]])
    if in_pieces:
        held = {each.twin for each in trail.matches.values() if each.how in _RIGHT}
        backwards |= {v: Found(Match.SAME) for v in backwards if {v, _before_moves(v)} & held}
    if counterpart := _trails(theirs.function, result, backwards)[-1].first:
        lines.append(f"  {otherwise} {_named(counterpart)}")
    return location_of(op), lines


def _is_cut_alike(ours: FuncOp, theirs: FuncOp) -> bool:
    """Whether each chip has a counterpart: the other is on the same mesh, to its very results."""
    is_local = not per_chip_values(theirs).isdisjoint(outputs_of(theirs))
    return is_local and mesh_of(ours) == mesh_of(theirs)


def _find_pieces(ours: Side, others: Sequence[Side], matches: Sequence[Matches]) -> None:
    """Put in each chip's `matches` what fingerprints cannot explain."""
    runs = (recorded(*side[:3], np.asarray) for side in others)
    whole = {value: x for run in runs for value, x in run.items() if not isinstance(x, PerChip)}
    close = _LOOSE if any(side.nudged for side in (ours, *others)) else _EXACT
    wholes = Wholes(whole, mesh_of(ours.function), close)
    for value, x in recorded(*ours[:3], np.asarray).items():
        known = ((chip, each[value].how) for chip, each in enumerate(matches) if value in each)
        unexplained = [chip for chip, how in known if how in _STRAY]
        if unexplained and isinstance(x, PerChip) and (found := wholes.matches(x)):
            for chip in unexplained:
                matches[chip][value] = found[chip]


def _own_result(found: Found) -> Iterator[str]:
    if isinstance(found.twin, OpResult) and found.how is Match.TERM:
        yield f"  its result agrees with {_named(found.twin.op)} only{found.proviso}"
    elif isinstance(found.twin, OpResult) and found.how is Match.SHUFFLED:
        yield f"  it has numbers of {_named(found.twin.op)}, but not in their places"


def _operands(trail: _Trail, op: Operation) -> Iterator[str]:
    """The fault may be one step before: in a constant, a folded weight, or an op done twice."""
    feeding = [each for each in trail.feeding if _moved_from(each) not in trail.feeding]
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
