"""The methods of `Tensor` for images.

Padding is one number, (height, width) or (top, left, bottom, right). A layout has the channels
last, or second.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error
from tcomp.dialects import ttir
from tcomp.dialects.ops.window import Sizes, for_both_axes
from tcomp.frontend.graph.builder import Operand
from tcomp.frontend.graph.tensor.movement import Movements
from tcomp.ir.attributes import boolean


def _axes(layout: str, channels_last: str) -> Shape:
    if layout not in (channels_last, channels_first := f"NC{channels_last[1:-1]}"):
        raise Error(f"layout must be {channels_last!r} or {channels_first!r}, got {layout!r}")
    return tuple(map(layout.index, channels_last))


class Windows(Movements):
    def conv2d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NHWC",
    ) -> Self:
        """The weight is Out x In/groups x Height x Width in either layout."""
        return self._convolve(
            ttir.Conv2dOp, weight, bias, _axes(layout, "NHWC"), stride, padding, dilation, groups
        )

    def conv1d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NLC",
    ) -> Self:
        """The weight is Out x In/groups x Length. Two paddings are left and right."""
        return self._convolve(
            ttir.Conv1dOp, weight, bias, _axes(layout, "NLC"), stride, padding, dilation, groups
        )

    def conv3d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        groups: int = 1,
        padding_mode: str = "zeros",
        layout: str = "NDHWC",
    ) -> Self:
        """The weight is Out x In/groups x Depth x Height x Width. The other mode is `replicate`."""
        return self._convolve(
            ttir.Conv3dOp,
            weight,
            bias,
            _axes(layout, "NDHWC"),
            stride,
            padding,
            groups,
            padding_mode,
        )

    def conv_transpose2d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NHWC",
    ) -> Self:
        """The weight is In x Out/groups x Height x Width."""
        op = partial(ttir.ConvTranspose2dOp, output_padding=for_both_axes(output_padding))
        return self._convolve(
            op, weight, bias, _axes(layout, "NHWC"), stride, padding, dilation, groups
        )

    def _convolve(
        self,
        op: Callable[..., Operation],
        weight: Operand,
        bias: Operand | None,
        axes: Shape,
        *attributes: Any,
    ) -> Self:
        if bias is not None:
            bias = self._tensor(bias).reshape(
                [-1 if i == axes[-1] else 1 for i in range(len(axes))]
            )
        return self._apply_with(op, [weight, bias], *attributes, axes)

    def max_pool2d(
        self,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        layout: str = "NHWC",
    ) -> Self:
        stride = kernel if stride is None else stride
        return self._on_images(
            layout, lambda x: ttir.MaxPool2dOp(x, kernel, stride, padding, dilation, ceil_mode)
        )[0]

    def avg_pool2d(
        self,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        layout: str = "NHWC",
    ) -> Self:
        stride, counted = kernel if stride is None else stride, boolean(count_include_pad)
        return self._on_images(
            layout,
            lambda x: ttir.AvgPool2dOp(
                x, kernel, stride, padding, 1, ceil_mode, count_include_pad=counted
            ),
        )[0]

    def max_pool2d_with_indices(
        self,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        layout: str = "NHWC",
    ) -> tuple[Self, ...]:
        """The values, and where each is in its image: `row * width + column`."""
        sizes = kernel, kernel if stride is None else stride, padding, dilation
        return self._on_images(layout, lambda x: ttir.MaxPool2dWithIndicesOp(x, *sizes, ceil_mode))

    def global_avg_pool2d(self, *, layout: str = "NHWC") -> Self:
        return self._on_images(layout, ttir.GlobalAvgPool2dOp)[0]

    def upsample2d(self, scale: Sizes, mode: str = "nearest", *, layout: str = "NHWC") -> Self:
        """By whole factors. The other mode is `bilinear`, with corners not aligned."""
        return self._on_images(layout, lambda x: ttir.Upsample2dOp(x, scale, mode))[0]

    def _on_images(self, layout: str, op: Callable[[SSAValue], Operation]) -> tuple[Self, ...]:
        if _axes(layout, "NHWC") == ttir.CHANNELS_LAST:
            return self._apply_multi_result(op, [])
        results = self.permute(0, 2, 3, 1)._apply_multi_result(op, [])
        return tuple(result.permute(0, 3, 1, 2) for result in results)
