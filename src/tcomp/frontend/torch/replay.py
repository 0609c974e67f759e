"""An export at other sizes, without tracing again.

To learn its strides, PyTorch runs a graph on zeros at each new size in any case. That run is
recorded here, op by op. If it calls the very ops that an earlier export has, it is that export's
graph with new sizes, and takes over its signature and its places in the source:

    exported at 32      view(x, [1, 32, 4, 64])  ->  transpose(_, 1, 2)
    recorded at 48      view(x, [1, 48, 4, 64])  ->  transpose(_, 1, 2)
"""

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from tcomp.frontend.torch.arrays import to_numpy
from tcomp.frontend.torch.layouts import Layout, Placed, Placement
from tcomp.frontend.torch.piecewise import OPERANDS, stands_alone
from tcomp.frontend.torch.program import may_raise
from tcomp.frontend.torch.static import with_graph
from tcomp.frontend.torch.stored import inputs_of

aten = torch.ops.aten

_UNRECORDED = (operator.getitem, aten._assert_tensor_metadata.default)
_KEPT = ("stack_trace", "nn_module_stack", "torch_fn")


class _Diverged(Exception):
    """At these sizes, the graph calls other ops."""


def can_replay(exported: ExportedProgram) -> bool:
    """Whether it is a plain list of ops on the CPU, which take zeros as well as any values."""

    def is_plain(node: Node) -> bool:
        if node.op != "call_function" or node.target in _UNRECORDED:
            return bool(node.op != "get_attr")
        name = str(node.target)
        return name.startswith("aten.") and "assert" not in name and not may_raise(node)

    nodes = exported.graph.nodes
    tensors = [x for node in nodes if isinstance(x := node.meta.get("val"), torch.Tensor)]
    is_straight = all(is_plain(node) and stands_alone(node) for node in nodes)
    return is_straight and bool(tensors) and all(x.device.type == "cpu" for x in tensors)


def replayed(
    earlier: ExportedProgram, module: GraphModule, examples: Sequence[torch.Tensor]
) -> tuple[ExportedProgram, dict[Node, Placed]] | None:
    """What exporting `module` would give, and its `eager_layouts`. None if it takes an export."""
    if not torch._C._is_any_autocast_enabled():
        # Only in inference mode does a dispatch mode see ops whole, as an export does.
        with suppress(_Diverged, RuntimeError, IndexError, ValueError), torch.inference_mode():
            recording = _Recording(earlier)
            recording.run(module, [Layout.of(example).zeros() for example in examples])
        if recording.is_complete:
            made = _LazyGraphModule({}, recording.with_examples())
            return with_graph(earlier, made), recording.placement.placed
    return None


class _Recording(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, earlier: ExportedProgram) -> None:
        super().__init__()
        self._earlier, self._graph = earlier, Graph()
        calls = (node for node in earlier.graph.nodes if node.op == "call_function")
        self._expected = (node for node in calls if node.target not in _UNRECORDED)
        self._inputs: dict[Node, Node] = {}
        self._nodes = WeakIdKeyDictionary()
        """For each live tensor, the last node that gave it."""
        self._has_diverged = self.is_complete = False
        self.placement = Placement()

    def run(self, module: GraphModule, arguments: Sequence[torch.Tensor]) -> None:
        given = iter(arguments)
        for node, role in inputs_of(self._earlier).items():
            self._inputs[node] = self._graph.node_copy(node)
            self._inputs[node].name = node.name
            if role.kind is InputKind.USER_INPUT:
                self._note(self._inputs[node], next(given))
        with self:
            results = module(*arguments)
        self._graph.output(map_aggregate(tuple(results), self._node_for))
        self.is_complete = not self._has_diverged and next(self._expected, None) is None

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """It lets a run that has diverged end, since the graph may have global state to restore."""
        result = op(*args, **kwargs)
        try:
            self._note(self._recorded(op, args, kwargs), result)
        except _Diverged:
            self._has_diverged = True
        return result

    def _recorded(self, op: Any, args: Any, kwargs: Any) -> Node:
        expected = next(self._expected, None)
        if expected is not None and op is aten.lift_fresh.default:
            op, args = aten.lift_fresh_copy.default, (self._constant(expected, *args),)
        if expected is None or expected.target is not op:
            raise _Diverged
        node = self._graph.call_function(op, *map_aggregate((args, kwargs), self._node_for))
        node.meta = {key: expected.meta[key] for key in _KEPT if key in expected.meta}
        placed = (self.placement.placed.get(operand) for operand in node.all_input_nodes)
        node.meta[OPERANDS] = op, *(each and each.layout for each in placed)
        return node

    def _constant(self, expected: Node, made: torch.Tensor) -> Node:
        """What `torch.tensor` makes is one of the export's constants, and must be the same."""
        role = inputs_of(self._earlier).get(expected.args[0] if expected.args else None)
        stored = role and self._earlier.constants.get(role.target)
        if stored is None or Layout.of(stored) != Layout.of(made):
            raise _Diverged
        if to_numpy(stored).tobytes() != to_numpy(made).tobytes():
            raise _Diverged
        return self._inputs[expected.args[0]]

    def _node_for(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value not in self._nodes:
            raise _Diverged
        return self._nodes[value]

    def _note(self, node: Node, result: Any) -> None:
        if isinstance(result, torch.Tensor):
            self._nodes[result] = node
            self.placement.note(node, result)
        elif isinstance(result, list | tuple):
            for index, each in enumerate(result):
                part = self._graph.call_function(operator.getitem, (node, index))
                part.meta = dict(node.meta)
                self._note(part, each)
        elif result is not None:
            raise _Diverged

    def with_examples(self) -> Graph:
        """The graph, with a fake tensor for each real one. An input's is its own."""
        fake = partial(_fake, next(iter(self._inputs)).meta["val"].fake_mode)
        shared = cache(fake)
        for node in reversed(self._graph.nodes):
            if (placed := self.placement.placed.get(node)) is not None:
                node.meta["val"] = (fake if node.op == "placeholder" else shared)(placed.layout)
            elif node.op == "call_function":
                node.meta["val"] = [part.meta["val"] for part in node.users] or None
        return self._graph


def _fake(mode: FakeTensorMode, layout: Layout) -> torch.Tensor:
    hollow = layout.over(torch.UntypedStorage(layout.nbytes, device="meta"))
    return FakeTensor(mode, hollow, torch.device("cpu"))
