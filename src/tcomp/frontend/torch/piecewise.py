"""Decomposing a program a piece at a time, so that what it repeats is traced once.

To trace a whole program again takes longer than its export did. But what an op decomposes into
depends only on its settings and on how its operands lie, and a model's layers share those. A piece
is one node, or all the nodes from where a tensor is made to the last write into it:

    a = conv2d(x, w)        one piece
    b = batch_norm(a)       another, whose trace has no op in place,
    c = relu_(b)            and which ends here
"""

import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.export import exported_program
from torch.export._trace import _ignore_backend_decomps
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.proxy_tensor import DecompositionInterpreter
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tcomp.frontend.torch.aliasing import base_of, nodes_in, reads_storage
from tcomp.frontend.torch.decompositions import AHEAD_OF_THE_TABLE, Table, decompositions
from tcomp.frontend.torch.layouts import Layout, writes

OPERANDS = "tcomp.operands"
"""In the `meta` of a node that was recorded from a run: its op, and its operands' layouts."""

_REGIONS = ("wrap_with_autocast", "wrap_with_set_grad_enabled")


class Entangled(Exception):
    """Pieces cannot be traced apart: by a size that depends on data, a branch, or an effect."""


def piecewise(module: GraphModule, whole: frozenset[str]) -> GraphModule:
    """The graph that `run_decompositions` would give, with the ops named in `whole` left so."""
    if not all(map(stands_alone, nodes_in(module))):
        raise Entangled
    graph, (composite, table) = Graph(), _tables(whole)
    # To patch every composite op takes as long as the rest. Inside others, they decompose anyway.
    called, decomposed = {node.target for node in nodes_in(module)}, decompositions(whole)
    patched = {op: how for op, how in composite.items() if op in called or op not in decomposed}
    inputs = list(map(graph.node_copy, module.graph.find_nodes(op="placeholder")))
    with (
        exported_program._override_composite_implicit_decomp(patched),
        _ignore_backend_decomps(),
        FakeTensorMode(shape_env=ShapeEnv(), export=True),
        enable_python_dispatcher(),
        torch.no_grad(),
    ):
        graph.output(_Assembly(graph, table, whole).add(module, *inputs))
    graph.eliminate_dead_code()
    return _LazyGraphModule({}, graph)


@cache
def _tables(whole: frozenset[str]) -> Sequence[Table]:
    """For the ops that the dispatcher decomposes, and for those that a trace does."""
    split = exported_program._split_decomp_table_to_cia_and_python_decomp
    return tuple(split(dict(decompositions(whole))))


def stands_alone(node: Node) -> bool:
    if node.op == "call_function":
        is_python = node.target in (operator.getitem, *AHEAD_OF_THE_TABLE.values())
        if not (is_python or str(node.target).startswith(("aten.", "prims.", *_REGIONS))):
            return False
    elif not node.users:
        return True
    return all(x is None or _is_plain(x) for x in pytree.tree_leaves(node.meta.get("val")))


def _is_plain(example: Any) -> bool:
    return (
        type(example) is FakeTensor
        and example.layout is torch.strided
        and not (example.is_nested or example._has_symbolic_sizes_strides)
    )


def _pieces(module: GraphModule) -> Iterator[list[Node]]:
    nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output")]
    last_writes = {base_of(node, module): i for i, node in enumerate(nodes) if writes(node)}
    if last_writes.keys() - nodes:  # The tensor comes from outside this graph.
        raise Entangled
    start = end = 0
    for i, node in enumerate(nodes):
        if (end := max(end, last_writes.get(node, i))) == i:
            yield nodes[start : i + 1]
            start = i + 1


class _Step(NamedTuple):
    node: Node
    example: Any
    origin: int
    """The position, in the piece, of the node that it came from."""


class _Trace(NamedTuple):
    operands: Sequence[Node]
    steps: Sequence[_Step]
    results: Sequence[Any]
    """For each node of the piece."""


