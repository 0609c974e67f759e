"""An exported program run by PyTorch itself, as it was before anything was decomposed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Interpreter, Node
from torch.utils import _pytree as pytree

from tcomp.core.dtypes import Array
from tcomp.core.errors import Location
from tcomp.frontend.oracle import CannotRun, Oracle, Step
from tcomp.frontend.torch.arrays import from_numpy, to_numpy
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.program import sources_of
from tcomp.frontend.torch.quiet import first_line, quietly


def eager(program: ExportedProgram, whole: Location) -> Oracle:
    def run(arrays: Sequence[Array]) -> list[Array]:
        results = _run(_OnCpu(program.graph_module), program, arrays)
        outputs = zip(results, program.graph_signature.output_specs, strict=True)
        given = (result for result, role in outputs if role.kind is OutputKind.USER_OUTPUT)
        return [to_numpy(result) for result in given if isinstance(result, torch.Tensor)]

    def steps(arrays: Sequence[Array], result: int) -> list[Step]:
        found, outputs = [], pytree.tree_leaves(program.graph.output_node().args)
        leading = sources_of([[node for node in outputs if isinstance(node, Node)][result]])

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

        _run(Recording(program.graph_module), program, arrays)
        return found

    return Oracle(f"PyTorch {torch.__version__}", run, steps)


class _OnCpu(Interpreter):  # type: ignore[misc]
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        cpu = torch.device("cpu")
        return super().call_function(
            target, *pytree.tree_map_only(torch.device, lambda _: cpu, (args, kwargs))
        )


def _run(interpreter: Interpreter, program: ExportedProgram, arrays: Sequence[Array]) -> Any:
    given, arguments = iter(arrays), []
    nodes = program.graph.find_nodes(op="placeholder")
    for node, role in zip(nodes, program.graph_signature.input_specs, strict=True):
        example = node.meta.get("val")
        if role.kind is not InputKind.USER_INPUT:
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
    shape, strides = (list(map(int, sizes)) for sizes in (example.shape, example.stride()))
    if any(stride == 0 and size > 1 for size, stride in zip(shape, strides, strict=True)):
        return tensor.clone()
    return torch.empty_strided(shape, strides, dtype=tensor.dtype).copy_(tensor)
