"""How each op is split, from what the user marked.

A sweep forwards gives each value the cuts that it falls in. A sweep backwards gives it those that
all of its users want, so that to cut it sooner never adds traffic. They take turns until the ports
and what loops carry are settled, which is soon, since those only get finer.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.ir.attributes import plain
from tcomp.ir.functions import Marks, argument_marks, result_marks, return_of
from tcomp.ir.mesh import OPEN_DIMS, PRESHARDED, SHARDING, WANTED, ShardingAttr, sharding_in
from tcomp.ir.rewrite import Emitter, between, replace_op
from tcomp.ir.rewrite import Rule as Expansion
from tcomp.ir.state import STATE
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.mesh import Mesh
from tcomp.transforms.sharding.blocks import align_blocks
from tcomp.transforms.sharding.control import Use, is_control, passages, unfolded
from tcomp.transforms.sharding.cuts import Cuts, boxed, common, cuts_of, is_whole, refined, uncut
from tcomp.transforms.sharding.expansions import COUPLED, RULELESS
from tcomp.transforms.sharding.factors import Rule, Split, choose
from tcomp.transforms.sharding.rules import rule_of
from tcomp.transforms.sharding.unmerge import unmerge


@dataclass(eq=False)
class Junction:
    """A port, a piece of state, or what a loop or a branch is passed. It has one sharding."""

    cuts: Cuts
    is_fixed: bool = False
    values: list[SSAValue] = field(default_factory=list)
    """Those that come out of it."""

    def refine(self, cuts: Cuts) -> None:
        if not self.is_fixed:
            self.cuts = refined(self.cuts, boxed(cuts))


class Propagation:
    def __init__(self, programs: Sequence[FuncOp], mesh: Mesh, per_chip: Container[SSAValue]):
        self.mesh, self._per_chip = mesh, per_chip
        spares = unmerge([op for program in programs for op in unfolded(program)])
        self.ops = [op for program in programs for op in unfolded(program)]
        self.splits: dict[Operation, Split] = {}
        """For all ops but loops, branches and returns."""
        self.entering: dict[Use, Junction] = {}
        """A result of a program that is not here is left as it falls."""
        self.leaving: dict[SSAValue, Junction] = {}
        self.wanted: dict[SSAValue, Cuts] = {}

        self._fallen: dict[SSAValue, Cuts] = {}
        self._rules: dict[Operation, Rule | None] = {}
        self._state: dict[str, Junction] = {}
        self._exits = set(map(return_of, programs))
        self._ports = [junction for program in programs for junction in self._open(program)]
        self._inner = {op: list(self._connect(op)) for op in self.ops if is_control(op)}
        fixed = (junction.cuts for junction in (*self._ports, *self.entering.values()))
        align_blocks(self.ops, mesh, {cut for cuts in fixed for cut in cuts})
        self._settle()
        if left := [op for op in spares if is_whole(self.wanted.get(op.results[0], ()))]:
            for op in left:
                op.attributes[WANTED] = ShardingAttr(spares[op])
            self._settle()

    def have(self, value: SSAValue) -> Cuts:
        return self.leaving[value].cuts if value in self.leaving else self._fallen[value]

    def whole(self, value: SSAValue) -> Cuts:
        return uncut(spec_of(value).shape, self.mesh) if is_tensor(value) else ()

    def split(self, op: Operation, have: Sequence[Cuts], want: Sequence[Cuts | None]) -> Split:
        if isinstance(op, ttir.ShardingConstraintOp) and op.input not in self._per_chip:
            cuts = (_constrained(op, *have, *filter(None, want)),)
            return Split(cuts, cuts)
        if op not in self._rules:
            is_per_chip = any(operand in self._per_chip for operand in op.operands)
            self._rules[op] = None if is_per_chip else rule_of(op)
        if (rule := self._rules[op]) is None:
            return self._as_marked(op)
        itemsizes = tuple(spec_of(x).dtype.itemsize for x in (*op.operands, *op.results))
        return choose(self.mesh, rule, tuple(have), tuple(want), itemsizes)

    def _as_marked(self, op: Operation) -> Split:
        operands, results = (tuple(map(self.whole, each)) for each in (op.operands, op.results))
        if isinstance(op, ttir.Boundary):
            cuts = (cuts_of(op.sharding(self.mesh)),)
            return Split(cuts, results) if op.to_shards else Split(operands, cuts)
        if isinstance(op, ttir.Constant) and (mark := sharding_in(op.attributes, WANTED)):
            return Split((), (cuts_of(mark),))
        return Split(operands, results)

    def _open(self, program: FuncOp) -> Iterator[Junction]:
        for i, argument in enumerate(program.args):
            junction = self.leaving[argument] = self._port(argument, argument_marks(program, i))
            junction.values.append(argument)
            yield junction
        done = return_of(program)
        for i, value in enumerate(done.operands):
            if (marks := result_marks(program, i)).keys() & {WANTED, STATE, SHARDING, PRESHARDED}:
                self.entering[done, i] = self._port(value, marks)

    def _port(self, value: SSAValue, marks: Marks) -> Junction:
        junction = Junction(self.whole(value))
        if STATE in marks:
            junction = self._state.setdefault(plain(marks[STATE]), junction)
        if SHARDING in marks or PRESHARDED in marks or value in self._per_chip:
            junction.cuts, junction.is_fixed = self.whole(value), True
        elif not junction.is_fixed and (mark := sharding_in(marks, WANTED)):
            junction.cuts, junction.is_fixed = cuts_of(mark), True
        return junction

    def _connect(self, op: Operation) -> Iterator[Junction]:
        for uses, values in passages(op):
            junction = Junction(self.whole(values[0]), values[0] in self._per_chip, values)
            self.entering.update(dict.fromkeys(uses, junction))
            self.leaving.update(dict.fromkeys(values, junction))
            yield junction

    def _settle(self) -> None:
        junctions = [*self._ports, *(each for inner in self._inner.values() for each in inner)]
        self._forwards()
        before = None
        while before != (now := (len(self._rules), [each.cuts for each in junctions])):
            before = now
            self._backwards()
            self._forwards()

    def _chosen(self, op: Operation) -> Split:
        want = [self.wanted.get(result) for result in op.results]
        return self.split(op, [self.have(operand) for operand in op.operands], want)

    def _forwards(self) -> None:
        pending, self.ops = self.ops[::-1], []
        while pending:
            if (op := pending.pop()).parent is None:
                continue
            if is_control(op) or isinstance(op, ReturnOp):
                for i, operand in enumerate(op.operands):
                    if junction := self.entering.get((op, i)):
                        junction.refine(self.have(operand))
            elif expansion := self._expansion(op, split := self._chosen(op)):
                pending += reversed(_expanded(op, expansion))
                continue
            else:
                self.splits[op] = split
                for i, result in enumerate(op.results):
                    self._fallen[result] = split.settled(i, self.wanted.get(result))
            self.ops.append(op)

    def _expansion(self, op: Operation, split: Split) -> Expansion | None:
        if split.expands:
            return COUPLED[type(op)]
        if type(op) not in RULELESS or any(x in self._per_chip for x in op.operands):
            return None
        return None if all(is_whole(self.have(x)) for x in op.operands) else RULELESS[type(op)]

    def _backwards(self) -> None:
        self.wanted = wanted = dict[SSAValue, Cuts]()
        for op in reversed(self.ops):
            if op.parent is None:
                continue
            self._follow_users(self._inner.get(op, ()))
            wants = self._chosen(op).operands if op in self.splits else self._passed(op)
            for operand, cuts in zip(op.operands, wants, strict=True):
                if cuts is not None:
                    wanted[operand] = common(wanted.get(operand, cuts), cuts)
        self._follow_users(self._ports)

    def _passed(self, op: Operation) -> Iterator[Cuts | None]:
        """What a loop, a branch or a return wants. None for an operand that may be cut anyhow."""
        for i, operand in enumerate(op.operands):
            if (junction := self.entering.get((op, i))) is None:
                yield None if op in self._exits else self.whole(operand)
                continue
            is_open = op in self._exits and not junction.is_fixed and is_whole(junction.cuts)
            yield None if is_open or self.leaving.get(operand) is junction else junction.cuts

    def _follow_users(self, junctions: Sequence[Junction]) -> None:
        for junction in junctions:
            if wants := [self.wanted[x] for x in junction.values if x in self.wanted]:
                junction.refine(reduce(common, wants))


def _constrained(op: ttir.ShardingConstraintOp, *offers: Cuts) -> Cuts:
    cuts: Cuts = cuts_of(op.boxes.data)
    is_open = plain(op.attributes.get(OPEN_DIMS)) or ()
    for offer in offers:
        cuts = refined(cuts, tuple(offer[i] if i in is_open else cut for i, cut in enumerate(cuts)))
    return cuts


def _expanded(op: Operation, expansion: Expansion) -> list[Operation]:
    """The ops that take its place."""
    previous = op.prev_op
    replacement = expansion(op, Emitter.before(op))
    assert replacement is not None
    made = between(previous, op)
    replace_op(op, replacement)
    return made
