"""How ops with no rule become others: as PyTorch has it, unless eager mode differs from that."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from tcomp.frontend.torch.layers import encoder_layer

aten = torch.ops.aten

Table = dict[Any, Callable[..., Any]]

_DECOMPOSED_TOO = """
    _addmm_activation _native_batch_norm_legit_functional addmv as_strided_copy bucketize dist elu
    grid_sampler_2d narrow_copy permute_copy unbind_copy view_copy
""".split()  # noqa: SIM905
"""Ops that PyTorch knows how to decompose, but by default does not."""

_PROMOTING = (
    aten.addcdiv.default,
    aten.addcmul.default,
    aten.lerp.Tensor,
    aten.logaddexp.default,
    aten.logaddexp2.default,
)
"""Eager mode rounds a 0-D operand of these to the result's type. Their decompositions do not."""


@functools.cache
def decompositions(whole: frozenset[str]) -> Table:
    """For all but the ops named in `whole`."""
    table = torch.export.default_decompositions().materialize()
    table |= get_decompositions([getattr(aten, name) for name in _DECOMPOSED_TOO])
    table |= {
        **{op: _promoting(table[op]) for op in _PROMOTING if op in table},
        aten._assert_async.default: _assert_with_message,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
        aten.ldexp.Tensor: _ldexp,
    }
    return {op: how for op, how in table.items() if str(op) not in whole}


def _promoting(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def promoted(*operands: torch.Tensor, **settings: Any) -> Any:
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        _, dtype = elementwise_dtypes(*operands, type_promotion_kind=kind)
        return decomposition(*(x.to(dtype) for x in operands), **settings)

    return promoted


def _assert_with_message(condition: torch.Tensor) -> None:
    """PyTorch takes one with no message for dead code."""
    aten._assert_async.msg(condition, "torch._assert_async was given a zero")


def _ldexp(x: torch.Tensor, exponent: torch.Tensor) -> torch.Tensor:
    """A whole exponent goes in three steps, since its power of two may be out of range."""
    if exponent.is_floating_point() or not x.is_floating_point():
        return x * torch.pow(2.0, exponent)
    dtype, span = (x.dtype, 2100) if x.dtype is torch.float64 else (torch.float32, 300)
    exponent = exponent.to(dtype).clamp(-span, span)
    third = (exponent / 3).trunc()
    return (x.to(dtype) * 2**third * 2**third * 2 ** (exponent - 2 * third)).to(x.dtype)


def _softshrink(x: torch.Tensor, width: float = 0.5) -> torch.Tensor:
    """Beside 16-bit floats, the width stays an f32."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide - wide.clamp(-width, width)).to(x.dtype)


def _checking_fractions(quantile: Callable[..., Any]) -> Callable[..., Any]:
    def checked(x: torch.Tensor, q: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        aten._assert_async.msg(((q >= 0) & (q <= 1)).all(), "a quantile must be from 0 to 1")
        return quantile(x, q, *args, **kwargs)

    return checked


AHEAD_OF_THE_TABLE = {
    aten.softshrink.default: _softshrink,
    **{op: _checking_fractions(op) for op in (aten.quantile.default, aten.nanquantile.default)},
}
"""PyTorch decomposes these ops before it looks at any table, so the graph must call ours."""
