"""The rows of convolution, pooling and resizing.

The library's four paddings are top, bottom, left and right. With no memory config, each of these
ops would leave its result sharded in L1. With no config, convolution and pooling would keep the
tables of their halos in L1-small, which a hundred different shapes fill.
"""

from tcomp.core.dtypes import TILE, DType, Shape
from tcomp.layout.placement import Layout
from tcomp.targets.ttnn.needs import FLOATS, Attributes, Needs, Shapes
from tcomp.targets.ttnn.row import Call, Code, Row, Site


def conv_sides(padding: Shape) -> tuple[Shape, Shape]:
    """Before and after, for the rows and for the columns. Pooling lists them in another order:

    >>> conv_sides((1, 2)), conv_sides((1, 2, 3, 4)), pool_sides((1, 2, 3, 4))
    (((1, 1), (2, 2)), ((1, 2), (3, 4)), ((1, 3), (2, 4)))
    """
    return (padding[:2], padding[2:]) if len(padding) == 4 else (padding[:1] * 2, padding[1:] * 2)


def pool_sides(padding: Shape) -> tuple[Shape, Shape]:
    top, left, bottom, right = padding * (4 // len(padding))
    return (top, bottom), (left, right)


def _no_cropping(_: Shapes, attributes: Attributes) -> str | None:
    # The library does not refuse these: it returns wrong values.
    padding = attributes["padding"]
    sizes = zip(conv_sides(padding), attributes["kernel_size"], attributes["dilation"], strict=True)
    if any(max(side) > dilation * (kernel - 1) for side, kernel, dilation in sizes):
        return f"the device takes padding that is less than the kernel's span, not {list(padding)}"
    return None


def _convolve(op: Site) -> Call:
    x, weight, bias = op.operands
    config = Call("ttnn.Conv2dConfig", config_tensors_in_dram=True)
    return op.call(
        input_tensor=x,
        weight_tensor=weight,
        bias_tensor=bias,
        **op.named("in_channels", "out_channels", "batch_size", "input_height", "input_width"),
        **op.named("kernel_size", "stride"),
        padding=sum(conv_sides(op.get("padding")), ()),
        **op.named("dilation", "groups"),
        conv_config=config if op.placement.on_device else None,
    )


def _conv_transpose(op: Site) -> Call:
    call, extra = _convolve(op), op.get("output_padding") or (0,)
    call.keywords["output_padding"] = extra * (2 // len(extra))
    return call


def _pool(op: Site) -> Call:
    return op.call(
        *op.operands,
        batch_size=op.get("batch_size"),
        input_h=op.get("input_height"),
        input_w=op.get("input_width"),
        **op.named("channels", "kernel_size", "stride"),
        padding=sum(pool_sides(op.get("padding")), ()),
        **op.named("dilation", "ceil_mode", "count_include_pad", "divisor_override"),
        config_tensor_in_dram=op.placement.on_device or None,
    )


def _undilated(_: Shapes, attributes: Attributes) -> str | None:
    return "the device takes no dilation here" if max(attributes["dilation"]) > 1 else None


def _avg_pool(op: Site) -> Call:
    call = _pool(op)
    del call.keywords["dilation"]
    return call


def _tiled_channels(shapes: Shapes, attributes: Attributes) -> str | None:
    if attributes["mode"] == "bilinear" and (channels := shapes[0][-1]) % TILE:
        return f"the device interpolates a multiple of {TILE} channels, not {channels}"
    return None


def _upsample(op: Site) -> Call:
    factor = op.get("scale_factor")
    factors = (factor, factor) if isinstance(factor, int) else factor
    return op.call(*op.operands, factors, mode=op.get("mode"))


_CONVOLUTION = Needs(FLOATS, Layout.ROW_MAJOR, weights_on_host=True, result_layout=Layout.TILE)
_POOLING = Needs((DType.BF16,), Layout.ROW_MAJOR)
_ON_CORES = {"device": Code("device"), "compute_config": Code("PRECISE")}

ROWS = (
    Row("conv2d", _CONVOLUTION, _convolve, device_only=_ON_CORES, names_memory=True),
    Row(
        "conv_transpose2d",
        _CONVOLUTION._replace(shape_rule=_no_cropping),
        _conv_transpose,
        device_only=_ON_CORES,
        names_memory=True,
    ),
    Row("max_pool2d", _POOLING, _pool, names_memory=True),
    Row(
        "max_pool2d_with_indices",
        _POOLING,
        _pool,
        library="ttnn.max_pool2d",
        device_only={"return_indices": True},
        names_memory=True,
    ),
    Row("avg_pool2d", _POOLING._replace(shape_rule=_undilated), _avg_pool, names_memory=True),
    Row("upsample", _POOLING._replace(shape_rule=_tiled_channels), _upsample, names_memory=True),
)
