"""The stand-in for the library, on a mesh: each call runs on every chip's own tensors.

The collectives keep to what the library's documentation and tt-mlir's workarounds say that they
take. What the library leaves undefined is filled with a value that no test expects.
"""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np

from tcomp.backend.python.support.tensors import widen
from tests.backend.python import standin

UNDEFINED = 77
_fabric = SimpleNamespace(config="DISABLED")


class MeshDevice:
    def __init__(self, shape):
        self.shape, self.chips = shape, [standin.Device() for _ in range(math.prod(shape))]

    def compute_with_storage_grid_size(self):
        return 8, 8

    def groups(self, axis):
        chips = np.arange(len(self.chips)).reshape(self.shape)
        return [chips.ravel()] if axis is None else np.moveaxis(chips, axis, 1)


class MeshTensor:
    def __init__(self, shards, mesh):
        self.shards, self.mesh = list(shards), mesh
        ((self.shape, self.dtype, self.layout),) = {
            (each.shape, each.dtype, each.layout) for each in self.shards
        }

    def device(self):
        return self.mesh


def _mesh_in(value):
    if isinstance(value, list | tuple):
        return next(filter(None, map(_mesh_in, value)), None)
    return value if isinstance(value, MeshDevice) else getattr(value, "mesh", None)


def _on(chip, value):
    if isinstance(value, list):
        return [_on(chip, item) for item in value]
    if isinstance(value, MeshDevice):
        return value.chips[chip]
    return value.shards[chip] if isinstance(value, MeshTensor) else value


def _on_every_chip(function, *arguments, **keywords):
    if (mesh := _mesh_in([*arguments, *keywords.values()])) is None:
        return function(*arguments, **keywords)
    results = [
        function(*_on(chip, list(arguments)), **{k: _on(chip, v) for k, v in keywords.items()})
        for chip in range(len(mesh.chips))
    ]
    if isinstance(results[0], tuple):
        return tuple(MeshTensor(each, mesh) for each in zip(*results, strict=True))
    return results[0] and MeshTensor(results, mesh)


def _lifted(value):
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**{name: _lifted(each) for name, each in vars(value).items()})
    is_function = callable(value) and not isinstance(value, type)
    return partial(_on_every_chip, value) if is_function else value


def _holding(tensor, array):
    return standin.Tensor(**{**vars(tensor), "array": array})


def _from_numpy(*, tensor, mesh_mapper=None, **form):
    if mesh_mapper is None:
        return standin.ttnn.Tensor(tensor=tensor, **form)
    mesh, (down, across) = mesh_mapper
    assert down != across
    rows = np.split(tensor, mesh.shape[0], down)
    pieces = [piece for row in rows for piece in np.split(row, mesh.shape[1], across)]
    return MeshTensor((standin.ttnn.Tensor(tensor=piece, **form) for piece in pieces), mesh)


def _reshape(tensor, shape, **memory):
    if tensor.device:
        return standin.ttnn.reshape(tensor, shape, **memory)
    assert [n for n in shape if n != 1] == [n for n in tensor.shape if n != 1]
    return _holding(tensor, tensor.array.reshape(shape))


def _among(tensor, axis, result_of):
    assert all(each.device for each in tensor.shards)
    results = {}
    for group in tensor.mesh.groups(axis):
        assert len(group) > 1
        arrays = [widen(tensor.shards[chip].array) for chip in group]
        for i, chip in enumerate(group):
            results[chip] = _holding(tensor.shards[chip], result_of(arrays, i))
    return MeshTensor(map(results.get, sorted(results)), tensor.mesh)


def _all_gather(tensor, dim, *, cluster_axis):
    assert len(tensor.shape) >= 2
    assert tensor.dtype is not np.uint8
    return _among(tensor, cluster_axis, lambda arrays, _: np.concatenate(arrays, dim))


def _all_reduce(tensor, *, cluster_axis):
    assert len(tensor.shape) >= 4
    return _among(tensor, cluster_axis, lambda arrays, _: sum(arrays))


def _mesh_partition(tensor, dim, cluster_axis=None):
    return _among(tensor, cluster_axis, lambda arrays, i: np.split(arrays[i], len(arrays), dim)[i])


def _reduce_scatter(tensor, dim, *, cluster_axis, compute_kernel_config):
    return _mesh_partition(_all_reduce(tensor, cluster_axis=cluster_axis), dim, cluster_axis)


def _filled(tensor, value):
    return _holding(tensor, np.full_like(tensor.array, value))


def _point_to_point(tensor, *, sender_coord, receiver_coord, topology, output_tensor=None):
    assert np.equal(sender_coord, receiver_coord).any()
    result = output_tensor or _on_every_chip(_filled, tensor, UNDEFINED)
    assert (result.shape, result.dtype, result.layout) == (
        tensor.shape,
        tensor.dtype,
        tensor.layout,
    )
    sender, receiver = (
        np.ravel_multi_index(each, tensor.mesh.shape) for each in (sender_coord, receiver_coord)
    )
    result.shards[receiver].array = tensor.shards[sender].array
    return result


def _open_mesh_device(shape, *, l1_small_size):
    assert _fabric.config == "FABRIC_1D"
    return MeshDevice(shape)


ttnn = _lifted(standin.ttnn)
vars(ttnn).update(
    Tensor=_from_numpy,
    reshape=_lifted(_reshape),
    clone=_lifted(lambda tensor: _holding(tensor, tensor.array.copy())),
    zeros_like=_lifted(partial(_filled, value=0)),
    get_device_tensors=lambda tensor: tensor.shards,
    all_gather=_all_gather,
    all_reduce=_all_reduce,
    reduce_scatter=_reduce_scatter,
    mesh_partition=_mesh_partition,
    point_to_point=_point_to_point,
    MeshShape=lambda *sizes: sizes,
    MeshCoordinate=lambda *place: place,
    PlacementShard=int,
    MeshMapperConfig=tuple,
    create_mesh_mapper=lambda device, config: (device, config),
    FabricConfig=SimpleNamespace(FABRIC_1D="FABRIC_1D", DISABLED="DISABLED"),
    Topology=SimpleNamespace(Linear="Linear"),
    set_fabric_config=partial(setattr, _fabric, "config"),
    open_mesh_device=_open_mesh_device,
    close_mesh_device=lambda device: None,
)
