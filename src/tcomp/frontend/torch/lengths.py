"""Having Dynamo trace a model for any length of sequence, from its first call.

Left to itself, it traces the first length as a constant and the second as a symbol, and the first
graph's export and kernels are then lost. So we tell it of a second length before there is one.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch._dynamo import config
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import builder
from torch.fx import GraphModule


def expect_other_lengths(graph: GraphModule, examples: Sequence[Any]) -> None:
    """Makes Dynamo start again, if `graph` is a model's, with a length that could be a symbol.

    Not if the user has chosen, by `dynamic=` or by marking a dimension.
    """
    has_weights = any(isinstance(x, torch.nn.Parameter) for x in examples)
    has_symbols = any(isinstance(x, torch.SymInt) for x in examples)
    is_left_open = config.automatic_dynamic_shapes and config.assume_static_by_default
    if has_symbols or not (has_weights and is_left_open):
        return
    # These are PyTorch's internals. Should they change, it traces again at the second length.
    with suppress(AttributeError, TypeError):
        tracer = InstructionTranslator.current_tx()
        sequences = _sequences(graph, examples)
        fixed = [(n, x, i) for n, x, i in sequences if _seen(tracer, n, x).size == x.shape]
        for name, x, axis in fixed:
            longer = [size + (i == axis) for i, size in enumerate(x.shape)]
            _seen(tracer, name, torch.empty(longer, device="meta"))
        if fixed:
            tracer.speculation_log.clear()  # With a symbol, it may take other branches.
            raise TensorifyScalarRestartAnalysis  # The one restart that a back end may ask for.


def _seen(tracer: Any, name: str, example: torch.Tensor) -> Any:
    """Adds to the shapes that Dynamo has seen for an input, and gives what they have in common."""
    return builder.record_automatic_dynamic(tracer, name, example)


def _sequences(
    graph: GraphModule, examples: Sequence[Any]
) -> Iterator[tuple[str, torch.Tensor, int]]:
    """Tokens and masks lie along their last axis, and features along the one before it.

    An image is left alone: its sizes seldom vary, and cost far more to trace as symbols.
    """
    for node, x in zip(graph.graph.find_nodes(op="placeholder"), examples, strict=True):
        source = getattr(node, "_dynamo_source", None)
        if source and type(x) is torch.Tensor and not hasattr(x, "_dynamo_static_indices"):
            axis = x.dim() - 1 - x.is_floating_point()
            if 0 <= axis < 2 and x.shape[axis] > 1 and x.is_contiguous():
                yield source.name, x, axis
