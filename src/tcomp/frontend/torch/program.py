"""Bringing an exported program into the form that the rules read."""

import copy
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule

from tcomp.core.errors import Error, Location
from tcomp.frontend.torch.aliasing import keep_aliases, nodes_in, shows_aliases
from tcomp.frontend.torch.decompositions import AHEAD_OF_THE_TABLE, decompositions
from tcomp.frontend.torch.layouts import Layout
from tcomp.frontend.torch.piecewise import Entangled, example_of, piecewise
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.quiet import first_line, quietly
from tcomp.frontend.torch.sharing import changes_state
from tcomp.frontend.torch.stored import holding, is_plain, stored_in
from tcomp.frontend.torch.writes import with_writes_returned

aten = torch.ops.aten

_DIVISIONS = ("div", "divide", "floor_divide", "remainder", "fmod")


def functional(program: ExportedProgram, whole: Iterable[str]) -> ExportedProgram:
    """A copy with no in-place op and no autocast or no_grad region.

    The last value of each tensor that it changes is a result. PyTorch decomposes what it can,
    except for the ops named in `whole`.
    """
    with quietly():
        program = _prepared(with_writes_returned(program))
        try:
            return _decomposed(program, frozenset(whole))
        except Exception as error:
            raise Error(f"PyTorch cannot decompose this program: {first_line(error)}") from error


def _decomposed(program: ExportedProgram, whole: frozenset[str]) -> ExportedProgram:
    """Only a trace of the whole follows symbols, branches and effects, and that is far slower."""
    try:
        return _with_module(program, piecewise(program.graph_module, whole))
    except Entangled:
        return _retraced(program, whole)


def _retraced(program: ExportedProgram, whole: frozenset[str]) -> ExportedProgram:
    """PyTorch cannot trace a write to buffers that share memory, so it is shown others."""
    stored, names = stored_in(program), program.graph_signature.buffers
    buffers = {name: stored[name] for name in names if is_plain(stored[name])}
    apart = {name: example_of(Layout.of(x), x.device) for name, x in buffers.items()}
    return holding(holding(program, apart).run_decompositions(decompositions(whole)), buffers)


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
    module = _copied(module)
    keep_aliases(module)
    for node in list(_unused_checks(module)):
        with node.graph.inserting_after(node):
            use = node.graph.call_function(aten._assert_tensor_metadata.default, (node,))
        use.meta = {**node.meta, "val": None}
    for node in nodes_in(module):
        node.target = AHEAD_OF_THE_TABLE.get(node.target, node.target)
    return _with_module(program, module)


def _copied(module: GraphModule) -> GraphModule:
    """With no Python generated for it until it is called, which takes longer than the copy."""
    graph = copy.deepcopy(module.graph)
    held = {x.target: getattr(module, x.target) for x in graph.find_nodes(op="get_attr")}
    bodies = {name: _copied(x) for name, x in held.items() if isinstance(x, GraphModule)}
    copied = _LazyGraphModule(held | bodies, graph)
    copied.meta.update(module.meta)
    return copied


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


def require_pure(program: ExportedProgram, whole: Location) -> None:
    """Its only effects may be on its own tensors."""
    results = program.graph.output_node().args[0]
    for result, output in zip(results, program.graph_signature.output_specs, strict=True):
        if output.kind is OutputKind.USER_INPUT_MUTATION:
            raise Error(
                f"the program changes its input '{output.target}', which a binary cannot; "
                "make it a buffer, or change a clone and return that",
                place_of(result, whole),
            )
        if not (output.kind is OutputKind.USER_OUTPUT or changes_state(output)):
            raise Error(f"the program has an effect that a binary cannot ({output.kind.name})")
