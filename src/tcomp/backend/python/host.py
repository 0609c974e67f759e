"""How a script spells an op on the host: by the runtime's kernel, or by `support.host`."""

from collections.abc import Sequence

from tcomp import scalar
from tcomp.backend.python.excerpt import kernel_for
from tcomp.backend.python.spelling import Listing
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import Call, Code


def spell(
    name: str, operands: Sequence[Code | None], attrs: Attributes, results: Sequence[TensorSpec]
) -> Call:
    """A call that gives the op's results in their types: an array for one, and else a list."""
    if listing := _in_support(name, operands, attrs, results):
        return _cast_each(listing, results)
    if (kernel := kernel_for(name)) is None:
        raise Error("scripts have no such op")
    specs = [Call("TensorSpec", *spec) for spec in results]
    offered = {"result": specs[0] if specs else None, "results": specs}
    keywords = {key: _kept(value) for key, value in attrs.items()}
    keywords |= {key: offered[key] for key in kernel.keywords if key in offered}
    if "bodies" in attrs:
        keywords["bodies"] = [Call("broadcasting", body) for body in attrs["bodies"]]
    if "activation" in attrs:
        keywords["activation"] = Code(scalar.BY_OP[attrs["activation"]].in_scripts)
    call = Call(kernel.function, *operands, **keywords)
    if len(results) != 1 or "results" in keywords:
        return _cast_each(call, results)
    return Call("cast", call, results[0].dtype)


def _kept(value: object) -> object:
    """numpy takes a tuple of axes, and no list."""
    is_sizes = isinstance(value, tuple) and all(type(item) is int for item in value)
    return Code(repr(value)) if is_sizes else value


def _cast_each(call: Call, results: Sequence[TensorSpec]) -> Call:
    return Listing("cast_each", call, *(spec.dtype for spec in results)) if results else call


def _in_support(
    name: str, operands: Sequence[Code | None], attrs: Attributes, results: Sequence[TensorSpec]
) -> Call | None:
    """The ops whose kernels lean on the runtime. Each call gives a list."""
    match name:
        case "host.check":
            least, most = attrs.get("least"), attrs.get("most")
            return Call("check", *operands, attrs["measure"], least=least, most=most)
        case "host.map":
            return Call("apply", operands, attrs["bodies"][0], results[0].shape)
        case "host.bitcast":
            return Call("reinterpret", *operands, results[0].dtype, results[0].shape)
    return None
