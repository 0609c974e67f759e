"""Writing a stacked program, one of the binary's ops at a time."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tcomp.binary.model import ABSENT, Op, TensorType
from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.layout.placement import ON_HOST


class Value(NamedTuple):
    """One of the binary's tensors, on every chip."""

    tensor: int
    """It has the stack's elements in order, in whichever shape suited the op that made it."""
    chips: Mesh
    """The stack's first two sizes."""
    shape: Shape
    """One chip's."""

    @property
    def varies(self) -> bool:
        return self.chips != ONE_CHIP

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stack_shape(self) -> Shape:
        return (*self.chips, *self.shape)

    def viewed(self, *shape: int) -> "Value":
        """Each chip's elements, in another shape."""
        assert math.prod(shape) == math.prod(self.shape)
        return self._replace(shape=shape)


def widest(chips: Iterable[Mesh]) -> Mesh:
    """Along the axes that any of them varies along.

    >>> widest([Mesh(2, 1), Mesh(1, 4)]), widest([])
    (Mesh(rows=2, columns=4), Mesh(rows=1, columns=1))
    """
    return Mesh(*map(max, zip(ONE_CHIP, ONE_CHIP, *chips, strict=True)))


class Builder:
    op: Op
    """The one that is being rewritten."""
    results: Sequence[TensorSpec]
    """Its own, on one chip."""
    chips: Mesh
    """Those that its operands vary over."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.tensors: list[TensorType] = []
        self.ops: list[Op] = []
        self._moved: dict[Hashable, int] = {}

    def finish(self) -> tuple[Op, ...]:
        """The ops so far. Those that follow use none of their intermediate tensors."""
        ops, self.ops, self._moved = tuple(self.ops), [], {}
        return ops

    def new(self, shape: Shape, dtype: DType) -> int:
        self.tensors.append(TensorType(TensorSpec(shape=shape, dtype=dtype), ON_HOST))
        return len(self.tensors) - 1

    def spec(self, tensor: int) -> TensorSpec:
        return self.tensors[tensor].spec

    def emit(
        self, name: str, operands: Sequence[int], shape: Shape, dtype: DType, /, **attributes: Any
    ) -> int:
        result = self.new(shape, dtype)
        self.ops.append(Op(name, tuple(operands), (result,), attributes, self.op.location))
        return result

    def give(
        self,
        op: Op,
        operands: Sequence[int],
        shapes: Sequence[Shape] | None = None,
        chips: Sequence[Mesh] | None = None,
    ) -> list[Value]:
        """The results of the op that is being rewritten, from `op`. By default they are stacks."""
        chips = chips or [self.chips] * len(self.results)
        made = []
        for i, (spec, own) in enumerate(zip(self.results, chips, strict=True)):
            tensor = self.new(shapes[i] if shapes else (*own, *spec.shape), spec.dtype)
            made.append(Value(tensor, own, spec.shape))
        self.ops.append(replace(op, operands=tuple(operands), results=tuple(x[0] for x in made)))
        return made

    def again(
        self, operands: Sequence[int], shapes: Sequence[Shape] | None = None, /, **changes: Any
    ) -> list[Value]:
        """The same op, on other operands."""
        op = replace(self.op, attributes={**self.op.attributes, **changes}) if changes else self.op
        return self.give(op, operands, shapes)

    def instead(self, name: str, /, **attributes: Any) -> Op:
        return replace(self.op, name=name, attributes=attributes)

    # Views of a tensor

    def _move(self, name: str, tensor: int, shape: Shape, /, **attributes: Shape) -> int:
        if (key := (name, tensor, *attributes.values())) not in self._moved:
            dtype = self.spec(tensor).dtype
            self._moved[key] = self.emit(name, [tensor], shape, dtype, **attributes)
        return self._moved[key]

    def reshaped(self, tensor: int, shape: Shape) -> int:
        if shape == self.spec(tensor).shape:
            return tensor
        return self._move("ttnn.reshape", tensor, shape, shape=shape)

    def permuted(self, tensor: int, order: Sequence[int]) -> int:
        shape = tuple(self.spec(tensor).shape[axis] for axis in order)
        if (long := [a for a in order if self.spec(tensor).shape[a] != 1]) == sorted(long):
            return self.reshaped(tensor, shape)
        return self._move("ttnn.permute", tensor, shape, permutation=tuple(order))

    def sliced(self, tensor: int, *first: range) -> int:
        """To those ranges of its first axes."""
        whole = self.spec(tensor).shape
        box = (*first, *map(range, whole[len(first) :]))
        if (shape := tuple(map(len, box))) == whole:
            return tensor
        begins, ends, step = zip(*((part.start, part.stop, 1) for part in box), strict=True)
        return self._move("ttnn.slice_static", tensor, shape, begins=begins, ends=ends, step=step)

    def broadcast(self, tensor: int, *first: int) -> int:
        """To those sizes of its first axes."""
        own = self.spec(tensor).shape
        if (shape := (*first, *own[len(first) :])) == own:
            return tensor
        repeats = tuple(to if size == 1 else 1 for size, to in zip(own, shape, strict=True))
        return self._move("ttnn.repeat", tensor, shape, repeat_dims=repeats)

    # Views of a value

    def plain(self, x: Value | None) -> int:
        """One that does not vary, in one chip's shape."""
        return ABSENT if x is None else self.reshaped(x.tensor, x.shape)

    def stack(self, x: Value | None, chips: Mesh | None = None) -> int:
        """With `chips`, it is broadcast to those."""
        if x is None:
            return ABSENT
        stack = self.reshaped(x.tensor, x.stack_shape)
        return self.broadcast(stack, *chips) if chips else stack

    def aligned(self, x: Value | None, rank: int) -> int:
        """So that it broadcasts against the stacks of tensors of that rank."""
        if x is None or not x.varies:
            return self.plain(x)
        return self.stack(x.viewed(*[1] * (rank - x.rank), *x.shape))

    def folded(self, x: Value, chips: Mesh, batch: int | None = None) -> int:
        """With those chips as more of its first axis, which is broadcast to `batch` first."""
        batch = x.shape[0] if batch is None else batch
        whole = x.tensor
        if (x.chips, x.shape[0]) != (chips, batch):
            whole = self.broadcast(self.stack(x), *chips, batch)
        return self.reshaped(whole, (chips.size * batch, *x.shape[1:]))

    def entry(self, x: Value | None, row: int, column: int) -> int:
        """That chip's."""
        if x is None or not x.varies:
            return self.plain(x)
        row, column = row % x.chips.rows, column % x.chips.columns
        own = self.sliced(self.stack(x), range(row, row + 1), range(column, column + 1))
        return self.reshaped(own, x.shape)
