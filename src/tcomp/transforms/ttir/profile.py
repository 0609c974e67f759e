"""What a back end tells the optimizer, whose passes know no target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from tcomp.core.dtypes import DType
from tcomp.core.limits import LOWERED_RANK
from tcomp.ir.rewrite import Emitter, Rule

ANY_TYPE = tuple(DType)


class Fused(Enum):
    """What fusion can make."""

    ACTIVATION = auto()
    """`sigmoid`, `silu` and both GELUs."""
    NORMALIZATION = auto()
    """`mean`, `softmax`, `layer_norm` and `rms_norm`."""
    LINEAR = auto()
    """A matmul with its bias."""
    ATTENTION = auto()
    CACHE_ATTENTION = auto()
    """Decode or prefill attention, from matmuls. What is attention already always becomes so."""
    CONVOLUTION = auto()
    """One that has taken in the batch norm, scale or shift that followed it."""
    NARROWED = auto()
    """An op that takes the operand of a widening cast, in place of its result."""


@dataclass(frozen=True)
class Profile:
    keeps: Mapping[Fused, Collection[DType]]
    """The fused ops that the back end wants, each in which types. Others stay spelt out."""
    tile: int = 1
    """A tensor's last two axes are padded to multiples of this, so its shape has a price."""
    max_rank: int = LOWERED_RANK
    """The most axes that an elementwise op may be given, since it broadcasts along no more."""

    def wants(self, fused: Fused, dtype: DType) -> bool:
        return dtype in self.keeps.get(fused, ())

    def where_wanted(self, fused: Fused, rule: Rule) -> Rule:
        """`rule`, tried only on the ops in whose type the back end keeps what it makes."""

        def guarded(op: Any, emit: Emitter) -> Any:
            return rule(op, emit) if self.wants(fused, op.spec.dtype) else None

        return guarded
