"""The passes that may lose precision, which come before any target's own."""

import warnings
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tcomp.core.blockfloat import FORMATS
from tcomp.core.errors import Error
from tcomp.core.options import Options
from tcomp.ir.functions import programs
from tcomp.ir.types import is_plain
from tcomp.ir.verify import error_at
from tcomp.targets import family_of
from tcomp.transforms.ttir.narrow_types import NarrowTypes
from tcomp.transforms.ttir.round_weights import RoundWeights, marked_dtypes

_UNDECIDED = ("bfp", "builtin", "func", "host", "ttcore", "ttir")


def rounding_weights(module: ModuleOp, target: str, options: Options) -> Iterator[ModulePass]:
    is_marked = any(map(marked_dtypes, programs(module)))
    if not (options.dtype or options.weight_dtypes or is_marked):
        return
    if (settled := _settled(module)) and (options.dtype or options.weight_dtypes):
        raise error_at(settled, "its types are settled; --dtype and --weight-dtype need TTIR")
    has_blocks = family_of(target) in ("tenstorrent", "cpu")
    if not has_blocks and FORMATS.keys() & options.weight_dtypes.values():
        raise Error(f"block floats are for Tenstorrent's targets and cpu, not {target}")
    if is_marked and not has_blocks:
        message = f"{target} has no block floats, so ttcore.weight_dtype changes nothing"
        warnings.warn(message, stacklevel=1)
    if options.weight_dtypes or (is_marked and has_blocks and not settled):
        yield RoundWeights(options.weight_dtypes, obey_marks=has_blocks)


def lowering_precision(module: ModuleOp, target: str, options: Options) -> Iterator[ModulePass]:
    """They leave the types that every value will have, and have rounded no constant yet."""
    yield from rounding_weights(module, target, options)
    if options.narrow:
        yield NarrowTypes(options.dtype is not None, tuple(options.keep_f32))


def _settled(module: ModuleOp) -> Operation | None:
    for op in module.walk():
        if op.dialect_name() not in _UNDECIDED or not all(map(is_plain, op.operands)):
            return op
    return None
