"""From the graph that Dynamo hands to a back end, to one that `torch.export` takes.

Dynamo's holds calls of PyTorch's Python functions, whose arguments may be numbers that vary, and
which may set global state. An export has only tensors for inputs, and records only ATen's ops.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, CallFunctionNoArgsSource
from torch._guards import Guard, TracingContext
from torch.fx import Graph, GraphModule, Node

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error, Location
from tcomp.frontend.torch.aliasing import nodes_in
from tcomp.frontend.torch.places import place_of

aten = torch.ops.aten


class _Example(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: torch.dtype
    device: torch.device
    view: tuple[Shape, Shape, int] | None
    """If this is a whole storage, the shape, strides and offset of the argument in it."""

    def tensor(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)


class _Float(NamedTuple):
    """By its text: as a key, -0.0 would be taken for 0.0, and a NaN would never be found."""

    text: str


class Traced:
    """One of Dynamo's graphs."""

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._is_number = list(map(_is_number, module.graph.find_nodes(op="placeholder")))
        self._reads_storage = any("as_strided" in str(node.target) for node in nodes_in(module))
        self._setters = list(filter(_sets_global_state, module.graph.nodes))
        self.requires_grad = [
            isinstance(x, Node) and getattr(x.meta.get("example_value"), "requires_grad", True)
            for x in module.graph.output_node().args[0]
        ]
        """Whether each result does in eager mode."""
        for node in self._setters:
            if re.search("autocast|default", name := node.target.__name__):
                raise Error(
                    f"torch.{name} changes the types of ops in a way that an export does not "
                    "record; call it outside the compiled function, or use `with torch.autocast`",
                    place_of(node, Location("<torch.compile>")),
                )
        _spell_as_ops(module)
        _guard_signs_of_zero()

    def split(self, arguments: Sequence[Any]) -> tuple[list[Any], list[torch.Tensor]]:
        """What a binary is specialized to, as a key, and the tensors that it takes."""
        signature, tensors = [], []
        for x, is_number in zip(arguments, self._is_number, strict=True):
            x, view = x.item() if is_number else x, None
            if isinstance(x, torch.Tensor):
                if self._reads_storage:  # `as_strided` may reach any of it.
                    view = tuple(x.shape), x.stride(), x.storage_offset()
                    x = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
                tensors.append(x)
                x = _Example(tuple(x.shape), x.stride(), x.dtype, x.device, view)
            signature.append(_Float(x.hex()) if isinstance(x, float) else x)
        return signature, tensors

    def tensors(self, examples: Sequence[Any]) -> list[torch.Tensor]:
        """Among Dynamo's examples, those that `split` gives. None if it gives storages instead."""
        pairs = zip(examples, self._is_number, strict=True)
        found = [x for x, is_number in pairs if isinstance(x, torch.Tensor) and not is_number]
        return [] if self._reads_storage else found

    def specialized(self, signature: Sequence[Any]) -> tuple[GraphModule, tuple[torch.Tensor, ...]]:
        """A copy that takes only tensors, and examples of them.

        It has one more result at the end, so that a graph of nothing but assertions has one.
        """
        graph, copies = Graph(), dict[Node, Any].fromkeys(self._setters)
        pairs = list(zip(self._module.graph.find_nodes(op="placeholder"), signature, strict=True))
        for node, value in pairs:
            if isinstance(value, _Example):
                copies[node] = graph.placeholder(node.name)
            else:
                value = float.fromhex(value.text) if isinstance(value, _Float) else value
                copies |= dict.fromkeys([node, *node.users] if _is_number(node) else [node], value)
        for node, value in pairs:
            if isinstance(value, _Example) and value.view:
                copies[node] = graph.call_method("as_strided", (copies[node], *value.view))
        results = graph.graph_copy(self._module.graph, copies)
        graph.output((*results, graph.call_function(torch.zeros, ((),))))
        examples = tuple(x.tensor() for x in signature if isinstance(x, _Example))
        return GraphModule(self._module, graph), examples

    def set_global_state(self) -> None:
        """As the graph leaves it, if it calls `torch.set_grad_enabled` or the like."""
        for node in self._setters:
            node.target(*node.args, **node.kwargs)


def _is_number(node: Node) -> bool:
    """Dynamo passes a Python float that varies as a tensor, and reads it back with `item`."""
    return bool(node.users) and all(user.target == "item" for user in node.users)


def _sets_global_state(node: Node) -> bool:
    name = getattr(node.target, "__name__", "")
    return (
        node.op == "call_function" and not node.all_input_nodes and bool(re.match("_?set_", name))
    )


def _spell_as_ops(module: GraphModule) -> None:
    """An export cannot follow `.data`, and leaves out a `contiguous` that looks idle to it."""
    for node in nodes_in(module):
        if getattr(node.target, "__name__", "") == "_get_data_attr":
            node.target = aten.detach.default
        elif node.op == "call_method" and node.target == "contiguous":
            node.op, node.target = "call_function", aten.contiguous.default
    for inner in module.modules():
        if isinstance(inner, GraphModule):
            inner.recompile()


def _guard_signs_of_zero() -> None:
    """Dynamo writes a float into its graph if it has not varied, and takes -0.0 to equal 0.0."""

    def by_text(builder: GuardBuilder, guard: Guard) -> None:
        # These are PyTorch's internals. Should they change, its own guard is left.
        with suppress(AttributeError, TypeError):
            if type(value := builder.get(guard)) is float and value == 0:
                text = CallFunctionNoArgsSource(AttrSource(guard.originating_source, "hex"))
                builder.EQUALS_MATCH(text.make_guard(GuardBuilder.EQUALS_MATCH))

    if (context := TracingContext.try_get()) is not None:
        for guard in list(context.guards_context.dynamo_guards):
            if guard.create_fn is GuardBuilder.CONSTANT_MATCH:
                install_guard(guard.originating_source.make_guard(by_text))
