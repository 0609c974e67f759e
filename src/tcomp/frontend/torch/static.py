"""An export with dynamic shapes, made into the one that fixed shapes would have given.

The graph is run on fake tensors of those shapes. What is computed from sizes alone becomes a
number, and so an assertion on sizes is settled here. For `x : 3x4`:

    n = sym_size(x, 0)
    _assert_scalar(n >= 2, ...)          ->        view(x, [12])
    view(x, [4 * n])
"""

import copy
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, ExportGraphSignature, OutputSpec
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.proxy_tensor import snapshot_fake
from torch.fx.experimental.symbolic_shapes import ShapeEnv, compute_unbacked_bindings
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error, Location
from tcomp.core.input_shapes import InputShapes
from tcomp.frontend.torch.dimensions import chosen_shapes
from tcomp.frontend.torch.layouts import strides_like
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.quiet import first_line, quietly


def specialized(program: ExportedProgram, given: InputShapes, whole: Location) -> ExportedProgram:
    """The program itself, if its inputs are static."""
    if not (shapes := chosen_shapes(program, given)):
        return program
    mode = FakeTensorMode(shape_env=ShapeEnv(), export=True)
    with quietly(), mode, enable_python_dispatcher(), torch.no_grad():
        nodes = program.graph.find_nodes(op="placeholder")
        examples = [_example(node.meta.get("val"), shapes.get(node)) for node in nodes]
        module, _ = _Run(mode, whole).module(program.graph_module, *examples)
    return with_graph(program, module)


def with_graph(program: ExportedProgram, module: GraphModule) -> ExportedProgram:
    """A copy with a static graph that takes the same inputs, and gives as many results."""
    signature, results = program.graph_signature, module.graph.output_node().args[0]
    static = copy.copy(program)
    static._graph_module, static._range_constraints, static._guards_code = module, {}, []
    static._graph_signature = ExportGraphSignature(
        signature.input_specs, list(map(_giving, signature.output_specs, results))
    )
    static._example_inputs = None
    return static


def _example(traced: Any, shape: Shape | None) -> Any:
    if not isinstance(traced, torch.Tensor) or traced.layout is not torch.strided:
        return traced
    shape = tuple(map(int, traced.shape)) if shape is None else shape
    strides = strides_like(traced, shape)
    return torch.empty_strided(shape, strides, dtype=traced.dtype, device=traced.device)


def _giving(output: OutputSpec, result: Any) -> OutputSpec:
    if isinstance(result, Node):
        return replace(output, arg=replace(output.arg, name=result.name))
    return replace(output, arg=ConstantArgument("", result))


class _Run:
    """Builds one new graph. A value in it is a node, a Python number, or a list of those."""

    def __init__(self, mode: FakeTensorMode, whole: Location) -> None:
        self._mode, self._whole, self._graph = mode, whole, Graph()
        self._examples: dict[Node, Any] = {}
        self._bodies: dict[str, Any] = {}

    def module(self, source: GraphModule, *examples: Any) -> tuple[GraphModule, Any]:
        """A static copy, and examples of its results."""
        arguments = []
        for node, example in zip(source.graph.find_nodes(op="placeholder"), examples, strict=True):
            (made := self._graph.node_copy(node)).name = node.name
            arguments.append(example if _is_number(example) else made)
            self._note(made, example)
        self._graph.output(results := self._add(source, arguments))
        made = _LazyGraphModule(self._bodies, self._graph)
        made.meta.update(source.meta)
        return made, map_arg(results, self._examples.get)

    def _add(self, source: GraphModule, arguments: Sequence[Any]) -> Any:
        values = dict(zip(source.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in source.graph.nodes:
            if node.op == "get_attr":
                values[node] = getattr(source, node.target)
            elif node.op == "call_function":
                try:
                    values[node] = self._call(node, *map_arg((node.args, node.kwargs), values.get))
                except (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError) as e:
                    message = f"at the shapes given, {node.target} fails: {first_line(e)}"
                    raise Error(message, place_of(node, self._whole)) from None
        return map_arg(source.graph.output_node().args[0], values.get)

    def _call(self, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if node.target is operator.getitem and not isinstance(args[0], Node):
            return args[0][args[1]]
        if node.target is torch.ops.higher_order.cond and not isinstance(args[0], Node):
            choice, yes, no, operands = args
            return self._add(yes if choice else no, operands)
        args = [self._body(x) if isinstance(x, GraphModule) else x for x in args]
        example = _result(node.target, *map_arg((args, kwargs), self._examples.get))
        if _is_number(example):
            return example
        made = self._graph.create_node(node.op, node.target, tuple(args), kwargs, node.name)
        if example is None and not made.all_input_nodes:  # An assertion on sizes, which held.
            self._graph.erase_node(made)
            return None
        made.meta.update(node.meta)
        self._note(made, example)
        return made

    def _body(self, source: GraphModule) -> Node:
        """Of a region or a branch. It is made static when its op calls it."""
        node = self._graph.get_attr(name := f"body_{len(self._bodies)}")
        self._bodies[name], self._examples[node] = source, partial(self._enter, name)
        return node

    def _enter(self, name: str, *examples: Any) -> Any:
        run = _Run(self._mode, self._whole)
        self._bodies[name], results = run.module(self._bodies[name], *examples)
        return results

    def _note(self, node: Node, example: Any) -> None:
        self._examples[node] = example
        node.meta["val"] = pytree.tree_map_only(torch.Tensor, snapshot_fake, example)
        for stale in ("tensor_meta", "unbacked_bindings"):
            node.meta.pop(stale, None)
        if bindings := compute_unbacked_bindings(self._mode.shape_env, example):
            node.meta["unbacked_bindings"] = bindings


def _is_number(example: Any) -> bool:
    return isinstance(example, int | float)


def _result(target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if target is torch.ops.higher_order.cond:
        _, yes, no, operands = args
        no(*operands)
        return yes(*operands)
    if any(isinstance(x, partial) for x in args) and "wrap_with_" not in str(target):
        raise Error(f"the program has an unsupported op: {target}")
    return target(*args, **kwargs)
