"""Getting an exported program: as an object, or from a `.pt2` file."""

import os
import re
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch.export import ExportedProgram

from tcomp.errors import Error, Location, located
from tcomp.files import reporting
from tcomp.frontend.torch.quiet import first_line, quietly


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
                reason = first_line(logged[0] if logged else error)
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
