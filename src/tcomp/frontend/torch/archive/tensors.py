"""The tensors of a `.pt2` file: its state dict, or its constants."""

import io
import json
import pickle
import zipfile
from functools import cache
from typing import Any

import torch
from torch._export.serde import schema
from torch._export.serde.serialize import _SERIALIZE_TO_TORCH_DTYPE, _dict_to_dataclass
from torch.nn import Parameter

from tcomp.core.errors import Error
from tcomp.frontend.torch.archive.vetting import untrusted, vet

Named = dict[str, torch.Tensor]

_CHUNK = 1 << 20


def stored(folder: zipfile.Path) -> Named:
    """Each is a view of a member's raw bytes, as a table in the folder describes it."""
    if (older := folder / "model.pt").exists():  # PyTorch 2.8.
        return unpickled(older)
    table = json.loads((folder / f"model_{folder.name}_config.json").read_bytes())
    storage = cache(lambda member: _storage(folder / member))  # Tied weights share one.
    tensors = {}
    for name, entry in table["config"].items():
        if entry["use_pickle"] or entry["tensor_meta"] is None:
            raise untrusted(f"{name!r} is a pickled object and not a plain tensor")
        vet(meta := _dict_to_dataclass(schema.TensorMeta, entry["tensor_meta"]))
        tensor = _view(name, storage(entry["path_name"]), meta)
        tensors[name] = Parameter(tensor, meta.requires_grad) if entry["is_param"] else tensor
    return tensors


def _storage(member: zipfile.Path) -> torch.Tensor:
    storage = torch.empty(size := member.root.getinfo(member.at).file_size, dtype=torch.uint8)
    with member.open("rb") as file:
        view = memoryview(storage.numpy())
        parts = (view[start : start + _CHUNK] for start in range(0, size, _CHUNK))
        if sum(map(file.readinto, parts)) != size:  # type: ignore[attr-defined]
            raise Error(f"the archive is damaged: {member.at} is cut short")
    return storage


def _view(name: str, storage: torch.Tensor, meta: Any) -> torch.Tensor:
    dtype, device = _SERIALIZE_TO_TORCH_DTYPE[meta.dtype], meta.device
    sizes, strides = ([each.as_int for each in part] for part in (meta.sizes, meta.strides))
    if 0 in sizes:
        tensor = torch.empty(sizes, dtype=dtype)
    elif device.type == "meta":  # It can be sized. All such tensors name one empty member.
        return torch.empty_strided(sizes, strides, dtype=dtype, device="meta")
    elif not storage.numel():
        raise Error(f"{name!r} has no values, as a fake tensor; load the model's weights")
    else:
        tensor = storage.view(dtype).as_strided(sizes, strides, meta.storage_offset.as_int)
    return tensor.to(torch.device(device.type, device.index))


def unpickled(member: zipfile.Path) -> Named:
    """By PyTorch's own restricted reader, which builds only tensors and plain containers."""
    data = member.read_bytes()
    try:
        loaded = torch.load(io.BytesIO(data), weights_only=True) if data else {}
    except pickle.UnpicklingError:
        raise untrusted(f"{member.at!r} is a pickle of more than plain tensors") from None
    tensors = {}
    for name, value in loaded.items():
        if type(value) not in (torch.Tensor, Parameter):
            raise untrusted(f"{name!r} is a pickled object and not a plain tensor")
        bare = torch.Tensor.detach(value)  # Without the attributes and hooks that it came with.
        is_parameter = isinstance(value, Parameter)
        tensors[name] = Parameter(bare, value.requires_grad) if is_parameter else bare
    return tensors
