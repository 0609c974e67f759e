"""The passes behind `--dtype` and `--weight-dtype`, which come before any target's own."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, NoneAttr, TensorType
from xdsl.passes import ModulePass

from tcomp.blockfloat import FORMATS
from tcomp.errors import Error
from tcomp.ir.verify import error_at
from tcomp.options import Options
from tcomp.targets import family_of
from tcomp.transforms.ttir.decompose import Decompose
from tcomp.transforms.ttir.narrow_types import NarrowTypes
from tcomp.transforms.ttir.round_weights import FoldRoundedWeights, RoundWeights

_UNDECIDED = ("bfp", "builtin", "func", "host", "ttcore", "ttir")


def lowering_precision(module: ModuleOp, target: str, options: Options) -> Iterator[ModulePass]:
    if not (options.dtype or options.weight_dtypes):
        return
    for op in module.walk():
        plain = (type(t) is TensorType and t.encoding == NoneAttr() for t in op.operand_types)
        if op.dialect_name() not in _UNDECIDED or not all(plain):
            raise error_at(op, "its types are settled; --dtype and --weight-dtype need TTIR")
    if family_of(target) != "tenstorrent" and FORMATS.keys() & options.weight_dtypes.values():
        raise Error(f"block floats are for wormhole and blackhole, not {target}")
    if options.weight_dtypes:
        yield RoundWeights(options.weight_dtypes)
    yield FoldRoundedWeights()
    if options.dtype:
        yield Decompose()
        yield NarrowTypes(bf16=True)
