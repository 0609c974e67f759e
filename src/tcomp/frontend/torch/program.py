"""Bringing an exported program into the form that the rules read."""

import copy
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node

from tcomp.core.errors import Error, Location
from tcomp.frontend.torch.aliasing import keep_aliases, nodes_in, shows_aliases
from tcomp.frontend.torch.arrays import is_static
from tcomp.frontend.torch.decompositions import AHEAD_OF_THE_TABLE, decompositions
from tcomp.frontend.torch.piecewise import Entangled, piecewise
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.quiet import first_line, quietly

aten = torch.ops.aten

_DIVISIONS = ("div", "divide", "floor_divide", "remainder", "fmod")


def functional(program: ExportedProgram, whole: Iterable[str]) -> ExportedProgram:
    """A copy with no in-place op and no autocast or no_grad region.

    PyTorch decomposes what it can, except for the ops named in `whole`.
    """
    with quietly():
        program = _prepared(program)
        try:
            return _decomposed(program, frozenset(whole))
        except Exception as error:
            raise Error(f"PyTorch cannot decompose this program: {first_line(error)}") from error


def _decomposed(program: ExportedProgram, whole: frozenset[str]) -> ExportedProgram:
    """Only a trace of the whole follows symbols, branches and effects, and that is far slower."""
    try:
        return _with_module(program, piecewise(program.graph_module, whole))
    except Entangled:
        return program.run_decompositions(decompositions(whole))


def _with_module(program: ExportedProgram, module: GraphModule) -> ExportedProgram:
    changed = copy.copy(program)
    changed._graph_module = module
    return changed


def _prepared(program: ExportedProgram) -> ExportedProgram:
    """With what PyTorch would lose as it decomposes: aliases, strides, and unused ops' errors."""
    module = program.graph_module
    preempts = any(node.target in AHEAD_OF_THE_TABLE for node in nodes_in(module))
    if not (preempts or shows_aliases(module) or any(_unused_checks(module))):
        return program
    module = copy.deepcopy(module)
    keep_aliases(module)
    for node in list(_unused_checks(module)):
        with node.graph.inserting_after(node):
            use = node.graph.call_function(aten._assert_tensor_metadata.default, (node,))
        use.meta = {**node.meta, "val": None}
    for node in nodes_in(module):
        node.target = AHEAD_OF_THE_TABLE.get(node.target, node.target)
    for inner in module.modules():
        inner.recompile()
    return _with_module(program, module)


def _unused_checks(module: GraphModule) -> Iterator[Node]:
    for inner in module.modules():
        used = sources_of([inner.graph.output_node()])
        yield from (node for node in inner.graph.nodes if node not in used and may_raise(node))


def may_raise(node: Node) -> bool:
    """Whether eager mode checks its operands' values, as it does even if nothing uses it."""
    if not isinstance(result := node.meta.get("val"), torch.Tensor):
        return False
    name = str(node.target).removeprefix("aten.").partition(".")[0].rstrip("_")
    return name == "one_hot" or (name in _DIVISIONS and not result.is_floating_point())


def sources_of(roots: Sequence[Node]) -> set[Node]:
    """These nodes of one graph, and all that they are computed from."""
    found = set(roots)
    for node in reversed(roots[0].graph.nodes):
        if node in found:
            found.update(node.all_input_nodes)
    return found


def require_static(program: ExportedProgram) -> None:
    for node in program.graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        is_tensor = isinstance(value, torch.Tensor)
        if not all(map(is_static, value.shape if is_tensor else [value])):
            what = f"has the dynamic shape {list(value.shape)}" if is_tensor else "is dynamic"
            raise Error(
                f"input '{node.name}' {what}; shapes must be static, "
                "so export without dynamic_shapes"
            )


def require_pure(program: ExportedProgram, whole: Location) -> None:
    results = program.graph.output_node().args[0]
    for result, output in zip(results, program.graph_signature.output_specs, strict=True):
        if output.kind is OutputKind.USER_OUTPUT:
            continue
        if not output.kind.name.endswith("MUTATION"):
            raise Error(f"the program has an effect that a binary cannot ({output.kind.name})")
        what, remedy = (
            ("input", "change a clone and return that")
            if output.kind is OutputKind.USER_INPUT_MUTATION
            else ("state", "call model.eval(), or pass the state in and return its new value")
        )
        raise Error(
            f"the program changes its {what} '{output.target}', which a binary cannot; {remedy}",
            place_of(result, whole),
        )
