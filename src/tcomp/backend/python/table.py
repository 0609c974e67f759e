"""How each op is spelt. The library's signatures are those of ttnn 0.81.1."""

from collections.abc import Callable
from dataclasses import replace

from tcomp.backend.python.call import Call, Site, Values
from tcomp.backend.python.spelling import numpy_type, plain, renamed
from tcomp.core.dtypes import convert

_PRECISE = "compute_kernel_config=PRECISE"
_MEMORY = "memory_config={memory}"

# Elementwise


def _plain(count: int, in_numpy: str, in_support: str) -> dict[str, Call]:
    """Ops that take only tensors. `eq:equal` is one that has another name off the device."""
    arguments = ", ".join(f"{{{position}}}" for position in range(count))
    functions = renamed("np.", in_numpy) | renamed("", in_support)
    return {name: Call(f"ttnn.{name}", numpy, arguments) for name, numpy in functions.items()}


def _limits(site: Site) -> Values:
    dtype = site.result.dtype
    return {name: plain(convert(float(site.attributes[name]), dtype)) for name in ("min", "max")}


_ELEMENTWISE = {
    **_plain(
        1,
        "abs neg:negative sign floor ceil exp expm1 log log1p sqrt cbrt reciprocal sin cos tan "
        "tanh asin:arcsin acos:arccos atan:arctan asinh:arcsinh logical_not bitwise_not isfinite",
        "relu relu6 rsqrt erf erfc sigmoid hardsigmoid silu gelu mish",
    ),
    **_plain(
        2,
        "add subtract multiply maximum minimum atan2:arctan2 eq:equal ne:not_equal lt:less "
        "le:less_equal gt:greater ge:greater_equal logical_and logical_or logical_xor "
        "bitwise_and bitwise_or bitwise_xor logical_left_shift:left_shift",
        "divide remainder logical_right_shift",
    ),
    "gelu_tanh": Call("ttnn.gelu", "gelu_tanh", "{0}", "variant=ttnn.GeluVariant.Tanh"),
    "pow_tensor": Call("ttnn.pow", "power", "{0}, {1}"),
    "leaky_relu": Call("ttnn.leaky_relu", "leaky_relu", "{0}, {parameter}"),
    "clamp_scalar": Call("ttnn.clamp", "clamp", "{0}, {min}, {max}", derive=_limits),
    "clamp_tensor": Call("ttnn.clamp", "clamp", "{0}, {1}, {2}"),
    "where": Call("ttnn.where", "np.where", "{0}, {1}, {2}", copies=True),
    "bitcast_convert": Call("ttnn.bitcast", "bitcast", "{0}, {dtype}", copies=True),
}

# Movement


def _bounds(site: Site) -> Values:
    """The library takes no index from the end."""
    slices = map(slice, *(site.attributes[name] for name in ("begins", "ends", "step")))
    ranges = [range(size)[each] for size, each in zip(site.operands[0].shape, slices, strict=True)]
    return {
        "begins": [each.start if each else 0 for each in ranges],
        "ends": [0 if not each else each.stop if each.stop >= 0 else None for each in ranges],
    }


def _steps(site: Site) -> Values:
    return {"step": site.attributes.get("step", (1,) * site.result.rank)}


def _pairs(site: Site) -> Values:
    sizes = site.attributes["padding"]
    return {"padding": list(zip(sizes[::2], sizes[1::2], strict=True))}


def _combiner(site: Site) -> Values:
    names = {"invalid": None, "sum": "add", "prod": "multiply", "min": "amin", "max": "amax"}
    return {"scatter_reduce_type": names[site.attributes["scatter_reduce_type"]]}


_MOVEMENT = {
    "assign": Call("ttnn.assign", "np.copy", "{0}", _MEMORY, copies=True),
    "reshape": Call("ttnn.reshape", "np.reshape", "{0}, {result_shape}", copies=True),
    "permute": Call("ttnn.permute", "np.transpose", "{0}, {permutation}", copies=True),
    "repeat": Call("ttnn.repeat", "np.tile", "{0}, {repeat_dims}", copies=True),
    "repeat_interleave": Call(
        "ttnn.repeat_interleave", "np.repeat", "{0}, {repeats}, {dim}", copies=True
    ),
    "concat": Call("ttnn.concat", "np.concatenate", "{operands}, {dim}", copies=True),
    "slice_static": Call("ttnn.slice", "take_slice", "{0}, {begins}, {ends}, {step}", "", _bounds),
    "slice_dynamic": Call(
        "device_slice_at", "slice_at", "{0}, {1}, {result_shape}, {step}", derive=_steps
    ),
    "pad": Call("ttnn.pad", "pad", "{0}, {padding}, {value}", derive=_pairs),
    "embedding": Call("ttnn.embedding", "embedding", "{0}, {1}", "layout={layout}"),
    "gather": Call("ttnn.gather", "gather", "{0}, {dim}, {1}"),
    "scatter": Call(
        "ttnn.scatter",
        "scatter",
        "{0}, {dim}, {1}, {2}, reduce={scatter_reduce_type}",
        "",
        _combiner,
    ),
    "update_cache": Call("device_update_cache", "update_cache", "{0}, {1}, {2}, {batch_offset}"),
    "fill_cache": Call("device_fill_cache", "fill_cache", "{0}, {1}, {batch_offset}"),
    "sort": Call("ttnn.sort", "sort", "{0}, dim={dim}, descending={descending}", "stable=True"),
    "topk": Call("ttnn.topk", "topk", "{0}, k={k}, dim={dim}, largest={largest}", "stable=True"),
}

