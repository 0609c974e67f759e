"""MLIR text, to and from a verified module in today's spelling."""

import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path

from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import Dialect

from tcomp.core.errors import Error, Location, as_displayed
from tcomp.core.files import PathLike, reporting
from tcomp.core.input_shapes import InputShapes
from tcomp.frontend.text import formats, in_place, stages
from tcomp.frontend.text.dynamic import is_dynamic, make_static
from tcomp.frontend.text.spelling.downgrade import downgrade
from tcomp.frontend.text.spelling.modules import refuse_lowered, upgrade_modules
from tcomp.frontend.text.spelling.names import RenamingContext
from tcomp.frontend.text.spelling.upgrade import upgrade
from tcomp.ir import parser, printer
from tcomp.ir.locations import position
from tcomp.ir.parser import Piece
from tcomp.ir.verify import verify

_DIALECTS = {
    "ttcore": ("ttcore",),
    "ttir": ("ttir",),
    "ttnn": ("ttnn",),
    "ttmetal": ("ttmetal",),
    "bfp": ("bfp",),
    "stablehlo": ("stablehlo", "chlo", "check", "sdy"),
    "host": ("host",),
    "linalg": ("arith", "linalg", "math", "tensor"),
    "encoding": ("iree_codegen", "iree_encoding", "iree_gpu", "tcomp"),
    "buffers": ("affine", "iree_linalg_ext", "memref", "scf"),
    "amdaie": ("amdaie",),
    "aie": ("aie", "aiex"),
}
"""The dialects that each module of `tcomp.dialects` has. It is imported when a text names one."""


def context() -> RenamingContext:
    known = RenamingContext(allow_unregistered=True)
    known.load_dialect(Builtin)
    known.load_dialect(Func)
    for home, names in _DIALECTS.items():
        for name in names:
            known.register_dialect(name, partial(_dialect, home, name))
    return known


def _dialect(home: str, name: str) -> Dialect:
    defined = vars(import_module(f"tcomp.dialects.{home}")).values()
    return next(item for item in defined if isinstance(item, Dialect) and item.name == name)


def read_pieces(path: PathLike) -> list[Piece]:
    """The file at `path`, or standard input for `-`, cut at its `// -----` lines."""
    name = "<stdin>" if path == "-" else str(path)
    if path == "-" and sys.stdin is None:
        raise Error("cannot read: it is closed", Location(name))
    with (
        reporting("read", name),
        nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file,
    ):
        if advice := formats.mistake(name, head := file.read(formats.HEAD)):
            raise Error(advice, Location(name))
        data = head if len(head) < formats.HEAD else head + file.read()
    try:
        return pieces_of(io.TextIOWrapper(io.BytesIO(data), "utf-8").read(), name)
    except UnicodeDecodeError as error:
        place = Location(name, data.count(b"\n", 0, error.start) + 1, 1)
        raise Error(
            f"byte 0x{data[error.start]:02X} is not UTF-8; save the file as UTF-8", place
        ) from None


def pieces_of(text: str, name: str) -> list[Piece]:
    parts = parser.split(as_displayed(text), name)
    return [piece for part in parts for piece in stages.without_log(part)]


def parse(
    pieces: Sequence[Piece],
    *,
    unregistered: bool = False,
    verbatim: bool = True,
    elided: bool = False,
    dynamic: bool = False,
) -> ModuleOp:
    """One module for all the pieces. Each keeps its own names, as a module inside it.

    Unless `verbatim`, constants that the first pass would merge need not all be made.
    With `elided`, those that the text left out get stand-ins, as does host code that is already
    LLVM. Such a module must never be run or saved.
    With `dynamic`, StableHLO may have a `?` in its types, and is then not ready until `specialize`.
    """
    known, shared = (
        context(),
        () if verbatim else ("stablehlo.constant", "stablehlo.broadcast_in_dim"),
    )
    modules, stage = [], stages.last_stages(pieces)
    dynamic = dynamic and any("?x" in piece.text for piece in stage) and all(map(_is_hlo, stage))
    for piece in stage:
        ops = parser.parse(
            piece, known, unregistered=unregistered, shared=shared, elided=elided, dynamic=dynamic
        )
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            modules.append(ops[0])
        elif ops:
            modules.append(ModuleOp(ops))
    module = modules[0] if len(modules) == 1 else ModuleOp(modules)
    module.location = position(pieces[0].file, 0, 0)
    if not elided:
        refuse_lowered(module)
    if not (dynamic and is_dynamic(module)):
        _finish(module)
    return module


def specialize(module: ModuleOp, shapes: InputShapes) -> None:
    """Make it static, if `parse` left it dynamic."""
    if is_dynamic(module):
        make_static(module, shapes)
        _finish(module)


def _is_hlo(piece: Piece) -> bool:
    return piece.dialects <= {"builtin", "func", *_DIALECTS["stablehlo"]}


def _finish(module: ModuleOp) -> None:
    upgrade_modules(module)
    upgrade(module)
    in_place.to_values(module)
    verify(module)


def to_text(module: ModuleOp, *, locations: bool = False, aliases: bool = True) -> str:
    spelt = downgrade(in_place.to_effects(module))
    return printer.to_text(spelt, locations=locations, aliases=aliases)
