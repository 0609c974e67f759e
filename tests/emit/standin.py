"""As much of the `ttnn` library as scripts use, in numpy.

It keeps the library's rules on placement and type, and takes its arithmetic from the scripts' own
numpy functions. So it shows that a script is wired up right and that those functions are right.
Whether the library means the same by each call is for tests/slow/test_emitted_python.py.
"""

import weakref
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
from ml_dtypes import bfloat16

from tcomp.backend.python.calls import CALLS
from tcomp.backend.python.support import fallback
from tcomp.backend.python.support.tensors import cast, widen
from tcomp.dtypes import DType
from tcomp.targets.ttnn_library import NEEDS

_DEVICE_ONLY = ("compute_kernel_config", "compute_config", "numeric_stable", "device")


class Device:
    def __init__(self):
        self.tensors = weakref.WeakSet()
        self.most_tensors = self.uploads = 0


@dataclass(eq=False)
class Tensor:
    array: np.ndarray
    dtype: type
    layout: str
    device: Device | None = None
    memory_config: object = None

    def __post_init__(self):
        self.array = cast(self.array, self.dtype)
        if self.device:
            self.device.tensors.add(self)
            self.device.most_tensors = max(self.device.most_tensors, len(self.device.tensors))

    def to_numpy(self):
        assert self.device is None
        assert self.dtype is not bfloat16
        return self.array.copy()


def _from_numpy(*, tensor, data_type, layout):
    assert tensor.flags.writeable
    assert tensor.dtype == widen(np.zeros((), data_type)).dtype
    return Tensor(tensor.copy(), data_type, layout)


def _to_device(tensor, device, memory_config):
    assert tensor.device is None
    device.uploads += 1
    return Tensor(tensor.array, tensor.dtype, tensor.layout, device, memory_config)


def _changed(tensor, on_device=True, **changes):
    assert (tensor.device is not None) == on_device
    return Tensor(**{**vars(tensor), **changes})


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value))
    return widen(value.array) if isinstance(value, Tensor) else value


def _run(name, *arguments, layout=None, memory_config=None, **keywords):
    needs, numpy = NEEDS[name], CALLS[name].numpy
    keywords = {key: value for key, value in keywords.items() if key not in _DEVICE_ONLY}
    function = getattr(np, numpy[3:]) if numpy.startswith("np.") else getattr(fallback, numpy)
    result = function(*map(_plain, arguments), **{k: _plain(v) for k, v in keywords.items()})

    given = [*arguments, *keywords.values()]
    flat = [item for value in given for item in (value if isinstance(value, list) else [value])]
    tensors = [item for item in flat if isinstance(item, Tensor)]
    first = tensors[0]
    data = [tensor for i, tensor in enumerate(tensors) if i != needs.indices]
    assert all(tensor.device for tensor in ([first] if needs.weights_on_host else tensors))
    assert all(DType.of(tensor.dtype) in needs.dtypes for tensor in data)
    assert needs.layout is None or data[0].layout == needs.layout
    dtype = needs.result_dtype.numpy.type if needs.result_dtype else data[-1].dtype
    layout = layout or needs.result_layout or data[0].layout
    return Tensor(result, dtype, layout, first.device, memory_config)


def _record(*arguments, **keywords):
    return repr((arguments, keywords))


def _names(*names):
    return SimpleNamespace(**{name: name for name in names})


ttnn = SimpleNamespace(
    **{call.library: partial(_run, name) for name, call in CALLS.items() if call.library},
    **{name: getattr(np, name) for name in ("float32", "int32", "uint32", "uint16", "uint8")},
    bfloat16=bfloat16,
    TILE_LAYOUT="tile",
    ROW_MAJOR_LAYOUT="row_major",
    DRAM_MEMORY_CONFIG="dram",
    L1_MEMORY_CONFIG="l1",
    MathFidelity=_names("HiFi4"),
    BufferType=_names("DRAM", "L1"),
    ShardOrientation=_names("ROW_MAJOR"),
    TensorMemoryLayout=_names("HEIGHT_SHARDED", "WIDTH_SHARDED", "BLOCK_SHARDED"),
    **dict.fromkeys(
        ["MemoryConfig", "ShardSpec", "CoreRangeSet", "CoreRange", "CoreCoord"], _record
    ),
    WormholeComputeKernelConfig=_record,
    Tensor=_from_numpy,
    open_device=lambda *, device_id, l1_small_size: Device(),
    close_device=lambda device: None,
    to_device=_to_device,
    from_device=lambda tensor: _changed(tensor, device=None),
    to_dtype=lambda tensor, dtype: _changed(tensor, on_device=False, dtype=dtype),
    typecast=lambda tensor, dtype, **memory: _changed(tensor, dtype=dtype, **memory),
    to_layout=lambda tensor, layout, **memory: _changed(tensor, layout=layout, **memory),
    to_memory_config=lambda tensor, config: _changed(tensor, memory_config=config),
)
