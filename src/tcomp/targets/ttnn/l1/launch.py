"""One call into the library, as the rules for its L1 see it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tcomp.core.dtypes import TensorSpec
from tcomp.layout.placement import Placement
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.needs import Attributes

Typed = tuple[TensorSpec, Placement]


class Launch(NamedTuple):
    device: Device
    operands: Sequence[Typed | None]
    results: Sequence[Typed]
    attributes: Attributes

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)


Rule = Callable[[Launch], int]
