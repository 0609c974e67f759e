"""Make every type one chip's, and insert the collectives that this takes.

Needs: inlined TTIR on a mesh. Guarantees: the same results for callers, but for the order of sums.
No boundary, constraint or `tcomp.wanted` is left: ports say how they are cut, and a cut weight is a
sharded constant. A piece of state is cut in one way in all programs. Code that the source wrote for
each chip is left alone, and an op with no rule runs whole on every chip.

    %w : 8x4 {tcomp.wanted = by rows}             %w : 4x4 {tcomp.sharding = by rows}
    matmul(%x : 2x8, %w)                  ->      all_reduce(matmul(%x : 2x4, %w))
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.dialects import bfp, ttir
from tcomp.ir.cut_weights import note_cut_weights
from tcomp.ir.functions import (
    argument_marks,
    functions,
    is_public,
    mark_argument,
    mark_result,
    programs,
    result_marks,
    return_of,
)
from tcomp.ir.mesh import PRESHARDED, SHARDING, WANTED, ShardingAttr, mesh_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.ir.state import STATE
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.transforms.sharding.blocks import keeps_blocks
from tcomp.transforms.sharding.control import differing, unshare_bodies
from tcomp.transforms.sharding.cuts import (
    NOTHING,
    Cut,
    Cuts,
    boxed,
    boxes_of,
    flat,
    is_whole,
    sharding_of,
    whole_like,
)
from tcomp.transforms.sharding.deferral import defer
from tcomp.transforms.sharding.factors import Split, traffic
from tcomp.transforms.sharding.likeness import Likeness
from tcomp.transforms.sharding.localize import localize, shrink
from tcomp.transforms.sharding.partial import classes, combined
from tcomp.transforms.sharding.propagation import Propagation
from tcomp.transforms.sharding.shards import Shard, constant_shard
from tcomp.transforms.sharding.shifts import find_shifts

_KEEPING_ZEROS = (bfp.RoundOp, ttir.TypecastOp, ttir.Permute, ttir.Reshape)


class Partition(Pass):
    name = "ttir-partition"

    def run(self, module: ModuleOp) -> None:
        entries, bodies = programs(module), set[FuncOp]()
        for program in entries:
            unshare_bodies(program, bodies)
        for mesh in dict.fromkeys(map(mesh_of, entries)):
            rewriter = _Rewriter([each for each in entries if mesh_of(each) == mesh], mesh)
            rewriter.run()
            note_cut_weights(module, rewriter.cut_weights)
        for function in functions(module):
            if function in bodies or function in entries:
                function.update_function_type()


class _Rewriter:
    """Ops change in place, in order. Until its turn, an op's operands name whole values."""

    def __init__(self, programs: Sequence[FuncOp], mesh: Mesh) -> None:
        self._programs, self._mesh = programs, mesh
        self._per_chip: dict[SSAValue, Likeness] = {}
        for program in programs:
            self._per_chip |= differing(program, _as_passed(program, mesh))
        self._plan = Propagation(programs, mesh, self._per_chip)
        self._deferred = defer(self._plan)
        self._shifts = find_shifts(self._plan)
        self._held: dict[SSAValue, list[Shard]] = {}
        """Each value as it fell, and then in the other ways that it was wanted."""
        self._unequal: set[SSAValue] = set()
        """Those that are only returned, of which the first chip's copy is the one that counts."""
        self.cut_weights: list[tuple[Operation, MeshSharding]] = []

    def run(self) -> None:
        plan = self._plan
        for value, junction in plan.leaving.items():
            shrink(value, junction.cuts)
            self._held[value] = [Shard(value, junction.cuts)]
        for program in self._programs:
            self._arguments(program)
        ops = [op for op in plan.ops if op.parent is not None]
        exits: dict[Operation, FuncOp] = {return_of(each): each for each in self._programs}
        for op in ops:
            if op in plan.splits:
                self._op(op, plan.splits[op])
            elif op in exits:
                self._results(exits[op])
            else:
                self._pass_on(op)
        erase_unused(ops)

    def _mark(self, cuts: Cuts) -> ShardingAttr:
        return ShardingAttr(sharding_of(cuts, self._mesh))

    def _arguments(self, program: FuncOp) -> None:
        for i, argument in enumerate(program.args):
            marks, cuts = argument_marks(program, i), self._plan.have(argument)
            self._held[argument] = [Shard(argument, cuts, STATE not in marks)]
            if not is_whole(cuts):
                mark_argument(program, i, {WANTED: None, SHARDING: self._mark(cuts)})
            elif WANTED in marks:
                mark_argument(program, i, {WANTED: None})

    def _results(self, program: FuncOp) -> None:
        done = return_of(program)
        for i, value in enumerate(done.operands):
            junction, marks = self._plan.entering.get((done, i)), result_marks(program, i)
            cuts = junction.cuts if junction else boxed(self._held[value][0].cuts)
            source = value.owner if isinstance(value.owner, Operation) else program
            emit = Emitter(InsertPoint.before(done), source.location)
            done.operands[i] = self._shard(emit, value, cuts).value
            if not is_whole(cuts) or (value in self._unequal and PRESHARDED not in marks):
                mark_result(program, i, {WANTED: None, SHARDING: self._mark(cuts)})
            elif WANTED in marks:
                mark_result(program, i, {WANTED: None})

    def _pass_on(self, op: Operation) -> None:
        """For a loop, a branch, or the end of a body. What enters no junction is a scalar."""
        for i, value in enumerate(op.operands):
            junction = self._plan.entering.get((op, i))
            cuts = junction.cuts if junction else ()
            op.operands[i] = self._shard(Emitter.before(op), value, cuts).value

    def _shard(self, emit: Emitter, value: SSAValue, cuts: Cuts) -> Shard:
        held = self._held[value]
        for shard in held:
            if shard.cuts == cuts:
                return shard
        if isinstance(op := value.owner, ttir.ConstantOp) and (
            op.value.data.is_splat or is_whole(held[0].cuts)
        ):
            held.append(self._constant(op, cuts))
        else:
            held.append(min(held, key=lambda shard: traffic(shard.cuts, cuts)).moved(emit, cuts))
        return held[-1]

    def _constant(self, op: ttir.ConstantOp, cuts: Cuts) -> Shard:
        if is_whole(cuts):
            return Shard(op.result, cuts)
        if not op.value.data.is_splat:
            self.cut_weights.append((op, sharding_of(cuts, self._mesh)))
        return constant_shard(Emitter.before(op), op.value.data, cuts)

    def _op(self, op: Operation, split: Split) -> None:
        if isinstance(op, ttir.ConstantOp):
            op.attributes.pop(WANTED, None)
            self._held[op.result] = [self._constant(op, split.results[0])]
            return
        emit = Emitter.before(op)
        if op.results and (shift := self._shifts.get(op.results[0])):
            shards = [self._shard(emit, each.value, each.cuts) for each in shift.chain.sources]
            self._held[op.results[0]] = [shift.result(emit, shards)]
            return
        if isinstance(op, bfp.RoundOp) and not keeps_blocks(split.results[0]):
            split = self._rounding_whole_rows(op, split)
        pairs = zip(op.operands, split.operands, strict=True)
        shards = [self._shard(emit, value, cuts) for value, cuts in pairs]
        if isinstance(op, ttir.Boundary):
            self._held[op.result] = [self._boundary(emit, op, shards[0], split.results[0])]
        elif isinstance(op, ttir.ShardingConstraintOp):
            self._hold(emit, op, shards, split)
        else:
            self._compute(op, shards, split)

    def _rounding_whole_rows(self, op: bfp.RoundOp, split: Split) -> Split:
        """Other neighbours would share an exponent, so the users must cut what is rounded."""
        *rows, columns = split.results[0]
        cuts = (*rows, whole_like(columns))
        if isinstance(weight := op.input.owner, ttir.ConstantOp):
            self._held[op.input].append(self._constant(weight, cuts))
        return Split((cuts,), (cuts,))

    def _compute(self, op: Operation, shards: list[Shard], split: Split) -> None:
        is_zero_padded = isinstance(op, _KEEPING_ZEROS) and shards[0].is_zero_padded
        is_partial = [operand in self._deferred for operand in op.operands]
        after = Emitter(InsertPoint.after(op), op.location)
        made = zip(localize(op, shards, is_partial, split), split.results, strict=True)
        self._hold(after, op, [Shard(x, cuts, is_zero_padded) for x, cuts in made], split)

    def _hold(self, emit: Emitter, op: Operation, results: list[Shard], split: Split) -> None:
        for whole, shard in zip(op.results, results, strict=True):
            self._held[whole] = [shard]
            if split.partial and whole not in self._deferred:
                want = self._plan.wanted.get(whole, shard.cuts)
                self._held[whole] = [combined(emit, shard, split.partial, want)]

    def _boundary(self, emit: Emitter, op: ttir.Boundary, shard: Shard, cuts: Cuts) -> Shard:
        if op.to_shards:
            return Shard(shard.masked(emit, range(len(cuts))), cuts)
        labels, boxes = self._per_chip.get(op.input), boxes_of(cuts, self._mesh)
        copies = classes(boxes)
        if not labels or all(len({labels[c] for c in g}) == 1 for g in copies if all(boxes[g[0]])):
            return Shard(shard.value, cuts)
        if all(self._is_assembled(use.operation, use.index, cuts) for use in op.result.uses):
            self._unequal.add(op.result)
            return Shard(shard.value, cuts)
        if len(set(map(len, copies))) == 1:
            return Shard(emit(ttir.CollectiveBroadcastOp(shard.value, copies)), cuts)
        firsts, (rows, *others) = {group[0] for group in copies}, flat(cuts)
        ranges = (part if chip in firsts else NOTHING for chip, part in enumerate(rows.ranges))
        return Shard(shard.value, (Cut.of(rows.size, ranges), *others)).moved(emit, cuts)

    def _is_assembled(self, user: Operation, position: int, cuts: Cuts) -> bool:
        """Whether this use only hands the chips' parts to the caller, as they are."""
        program, junction = user.parent_op(), self._plan.entering.get((user, position))
        if not (isinstance(user, ReturnOp) and isinstance(program, FuncOp) and is_public(program)):
            return False
        marks = result_marks(program, position)
        return not junction or (junction.cuts == cuts and not marks.keys() & {STATE, PRESHARDED})


def _as_passed(program: FuncOp, mesh: Mesh) -> list[Likeness]:
    marks = (argument_marks(program, i).keys() for i in range(len(program.args)))
    own, same = tuple(range(mesh.size)), (0,) * mesh.size
    return [own if each & {PRESHARDED, SHARDING} else same for each in marks]
