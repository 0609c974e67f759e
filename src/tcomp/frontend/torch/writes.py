"""Turning the writes to a program's own tensors into results.

Each write goes to a fresh copy, through the same views, and what follows reads that copy:

    row = cache[0]              new = cache.clone()
    row.add_(x)         ->      new[0].add_(x)
    return row * 2              return new, new[0] * 2

An assignment, `self.cache = new`, is no write: what was read from the old tensor keeps its values.

So every write is a small piece for `piecewise`, whatever lies between the first and the last.
A write that no schema declares, as batch norm's, is left for a trace of the whole to find.
"""

import copy
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tcomp.core.errors import Error
from tcomp.frontend.torch.aliasing import is_alias, nodes_in, reads_storage
from tcomp.frontend.torch.arrays import spec_of
from tcomp.frontend.torch.layouts import Layout, is_dense, writes
from tcomp.frontend.torch.piecewise import example_of
from tcomp.frontend.torch.stored import Memory, inputs_of, stored_in

aten = torch.ops.aten


def with_writes_returned(program: ExportedProgram) -> ExportedProgram:
    """A copy that gives the last value of each tensor that it wrote, as a mutation's result."""
    module, inputs, stored = program.graph_module, inputs_of(program), stored_in(program)
    names = {node: role.target for node, role in inputs.items() if role.target in stored}
    memories = {node: Memory.of(stored[name]) for node, name in names.items()}
    suspects: set[Memory] = set()
    _follow(module, [{memories[x]} if x in memories else set() for x in inputs], suspects)
    if not suspects:
        return program

    renaming, held, arguments = _Renaming(), dict[Memory, _View](), []
    with FakeTensorMode(), torch.no_grad():
        for node in inputs:
            argument = renaming.graph.node_copy(node)
            if node.users and memories.get(node) in suspects:
                whole = _View(_Held(names[node], argument), example_of(*_placed(node.meta["val"])))
                argument = held.setdefault(memories[node], whole)
            arguments.append(argument)
        results = renaming.finish(renaming.add(module, *arguments))
    changed = [view for view in held.values() if view.held.is_written]
    for view in changed:
        _require_plain(view, module)
    newest = {view.held.name: view.held.newest for view in changed}
    renaming.graph.output((*newest.values(), *results))
    rewritten = _LazyGraphModule(renaming.attributes, renaming.graph)
    rewritten.meta.update(module.meta)
    return _giving(program, rewritten, newest)


def is_assignment(node: Node) -> bool:
    """An export records one as a copy at the end, which only its name tells from a real one."""
    return node.target is aten.copy_.default and node.name.startswith("copy__default")


def _follow(
    module: GraphModule, arguments: Sequence[set[Memory]], written: set[Memory]
) -> set[Memory]:
    """Adds to `written` those that a write may reach. Gives those that results may lie in."""
    lies_in = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))

    def memories(nodes: Sequence[Node]) -> set[Memory]:
        return set().union(*(lies_in.get(node, ()) for node in nodes))

    for node in module.graph.nodes:
        if writes(node):
            lies_in[node] = memories(_written_by(node))
            written |= lies_in[node]
        elif is_alias(node):
            lies_in[node] = memories(node.all_input_nodes[:1])
        elif str(node.target).startswith("wrap_with_"):
            position = next(i for i, x in enumerate(node.args) if isinstance(x, Node))
            body, *operands = node.args[position:]
            given = [memories([x]) for x in operands]
            lies_in[node] = _follow(getattr(module, body.target), given, written)
    return memories(module.graph.output_node().all_input_nodes)


def _written_by(node: Node) -> list[Node]:
    formals = node.target._schema.arguments
    given = dict(zip((formal.name for formal in formals), node.args, strict=False)) | node.kwargs
    found = pytree.tree_leaves([given.get(formal.name) for formal in formals if formal.is_write])
    return [x for x in found if isinstance(x, Node)]


