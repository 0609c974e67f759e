"""Between PyTorch's tensors and numpy's arrays, without copying."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Error
from tcomp.frontend.torch.stored import has_values
from tcomp.ir.dense import Elements


def dtype_of(dtype: torch.dtype) -> DType:
    return DType.of(str(dtype).removeprefix("torch."))


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.numpy_name)


def spec_of(tensor: torch.Tensor) -> TensorSpec:
    if not all(map(is_static, tensor.shape)):
        raise Error(f"shapes must be static, got {list(tensor.shape)}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Error("sparse and nested tensors are not supported")
    return TensorSpec(tuple(map(int, tensor.shape)), dtype_of(tensor.dtype))


def is_static(size: Any) -> bool:
    return not isinstance(size, torch.SymInt) or bool(size.node.expr.is_number)


def to_numpy(tensor: torch.Tensor) -> Array:
    dtype = spec_of(tensor).dtype
    if not has_values(tensor):
        raise Error("a fake tensor, or one on the meta device, has no values")
    # numpy has no bf16 of its own, so the bits cross over as integers.
    bits = tensor.detach().view(torch.int16) if dtype is DType.BF16 else tensor
    array: Array = bits.numpy(force=True)
    return array.view(dtype.numpy)


def in_place(state: object) -> list[Array]:
    """The ordinary tensors of an exported program's `state_dict`, as views, but for splats."""
    arrays = []
    for tensor in state.values() if isinstance(state, dict) else ():
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu:
            with suppress(Error):  # The importer says where.
                arrays.append(to_numpy(tensor))
    return [array for array in arrays if not Elements(array).is_splat]


def from_numpy(array: Array) -> torch.Tensor:
    array = np.require(array, requirements=["C", "W"])
    if DType.of(array.dtype) is DType.BF16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
