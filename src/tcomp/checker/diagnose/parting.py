"""The first op at which a compiled program and its source part.

The other compiler has fused, folded and re-laid values, and its locations are often lost, so no op
says which of the source's it stands for. Values do. Both programs run without rounding, and each
value leaves a fingerprint that no change of layout alters. One that the source never has is no
fault by itself: it is cleared if a later value, made from it, is the source's again. The programs
part at the first value that is not cleared, on the way to the wrong result.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from tcomp.checker.against.fingerprints import Fingerprints, Match, Matches
from tcomp.checker.against.overflow import is_unstable
from tcomp.checker.against.pair import Pair
from tcomp.checker.compare.drift import drift
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.report import place_and_origin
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
from tcomp.transforms.ttir.dataflow import Dataflow

_LISTED = 12

Parting = tuple[Location | None, list[str]]


class _Trail:
    """One program's way to a result, seen beside the other's values."""

    def __init__(self, function: FuncOp, wrong: set[SSAValue], matches: Matches) -> None:
        self.flow, self.matches = Dataflow(function.body.ops), matches
        on_the_way = self.sources(wrong)
        suspects = on_the_way - self.sources(filter(self._is_sound, on_the_way - wrong))
        stray = set(filter(self._is_stray, suspects)) or wrong
        self.strays = [op for op in function.body.ops if not stray.isdisjoint(op.results)]
        # Work on weights alone may stand long before its use, and is often folded.
        live = self.flow.downstream(a for a in function.args if not is_weight(function, a.index))
        ranked = sorted(self.strays, key=lambda op: live.isdisjoint(op.results))
        self.first = next(iter(ranked), None)

    def within(self) -> Iterator["_Trail"]:
        """This one, then that in the body of its first op, if that is a loop or a branch."""
        yield self
        for body in functions_named_by(self.first) if self.first else ():
            if wrong := set(filter(self._is_stray, outputs_of(body))):
                yield from _Trail(body, wrong, self.matches).within()
                return

    def sources(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return self.flow.upstream(values, lambda _: True)

    def twin(self, value: SSAValue) -> SSAValue | None:
        return self.matches[value][1] if value in self.matches else None

    def _is_sound(self, value: SSAValue) -> bool:
        """Moving the right numbers to the wrong places also rearranges them."""
        how, _ = self.matches.get(value, (Match.NONE, None))
        return how is Match.SAME or (how is Match.REARRANGED and _before_moves(value) is value)

    def _is_stray(self, value: SSAValue) -> bool:
        return value in self.matches and self.matches[value][0] in (Match.NONE, Match.SHUFFLED)


def _trails(function: FuncOp, result: int, matches: Matches) -> list[_Trail]:
    return list(_Trail(function, {outputs_of(function)[result]}, matches).within())


def first_difference(pair: Pair, result: int) -> Parting:
    if pair.same_meaning(result).ok:
        return first_loss(pair)
    progress.show("finding where they part")
    ours, theirs = Fingerprints(pair.compiled, pair), Fingerprints(pair.original, pair)
    *around, trail = _trails(pair.compiled, result, ours.matches(theirs))
    lines = ["the binary computes what this text says, and that is not what its source says"]
    if (op := trail.first) is None:
        return None, [*lines, f"result {result} is an argument here"]
    lines.append(f"the first op to diverge is {_named(op, in_full=True)}")
    lines += [f"  inside {_named(outer.first)}" for outer in reversed(around) if outer.first]
    lines += _operands(trail, op)
    if counterpart := _trails(pair.original, result, theirs.matches(ours))[-1].first:
        lines.append(f"  the source goes on with {_named(counterpart)}")
    return location_of(op), lines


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
        twin = trail.twin(value)
        if isinstance(value, OpResult) and isinstance(twin, OpResult) and value.op not in feeding:
            # A step too small to tell may be the wrong one, such as adding what should multiply.
            steps = (v.owner for v in trail.sources([value]) - {value} if trail.twin(v) is twin)
            idle = [s for s in steps if isinstance(s, Operation) and not _moved_from(s)]
            after = "".join(f" after {_named(s)}" for s in sorted(idle, key=_line, reverse=True))
            yield f"  it reads {_named(value.op)}{after}, which agrees with {_named(twin.op)}"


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
    exact = Run(pair.arithmetic, dict(zip(pair.compiled.args, pair.inputs, strict=True)))

    class Comparing(Run):
        def results(self, op: Operation) -> Sequence[Any]:
            results = super().results(op)
            if lost or op.parent_op() is not pair.compiled:
                return results
            exact.values.update(zip(op.results, wanted := exact.results(op), strict=True))
            for value in exact.values.keys() - self.values.keys() - {*op.results}:
                del exact.values[value]
            for got, expected in zip(results, wanted, strict=True):
                is_float = isinstance(got, np.ndarray) and DType.of(got.dtype).is_float
                if is_float and (moved := drift(got, expected, in_parts=False)).ruins:
                    lost.append((op, moved.description))
            return results

    Comparing(pair.on_device).program(pair.compiled, pair.inputs)
    lines = ["in exact arithmetic it would compute what its source does"]
    for op, how in lost[:1]:
        first = f"the first op to lose its value is {_named(op, in_full=True)}: {how}"
        return location_of(op), [*lines, first]
    return None, lines
