"""Where eager mode puts each tensor in memory.

A trace has strides too, but for `roll`, padding, batch norm and others they are not the kernel's.
So the graph is run by PyTorch, on zeros: strides and aliases do not depend on values.
"""

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tcomp.core.dtypes import Shape
from tcomp.frontend.torch.arrays import is_static


class Layout(NamedTuple):
    """A tensor without its values."""

    shape: Shape
    strides: Shape
    offset: int
    dtype: torch.dtype
    nbytes: int
    """Of the whole storage."""

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        shape, strides = (tuple(map(int, sizes)) for sizes in (tensor.shape, tensor.stride()))
        nbytes = int(tensor.untyped_storage().nbytes())
        return Layout(shape, strides, int(tensor.storage_offset()), tensor.dtype, nbytes)

    def zeros(self) -> torch.Tensor:
        """numpy's, which take no memory until they are written."""
        return self.over(torch.from_numpy(np.zeros(self.nbytes, np.uint8)).untyped_storage())

    def over(self, storage: torch.UntypedStorage) -> torch.Tensor:
        empty = torch.empty(0, dtype=self.dtype, device=storage.device)
        return empty.set_(storage, self.offset, self.shape, self.strides)


class Placed(NamedTuple):
    layout: Layout
    owner: Node
    """The first node whose tensor lies in the same storage."""


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes, from the outermost in memory.

    >>> memory_order([60, 1, 15, 3])
    [0, 2, 3, 1]
    """
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def strides_like(example: torch.Tensor, shape: Sequence[int]) -> Shape:
    """The example's own. If it is dynamic, those of a dense tensor whose axes lie in its order."""
    if all(map(is_static, (*example.shape, *example.stride()))):
        return tuple(map(int, example.stride()))
    traced = [int(n) if is_static(n) else n.node.hint for n in example.stride()]
    order = range(len(shape)) if None in traced else memory_order(traced)
    return tuple(torch.empty_permuted(shape, order, device="meta").stride())


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements neither overlap nor leave gaps.

    >>> is_dense([2, 3], [1, 2]), is_dense([2, 3], [4, 1])
    (True, False)
    """
    spanned = 1
    for axis in reversed(memory_order(strides)):
        if shape[axis] > 1 and strides[axis] != spanned:
            return False
        spanned *= shape[axis]
    return True


def eager_layouts(module: GraphModule) -> dict[Node, Placed]:
    """For each node that gives one tensor, in this graph of ATen ops and in those inside it."""
    run = _DryRun()
    inputs = module.graph.find_nodes(op="placeholder")
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        run.graph(module, *map(_stand_in, inputs))
    return run.placed


class Placement:
    """Where the tensors of one run lie."""

    def __init__(self) -> None:
        self.placed: dict[Node, Placed] = {}
        self._owners: WeakKeyDictionary[torch.UntypedStorage, Node] = WeakKeyDictionary()

    def note(self, node: Node, tensor: torch.Tensor) -> None:
        owner = self._owners.setdefault(tensor.untyped_storage(), node)
        self.placed[node] = Placed(Layout.of(tensor), owner)


class _DryRun(Placement):
    def graph(self, module: GraphModule, *arguments: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        last_use = {used: node for node in module.graph.nodes for used in node.all_input_nodes}
        *nodes, output = module.graph.nodes
        for node in nodes:
            if node.op == "get_attr":
                values[node] = partial(self.graph, getattr(module, node.target))
            elif node.op == "call_function":
                values[node] = _result(node, *map_arg((node.args, node.kwargs), values.get))
            if isinstance(value := values[node], torch.Tensor) and value.layout is torch.strided:
                self.note(node, value)
            for used in node.all_input_nodes:
                if last_use[used] is node:
                    del values[used]
        return map_arg(output.args[0], values.get)


def _result(node: Node, args: Any, kwargs: Any) -> Any:
    if node.target is torch.ops.higher_order.cond:
        _, yes, no, operands = args
        no(*operands)
        return yes(*operands)
    name = str(node.target)
    if node.target is operator.getitem or name.startswith(("aten.", "wrap_with_")):
        # Zeros are no divisors, and fail assertions.
        with suppress(RuntimeError, IndexError, TypeError, ValueError):
            result = node.target(*args, **kwargs)
            return result.clone() if _lies_by_data(node) and not writes(node) else result
    return args[0] if writes(node) and "out" not in kwargs else _stand_in(node)


def _lies_by_data(node: Node) -> bool:
    """Whether it is a view such as `x[i.item()]`, which zeros would put in the wrong place."""
    example = node.meta.get("val")
    return isinstance(example, torch.Tensor) and not is_static(example.storage_offset())


def writes(node: Node) -> bool:
    """Whether it is an op in place."""
    return hasattr(node.target, "_schema") and bool(node.target._schema.is_mutable)


def _stand_in(node: Node) -> Any:
    """Zeros that lie as the trace has it."""

    def zeros(x: torch.Tensor) -> torch.Tensor | None:
        is_plain = x.layout is torch.strided and all(map(is_static, x.shape))
        if is_plain and x.is_meta:  # The model may be far too large to run.
            return (layout := Layout.of(x)).over(torch.UntypedStorage(layout.nbytes, device="meta"))
        return Layout.of(x).zeros() if is_plain else None

    return pytree.tree_map_only(torch.Tensor, zeros, node.meta.get("val"))