@dataclass(eq=False)
class _Held:
    """One of the program's tensors, as far as the new graph has come."""

    name: str
    newest: Node
    is_written: bool = False
    has_escaped: bool = False
    """Whether an op that cannot be followed has seen it. From then on it is written in place."""
    views: list["_View"] = field(default_factory=list)
    made: dict["_View", Node] = field(default_factory=dict)
    """Those of its views that have been taken of `newest`."""


class _Call(NamedTuple):
    node: Node
    operands: Mapping[Node, Any]


@dataclass(eq=False)
class _View:
    """A value that lies in a held tensor, and so changes with it."""

    held: _Held
    example: Any
    call: _Call | None = None
    """What makes it, unless it is the whole."""


class _Renaming:
    """The new graph. A value is a node of it or a view, or a list of them from a region."""

    def __init__(self) -> None:
        self.graph, self.attributes = Graph(), dict[str, Any]()
        self._assigned: dict[_Held, Any] = {}
        self._copiers: set[Hashable] = set()
        """The forms of the calls that have been seen to give no view. Each layer repeats them."""

    def add(self, module: GraphModule, *arguments: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = getattr(module, node.target)
            elif str(node.target) == "wrap_with_set_grad_enabled":
                values[node] = self.add(*map_arg(node.args[1:], values.get))
            elif node.target is operator.getitem and isinstance(values[node.args[0]], Sequence):
                values[node] = values[node.args[0]][node.args[1]]
            elif is_assignment(node) and isinstance(whole := values[node.args[0]], _View):
                _require_alike(whole, node.args[1].meta["val"])
                self._assigned[whole.held] = values[node.args[1]]
            elif node.op == "call_function":
                values[node] = self._add(_Call(node, {x: values[x] for x in node.all_input_nodes}))
        return map_arg(module.graph.output_node().args[0], values.get)

    def finish(self, results: Sequence[Any]) -> list[Any]:
        """Their nodes. The assignments then take effect, all at once."""

        def settled(value: Any) -> Any:
            node = self.current(value)
            return self._clone(node, node) if self._assigned and isinstance(node, Node) else node

        nodes = list(map(settled, results))
        for held, node in [(held, settled(value)) for held, value in self._assigned.items()]:
            held.newest, held.is_written = node, True
        return nodes

    def current(self, value: Any) -> Any:
        """The value as a node, after all the writes so far."""
        match value:
            case _View(held, _, None):
                return held.newest
            case _View(held, _, _Call() as call):
                if value not in held.made:
                    held.made[value] = self._copy(call)
                return held.made[value]
            case GraphModule():
                self.attributes[name := f"body_{len(self.attributes)}"] = value
                return self.graph.get_attr(name)
            case list() | tuple():
                return list(map(self.current, value))
        return value

    def _copy(self, call: _Call) -> Node:
        operands = {x: self.current(value) for x, value in call.operands.items()}
        return self.graph.node_copy(call.node, operands.get)

    def _add(self, call: _Call) -> Any:
        views = [x for x in call.operands.values() if isinstance(x, _View)]
        if not views:
            return self._copy(call)
        if writes(call.node):
            return self._write(call)
        if any(view.held.has_escaped for view in views):
            return self._escape(call, views)
        try:
            example = None if (form := _form(call)) in self._copiers else _result(call)
        except (RuntimeError, TypeError):
            return self._escape(call, views)
        results = [x for x in pytree.tree_leaves(example) if isinstance(x, torch.Tensor)]
        owners = [next((v for v in views if _share(x, v.example)), None) for x in results]
        if not any(owners):
            self._copiers.add(form)
            made = self._copy(call)  # A reshape or a cast that copies must not pass for a view.
            return self._clone(made, call.node) if is_alias(call.node) else made
        if (owner := owners[0]) is None or len(set(owners)) > 1:
            return self._escape(call, views)
        if example is not owner.example:
            owner.held.views.append(owner := _View(owner.held, example, call))
        return owner

    def _write(self, call: _Call) -> Any:
        targets = [call.operands[x] for x in _written_by(call.node)]
        views = [x for x in targets if isinstance(x, _View)]
        if len(targets) > 1 or torch.Tag.inplace_view in call.node.target.tags:
            return self._escape(call, views)
        for view in views:
            self._renew(view.held, call.node)
            view.held.is_written = True
        written = self._copy(call)
        return views[0] if views else written

    def _renew(self, held: _Held, cause: Node) -> None:
        if not held.has_escaped:
            held.newest = self._clone(held.newest, cause)
            held.made.clear()

    def _clone(self, node: Node, cause: Node) -> Node:
        clone = self.graph.call_function(aten.clone.default, (node,))
        clone.meta = {**cause.meta, "val": node.meta["val"], "unbacked_bindings": None}
        return clone

    def _escape(self, call: _Call, views: Sequence[_View]) -> Node:
        for held in dict.fromkeys(view.held for view in views):
            self._renew(held, call.node)
            held.is_written = held.has_escaped = True
            self.current(held.views)
        return self._copy(call)


def _form(call: _Call) -> Hashable:
    """All that decides whether it gives a view."""
    node, names = call.node, {x: f"%{i}" for i, x in enumerate(call.operands)}
    operands = [
        (True, *map(_placed, pytree.tree_leaves(value.example)))
        if isinstance(value, _View)
        else (False, _placed(x.meta.get("val")))
        for x, value in call.operands.items()
    ]
    return node.target, repr(map_arg((node.args, node.kwargs), names.get)), *operands


def _result(call: _Call) -> Any:
    """On fake tensors that lie as eager mode's do, which tells a view from a copy."""
    node = call.node
    if not (node.target is operator.getitem or str(node.target).startswith("aten.")):
        raise TypeError(f"{node.target} may do anything")
    examples = {
        x: value.example if isinstance(value, _View) else example_of(*_placed(x.meta["val"]))
        for x, value in call.operands.items()
    }
    args, kwargs = map_arg((node.args, node.kwargs), examples.get)
    return node.target(*args, **kwargs)


def _placed(example: Any) -> tuple[Layout, torch.device]:
    if not isinstance(example, torch.Tensor) or example._has_symbolic_sizes_strides:
        raise TypeError("it is no tensor of a known size")
    return Layout.of(example), example.device


def _share(tensor: torch.Tensor, example: Any) -> bool:
    return any(torch._C._is_alias_of(tensor, other) for other in pytree.tree_leaves(example))


def _require_alike(whole: _View, new: torch.Tensor) -> None:
    if (before := spec_of(whole.example)) != (after := spec_of(new)):
        raise Error(
            f"the program makes '{whole.held.name}' {after}, but it was {before}; "
            "state keeps its type, so write into a part of a larger tensor"
        )


def _require_plain(whole: _View, module: GraphModule) -> None:
    """A copy of it must have the views that it has."""
    shape, strides, offset, *_ = Layout.of(whole.example)
    if not is_dense(shape, strides) or (offset and any(map(reads_storage, nodes_in(module)))):
        raise Error(
            f"the program changes '{whole.held.name}', a view of another tensor with the strides "
            f"{strides} and the offset {offset}; make it a tensor of its own with clone()"
        )


def _giving(
    program: ExportedProgram, module: GraphModule, newest: Mapping[str, Node]
) -> ExportedProgram:
    """PyTorch lets only a buffer be such a result, so each of them becomes one."""

    def roles() -> Iterator[Any]:
        for role in program.graph_signature.input_specs:
            is_kept = role.target not in newest or role.kind is InputKind.BUFFER
            is_saved = role.target in program.state_dict
            yield role if is_kept else replace(role, kind=InputKind.BUFFER, persistent=is_saved)

    added = [
        OutputSpec(OutputKind.BUFFER_MUTATION, TensorArgument(node.name), name)
        for name, node in newest.items()
    ]
    changed, signature = copy.copy(program), program.graph_signature
    changed._graph_module = module
    changed._graph_signature = type(signature)(list(roles()), added + signature.output_specs)
    return changed
