"""What tt-mlir used to call its ops, types and attributes."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Operation, TypeAttribute

from tcomp.core.errors import Error
from tcomp.frontend.text import formats
from tcomp.frontend.text.spelling import retired
from tcomp.ir.syntax import registered_op

_RENAMED = {
    "tensor.empty": "ttir.empty",
    "ttir.batch_norm": "ttir.batch_norm_inference",
    "ttir.clamp": "ttir.clamp_scalar",
    "ttir.gather_dim": "ttir.gather",
    "ttir.power": "ttir.pow",
    "ttir.scatter_in_dim": "ttir.scatter",
    "ttir.select": "ttir.index_select",
    "ttir.slice": "ttir.slice_static",
    "ttnn.batch_norm": "ttnn.batch_norm_inference",
    "ttnn.clamp": "ttnn.clamp_scalar",
    "ttnn.construct_tensor": "ttnn.empty",
    "ttnn.div": "ttnn.divide",
    "ttnn.moreh_cumsum": "ttnn.cumsum",
    "ttnn.pow": "ttnn.pow_tensor",
    "ttnn.slice": "ttnn.slice_static",
    "ttnn.to_dtype": "ttnn.typecast",
    # These are as StableHLO's, and are lowered as those.
    "ttir.mulhi": "chlo.mulhi",
    "ttir.reduce_precision": "stablehlo.reduce_precision",
    "ttir.round": "stablehlo.round_nearest_even",
}


def current_name(name: str) -> str:
    return f"ttcore.{name[3:]}" if name.startswith("tt.") else _RENAMED.get(name, name)


class RenamingContext(Context):
    """Knows old names too. Keeps unknown attributes as text, but knows no unknown op."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        if name.startswith("vhlo."):
            raise Error(f"this is {formats.VHLO}")
        spellings = (current_name(name), f"func.{name}", f"builtin.{name}")
        found = filter(None, (registered_op(self, each) for each in spellings))
        return next(found, retired.OPS.get(name))

    # An unknown one must keep the name that it was written with.

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        found = super().get_optional_attr(current_name(name))
        return super().get_optional_attr(name) if _is_unknown(found) else found

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        found = super().get_optional_type(current_name(name))
        return super().get_optional_type(name) if _is_unknown(found) else found


def _is_unknown(attribute: type[Attribute] | None) -> bool:
    return attribute is None or issubclass(attribute, UnregisteredAttr)
