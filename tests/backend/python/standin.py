"""As much of the `ttnn` library as scripts use, in numpy.

It keeps the library's rules on placement and type, and takes its arithmetic from `library` and the
scalar functions. So it shows that a script is wired up right.
Whether the library means the same by each call is for tests/slow/test_emitted_python.py.
"""

import weakref
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
from ml_dtypes import bfloat16

from tcomp import scalar
from tcomp.backend.python.support.tensors import cast, widen
from tcomp.core import blockfloat
from tcomp.core.dtypes import DType
from tcomp.targets.ttnn import ROWS
from tests.backend.python.library import movement, reduction, window

_AS_F32 = (bfloat16, *blockfloat.FORMATS)
_DEVICE_ONLY = (
    "compute_kernel_config",
    "compute_config",
    "numeric_stable",
    "stable",
    "device",
    "program_config",
    "conv_config",
    "config_tensor_in_dram",
)
_SCALED = {
    "scaled_dot_product_attention": {"attention_sink"},
    "scaled_dot_product_attention_decode": {"attention_sink", "attn_mask"},
}
_SCALAR = {function.in_scripts: function for function in scalar.BY_NAME.values()}
_OWN_NAMES = {
    **{name: f"reduce_{name}" for name in ("sum", "mean", "max", "min", "prod")},
    "slice_static": "take_slice",
    "batch_norm_inference": "batch_norm",
    "scaled_dot_product_attention": "attention",
    "scaled_dot_product_attention_decode": "attention_decode",
}
_SUPPORT = _SCALAR | vars(movement) | vars(reduction) | vars(window)


class Device:
    def __init__(self):
        self.tensors = weakref.WeakSet()
        self.most_tensors = self.uploads = self.transferred = 0

    def __call__(self):
        """The library's `tensor.device()`."""
        return self

    def compute_with_storage_grid_size(self):
        return 8, 8


@dataclass(eq=False)
class Tensor:
    array: np.ndarray
    dtype: type
    layout: str
    device: Device | None = None
    memory_config: object = None

    def __post_init__(self):
        if self.dtype in blockfloat.FORMATS:
            assert self.layout == "tile"
            self.array = blockfloat.rounded(self.array, self.dtype)
        else:
            self.array = cast(self.array, self.dtype)
        if self.device:
            self.device.tensors.add(self)
            self.device.most_tensors = max(self.device.most_tensors, len(self.device.tensors))

    @property
    def shape(self):
        return self.array.shape

    def to_numpy(self):
        assert self.device is None
        assert self.dtype not in _AS_F32
        return self.array.copy()


def _from_numpy(*, tensor, data_type, layout):
    assert tensor.flags.writeable
    assert tensor.dtype == (np.float32 if data_type in _AS_F32 else data_type)
    return Tensor(tensor.copy(), data_type, layout)


def _to_device(tensor, device, memory_config):
    assert tensor.device is None
    device.uploads += 1
    device.transferred += tensor.array.nbytes
    return Tensor(tensor.array, tensor.dtype, tensor.layout, device, memory_config)


def _from_device(tensor):
    tensor.device.transferred += tensor.array.nbytes
    return _changed(tensor, device=None)


def _changed(tensor, on_device=True, **changes):
    assert (tensor.device is not None) == on_device
    return Tensor(**{**vars(tensor), **changes})


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value))
    return widen(value.array) if isinstance(value, Tensor) else value


def _numpy(name):
    function = ROWS[name].on_host or _OWN_NAMES.get(ROWS[name].name, ROWS[name].name)
    return getattr(np, function[3:]) if function.startswith("np.") else _SUPPORT[function]


def _run(name, *arguments, layout=None, memory_config=None, activation=None, **keywords):
    name += "_with_indices" * keywords.pop("return_indices", False)
    name += "_tanh" * (keywords.pop("variant", None) == "Tanh")
    keywords = {key: value for key, value in keywords.items() if key not in _DEVICE_ONLY}
    result = _numpy(name)(*map(_plain, arguments), **{k: _plain(v) for k, v in keywords.items()})
    if activation:
        result = _numpy(f"ttnn.{activation}")(result)

    given = [*arguments, *keywords.values()]
    flat = [item for value in given for item in (value if isinstance(value, list) else [value])]
    needs, tensors = ROWS[name].needs, [item for item in flat if isinstance(item, Tensor)]
    first = tensors[needs.indices == 0]
    assert all(tensor.device for tensor in ([first] if needs.weights_on_host else tensors))
    assert DType.of(first.dtype) in needs.dtypes
    assert needs.layout in (None, first.layout)
    dtype = needs.result_dtype.numpy.type if needs.result_dtype else first.dtype
    where = layout or needs.result_layout or first.layout, first.device, memory_config
    if isinstance(result, tuple):
        return Tensor(result[0], dtype, *where), Tensor(result[1], np.uint32, *where)
    return Tensor(result, dtype, *where)


