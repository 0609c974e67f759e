"""Keeping eager mode's aliases and strides, where a program can tell them and PyTorch would not.

An idle dropout gives its operand itself, but decomposes to a copy. So it is taken out.

Strides show in two ways. `as_strided` counts in memory. And `reshape` and its relatives give a view
or a copy according to them, which matters if either side is then written in place. Decompositions
keep no strides, so each such tensor is pinned, by a move into a flat buffer in eager's order:

    y = x.roll(1, 0)                  flat = y.permute(0, 2, 3, 1).flatten().clone()
    y[1:].as_strided(...)     ->      y = flat.as_strided((2, 3, 4, 5), (60, 1, 15, 3))
                                      flat.as_strided(..., storage_offset=60)
"""

import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tcomp.core.errors import Error, Location
from tcomp.frontend.torch.layouts import Layout, eager_layouts, is_dense, memory_order, writes
from tcomp.frontend.torch.places import place_of

aten = torch.ops.aten

_STRIDED = (aten.as_strided, aten.as_strided_, aten.as_strided_copy, aten.as_strided_scatter)
_VIEW_OR_COPY = (aten.reshape, aten.reshape_as, aten.flatten, aten.ravel, aten.contiguous)


def nodes_in(module: GraphModule) -> Iterator[Node]:
    """In order, with those of its regions and branches."""
    for node in module.graph.nodes:
        if node.op == "get_attr" and isinstance(inner := getattr(module, node.target), GraphModule):
            yield from nodes_in(inner)
        yield node


def shows_aliases(module: GraphModule) -> bool:
    return any(writes(node) or reads_storage(node) for node in nodes_in(module))


def keep_aliases(module: GraphModule) -> None:
    for node in filter(_is_idle_dropout, nodes_in(module)):
        operand = node.args[0]
        node.target, node.args, node.kwargs = aten.alias.default, (operand,), {}
        node.replace_all_uses_with(operand, lambda user: user.op != "output")
    if _shows_strides(module):
        _pin_strides(module)


def _is_idle_dropout(node: Node) -> bool:
    return node.target is aten.dropout.default and not (node.args[1] and node.args[2])


def _shows_strides(module: GraphModule) -> bool:
    reshaped: set[Node | None] = set()
    for node in nodes_in(module):
        if reads_storage(node):
            return True
        if _is_view_or_copy(node):
            reshaped.add(base_of(node, module))
        elif writes(node) and reshaped:
            base = base_of(node, module)
            if base is None or not reshaped.isdisjoint([base, None]):
                return True
    return False


def _op(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def _is_view_or_copy(node: Node) -> bool:
    return _op(node) in _VIEW_OR_COPY or (_op(node) is aten.to and "memory_format" in node.kwargs)


def is_alias(node: Node) -> bool:
    """Whether its result may lie in its first operand."""
    results = node.target._schema.returns if _op(node) else []
    is_declared = any(result.alias_info for result in results)
    return is_declared or node.target is operator.getitem or "dropout" in str(node.target)


def reads_storage(node: Node) -> bool:
    return _op(node) in _STRIDED


def base_of(node: Any, module: GraphModule) -> Node | None:
    """The node that this one may be a view of. None if the trail leads into another graph."""
    while isinstance(node, Node) and node.graph is module.graph:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            break
        if not (is_alias(node) or writes(node)):
            return node
        node = node.kwargs.get("out") or node.args[0]
    return None


def _pin_strides(module: GraphModule) -> None:
    placed = eager_layouts(module)
    operands = {
        node: placed[node.args[0]]
        for node in nodes_in(module)
        if (reads_storage(node) or _is_view_or_copy(node)) and node.args[0] in placed
    }
    written = {placed[node].owner for node in placed if writes(node)}
    flats: dict[Node, Node] = {}
    for node, (seen, owner) in operands.items():
        layout = placed[owner].layout
        if reads_storage(node):
            _require_certain(node, owner, layout)
        elif written.isdisjoint([owner, node]):
            continue
        if owner not in flats:
            flats[owner] = _pinned(owner, layout)
        is_view = node.target is aten.as_strided.default
        if is_view and node.graph is owner.graph and seen.dtype == layout.dtype:
            node.args, node.kwargs = (flats[owner], *node.args[1:3], placed[node].layout.offset), {}


def _require_certain(node: Node, owner: Node, layout: Layout) -> None:
    """An export leaves out a `contiguous()` that its own strides make idle, and eager's may not."""
    lines = "".join(each.meta.get("stack_trace") or "" for each in (owner, node))
    is_mistaken = owner.meta["val"].is_contiguous() and not layout.zeros().is_contiguous()
    if is_mistaken and "contiguous()" in lines and aten.contiguous not in map(_op, owner.users):
        raise Error(
            f"as_strided reads what {owner.target} gives, whose strides are {layout.strides} in "
            "eager mode; the export has others, and may have dropped a contiguous(); "
            "write clone(memory_format=torch.contiguous_format) for it",
            place_of(node, Location("<torch.export>")),
        )


def _pinned(owner: Node, layout: Layout) -> Node:
    """The buffer, a view of which takes the owner's place. An input lies as it must."""
    if owner.op == "placeholder" or layout.offset or not is_dense(layout.shape, layout.strides):
        return owner
    users = list(owner.users)

    def then(operand: Node, op: Any, *settings: Any) -> Node:
        with owner.graph.inserting_after(operand):
            node = owner.graph.call_function(op, (operand, *settings))
        node.meta = {**owner.meta, "val": op(operand.meta["val"], *settings)}
        return node

    moved = then(owner, aten.permute.default, memory_order(layout.strides))
    flat = then(then(moved, aten.reshape.default, [math.prod(layout.shape)]), aten.clone.default)
    view = then(flat, aten.as_strided.default, layout.shape, layout.strides, 0)
    for user in users:
        user.replace_input_with(owner, view)
    return flat