class _Assembly:
    """The new graph. A value in it is a node, or a list of them for an op with several results."""

    def __init__(self, graph: Graph, table: Table, whole: frozenset[str]) -> None:
        self._graph, self._table, self._whole = graph, table, whole
        # A trace tells its operands apart by identity, so each position has its own.
        self._example = cache(lambda position, *placed: example_of(*placed))

    def add(self, module: GraphModule, *arguments: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        traces: dict[Hashable, _Trace] = {}  # A region has its own, since it may autocast.
        for piece in _pieces(module):
            if (node := piece[0]).op == "get_attr":
                values[node] = partial(self.add, getattr(module, node.target))
            elif node.target is operator.getitem or str(node.target) in _REGIONS:
                values[node] = node.target(*map_arg(node.args, values.get))
            else:
                values.update(zip(piece, self._add_piece(piece, values, traces), strict=True))
        return map_arg(module.graph.output_node().args[0], values.get)

    def _add_piece(
        self, piece: Sequence[Node], values: Mapping[Node, Any], traces: dict[Hashable, _Trace]
    ) -> Any:
        inside = set(piece)
        read = [*{x: None for node in piece for x in node.all_input_nodes if x not in inside}]
        operands = [values[x] for x in read]
        if not all(isinstance(operand, Node) for operand in operands):
            raise Entangled
        placed = [(Layout.of(x := operand.meta["val"]), x.device) for operand in operands]
        names = {node: f"%{i}" for i, node in enumerate((*read, *piece))}
        # Settings by their text, since 1, 1.0 and True are equal, and so are the two zeros.
        calls = [(n.target, repr(map_arg((n.args, n.kwargs), names.get))) for n in piece]
        key, (node, *others) = (*calls, *placed), piece
        if not others and self._stays(node) and _has_run(node, [layout for layout, _ in placed]):
            traces[key] = _Trace(read, [_Step(node, node.meta["val"], 0)], [node])
        elif key not in traces:
            examples = {x: self._example(i, *placed[i]) for i, x in enumerate(read)}
            traces[key] = self._trace(piece, examples)
        copies = dict(zip(traces[key].operands, operands, strict=True))
        for node, example, origin in traces[key].steps:
            args, kwargs = map_arg((node.args, node.kwargs), copies.get)
            copies[node] = self._graph.call_function(node.target, args, kwargs)
            copies[node].meta = {**piece[origin].meta, "val": example}
        return map_arg(traces[key].results, copies.get)

    def _trace(self, piece: Sequence[Node], examples: Mapping[Node, torch.Tensor]) -> _Trace:
        node, *others = piece
        try:
            if others or not self._stays(node):
                return _decomposed(piece, examples, self._table)
            return _Trace(list(examples), [_Step(node, _result(node, examples), 0)], [node])
        except RuntimeError as error:  # It reads a tensor's value, or makes a constant.
            raise Entangled from error

    def _stays(self, node: Node) -> bool:
        """Whether a trace would give the node back as it is."""
        return (
            str(node.target) in self._whole
            and isinstance(node.meta.get("val"), torch.Tensor)
            and all(x.kwarg_only for x in node.target._schema.arguments if x.name in node.kwargs)
            and not torch._C._is_any_autocast_enabled()
        )


def example_of(layout: Layout, device: torch.device) -> torch.Tensor:
    storage = torch.empty(layout.nbytes // layout.dtype.itemsize, dtype=layout.dtype, device=device)
    return storage.as_strided(layout.shape, layout.strides, layout.offset)


def _has_run(node: Node, layouts: Sequence[Layout]) -> bool:
    """Whether its example is what eager mode gave, for operands that lay so."""
    return bool(node.meta.get(OPERANDS) == (node.target, *layouts)) and not reads_storage(node)


def _result(node: Node, values: Mapping[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), values.get)
    return node.target(*args, **kwargs)


def _decomposed(
    piece: Sequence[Node], examples: Mapping[Node, torch.Tensor], table: Table
) -> _Trace:
    if any(node.op == "get_attr" for node in piece):
        raise Entangled
    graph, origins, count = Graph(), dict[Node, int](), len(examples)

    def run(*operands: torch.Tensor) -> list[Any]:
        values = dict(zip(examples, operands, strict=True))
        for position, node in enumerate(piece):
            values[node] = _result(node, values)
            for step in takewhile(lambda step: step not in origins, reversed(graph.nodes)):
                origins[step] = position
        return [() if value is None else value for value in values.values()]

    # As `make_fx` would, which takes longer to start than one op does to trace.
    call, functional = Graph(), dispatch_functionalize(run, FunctionalTensorMode(export=True))
    inputs = tuple(call.placeholder(f"x{i}") for i in range(count))
    call.output(call.call_function(functional, inputs))
    DecompositionInterpreter(torch.nn.Module(), graph, table, graph=call).run(*examples.values())
    graph.eliminate_dead_code()

    *nodes, output = graph.nodes
    operands, given = nodes[:count], list(output.args[0])
    writes_operand = given[:count] != operands
    if writes_operand or not all(map(stands_alone, nodes)):
        raise Entangled
    steps = [_Step(n, n.meta.get("val"), origins.get(n, -1)) for n in nodes[count:]]
    return _Trace(operands, steps, given[count:])