# Reductions and products


def _transposes(site: Site) -> Values:
    return {name: site.attributes.get(name) or None for name in ("transpose_a", "transpose_b")}


def _scale(site: Site) -> Values:
    return {
        "scale": site.attributes.get("scale", max(site.result.shape[-1], 1) ** -0.5),
        "blind_is_nan": None if site.on_device else site.attributes.get("blind_is_nan"),
    }


_REDUCING = "{0}, dim={dim_arg}, keepdim={keep_dim}"
_NORMING = "{0}, epsilon={epsilon}, weight={1}, bias={2}"
_MATMUL = Call(
    "ttnn.matmul",
    "matmul",
    "{0}, {1}, transpose_a={transpose_a}, transpose_b={transpose_b}",
    f"activation={{activation}}, {_PRECISE}",
    _transposes,
)
_ATTENDING = "{0}, {1}, {2}, attn_mask={3}, is_causal={is_causal}, scale={scale}"

_REDUCTIONS = {
    "sum": Call("ttnn.sum", "reduce_sum", _REDUCING, _PRECISE),
    "mean": Call("ttnn.mean", "reduce_mean", _REDUCING, _PRECISE),
    "max": Call("ttnn.max", "reduce_max", _REDUCING, _PRECISE),
    "min": Call("ttnn.min", "reduce_min", _REDUCING, _PRECISE),
    "prod": Call("ttnn.prod", "reduce_prod", _REDUCING),
    "argmax": Call("ttnn.argmax", "argmax", "{0}, dim={dim}, keepdim={keep_dim}"),
    "cumsum": Call("ttnn.cumsum", "cumsum", "{0}, dim={dim}"),
    "cumprod": Call("ttnn.cumprod", "cumprod", "{0}, dim={dim}"),
    "softmax": Call(
        "ttnn.softmax", "softmax", "{0}, dim={dimension}", f"numeric_stable=True, {_PRECISE}"
    ),
    "layer_norm": Call("ttnn.layer_norm", "layer_norm", _NORMING, _PRECISE),
    "rms_norm": Call("ttnn.rms_norm", "rms_norm", _NORMING, _PRECISE),
    "group_norm": Call(
        "device_group_norm",
        "group_norm",
        "{0}, num_groups={num_groups}, epsilon={epsilon}, weight={2}, bias={3}",
        _PRECISE,
    ),
    "batch_norm_inference": Call(
        "ttnn.batch_norm",
        "batch_norm",
        "{0}, running_mean={1}, running_var={2}, weight={3}, bias={4}, eps={epsilon}",
        _PRECISE,
    ),
    "matmul": _MATMUL,
    "linear": replace(
        _MATMUL, library="ttnn.linear", numpy="linear", arguments=_MATMUL.arguments + ", bias={2}"
    ),
    "scaled_dot_product_attention": Call(
        "ttnn.transformer.scaled_dot_product_attention",
        "attention",
        _ATTENDING + ", attention_sink={4}, sliding_window_size={sliding_window_size}, "
        "blind_is_nan={blind_is_nan}",
        "compute_kernel_config=ATTENTION",
        _scale,
        scales=(4,),
    ),
    "scaled_dot_product_attention_decode": Call(
        "ttnn.transformer.scaled_dot_product_attention_decode",
        "attention_decode",
        _ATTENDING + ", cur_pos_tensor={4}, attention_sink={5}",
        "compute_kernel_config=ATTENTION",
        _scale,
        scales=(3, 5),  # The mask too: tt-metal issue 55337.
    ),
}

# Windows. The library's four paddings are top, bottom, left and right.


