"""The rows of reductions, scans, sorts and normalizations."""

from tcomp.core.dtypes import DType
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn.needs import FLOATS, SIGNED, Needs
from tcomp.targets.ttnn.row import PRECISE, Call, Row, Site, Spell


def _reduce(op: Site) -> Call:
    return op.call(*op.operands, dim=op.get("dim_arg"), keepdim=op.get("keep_dim"))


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


def _with(*attributes: str) -> Spell:
    return lambda op: op.call(*op.operands, **op.named(*attributes))


_FLOAT = Needs(FLOATS)
_BF16 = Needs((DType.BF16,))
_STABLE = {"stable": True}

ROWS = (
    Row("sum", Needs(SIGNED, None), _reduce, numpy="reduce_sum", device_only=PRECISE),  # Observed.
    Row("mean", _FLOAT, _reduce, numpy="reduce_mean", device_only=PRECISE),
    Row("max", _FLOAT, _reduce, numpy="reduce_max", device_only=PRECISE),
    Row("min", _FLOAT, _reduce, numpy="reduce_min", device_only=PRECISE),
    Row("prod", _BF16, _reduce, numpy="reduce_prod"),
    Row(
        "argmax",
        Needs(SIGNED, Layout.ROW_MAJOR, result_dtype=DType.U32),
        lambda op: op.call(*op.operands, dim=op.get("dim"), keepdim=op.get("keep_dim")),
    ),
    Row("cumsum", Needs(SIGNED), _with("dim")),
    Row("cumprod", _FLOAT, _with("dim")),
    Row("sort", Needs((DType.BF16, DType.U16)), _with("dim", "descending"), device_only=_STABLE),
    Row("topk", _BF16, _with("k", "dim", "largest"), device_only=_STABLE),
    Row(
        "softmax",
        _FLOAT,
        lambda op: op.call(*op.operands, dim=op.get("dimension")),
        device_only={"numeric_stable": True, **PRECISE},
    ),
    Row("layer_norm", _FLOAT, _norm, device_only=PRECISE),
    Row("rms_norm", _FLOAT, _norm, device_only=PRECISE),
    Row("group_norm", _BF16, _group_norm, library="device_group_norm", device_only=PRECISE),
    Row("batch_norm_inference", _FLOAT, _batch_norm, "ttnn.batch_norm", "batch_norm", PRECISE),
)
