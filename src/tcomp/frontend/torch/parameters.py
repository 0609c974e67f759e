"""When the parameters that Dynamo passes to a graph become a binary's constants.

As constants they are packed once, for every size and for every graph that takes the same ones. But
a change then costs a compilation. So the first that a graph meets are stored at once, and any that
have changed, or that take their place, stay arguments until they have come in many calls.
"""

import copy
import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ExportGraphSignature, InputKind
from torch.fx import Node

from tcomp.core.dtypes import Array
from tcomp.core.options import Options
from tcomp.frontend.torch.arrays import to_numpy
from tcomp.frontend.torch.stored import Memory, is_plain

if TYPE_CHECKING:
    from tcomp.borrowing import Loan

aten = torch.ops.aten

_MATMULS = (aten.linear.default, aten.addmm.default, aten.mm.default, aten.matmul.default)

_SMALLEST = 1 << 14
"""Elements. A smaller weight gains too little."""
_ROWS = 16
"""With fewer, a matmul of f32 takes about as long as reading its weight does."""
_PATIENCE = 8
"""Calls. It doubles with each change, so a model in training is seldom compiled again."""


def can_store(tensor: torch.Tensor) -> bool:
    """A matrix or a filter of a model's, if this machine packs such."""
    return (
        type(tensor) is torch.nn.Parameter
        and tensor.is_cpu
        and tensor.dim() > 1
        and tensor.numel() >= _SMALLEST
        and is_plain(tensor)
        and import_module("tcomp.borrowing").can_borrow()
    )


def worth_storing(weights: Mapping[int, Node], options: Options) -> list[int]:
    """Those of these inputs that gain more than it costs to read them through at each call.

    One that needs no conversion gains nothing as a table, nor in matmuls of a few rows. The
    latter goes for all or none, so that every size which stores any has the same ones.
    """
    is_exact = not (options.narrow or options.weight_dtypes or torch.is_autocast_enabled("cpu"))

    def gains(node: Node, rows: int) -> bool:
        is_ready = is_exact and node.meta["val"].dtype is torch.float32
        return any(not is_ready or _rows(user) >= rows for user in node.users)

    if not any(gains(node, _ROWS) for node in weights.values()):
        return []
    return [i for i, node in weights.items() if gains(node, 1)]


def _rows(user: Node) -> float:
    """How often it goes through its weight."""
    if user.target in _MATMULS:
        return int(math.prod(user.meta["val"].shape[:-1]))
    return 0 if user.target is aten.embedding.default else math.inf


class Parameters:
    """Some parameters, for as long as all of them live."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        key = frozenset(map(id, tensors))
        self._watched = [weakref.ref(x, lambda _: _KNOWN.pop(key, None)) for x in tensors]
        self._loan: Loan | None = None
        self._memories: dict[int, Memory] = {}
        self.changes = 0

    @staticmethod
    def of(tensors: Sequence[torch.Tensor]) -> "Parameters":
        if (key := frozenset(map(id, tensors))) not in _KNOWN:
            _KNOWN[key] = Parameters(tensors)
        return _KNOWN[key]

    @property
    def patience(self) -> int:
        return _PATIENCE << self.changes

    def loan(self, tensors: Sequence[torch.Tensor]) -> "Loan | None":
        """Of their present values. None if they are found to have changed, which ends the last."""
        memories = {id(tensor): Memory.of(tensor) for tensor in tensors}
        if self._loan is None:
            spans = [_bytes_of(tensor) for tensor in {id(x): x for x in tensors}.values()]
            self._loan, self._memories = import_module("tcomp.borrowing").Loan(spans), memories
        elif memories != self._memories or not self._loan.is_intact():
            self._loan = None
            self.changes += 1
        return self._loan


_KNOWN: dict[frozenset[int], Parameters] = {}


def _bytes_of(tensor: torch.Tensor) -> Array:
    """From its first element to its last, with any gaps."""
    memory, storage = Memory.of(tensor), tensor.untyped_storage()
    whole = to_numpy(torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage))
    return whole[memory.start - storage.data_ptr() : memory.end - storage.data_ptr()]


def storing(program: ExportedProgram, tensors: Mapping[str, torch.Tensor]) -> ExportedProgram:
    """A copy in which the inputs with these names are its parameters.

    It holds their memory and not themselves, so that a model that is dropped takes its loan along.
    """
    signature, changed = program.graph_signature, copy.copy(program)
    roles = [
        replace(role, kind=InputKind.PARAMETER, target=name)
        if (name := role.arg.name) in tensors
        else role
        for role in signature.input_specs
    ]
    changed._graph_signature = ExportGraphSignature(roles, signature.output_specs)
    changed._state_dict = {**program.state_dict, **{name: x.data for name, x in tensors.items()}}
    return changed