def _in_place(name, cache, *arguments, **keywords):
    cache.array = _run(name, cache, *arguments, **keywords).array
    return cache


def _paged_update_cache(cache, update, *, update_idxs):
    assert "HEIGHT_SHARDED" in update.memory_config
    cache.array = movement.paged_update_cache(cache.array, update.array, update_idxs)


def _pad(tensor, padding, value, **memory):
    """In tiles, it can only take in the padding that they have."""
    if tensor.layout != "tile":
        return _run("ttnn.pad", tensor, padding, value, **memory)
    for size, pair in zip(tensor.shape, padding, strict=True):
        assert tuple(pair) in ((0, 0), (0, -size % 32))
    return _changed(tensor, array=movement.pad(tensor.array, padding, value))


def _attend(name, scaled, *arguments, **keywords):
    """The library applies the scale to more than the scores, and no score is -inf to it."""
    for key in keywords.keys() & scaled:
        keywords[key] = _plain(keywords[key]) * keywords["scale"]
    if "attn_mask" in keywords:
        keywords["attn_mask"] = np.maximum(_plain(keywords["attn_mask"]), np.finfo("f").min)
    return _run(f"ttnn.{name}", *arguments, **keywords)


_BY_TABLE = {
    row.on_device.removeprefix("ttnn."): partial(_run, name)
    for name, row in reversed(ROWS.items())
    if not row.in_place and row.name not in ("bitcast_convert", "typecast")
}


def _record(*arguments, **keywords):
    return repr((arguments, keywords))


def _names(*names):
    return SimpleNamespace(**{name: name for name in names})


ttnn = SimpleNamespace(
    **_BY_TABLE | {"pad": _pad},
    transformer=SimpleNamespace(
        **{name: partial(_attend, name, scaled) for name, scaled in _SCALED.items()},
        chunked_scaled_dot_product_attention=partial(_run, "ttnn.prefill_attention"),
    ),
    experimental=SimpleNamespace(paged_update_cache=_paged_update_cache),
    num_cores_to_corerangeset=_record,
    bitcast=lambda tensor, dtype: _changed(tensor, array=tensor.array.view(dtype), dtype=dtype),
    update_cache=partial(_in_place, "ttnn.update_cache"),
    fill_cache=partial(_in_place, "ttnn.fill_cache"),
    **{name: getattr(np, name) for name in ("float32", "int32", "uint32", "uint16", "uint8")},
    bfloat16=bfloat16,
    bfloat8_b="bfp8",
    bfloat4_b="bfp4",
    TILE_LAYOUT="tile",
    ROW_MAJOR_LAYOUT="row_major",
    DRAM_MEMORY_CONFIG="dram",
    L1_MEMORY_CONFIG="l1",
    GeluVariant=_names("Tanh"),
    MathFidelity=_names("HiFi4"),
    BufferType=_names("DRAM", "L1"),
    ShardOrientation=_names("ROW_MAJOR"),
    TensorMemoryLayout=_names("HEIGHT_SHARDED", "WIDTH_SHARDED", "BLOCK_SHARDED"),
    **dict.fromkeys(
        ["MemoryConfig", "ShardSpec", "CoreRangeSet", "CoreRange", "CoreCoord"], _record
    ),
    WormholeComputeKernelConfig=_record,
    SDPAProgramConfig=_record,
    Conv2dConfig=_record,
    Tensor=_from_numpy,
    open_device=lambda *, device_id, l1_small_size: Device(),
    close_device=lambda device: None,
    to_device=_to_device,
    from_device=_from_device,
    get_device_tensors=lambda tensor: [tensor],
    to_dtype=lambda tensor, dtype: _changed(tensor, on_device=False, dtype=dtype),
    typecast=lambda tensor, dtype, **memory: _changed(tensor, dtype=dtype, **memory),
    to_layout=lambda tensor, layout, **memory: _changed(tensor, layout=layout, **memory),
    to_memory_config=lambda tensor, config: _changed(tensor, memory_config=config),
)
