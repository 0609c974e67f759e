"""`torch.compile(model, backend="tcomp")`.

Dynamo hands over a graph that takes the model's parameters as inputs, and whose sizes may be
symbols. tcomp's shapes are static, so the graph is compiled once for each set of sizes that it
meets. Those binaries share the graph's export (`replay`) and its packed weights (`parameters`).
"""

import weakref
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node

import tcomp
from tcomp.core.errors import Error, Location
from tcomp.core.options import Options
from tcomp.frontend.module import Module
from tcomp.frontend.torch import dynamo
from tcomp.frontend.torch.arrays import from_numpy, to_numpy
from tcomp.frontend.torch.importer import RULES, to_ttir
from tcomp.frontend.torch.layouts import Layout, Placed, eager_layouts
from tcomp.frontend.torch.lengths import expect_other_lengths
from tcomp.frontend.torch.parameters import Parameters, can_store, storing, worth_storing
from tcomp.frontend.torch.program import functional
from tcomp.frontend.torch.quiet import quietly
from tcomp.frontend.torch.replay import can_replay, replayed

if TYPE_CHECKING:
    from tcomp.borrowing import Loan
    from tcomp.runtime.binary import Binary

_WHOLE = Location("<torch.compile>")
_KEPT = 64
"""How many binaries each graph keeps. The one that was used longest ago gives way."""


def backend(
    graph: GraphModule,
    examples: Sequence[Any],
    options: dict[str, Any] | None = None,
    mode: Any = None,
) -> Callable[..., Sequence[Any]]:
    """`options` are those of `tcomp.compile`."""
    if mode is not None:
        raise Error(f"tcomp has no mode {mode!r}; pass its compile options as options={{...}}")
    if (chosen := Options.of(options or {})).input_shapes.named:
        raise Error("torch.compile takes the shapes from each call, so it has no input_shapes")
    expect_other_lengths(graph, examples)
    traced = dynamo.Traced(graph)
    common = _Common(traced, chosen, examples)

    @lru_cache(_KEPT, typed=True)
    def compiled_for(*signature: Any) -> _Compiled:
        return _Compiled(common, signature)

    def run(*arguments: Any) -> Sequence[Any]:
        signature, tensors = traced.split(arguments)
        results = compiled_for(*signature)(tensors)
        traced.set_global_state()
        return results

    return run


class _Common:
    """What one graph's binaries have in common."""

    def __init__(self, traced: dynamo.Traced, options: Options, examples: Sequence[Any]) -> None:
        self.traced, self.options = traced, options
        self.storable = [i for i, x in enumerate(traced.tensors(examples)) if can_store(x)]
        self._earlier: ExportedProgram | None = None
        self._first: weakref.ref[Parameters] | None = None

    def exported(self, signature: Sequence[Any]) -> tuple[ExportedProgram, dict[Node, Placed]]:
        module, examples = self.traced.specialized(signature)
        if self._earlier is not None and (found := replayed(self._earlier, module, examples)):
            return found
        exported = torch.export.export(module, examples)
        self._earlier = exported if can_replay(exported) else self._earlier
        return exported, eager_layouts(exported.graph_module)

    def stores_at_once(self, parameters: Parameters) -> bool:
        self._first = self._first or weakref.ref(parameters)
        return self._first() is parameters and not parameters.changes


