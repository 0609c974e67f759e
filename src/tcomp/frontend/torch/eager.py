"""An exported program run by PyTorch itself, as it was before anything was decomposed."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from tcomp.core.dtypes import Array
from tcomp.core.errors import Location
from tcomp.frontend.oracle import CannotRun, Oracle, Step
from tcomp.frontend.torch.arrays import from_numpy, to_numpy
from tcomp.frontend.torch.layouts import strides_like, writes
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.program import sources_of
from tcomp.frontend.torch.quiet import first_line, quietly
from tcomp.frontend.torch.sharing import changes_state
from tcomp.frontend.torch.stored import inputs_of
from tcomp.frontend.torch.writes import is_assignment


def eager(
    program: ExportedProgram, whole: Location, state: Sequence[Collection[str]] = ()
) -> Oracle:
    """`state` has, for each argument and result after the user's, the names that it goes by."""
    outputs = list(
        zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    )
    given = [x for x, role in outputs if role.kind is OutputKind.USER_OUTPUT and _is_tensor(x)]
    returned = {role.target: x for x, role in outputs if changes_state(role)}
    inputs = inputs_of(program)
    assignments = (node.args for node in program.graph.nodes if is_assignment(node))
    returned |= {inputs[whole].target: new for whole, new in assignments}
    holders = [[node for node in inputs if inputs[node].target in names] for names in state]
    # A new value that is neither assigned nor a result is left in the tensor.
    lasts = [
        next((returned[name] for name in names if name in returned), nodes[0])
        for names, nodes in zip(state, holders, strict=True)
    ]

    def run(arrays: Sequence[Array]) -> list[Array]:
        interpreter = _Keeping(program.graph_module, {*given, *lasts})
        _run(interpreter, program, arrays, holders)
        return [to_numpy(interpreter.kept[node]) for node in (*given, *lasts)]

    def steps(arrays: Sequence[Array], result: int) -> list[Step]:
        found, last = [], [*given, *lasts][result]
        writers = filter(writes, program.graph.nodes) if last in inputs else ()
        leading = sources_of([last, *writers])

        class Recording(_OnCpu):
            def run_node(self, node: Node) -> Any:
                value = super().run_node(node)
                if (
                    node in leading
                    and node.op == "call_function"
                    and isinstance(value, torch.Tensor)
                ):
                    place = place_of(node, whole)
                    found.append(Step(str(node.target), place, to_numpy(value.clone())))
                return value

        _run(Recording(program.graph_module), program, arrays, holders)
        return found

    return Oracle(f"PyTorch {torch.__version__}", run, steps)


class _OnCpu(Interpreter):  # type: ignore[misc]
    def run_node(self, node: Node) -> Any:
        return None if is_assignment(node) else super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        cpu = torch.device("cpu")
        return super().call_function(
            target, *pytree.tree_map_only(torch.device, lambda _: cpu, (args, kwargs))
        )


class _Keeping(_OnCpu):
    def __init__(self, module: GraphModule, wanted: Collection[Node]) -> None:
        super().__init__(module)
        self.kept: dict[Node, Any] = dict.fromkeys(wanted)

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if node in self.kept:
            self.kept[node] = value
        return value


def _is_tensor(result: Any) -> bool:
    return isinstance(result, Node) and isinstance(result.meta.get("val"), torch.Tensor)


def _run(
    interpreter: Interpreter,
    program: ExportedProgram,
    arrays: Sequence[Array],
    holders: Sequence[Sequence[Node]],
) -> Any:
    """State is a copy of the last arrays, so the model's own tensors are never written."""
    copies: dict[Node, torch.Tensor] = {}
    for nodes, array in zip(holders, arrays[len(arrays) - len(holders) :], strict=True):
        copies |= dict.fromkeys(nodes, _laid_out(from_numpy(array), nodes[0].meta["val"]))
    given, arguments = iter(arrays), []
    for node, role in inputs_of(program).items():
        example = node.meta.get("val")
        if node in copies:
            arguments.append(copies[node])
        elif role.kind is not InputKind.USER_INPUT:
            stored = program.state_dict.get(role.target, program.constants.get(role.target))
            arguments.append(stored.cpu() if isinstance(stored, torch.Tensor) else stored)
        elif isinstance(example, torch.Tensor):
            arguments.append(_laid_out(from_numpy(next(given)), example))
        else:
            arguments.append(role.arg.value)
    try:
        with quietly(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            return interpreter.run(*arguments, enable_io_processing=False)
    except NotImplementedError as error:
        raise CannotRun(first_line(error)) from None


def _laid_out(tensor: torch.Tensor, example: torch.Tensor) -> torch.Tensor:
    """A copy with the example's strides, which `view` and `as_strided` depend on."""
    strides = strides_like(example, shape := tensor.shape)
    if any(stride == 0 and size > 1 for size, stride in zip(shape, strides, strict=True)):
        return tensor.clone()
    return torch.empty_strided(shape, strides, dtype=tensor.dtype).copy_(tensor)
