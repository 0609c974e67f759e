"""How each op is spelt: as a call into the library, and in numpy for when it is on the host.

Arguments are templates. `{0}` is an operand, `{operands}` all of them, `{result_shape}` the
result's shape, and any other name an attribute of the op or a value that `derive` gives. A keyword
whose value is absent is left out. Signatures are those of ttnn 0.81.1.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tcomp.dtypes import Shape
from tcomp.errors import Error

Attributes = Mapping[str, Any]

PRECISE = "compute_kernel_config=PRECISE"


@dataclass(frozen=True)
class Call:
    library: str | None
    """The function's name under `ttnn`, if the device has one."""
    numpy: str
    """One of numpy's functions, or of those in `support`."""
    arguments: str
    device_only: str = ""
    """Keywords that mean nothing to numpy. `{layout}` and `{memory}` are the result's."""
    derive: Callable[[Attributes, Sequence[Shape], bool], Attributes] | None = None
    """More values, from the attributes, the operands' shapes and whether it is on the device."""
    copies: bool = False
    """Whether it only moves elements, so that numpy can do it in bf16."""


def _slice(attributes: Attributes, shapes: Sequence[Shape], _: bool) -> Attributes:
    """The library takes no index from the end, and none past it."""
    slices = map(slice, attributes["begins"], attributes["ends"], attributes["step"])
    bounds = [each.indices(size) for each, size in zip(slices, shapes[0], strict=True)]
    return {
        "begins": [begin if begin >= 0 else 0 for begin, _, _ in bounds],
        "ends": [0 if begin < 0 else end if end >= 0 else None for begin, end, _ in bounds],
    }


def _pad(attributes: Attributes, *_: Any) -> Attributes:
    sizes = attributes["padding"]
    return {"padding": list(zip(sizes[::2], sizes[1::2], strict=True))}


def _transposes(attributes: Attributes, *_: Any) -> Attributes:
    return {name: attributes.get(name) or None for name in ("transpose_a", "transpose_b")}


def _convolution(attributes: Attributes, *_: Any) -> Attributes:
    sizes = attributes["padding"]
    return {"padding": sizes if len(sizes) == 4 else sizes[:1] * 2 + sizes[1:] * 2}


