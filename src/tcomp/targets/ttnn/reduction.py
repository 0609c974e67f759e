"""The rows of reductions, scans, sorts and normalizations."""

from tcomp.core.dtypes import DType
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn.needs import FLOATS, SIGNED, Needs
from tcomp.targets.ttnn.row import PRECISE, Call, Row, Site, passing


def _norm(op: Site) -> Call:
    x, weight, bias = op.operands
    return op.call(x, epsilon=op.get("epsilon"), weight=weight, bias=bias)


def _group_norm(op: Site) -> Call:
    x, _mask, weight, bias = op.operands
    return op.call(x, **op.named("num_groups", "epsilon"), weight=weight, bias=bias)


def _batch_norm(op: Site) -> Call:
    x, mean, var, weight, bias = op.operands
    eps = op.get("epsilon")
    return op.call(x, running_mean=mean, running_var=var, weight=weight, bias=bias, eps=eps)


_FLOAT = Needs(FLOATS)
_BF16 = Needs((DType.BF16,))
_KEYS = Needs((DType.BF16, DType.U16))
_ARGMAX = Needs(SIGNED, Layout.ROW_MAJOR, result_dtype=DType.U32)
_REDUCE = passing(dim="dim_arg", keepdim="keep_dim")
_STABLE = {"stable": True}
_NUMERIC_STABLE = {"numeric_stable": True, **PRECISE}

ROWS = (
    Row("sum", Needs(SIGNED, None), _REDUCE, device_only=PRECISE),  # Observed.
    Row("mean", _FLOAT, _REDUCE, device_only=PRECISE),
    Row("max", _FLOAT, _REDUCE, device_only=PRECISE),
    Row("min", _FLOAT, _REDUCE, device_only=PRECISE),
    Row("prod", _BF16, _REDUCE),
    Row("argmax", _ARGMAX, passing(dim="dim", keepdim="keep_dim")),
    Row("cumsum", Needs(SIGNED), passing(dim="dim")),
    Row("cumprod", _FLOAT, passing(dim="dim")),
    Row("sort", _KEYS, passing(dim="dim", descending="descending"), device_only=_STABLE),
    Row("topk", _BF16, passing(k="k", dim="dim", largest="largest"), device_only=_STABLE),
    Row("softmax", _FLOAT, passing(dim="dimension"), device_only=_NUMERIC_STABLE),
    Row("layer_norm", _FLOAT, _norm, device_only=PRECISE),
    Row("rms_norm", _FLOAT, _norm, device_only=PRECISE),
    Row("group_norm", _BF16, _group_norm, library="device_group_norm", device_only=PRECISE),
    Row("batch_norm_inference", _FLOAT, _batch_norm, "ttnn.batch_norm", device_only=PRECISE),
)
