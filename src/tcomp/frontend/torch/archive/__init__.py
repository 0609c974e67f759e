"""Getting an exported program: as an object, or from a `.pt2` file, of which nothing is run.

`torch.export.load` unpickles parts of a file, imports modules that it names, evaluates some of its
strings and loads its shared libraries. So we read the graph and the tensors ourselves, and give
PyTorch's deserializer only what has been vetted. Sample inputs and compiled code are never opened.
"""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import schema
from torch._export.serde.serialize import ExportedProgramDeserializer, _dict_to_dataclass
from torch.export import ExportedProgram

from tcomp.core.errors import Error, Location, located
from tcomp.core.files import reporting
from tcomp.core.limits import within_memory
from tcomp.frontend.torch.archive import tensors
from tcomp.frontend.torch.archive.signature import simplify_signature
from tcomp.frontend.torch.archive.vetting import require_path, vet
from tcomp.frontend.torch.dimensions import GUARDS
from tcomp.frontend.torch.quiet import first_line, quietly

_NOT_EXPORTED = "this is not an archive that torch.export.save wrote"
_CUT = f"{_NOT_EXPORTED}, or it is cut short"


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


def _read(path: Path) -> ExportedProgram:
    with reporting("read", path), path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise Error(_CUT)
        try:
            with within_memory(), quietly(), zipfile.ZipFile(file) as archive:
                if min((each.header_offset for each in archive.infolist()), default=0):
                    raise Error(_CUT)  # What is left ends with an archive that was inside it.
                return _deserialize(*_contents(archive))
        except Error:
            raise
        except Exception as error:  # A damaged file can trip anything in zipfile or PyTorch.
            reason = first_line(error.__cause__ or error)[:300]
            raise Error(f"PyTorch {torch.__version__} cannot load this file: {reason}") from None


def _contents(archive: zipfile.ZipFile) -> tuple[bytes, tensors.Named, tensors.Named]:
    """The graph as JSON, the state dict and the constants."""
    top = zipfile.Path(archive)
    if (graph := top / "serialized_exported_program.json").exists():  # Up to PyTorch 2.7.
        weights, constants = (top / f"serialized_{part}.pt" for part in ("state_dict", "constants"))
        return graph.read_bytes(), tensors.unpickled(weights), tensors.unpickled(constants)
    root = next(top.iterdir(), top)
    if (graph := root / "models/model.json").exists():
        weights, constants = root / "data/weights", root / "data/constants"
        return graph.read_bytes(), tensors.stored(weights), tensors.stored(constants)
    if (root / "data/aotinductor").exists():
        raise Error(f"{_NOT_EXPORTED}, but AOTInductor's machine code, which tcomp never loads")
    if (root / "data.pkl").exists():
        raise Error(f"{_NOT_EXPORTED}, but a checkpoint or TorchScript; load it, and export that")
    raise Error(f"{_NOT_EXPORTED}: it has no models/model.json")


def _deserialize(graph: bytes, weights: tensors.Named, constants: tensors.Named) -> ExportedProgram:
    program = _dict_to_dataclass(schema.ExportedProgram, json.loads(graph))
    guards, program.guards_code = program.guards_code, []
    simplify_signature(program.graph_module)
    vet(program)
    for name in (*weights, *constants):
        require_path(name)
    exported = ExportedProgramDeserializer().deserialize(program, weights, constants, None)
    exported.graph_module.meta[GUARDS] = list(map(str, guards))
    return exported