def _pooling(attributes: Attributes, *_: Any) -> Attributes:
    top, left, bottom, right = attributes["padding"] * (4 // len(attributes["padding"]))
    return {"padding": (top, bottom, left, right)}


def _average(attributes: Attributes, shapes: Sequence[Shape], on_device: bool) -> Attributes:
    dilated = set(attributes["dilation"]) != {1}
    if dilated and on_device:
        raise Error("the library's average pooling takes no dilation")
    return {**_pooling(attributes), "dilation": attributes["dilation"] if dilated else None}


def _elementwise(count: int, numpy: str, ours: str = "") -> dict[str, Call]:
    """Names that the library shares with numpy or with `support`, or `library:other` pairs."""
    arguments = ", ".join(f"{{{i}}}" for i in range(count))
    return {
        name.partition(":")[0]: Call(
            name.partition(":")[0], prefix + name.split(":")[-1], arguments
        )
        for prefix, names in (("np.", numpy), ("", ours))
        for name in names.split()
    }


_REDUCING = "{0}, dim={dim_arg}, keepdim={keep_dim}"
_NORMING = "{0}, epsilon={epsilon}, weight={1}, bias={2}"
_TRANSPOSING = "transpose_a={transpose_a}, transpose_b={transpose_b}"
_WINDOW = "kernel_size={kernel_size}, stride={stride}, padding={padding}, dilation={dilation}"
_POOLING = (
    "{0}, batch_size={batch_size}, input_h={input_height}, input_w={input_width}, "
    f"channels={{channels}}, {_WINDOW}, ceil_mode={{ceil_mode}}"
)
_UNSHARDED = "memory_config={memory}"  # Sliding windows would leave their result sharded in L1.

_TTNN = {
    **_elementwise(
        1,
        "abs neg:negative sign floor ceil exp expm1 log log1p sqrt reciprocal sin cos tan tanh "
        "logical_not isfinite",
        "relu rsqrt erf sigmoid silu gelu",
    ),
    **_elementwise(
        2,
        "add subtract multiply maximum minimum eq:equal ne:not_equal lt:less le:less_equal "
        "gt:greater ge:greater_equal logical_and logical_or logical_xor",
        "divide",
    ),
    "pow_tensor": Call("pow", "power", "{0}, {1}"),
    "where": Call("where", "np.where", "{0}, {1}, {2}", copies=True),
    # Movement
    "assign": Call("assign", "np.copy", "{0}", "memory_config={memory}", copies=True),
    "reshape": Call("reshape", "np.reshape", "{0}, {result_shape}", copies=True),
    "permute": Call("permute", "np.transpose", "{0}, {permutation}", copies=True),
    "repeat": Call("repeat", "np.tile", "{0}, {repeat_dims}", copies=True),
    "concat": Call("concat", "np.concatenate", "{operands}, {dim}", copies=True),
    "slice_static": Call(
        "slice", "take_slice", "{0}, {begins}, {ends}, {step}", derive=_slice, copies=True
    ),
    "pad": Call("pad", "pad", "{0}, {padding}, {value}", derive=_pad),
    "embedding": Call("embedding", "embedding", "{0}, {1}", "layout={layout}"),
    "update_cache": Call(
        "update_cache", "update_cache", "{0}, {1}, {2}, batch_offset={batch_offset}"
    ),
    # Reductions
    "sum": Call("sum", "reduce_sum", _REDUCING, PRECISE),
    "mean": Call("mean", "reduce_mean", _REDUCING, PRECISE),
    "max": Call("max", "reduce_max", _REDUCING, PRECISE),
    "min": Call("min", "reduce_min", _REDUCING, PRECISE),
    "argmax": Call("argmax", "argmax", "{0}, dim={dim}, keepdim={keep_dim}"),
    "softmax": Call("softmax", "softmax", "{0}, {dimension}", f"numeric_stable=True, {PRECISE}"),
    "layer_norm": Call("layer_norm", "layer_norm", _NORMING, PRECISE),
    "rms_norm": Call("rms_norm", "rms_norm", _NORMING, PRECISE),
    "batch_norm_inference": Call(
        "batch_norm",
        "batch_norm",
        "{0}, running_mean={1}, running_var={2}, weight={3}, bias={4}, eps={epsilon}",
        PRECISE,
    ),
    # Products and windows
    "matmul": Call("matmul", "matmul", f"{{0}}, {{1}}, {_TRANSPOSING}", PRECISE, _transposes),
    "linear": Call(
        "linear", "linear", f"{{0}}, {{1}}, bias={{2}}, {_TRANSPOSING}", PRECISE, _transposes
    ),
    "conv2d": Call(
        "conv2d",
        "conv2d",
        "input_tensor={0}, weight_tensor={1}, bias_tensor={2}, in_channels={in_channels}, "
        "out_channels={out_channels}, batch_size={batch_size}, input_height={input_height}, "
        f"input_width={{input_width}}, {_WINDOW}, groups={{groups}}",
        f"device=device, compute_config=PRECISE, {_UNSHARDED}",
        _convolution,
    ),
    "max_pool2d": Call("max_pool2d", "max_pool2d", _POOLING, _UNSHARDED, _pooling),
    "avg_pool2d": Call(
        "avg_pool2d",
        "avg_pool2d",
        _POOLING + ", count_include_pad={count_include_pad}",
        _UNSHARDED,
        _average,
    ),
}

CALLS = {f"ttnn.{name}": call for name, call in _TTNN.items()}
"""By op name. Ops that create, convert or move a tensor are in `function`."""