def _convolving(site: Site) -> Values:
    sizes, extra = site.attributes["padding"], site.attributes.get("output_padding", (0,))
    return {
        "padding": sizes if len(sizes) == 4 else sizes[:1] * 2 + sizes[1:] * 2,
        "output_padding": extra * (2 // len(extra)),
    }


def _pooling(site: Site) -> Values:
    sizes = site.attributes["padding"]
    top, left, bottom, right = sizes * (4 // len(sizes))
    return {"padding": (top, bottom, left, right)}


def _averaging(site: Site) -> Values:
    return {**_pooling(site), "dilation": None if site.on_device else site.attributes["dilation"]}


def _factors(site: Site) -> Values:
    factor = site.attributes["scale_factor"]
    return {"scale_factor": (factor, factor) if isinstance(factor, int) else factor}


_SLIDING = "kernel_size={kernel_size}, stride={stride}, padding={padding}, dilation={dilation}"
_CONVOLVING = (
    "input_tensor={0}, weight_tensor={1}, bias_tensor={2}, in_channels={in_channels}, "
    "out_channels={out_channels}, batch_size={batch_size}, input_height={input_height}, "
    f"input_width={{input_width}}, {_SLIDING}, groups={{groups}}"
)
_POOLING = (
    "{0}, batch_size={batch_size}, input_h={input_height}, input_w={input_width}, "
    f"channels={{channels}}, {_SLIDING}, ceil_mode={{ceil_mode}}"
)
_ON_CORES = f"device=device, compute_config=PRECISE, {_MEMORY}"

_WINDOWS = {  # With no memory config, each would leave its result sharded in L1.
    "conv2d": Call("ttnn.conv2d", "conv2d", _CONVOLVING, _ON_CORES, _convolving),
    "conv_transpose2d": Call(
        "ttnn.conv_transpose2d",
        "conv_transpose2d",
        _CONVOLVING + ", output_padding={output_padding}",
        _ON_CORES,
        _convolving,
    ),
    "max_pool2d": Call("ttnn.max_pool2d", "max_pool2d", _POOLING, _MEMORY, _pooling),
    "max_pool2d_with_indices": Call(
        "ttnn.max_pool2d",
        "max_pool2d_with_indices",
        _POOLING,
        f"return_indices=True, {_MEMORY}",
        _pooling,
    ),
    "avg_pool2d": Call(
        "ttnn.avg_pool2d",
        "avg_pool2d",
        _POOLING + ", count_include_pad={count_include_pad}",
        _MEMORY,
        _averaging,
    ),
    "upsample": Call(
        "ttnn.upsample", "upsample", "{0}, {scale_factor}, mode={mode}", _MEMORY, _factors
    ),
}

# The host dialect. Each function gives a list.


def _gathering(site: Site) -> Values:
    keys = """offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims
        start_index_map index_vector_dim"""
    return {"numbers": [site.attributes["dimension_numbers"][key] for key in keys.split()]}


def _scattering(site: Site) -> Values:
    keys = """update_window_dims inserted_window_dims input_batching_dims
        scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim"""
    return {
        "numbers": [site.attributes["scatter_dimension_numbers"][key] for key in keys.split()],
        "dtypes": [numpy_type(spec.dtype) for spec, _ in site.results],
    }


def _axes(site: Site) -> Values:
    rank = site.result.rank
    names = ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    sizes = [site.attributes.get(name) or (1,) * rank for name in names]
    low = site.attributes["padding"].ravel()[::2] if "padding" in site.attributes else [0] * rank
    return {"axes": list(zip(*sizes, map(int, low), strict=True))}


def _host(numpy: str, arguments: str, derive: Callable[[Site], Values] | None = None) -> Call:
    return Call(None, numpy, arguments, derive=derive, copies=True)


_WITH_BODY = "{operands}, {count}, {body}"

_HOST = {
    "while": _host("while_loop", "{operands}, {count}, {condition}, {body}, {limit}"),
    "case": _host("switch", "{operands}, {branches}"),
    "assert": _host("require", "{0}, {message}, within={within}"),
    "check": _host("check", "{0}, {1}, {measure}, least={least}, most={most}"),
    "map": _host("apply", "{operands}, {body}, {result_shape}"),
    "bitcast": _host("reinterpret", "{0}, {dtype}, {result_shape}"),
    "dynamic_slice": _host("dynamic_slice", "{operands}, {slice_sizes}"),
    "dynamic_update_slice": _host("dynamic_update_slice", "{operands}"),
    "gather": _host("gather_windows", "{0}, {1}, {result_shape}, {numbers}", _gathering),
    "scatter": _host("scatter_windows", "{operands}, {dtypes}, {body}, {numbers}", _scattering),
    "reduce": _host("reduce_with", _WITH_BODY + ", {dimensions}, {result_shape}"),
    "reduce_window": _host("reduce_windows", _WITH_BODY + ", {result_shape}, {axes}", _axes),
    "select_and_scatter": _host(
        "select_and_scatter", "{operands}, {dtype}, {bodies}, {axes}", _axes
    ),
    "sort": _host("sort_with", _WITH_BODY + ", {dimension}"),
    "top_k": _host("top_k", "{0}, {k}"),
    "cholesky": _host("cholesky", "{0}, lower={lower}"),
    "triangular_solve": _host(
        "triangular_solve",
        "{0}, {1}, left_side={left_side}, lower={lower}, unit_diagonal={unit_diagonal}, "
        "transpose_a={transpose_a}",
    ),
}

CALLS = {
    f"ttnn.{name}": call
    for family in (_ELEMENTWISE, _MOVEMENT, _REDUCTIONS, _WINDOWS)
    for name, call in family.items()
} | {f"host.{name}": call for name, call in _HOST.items()}
"""By op name. Ops that create, convert or move a tensor are spelt in `function`."""
