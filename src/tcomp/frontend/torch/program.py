"""Getting an exported program, and bringing it into the form that the rules read."""

import contextlib
import functools
import logging
import os
import re
import warnings
import zipfile
from collections.abc import Container, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from tcomp.errors import Error, Location, located
from tcomp.files import reporting
from tcomp.frontend.torch.arrays import is_static
from tcomp.frontend.torch.layers import encoder_layer
from tcomp.frontend.torch.places import place_of

_DECOMPOSED_TOO = """
    _addmm_activation addmv as_strided_copy bucketize dist grid_sampler_2d ldexp narrow_copy
    permute_copy unbind_copy view_copy
""".split()  # noqa: SIM905
"""Ops that PyTorch knows how to decompose, but by default does not."""


def obtain(source: Any) -> tuple[ExportedProgram, Location]:
    """The program, and the place that stands for the whole of it."""
    if isinstance(source, str | os.PathLike):
        with located(here := Location(str(source))):
            return _read(Path(source)), here
    if not isinstance(source, ExportedProgram):
        raise Error(
            f"a {type(source).__name__} is not a program yet; "
            "pass torch.export.export(model.eval(), example_inputs)"
        )
    return source, Location("<torch.export>")


def functional(program: ExportedProgram, whole: Container[str]) -> ExportedProgram:
    """A copy with no in-place op and no autocast or no_grad region.

    PyTorch decomposes what it can, except for the ops named in `whole`.
    """
    table = {op: how for op, how in _decompositions().items() if str(op) not in whole}
    try:
        with quietly():
            return program.run_decompositions(table)
    except Exception as error:
        raise Error(f"PyTorch cannot decompose this program: {_first_line(error)}") from error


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


def _read(path: Path) -> ExportedProgram:
    with reporting("read", path), path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise Error("this is not an archive that torch.export.save wrote")
        return _deserialize(file)


def _deserialize(file: BinaryIO) -> ExportedProgram:
    """A model that returns its own class, as Hugging Face's do, loads once that is imported."""
    imported = set()
    while True:
        file.seek(0)
        with quietly() as logged:
            try:
                return torch.export.load(file)
            except Exception as error:
                reason = _first_line(logged[0] if logged else error)
        missing = re.match(r"Deserializing ([\w.]+)\.\w+ in pytree is not registered", reason)
        if missing is None or missing[1] in imported:
            raise Error(f"PyTorch {torch.__version__} cannot load this file: {reason}")
        imported.add(missing[1])
        try:
            import_module(missing[1])
        except ImportError as error:
            raise Error(
                f"the program takes or returns a class from {missing[1]}, "
                f"which cannot be imported: {error}"
            ) from None


@contextlib.contextmanager
def quietly() -> Iterator[list[BaseException]]:
    """Hide PyTorch's warnings to itself, and collect the exceptions that it logs in passing."""
    logged = []

    def collect(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            logged.append(record.exc_info[1])
        return False

    logger = logging.getLogger("torch.export")
    logger.addFilter(collect)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield logged
    finally:
        logger.removeFilter(collect)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
