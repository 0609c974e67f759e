"""Ops that only tt-mlir writes, most of which run the kernel of an op that we write too."""

import math

from tcomp.targets.ttnn.l1 import compute, window
from tcomp.targets.ttnn.l1.launch import Launch, Rule, tiles


def as_conv2d(op: Launch) -> Launch:
    """For `conv1d` the library calls `conv2d`, on images one pixel high."""
    plane = {
        **{name: (1, op.get(name)) for name in ("kernel_size", "stride", "dilation")},
        "input_height": 1,
        "input_width": op.get("input_length"),
        "padding": (0, 0, op.get("padding")[0], op.get("padding")[-1]),
    }
    return op._replace(attributes={**op.attributes, **plane})


def _conv3d(op: Launch) -> int:
    """At least a band of tiles across one block of the window, of input and of weights."""
    block = op.get("c_in_block") or op.get("in_channels")
    return compute.streaming(op) + 2 * tiles(block * math.prod(op.get("kernel_size"))) * op.tile


RULES: dict[str, Rule] = {
    "conv1d": lambda op: window.RULES["conv2d"](as_conv2d(op)),
    "conv3d": _conv3d,
    "dit_rms_norm_unary_fused": compute.RULES["rms_norm"],
    "distributed_layer_norm": compute.RULES["layer_norm"],
    "layer_norm_post_all_gather": compute.RULES["layer_norm"],
    "flash_mla_prefill": compute.RULES["scaled_dot_product_attention"],
}
