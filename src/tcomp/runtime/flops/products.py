"""The multiply-adds of one op."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Shape

_CONTRACTIONS = ("linalg.matmul", "linalg.batch_matmul", "linalg.contract")
_ADDING = ("arith.addf", "arith.addi", "arith.ori")
_MULTIPLYING = ("arith.mulf", "arith.muli", "arith.andi")
_CASTS = ("arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.fpto")


def multiply_adds(op: Op, program: Program) -> int:
    """Attention counts every key, whatever a mask hides, and a convolution every tap."""
    given = op.attributes

    def shape(tensors: Sequence[int], position: int = 0) -> Shape:
        return program.tensors[tensors[position]].spec.shape

    def size(tensors: Sequence[int]) -> int:
        return math.prod(shape(tensors))

    match op.name:
        case name if name in _CONTRACTIONS or (name == "linalg.generic" and is_product(given)):
            return math.prod(given["loops"])
        case "ttnn.matmul" | "ttnn.linear":
            a, b = shape(op.operands), shape(op.operands, 1)
            columns = b[-2 if given["transpose_b"] else -1] if len(b) > 1 else 1
            return math.prod((*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:], columns))
        case "ttnn.conv1d" | "ttnn.conv2d" | "ttnn.conv3d":
            return size(op.results) * _taps(given) * int(given["in_channels"] // given["groups"])
        case "ttnn.conv_transpose2d":
            return size(op.operands) * _taps(given) * int(given["out_channels"] // given["groups"])
        case (
            "ttnn.scaled_dot_product_attention"
            | "ttnn.scaled_dot_product_attention_decode"
            | "ttnn.prefill_attention"
            | "ttnn.flash_mla_prefill"
        ):
            return (size(op.operands) + size(op.results)) * shape(op.operands, 1)[2]
        case "ttnn.indexer_score_dsa":
            return size(op.operands) * shape(op.operands, 1)[2]
        case "ttnn.multiply" if op.completes == ("ttir.matmul",):  # Each term, for a later sum.
            return size(op.results)
    return 0


def _taps(convolution: Mapping[str, Any]) -> int:
    return int(np.prod(convolution["kernel_size"]))


def is_product(generic: Mapping[str, Any]) -> bool:
    """Whether it reduces by `out += a * b` on two inputs, through any maps."""
    if not generic["reduced"] or tuple(generic["outputs"]) != (2,):
        return False
    steps = dict(enumerate(generic["steps"], len(generic["maps"])))

    def operands(value: int, *names: str) -> Sequence[int]:
        return (
            steps[value]["operands"]
            if value in steps and steps[value]["op"].startswith(names)
            else ()
        )

    def uncast(value: int) -> int:
        while sources := operands(value, *_CASTS):
            (value,) = sources
        return value

    terms = [value for value in operands(generic["yielded"][0], *_ADDING) if value != 2]
    return len(terms) == 1 and {*map(uncast, operands(terms[0], *_MULTIPLYING))} == {0, 1}


def on_tiles(op: Op, stored: Sequence[Shape], stated: Sequence[Shape | None]) -> int:
    """For an `inner_tiled` that does not record its sizes, from its operands' logical shapes.

    They have B*M*K, B*N*K and B*M*N elements. One that nothing states counts with its padding.
    """
    left, right, sums = op.attributes["loops"]
    batch = math.prod(
        n for loop, n in zip(left, stored[0], strict=False) if loop in right and loop in sums
    )
    sizes = (math.prod(own or whole) for own, whole in zip(stated, stored, strict=False))
    return math.isqrt(math.prod(sizes) // batch)
