"""Convolutions along one axis and along three, by the kernel for two."""

from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.elementwise import activate
from tcomp.runtime.kernels.kernel import Kernels
from tcomp.runtime.kernels.window import conv2d

kernels = Kernels()


@kernels.add("conv1d")
def conv1d(
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    input_length: int,
    kernel_size: int,
    stride: int,
    padding: Shape,
    dilation: int,
    result: TensorSpec,
    **shared: Any,
) -> Any:
    """On images one pixel high."""
    return conv2d(
        x,
        weight[:, :, None] if weight.ndim == 3 else weight,
        bias,
        input_height=1,
        input_width=input_length,
        kernel_size=(1, kernel_size),
        stride=(1, stride),
        padding=(0, 0, padding[0], padding[-1]),
        dilation=(1, dilation),
        result=result,
        **shared,
    )


@kernels.add("conv3d")
def conv3d(
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    batch_size: int,
    input_depth: int,
    input_height: int,
    input_width: int,
    in_channels: int,
    out_channels: int,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    padding_mode: str,
    groups: int,
    result: TensorSpec,
    dilation: Shape = (1, 1, 1),
    c_in_block: int = 0,
    activation: str | None = None,
) -> Any:
    """Each plane of the weight slides over the planes of the input that it meets."""
    if weight.ndim == 2:
        blocks = weight.reshape(-1, *kernel_size, c_in_block or in_channels, out_channels)
        weight = blocks.transpose(5, 0, 4, 1, 2, 3).reshape(out_channels, -1, *kernel_size)
    sides = [(n, n) for n in (0, *padding, 0)]
    padded = np.pad(x, sides, "edge") if padding_mode == "replicate" else np.pad(x, sides)
    total, planes = np.zeros(result.shape, x.dtype), result.shape[1]
    for k in range(kernel_size[0]):
        total += conv2d(
            padded[:, k * dilation[0] :: stride[0]][:, :planes],
            weight[:, :, k],
            None if k else bias,
            batch_size=batch_size * planes,
            input_height=padded.shape[2],
            input_width=padded.shape[3],
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=kernel_size[1:],
            stride=stride[1:],
            padding=(0, 0),
            dilation=dilation[1:],
            groups=in_channels // weight.shape[1],
            result=result,
        )
    return activate(total, activation) if activation else total
