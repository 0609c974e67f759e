"""Move permutes and reshapes through the ops that do not mind, to where they cancel.

Needs: decomposed TTIR. Guarantees: the same values, and no more data movement than before.

    permute(relu(permute(%x, [0, 3, 1, 2])), [0, 2, 3, 1])        ->      relu(%x)

Pushing one view at a time can go round in circles, or leave a copy on each branch. So this takes a
whole connected region of such ops, prices each view that stands on its border as the form for the
whole region to work in, and takes the best if it is a gain.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from tcomp.core.dtypes import Shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Permute, Reshape
from tcomp.dialects.ops.normalization import TrailingNorm
from tcomp.ir.attributes import plain
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, between, replace_op, users
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.reshaping import permuted, reshaped
from tcomp.transforms.common.rule_tables import apply_rules, plain_blocks, together
from tcomp.transforms.ttir import axes, views
from tcomp.transforms.ttir.axes import inverse, of_rank, picked
from tcomp.transforms.ttir.broadcasts import broadcast_of, shape_under
from tcomp.transforms.ttir.fusion import matmul
from tcomp.transforms.ttir.narrow_types import crosses_64_bits
from tcomp.transforms.ttir.profile import Profile

_VIEW = Permute | Reshape
_TRIED = 4
"""How many of the commonest views on a border are priced."""


class EraseInverseOps(Pass):
    """Move permutes and reshapes to where they cancel."""

    name = "ttir-erase-inverse-ops"

    profile: Profile

    def run(self, module: ModuleOp) -> None:
        for block in plain_blocks(module):
            apply_rules(ops_in(block), views.RULES)
            Permuting.improve(block, self.profile)
            apply_rules(ops_in(block), together(views.LAST, matmul.rules(self.profile)))
            Reshaping.improve(block, self.profile)


class Region(ABC):
    """Connected ops that can all work in another form: an order of axes, or a shape."""

    TRIGGER: ClassVar[type[TensorOp]]
    """A block with no such op has nothing to gain."""

    def __init__(self, ops: Sequence[TensorOp], profile: Profile) -> None:
        self.ops, self.profile = ops, profile
        self.members = set[Operation](ops)
        self.inner = {op.result for op in ops if self.frame(op) == self.frame_of(op.result)}
        taken = (value for op in ops for value in self.data(op))
        self.inputs = list(dict.fromkeys(value for value in taken if value not in self.inner))

    @staticmethod
    @abstractmethod
    def frame(op: Operation) -> object:
        """What neighbours must have in common; None for an op that can be in no region."""

    @staticmethod
    @abstractmethod
    def frame_of(value: SSAValue) -> object: ...

    @abstractmethod
    def forms(self) -> Iterator[Shape]:
        """Each that would cancel a view on the border."""

    @abstractmethod
    def price(self, form: Shape) -> float:
        """How much more data movement there would be."""

    @abstractmethod
    def entered(self, emit: Emitter, value: SSAValue, form: Shape) -> SSAValue: ...

    @abstractmethod
    def remade(
        self, emit: Emitter, op: TensorOp, data: list[SSAValue], form: Shape
    ) -> SSAValue: ...

    @abstractmethod
    def left(self, emit: Emitter, value: SSAValue, op: TensorOp, form: Shape) -> SSAValue:
        """`value`, which the remade op gives, in the form that `op` gave."""

    @staticmethod
    def data(op: TensorOp) -> Sequence[SSAValue]:
        """The operands that change form. They come first."""
        return op.operands[:1] if isinstance(op, TrailingNorm) else op.operands

    @classmethod
    def improve(cls, block: Block, profile: Profile) -> None:
        if not any(isinstance(op, cls.TRIGGER) for op in block.ops):
            return
        tensor_ops = (
            op for op in block.ops if isinstance(op, TensorOp) and not crosses_64_bits(op)
        )
        frames = {op: frame for op in tensor_ops if (frame := cls.frame(op)) is not None}
        linked = DisjointSet(list(frames))
        for op, frame in frames.items():
            for value in cls.data(op):
                source = value.owner
                if isinstance(source, TensorOp) and frames.get(source) == frame == cls.frame_of(
                    value
                ):
                    linked.union(op, source)
        groups: dict[TensorOp, list[TensorOp]] = {}
        for op in frames:
            groups.setdefault(linked.find(op), []).append(op)
        for ops in groups.values():
            region = cls(ops, profile)
            common = Counter(region.forms()).most_common(_TRIED)
            prices = {form: region.price(form) for form, _ in common}
            if prices and prices[best := min(prices, key=prices.__getitem__)] < 0:
                region.change_to(best)

    def outsiders(self, op: TensorOp) -> list[Operation]:
        inside = self.members if op.result in self.inner else ()
        return [user for user in users(op.result) if user not in inside]

    def owns(self, value: SSAValue) -> bool:
        return all(use.operation in self.members for use in value.uses)

    def change_to(self, form: Shape) -> None:
        changed: dict[SSAValue, SSAValue] = {}
        touched: list[Operation] = []
        results = []
        for op in self.ops:
            previous, emit = op.prev_op, Emitter.before(op)
            for value in self.data(op):
                if value not in changed:
                    changed[value] = self.entered(emit, value, form)
            remade = self.remade(emit, op, [changed[value] for value in self.data(op)], form)
            results.append(result := self.left(emit, remade, op, form))
            touched += between(previous, op)
            if op.result in self.inner:
                changed[op.result] = remade
            else:
                op.result.replace_all_uses_with(result)
        for op, result in zip(self.ops, results, strict=True):
            op.result.replace_all_uses_with(result)
        for op, result in zip(self.ops, results, strict=True):
            replace_op(op, result)
        touched += [user for result in results for user in users(result) if isinstance(user, _VIEW)]
        apply_rules(touched, views.RULES)


class Permuting(Region):
    TRIGGER = Permute

    @staticmethod
    def frame(op: Operation) -> object:
        movable = axes.can_reorder(op) and all(all(shape_of(value)) for value in op.operands)
        return len(axes.full_shape(op)) if axes.can_reorder(op) and movable else None

    @staticmethod
    def frame_of(value: SSAValue) -> object:
        return len(shape_of(value))

    def forms(self) -> Iterator[Shape]:
        rank = self.frame(self.ops[0])
        for value in self.inputs:
            if isinstance(source := value.owner, Permute) and source.spec.rank == rank:
                yield inverse(plain(source.permutation))
        for op in self.ops:
            for user in self.outsiders(op):
                if isinstance(user, Permute) and user.spec.rank == rank:
                    yield plain(user.permutation)

    def price(self, form: Shape) -> float:
        """In elements moved."""
        rank, total = len(form), 0.0
        for value in self.inputs:
            shape = of_rank(shape_of(value), rank)
            if isinstance(source := value.owner, Permute) and source.spec.rank == rank:
                total += _moved(shape_of(source.input), picked(plain(source.permutation), form))
                # A permute with other users may yet go, when their regions have changed too.
                total -= source.spec.size if self.owns(value) else 0.5
            elif not isinstance(source, Creation):
                total += _moved(shape, form)
        back = inverse(form)
        for op in self.ops:
            shape, restored = picked(axes.full_shape(op), form), False
            for user in self.outsiders(op):
                if isinstance(user, Permute) and user.spec.rank == rank:
                    total += _moved(shape, picked(back, plain(user.permutation))) - op.spec.size
                else:
                    restored = True
            total += _moved(shape, back) if restored else 0
        return total

    def entered(self, emit: Emitter, value: SSAValue, form: Shape) -> SSAValue:
        return permuted(emit, reshaped(emit, value, of_rank(shape_of(value), len(form))), form)

    def remade(self, emit: Emitter, op: TensorOp, data: list[SSAValue], form: Shape) -> SSAValue:
        return emit(axes.reordered(op, data, form))

    def left(self, emit: Emitter, value: SSAValue, op: TensorOp, form: Shape) -> SSAValue:
        return reshaped(emit, permuted(emit, value, inverse(form)), op.spec.shape)


def _moved(shape: Shape, order: Shape) -> int:
    return 0 if views.moves_nothing(shape, order) else math.prod(shape)


class Reshaping(Region):
    TRIGGER = Reshape

    @staticmethod
    def frame(op: Operation) -> object:
        return (
            op.spec.shape if isinstance(op, Elementwise | TrailingNorm) and op.spec.size else None
        )

    @staticmethod
    def frame_of(value: SSAValue) -> object:
        return shape_of(value)

    @property
    def shape(self) -> Shape:
        return self.ops[0].spec.shape

    def forms(self) -> Iterator[Shape]:
        for value in self.inputs:
            if isinstance(source := value.owner, Reshape) and source.spec.shape == self.shape:
                yield shape_of(source.input)
        for op in self.ops:
            yield from (user.spec.shape for user in self.outsiders(op) if isinstance(user, Reshape))

    def _fitted(self, value: SSAValue, form: Shape) -> Shape | None:
        own = shape_of(value)
        fitted = shape_under(broadcast_of(own, self.shape), form)
        return own if own != self.shape and of_rank(own, len(form)) == fitted else fitted

    def price(self, form: Shape) -> float:
        """In ops. A shape that fills its tiles much worse is never worth it."""
        has_norm = any(isinstance(op, TrailingNorm) for op in self.ops)
        if len(form) > self.profile.max_rank or (has_norm and form[-1:] != self.shape[-1:]):
            return math.inf
        if (growth := self._tiles(form) / self._tiles(self.shape)) > 1.5:
            return math.inf
        total = (growth - 1) / 2
        for value in self.inputs:
            if (fitted := self._fitted(value, form)) is None:
                return math.inf
            if fitted == shape_of(value) or isinstance(source := value.owner, Creation):
                continue
            if isinstance(source, Reshape):
                total += (shape_of(source.input) != fitted) - (1 if self.owns(value) else 0.01)
            else:
                total += 1
        for op in self.ops:
            outsiders = self.outsiders(op)
            total -= sum(
                isinstance(user, Reshape) and user.spec.shape == form for user in outsiders
            )
            total += not all(isinstance(user, Reshape) for user in outsiders)
        return total

    def entered(self, emit: Emitter, value: SSAValue, form: Shape) -> SSAValue:
        fitted = self._fitted(value, form)
        assert fitted is not None
        return reshaped(emit, value, fitted)

    def remade(self, emit: Emitter, op: TensorOp, data: list[SSAValue], form: Shape) -> SSAValue:
        shape = op.broadcast(*map(shape_of, data))
        remade = emit(axes.in_shape(op, [*data, *op.operands[len(data) :]], shape))
        return reshaped(emit, remade, form)

    def left(self, emit: Emitter, value: SSAValue, op: TensorOp, form: Shape) -> SSAValue:
        return reshaped(emit, value, op.spec.shape)

    def _tiles(self, shape: Shape) -> int:
        (*batch, rows, columns), tile = (1, 1, *shape), self.profile.tile
        return math.prod(batch) * math.ceil(rows / tile) * math.ceil(columns / tile)
