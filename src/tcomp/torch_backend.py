"""`torch.compile(model, backend="tcomp")`.

Dynamo hands over a graph that takes the model's parameters as inputs, and whose sizes may be
symbols. tcomp's shapes are static, so the graph is compiled once for each set of sizes that it
meets. Parameters stay inputs: nothing tells us for sure that one has changed, so none is stored.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export.graph_signature import OutputKind
from torch.fx import Graph, GraphModule, Node

from tcomp.driver import lower
from tcomp.errors import Error, Location
from tcomp.executable import Binary
from tcomp.frontend.torch.arrays import from_numpy, to_numpy
from tcomp.frontend.torch.importer import RULES, to_ttir
from tcomp.frontend.torch.program import functional
from tcomp.frontend.torch.quiet import quietly
from tcomp.options import Options

_KEPT = 64
"""How many binaries each graph keeps. The one that was used longest ago gives way."""


def backend(
    graph: GraphModule, _: Sequence[Any], options: dict[str, Any] | None = None, mode: Any = None
) -> Callable[..., Sequence[Any]]:
    """`options` are those of `tcomp.compile`."""
    if mode is not None:
        raise Error(f"tcomp has no mode {mode!r}; pass its compile options as options={{...}}")
    chosen = Options.of(options or {})
    is_number = [_is_number(node) for node in graph.graph.find_nodes(op="placeholder")]

    @lru_cache(_KEPT, typed=True)
    def compiled_for(*signature: Any) -> _Compiled:
        return _Compiled(graph, signature, chosen)

    def run(*arguments: Any) -> Sequence[Any]:
        values = [x.item() if n else x for x, n in zip(arguments, is_number, strict=True)]
        signature = (_Example.of(x) if isinstance(x, torch.Tensor) else x for x in values)
        return compiled_for(*signature)([x for x in values if isinstance(x, torch.Tensor)])

    return run


def _is_number(node: Node) -> bool:
    """Dynamo passes a Python float that varies as a tensor, and reads it back with `item`."""
    return bool(node.users) and all(user.target == "item" for user in node.users)


class _Example(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(tensor: torch.Tensor) -> "_Example":
        return _Example(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    def tensor(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)


def _specialized(module: GraphModule, signature: Sequence[Any]) -> GraphModule:
    """A copy that takes only tensors, with the values of the other arguments written in."""
    graph, copies = Graph(), {}
    for node, value in zip(module.graph.find_nodes(op="placeholder"), signature, strict=True):
        if isinstance(value, _Example):
            copies[node] = graph.placeholder(node.name)
        else:
            copies |= dict.fromkeys([node, *node.users] if _is_number(node) else [node], value)
    graph.output(graph.graph_copy(module.graph, copies))
    return GraphModule(module, graph)


class _Compiled:
    """A binary, and what it cannot do itself: change its inputs, and return views."""

    def __init__(self, module: GraphModule, signature: Sequence[Any], options: Options) -> None:
        examples = tuple(x.tensor() for x in signature if isinstance(x, _Example))
        with quietly(), torch.no_grad():
            exported = torch.export.export(_specialized(module, signature), examples)
            program = functional(exported, RULES)
        names = exported.graph_signature.user_inputs
        fakes = {node.name: node.meta.get("val") for node in exported.graph.nodes}
        self._inputs = [fakes[name] for name in names]
        self._outputs = torch.fx.node.map_arg(
            exported.graph.output_node().args[0], lambda node: fakes[node.name]
        )
        self._changed = [
            names.index(output.target)
            for output in program.graph_signature.output_specs
            if output.kind is not OutputKind.USER_OUTPUT
        ]
        self._tensors = [x for x in self._outputs if isinstance(x, torch.Tensor)]
        self._binary = None
        if self._changed or self._tensors:
            self._binary = Binary(lower(to_ttir(program, Location("<torch.compile>")), options))

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Sequence[Any]:
        results = iter(_Inference.apply(self._run, *tensors) if self._binary else ())
        owners = dict(zip(map(_memory, self._inputs), enumerate(self._inputs), strict=True))

        def output(fake: torch.Tensor) -> torch.Tensor:
            result = next(results)
            if (owner := owners.get(_memory(fake))) is None or fake.dtype != owner[1].dtype:
                return result
            tensor, shift = tensors[owner[0]], fake.storage_offset() - owner[1].storage_offset()
            return tensor.as_strided(fake.shape, fake.stride(), tensor.storage_offset() + shift)

        return [output(x) if isinstance(x, torch.Tensor) else x for x in self._outputs]

    def _run(self, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        assert self._binary is not None
        arrays = list(map(to_numpy, tensors))
        for i in self._changed:
            if any(np.shares_memory(arrays[i], other) for other in arrays[:i] + arrays[i + 1 :]):
                raise Error("the graph changes an input that overlaps another; pass a clone")
        results = list(map(from_numpy, self._binary.run(*arrays)))
        for i in self._changed:
            tensors[i].copy_(results.pop(0))
        return tuple(self._laid_out(results))

    def _laid_out(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Results that are views of one another in eager mode are so here."""
        sharers = Counter(map(_memory, self._tensors))
        memories: dict[int, torch.Tensor] = {}
        laid_out = []
        for result, fake in zip(results, self._tensors, strict=True):
            if sharers[key := _memory(fake)] > 1:
                if key not in memories:
                    memories[key] = torch.empty(fake.untyped_storage().nbytes(), dtype=torch.uint8)
                view = memories[key].view(fake.dtype)
                view = view.as_strided(fake.shape, fake.stride(), fake.storage_offset())
                to_numpy(view)[...] = to_numpy(result)  # PyTorch will not write to a broadcast.
                result = view
            laid_out.append(result.to(fake.device))
        return laid_out


def _memory(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Inference(torch.autograd.Function):  # type: ignore[misc]
    """Keeps results attached to autograd, so that a gradient is refused and not left out."""

    @staticmethod
    def forward(context: Any, run: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        return run(tensors)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise Error('backend="tcomp" is for inference, and computes no gradients')
