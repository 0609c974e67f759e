"""Encodings that say where on a Tenstorrent device a tensor is."""

from abc import abstractmethod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error
from tcomp.ir.types import Encoding
from tcomp.layout.placement import Placement


class Placed(Encoding):
    @abstractmethod
    def placement(self, shape: Shape) -> Placement: ...

    @property
    def fill(self) -> float | None:
        """What the padding must hold, if anything."""
        return None


def layout_of(value: SSAValue) -> Placed | None:
    encoding = type_.encoding if type(type_ := value.type) is TensorType else None
    return encoding if isinstance(encoding, Placed) else None


def has_layout(value: SSAValue) -> bool:
    return layout_of(value) is not None


def placement_of(value: SSAValue) -> Placement:
    if isinstance(value.type, TensorType) and isinstance(value.type.encoding, Placed):
        return value.type.encoding.placement(value.type.get_shape())
    raise Error(f"{value.type} has no layout yet; --ttnn-layout assigns them")
