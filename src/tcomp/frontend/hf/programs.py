"""`prefill` and `decode`: two thin modules around one model, whose buffers are their state."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
import torch.fx.config
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from transformers import PreTrainedModel

from tcomp.core import progress
from tcomp.core.errors import Error
from tcomp.core.limits import check_shape, require_memory, without_collecting
from tcomp.frontend.hf.attention import IMPLEMENTATION, FixedCache, Write
from tcomp.frontend.hf.chatter import quietly

CHUNK = 128
"""How many tokens `prefill` reads in one run, if the context has room for them."""


class _Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, key: Tensor, value: Tensor) -> None:
        super().__init__()
        self.register_buffer("key", key)
        self.register_buffer("value", value)


def _caches(model: PreTrainedModel, batch: int, context: int) -> torch.nn.ModuleList:
    """numpy's zeros, unlike torch's, take no memory until they are written, and these never are."""

    def zeros() -> Tensor:
        if model.device.type == "meta":
            return torch.empty(shape, dtype=model.dtype, device="meta")
        return torch.from_numpy(np.zeros(size, np.uint8)).view(model.dtype).view(shape)

    config = model.config.get_text_config()
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    check_shape(shape := (batch, heads, context, width))
    size = math.prod(shape) * model.dtype.itemsize
    if model.device.type != "meta":
        require_memory(2 * config.num_hidden_layers * size, "the cache")
    return torch.nn.ModuleList(_Layer(zeros(), zeros()) for _ in range(config.num_hidden_layers))


class _Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(
        self, model: PreTrainedModel, cache: torch.nn.ModuleList, position: Tensor
    ) -> None:
        super().__init__()
        for name, child in model.named_children():  # So weights keep their checkpoint's names.
            self.add_module(name, child)
        self.run_model, self.find_head = model.forward, model.get_output_embeddings
        self.cache = cache
        self.register_buffer("position", position)

    def logits(self, input_ids: Tensor, positions: Tensor, write: Write) -> Tensor:
        cache = FixedCache([(layer.key, layer.value) for layer in self.cache], positions, write)
        output = self.run_model(input_ids, position_ids=positions, cache=cache, return_dict=True)
        return output.logits.squeeze(1)


class Prefill(_Step):
    """Reads the tokens from `start` on, of prompts whose whole lengths are `lengths`.

    With a chunk of 128, `start` 128 and `lengths` [130, 300], the logits follow the tokens 129
    and 255, and `position` becomes [130, 256]. What a row holds past its length is never seen.
    """

    def forward(self, input_ids: Tensor, start: Tensor, lengths: Tensor) -> Tensor:
        batch, chunk = input_ids.shape
        positions = start + torch.arange(chunk, device=start.device)
        ends = torch.minimum(lengths, start + chunk)
        last = (ends - start - 1).clamp(min=0) + torch.arange(batch, device=start.device) * chunk

        def only_last(head: torch.nn.Module, operands: tuple[Tensor]) -> Tensor:
            """Unlike the gather of transformers' `logits_to_keep`, this stays on a device."""
            return torch.nn.functional.embedding(last[:, None], operands[0].flatten(0, 1))

        def write(cache: Tensor, new: Tensor) -> Tensor:
            return cache.index_copy_(2, positions, new)

        with self.find_head().register_forward_pre_hook(only_last):
            logits = self.logits(input_ids, positions[None], write)
        self.position.copy_(ends)
        return logits


class Decode(_Step):
    """Reads one token of each row, at that row's `position`, which then advances."""

    def forward(self, input_ids: Tensor) -> Tensor:
        def write(cache: Tensor, new: Tensor) -> Tensor:
            return cache.scatter_(2, self.position[:, None, None, None].expand_as(new), new)

        logits = self.logits(input_ids, self.position[:, None], write)
        self.position.add_(1)
        return logits


def export(model: PreTrainedModel, batch: int, context: int) -> dict[str, ExportedProgram]:
    def integers(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.int64, device=model.device)

    state = _caches(model, batch, context), integers(batch)
    chunk = min(CHUNK, context)
    steps = {
        "prefill": (Prefill(model, *state), (integers(batch, chunk), integers(1), integers(batch))),
        "decode": (Decode(model, *state), (integers(batch, 1),)),
    }
    programs = {}
    with quietly(), _exportable(model), _tracing_quickly(), torch.no_grad():
        for name, (step, arguments) in steps.items():
            progress.show(f"exporting {name}")
            try:
                programs[name] = torch.export.export(step, arguments, strict=False)
            except Exception as error:
                what = f"this {model.config.model_type} model"
                raise Error(f"PyTorch cannot export {what}: {error}") from error
    return programs


@contextmanager
def _exportable(model: PreTrainedModel) -> Iterator[None]:
    """For a while it has our attention, and a rope that never looks at the length of the text.

    Up to `max_context`, no rope would change the frequencies that it began with.
    """
    with ExitStack() as stack:
        stack.enter_context(_setting(model.config, "_attn_implementation", IMPLEMENTATION))
        for module in model.modules():
            if kind := getattr(module, "rope_type", None):
                fixed = "default" if isinstance(kind, str) else dict.fromkeys(kind, "default")
                stack.enter_context(_setting(module, "rope_type", fixed))
        yield


@contextmanager
def _tracing_quickly() -> Iterator[None]:
    """In half the time: no Python is written for the graph, and no stack is kept for its nodes.

    An op is then known by the path of its module, and not by a line of transformers.
    """
    no_stacks = _setting(torch.fx.config, "do_not_emit_stack_traces", True)
    with without_collecting(), _use_lazy_graph_module(True), no_stacks:
        yield


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
