"""Bringing an exported program into the form that the rules read."""

import functools
from collections.abc import Container
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from tcomp.errors import Error, Location
from tcomp.frontend.torch.arrays import is_static
from tcomp.frontend.torch.layers import encoder_layer
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.quiet import first_line, quietly

_DECOMPOSED_TOO = """
    _addmm_activation addmv as_strided_copy bucketize dist grid_sampler_2d ldexp narrow_copy
    permute_copy unbind_copy view_copy
""".split()  # noqa: SIM905
"""Ops that PyTorch knows how to decompose, but by default does not."""


def functional(program: ExportedProgram, whole: Container[str]) -> ExportedProgram:
    """A copy with no in-place op and no autocast or no_grad region.

    PyTorch decomposes what it can, except for the ops named in `whole`.
    """
    table = {op: how for op, how in _decompositions().items() if str(op) not in whole}
    try:
        with quietly():
            return program.run_decompositions(table)
    except Exception as error:
        raise Error(f"PyTorch cannot decompose this program: {first_line(error)}") from error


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
    nodes = {node.name: node for node in program.graph.nodes}
    for output in program.graph_signature.output_specs:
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
            place_of(nodes[output.arg.name], whole),
        )


@functools.cache
def _decompositions() -> dict[Any, Any]:
    others = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED_TOO])
    ours = {torch.ops.aten._transformer_encoder_layer_fwd.default: encoder_layer}
    return {**torch.export.default_decompositions().materialize(), **others, **ours}
