"""How a script spells the ops of the `host` dialect: as calls to kernels or `support.host`."""

from collections.abc import Sequence

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import Call, Code

ONE_RESULT = {
    "host.cholesky": "cholesky",
    "host.dynamic_slice": "dynamic_slice",
    "host.dynamic_update_slice": "dynamic_update_slice",
    "host.gather": "gather_windows",
    "host.select_and_scatter": "select_and_scatter",
    "host.triangular_solve": "triangular_solve",
}
_MULTI_RESULT = {
    "host.reduce": "reduce_with",
    "host.reduce_window": "reduce_window",
    "host.scatter": "scatter_windows",
    "host.sort": "sort_with",
}
"""The runtime's kernels, which take an op's operands and attributes as they stand.

Those in `ONE_RESULT` give an array. All other calls give a list.
"""


def spell(
    name: str, operands: Sequence[Code], attrs: Attributes, results: Sequence[TensorSpec]
) -> Call:
    count, body = len(results), attrs["bodies"][0] if "bodies" in attrs else attrs.get("body")
    match name:
        case "host.while":
            return Call("while_loop", operands, count, attrs["condition"], body, attrs["limit"])
        case "host.case":
            return Call("switch", operands, attrs["branches"])
        case "host.assert":
            return Call("require", operands[0], attrs["message"], within=attrs.get("within"))
        case "host.check":
            least, most = attrs.get("least"), attrs.get("most")
            return Call("check", *operands, attrs["measure"], least=least, most=most)
        case "host.map":
            return Call("apply", operands, body, results[0].shape)
        case "host.bitcast":
            return Call("reinterpret", *operands, results[0].dtype, results[0].shape)
        case "host.top_k":
            return Call("top_k", *operands, **attrs)
    keywords, specs = dict(attrs), [Call("TensorSpec", *spec) for spec in results]
    if "bodies" in attrs:
        keywords["bodies"] = [Call("broadcasting", body) for body in attrs["bodies"]]
    if name in _MULTI_RESULT:
        return Call(_MULTI_RESULT[name], *operands, **keywords, results=specs)
    if name in ("host.gather", "host.select_and_scatter"):
        keywords["result"] = specs[0]
    if name in ONE_RESULT:
        return Call(ONE_RESULT[name], *operands, **keywords)
    raise Error("scripts have no such op")