class _Compiled:
    """A binary, and what it cannot do itself: change its inputs, and lay out and alias results."""

    def __init__(self, common: _Common, signature: Sequence[Any]) -> None:
        with quietly(), torch.no_grad():
            exported, placed = common.exported(signature)
            program = functional(exported, RULES)
        self._common, self._program = common, program
        self._calls = WeakKeyDictionary[Parameters, int]()
        """How often each set has been passed as arguments, since it last changed."""
        self._storing = WeakKeyDictionary["Loan", dict[Hashable, "Binary"]]()
        """By which parameter stands in which place."""

        self._names = names = exported.graph_signature.user_inputs
        nodes = {node.name: node for node in exported.graph.nodes}
        self._inputs = {nodes[name]: i for i, name in enumerate(names)}
        self._changed = [
            names.index(output.target)
            for output in program.graph_signature.output_specs
            if output.kind is not OutputKind.USER_OUTPUT
        ]
        weights = {i: nodes[names[i]] for i in common.storable if i not in self._changed}
        self._stored = worth_storing(weights, common.options)
        *outputs, _ = exported.graph.output_node().args[0]
        self._outputs = [placed[x] if isinstance(x, Node) else x for x in outputs]
        self._devices = [x.meta["val"].device for x in outputs if isinstance(x, Node)]
        self._tracked = common.traced.requires_grad

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Sequence[Any]:
        with torch.enable_grad():
            results = iter(_Inference.apply(self._run, *tensors))
            outputs = []
            for output, is_tracked in zip(self._outputs, self._tracked, strict=True):
                if isinstance(output, Placed):
                    output, (layout, owner) = next(results), output
                    if owner in self._inputs:
                        output = _view_of(tensors[self._inputs[owner]], layout)
                    output = output if is_tracked or not output.requires_grad else output.detach()
                outputs.append(output)
        return outputs

    @cached_property
    def _taking_all(self) -> "Binary":
        return tcomp.compile(Module(to_ttir(self._program, _WHOLE)), **vars(self._common.options))

    def _binary(self, tensors: Sequence[torch.Tensor]) -> tuple["Binary", Collection[int]]:
        """One that is right for these tensors, and the positions of those that it holds itself."""
        weights = {i: tensors[i] for i in self._stored}
        if not weights or (loan := self._loan(list(weights.values()))) is None:
            return self._taking_all, ()
        binaries = self._storing.setdefault(loan, {})
        if (key := tuple((i, id(x)) for i, x in weights.items())) not in binaries:
            program = storing(self._program, {self._names[i]: x for i, x in weights.items()})
            binaries[key] = loan.compile(Module(to_ttir(program, _WHOLE)), self._common.options)
        return binaries[key], weights

    def _loan(self, weights: Sequence[torch.Tensor]) -> "Loan | None":
        parameters = Parameters.of(weights)
        calls = self._calls.get(parameters, 0)
        if self._common.stores_at_once(parameters) or calls >= parameters.patience:
            if (loan := parameters.loan(weights)) is not None:
                return loan
            calls = 0
        self._calls[parameters] = calls + 1
        return None

    def _run(self, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        binary, held = self._binary(tensors)
        arrays = list(map(to_numpy, tensors))
        for i in self._changed:
            if any(np.shares_memory(arrays[i], other) for other in arrays[:i] + arrays[i + 1 :]):
                raise Error("the graph changes an input that overlaps another; pass a clone")
        passed = (array for i, array in enumerate(arrays) if i not in held)
        *results, _ = map(from_numpy, binary.run(*passed))
        for i in self._changed:
            tensors[i].copy_(results.pop(0))
        laid_out = zip(self._laid_out(results), self._devices, strict=True)
        return tuple(result.to(device) for result, device in laid_out)

    def _laid_out(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """With the strides that they have in eager mode, and sharing the memory that they share."""
        wanted = [output for output in self._outputs if isinstance(output, Placed)]
        sharers = Counter(owner for _, owner in wanted)
        storages: dict[Node, torch.UntypedStorage] = {}
        laid_out = []
        for result, (layout, owner) in zip(results, wanted, strict=True):
            is_ready = sharers[owner] == 1 and Layout.of(result) == layout
            if not layout.nbytes:  # It may be meant for `out=`, and numpy's memory cannot grow.
                result = torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype)
            elif not is_ready and owner not in self._inputs:
                if owner not in storages:
                    storages[owner] = layout.zeros().untyped_storage()
                values, result = result, layout.over(storages[owner])
                to_numpy(result)[...] = to_numpy(values)  # PyTorch will not write to a broadcast.
            laid_out.append(result)
        return laid_out


def _view_of(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    """`layout` is that of the view if `tensor` began its storage."""
    offset = layout.offset + tensor.storage_offset() * tensor.itemsize // layout.dtype.itemsize
    if layout.dtype is tensor.dtype:
        return tensor.as_strided(layout.shape, layout.strides, offset)
    return layout._replace(offset=offset).over(tensor.untyped_storage())


class _Inference(torch.autograd.Function):  # type: ignore[misc]
    """Keeps results attached to autograd, so that a gradient is refused and not left out."""

    @staticmethod
    def forward(context: Any, run: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        return run(tensors)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise Error('backend="tcomp" is for inference, and computes no gradients')
