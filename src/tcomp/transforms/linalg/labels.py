"""Which TTIR ops a generic completes. Its body no longer says, and the summary wants to."""

from collections.abc import Iterable
from functools import lru_cache

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Operation

from tcomp.dialects import ttir
from tcomp.ir.attributes import plain

_ACTIVATIONS = (ttir.GeluOp, ttir.GeluTanhOp, ttir.SigmoidOp, ttir.SiluOp)
FUSED = {op.name for op in (*_ACTIVATIONS, ttir.LayerNormOp, ttir.RMSNormOp, ttir.SoftmaxOp)}
"""Those that are worth naming even where they run on the device."""


def labels(*ops: Operation) -> list[str]:
    return [name for op in ops for name in plain(op.attributes.get(ttir.COMPLETES)) or ()]


def label(op: Operation, names: Iterable[str]) -> None:
    if listed := tuple(names):
        op.attributes[ttir.COMPLETES] = _attribute(listed)


@lru_cache(maxsize=256)
def _attribute(names: tuple[str, ...]) -> Attribute:
    return ArrayAttr(map(StringAttr, names))
