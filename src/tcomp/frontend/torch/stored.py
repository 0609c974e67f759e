"""The tensors that an exported program holds: its parameters, buffers and constants."""

import copy
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
from torch.fx import Node

from tcomp.core.dtypes import Shape


def inputs_of(program: ExportedProgram) -> dict[Node, InputSpec]:
    nodes = program.graph.find_nodes(op="placeholder")
    return dict(zip(nodes, program.graph_signature.input_specs, strict=True))


def stored_in(program: ExportedProgram) -> dict[str, torch.Tensor]:
    """By their names in the model. One tensor may have several."""
    held = {**program.constants, **program.state_dict}
    roles = program.graph_signature.input_specs
    names = (role.target for role in roles if role.kind is not InputKind.USER_INPUT)
    return {name: held[name] for name in names if isinstance(held.get(name), torch.Tensor)}


def holding(program: ExportedProgram, tensors: Mapping[str, torch.Tensor]) -> ExportedProgram:
    """A copy with these in place of those that have their names."""
    changed = copy.copy(program)
    changed._state_dict = {name: tensors.get(name, x) for name, x in program.state_dict.items()}
    changed._constants = {name: tensors.get(name, x) for name, x in program.constants.items()}
    return changed


def is_plain(tensor: torch.Tensor) -> bool:
    is_ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter, FakeTensor)
    return is_ordinary and tensor.layout is torch.strided and not tensor.is_nested


def has_values(tensor: torch.Tensor) -> bool:
    return not (tensor.is_meta or isinstance(tensor, FakeTensor))


class Memory(NamedTuple):
    """Where a tensor's elements lie. Two live tensors with the same are one."""

    space: Hashable
    """What the bytes are counted in: a device, or for lack of addresses a storage or an object."""
    start: int = 0
    end: int = 0
    view: tuple[Shape, Shape, torch.dtype] | None = None

    @staticmethod
    def of(tensor: torch.Tensor) -> "Memory":
        if not (is_plain(tensor) and tensor.numel()):
            return Memory(id(tensor))
        if has_values(tensor):
            space, start = tensor.device, tensor.data_ptr()
        else:
            space, start = tensor.untyped_storage(), tensor.storage_offset() * tensor.itemsize
        axes = list(zip(tensor.shape, tensor.stride(), strict=True))
        end = start + tensor.itemsize * (1 + sum((size - 1) * step for size, step in axes))
        steps = tuple(step if size > 1 else 0 for size, step in axes)
        return Memory(space, start, end, (tuple(tensor.shape), steps, tensor.dtype))

    def overlaps(self, other: "Memory") -> bool:
        return self.start < other.end and other.start < self.end and self.space == other.space
